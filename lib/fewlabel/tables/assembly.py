"""From the blocks that tasks have stored to one `Table`, with addresses and a single schema."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fewlabel.blocks import Blocks, Engine
from fewlabel.errors import InputError
from fewlabel.features.part import Part, plain_type
from fewlabel.tables.cells import Evidence, converted, with_conventions
from fewlabel.tables.options import ReadOptions
from fewlabel.tables.table import Table, find_column


@dataclass(frozen=True)
class StoredBlock:
    """A block that a task has put in scratch."""

    group: str
    key: int
    origin: str
    rows: int
    schema: pa.Schema
    evidence: dict[str, Evidence]


def assemble(
    engine: Engine,
    name: str,
    stored: Sequence[StoredBlock],
    options: ReadOptions,
    usual: Mapping[str, str] | None = None,
) -> Table:
    blocks = [block for block in stored if block.rows]
    if not blocks:
        raise InputError(f"{name} has no rows.")
    starts = np.cumsum([0, *(block.rows for block in blocks)])
    rows_seen: Counter[str] = Counter()
    first_rows = []
    for block in blocks:
        first_rows.append(rows_seen[block.origin])
        rows_seen[block.origin] += block.rows

    evidence = _all_evidence(blocks, first_rows)
    options = with_conventions(options, evidence.values(), usual or {})
    conventions = {name: value for name in ("decimal", "date_order") if (value := getattr(options, name))}
    readings, doubts = _readings(evidence, options)
    schema = _one_schema(blocks, readings)
    sources = [(block.group, block.key, block.origin, tuple(block.evidence)) for block in blocks]
    layout, scratch = engine.share((sources, starts, first_rows)), engine.scratch

    def open_part(key: int) -> Part:
        sources, starts, first_rows = layout.value
        group, stored_key, origin, untyped = sources[key]
        table = _conformed(scratch.get(group, stored_key), schema, {c: readings[c] for c in untyped if c in readings})
        return Part(table, int(starts[key]), origin, first_rows[key])

    parts = Blocks(engine, range(len(blocks)), open_part)
    parts = parts.keep() if readings else parts
    return Table(
        name=name,
        parts=parts,
        schema=schema,
        starts=starts[:-1],
        rows=int(starts[-1]),
        doubts=doubts,
        conventions=conventions,
    )


def _all_evidence(blocks: Sequence[StoredBlock], first_rows: Sequence[int]) -> dict[str, Evidence]:
    evidence: dict[str, Evidence] = {}
    for block, first_row in zip(blocks, first_rows, strict=True):
        for column, seen in block.evidence.items():
            seen = seen.located(block.origin, first_row)
            evidence[column] = evidence[column].followed_by(seen) if column in evidence else seen
    return evidence


def _readings(evidence: Mapping[str, Evidence], options: ReadOptions) -> tuple[dict[str, str], dict[str, str]]:
    readings, doubts = {}, {}
    for column, seen in evidence.items():
        reading, doubt = seen.verdict(options)
        if reading:
            readings[column] = reading
        if doubt:
            cell, problem = doubt
            doubts[column] = f"{cell.origin}, row {cell.row + 1:,}, column {column!r}: {cell.text!r} {problem}"
    return readings, doubts


def _one_schema(blocks: Sequence[StoredBlock], readings: dict[str, str]) -> pa.Schema:
    """A schema that holds every block's columns: those that a block lacks are gaps in it."""
    types = {column: converted(pa.array([], pa.string()), reading).type for column, reading in readings.items()}
    fields: dict[str, pa.Field] = {}
    for previous, block in zip([None, *blocks], blocks, strict=False):
        if previous and previous.schema == block.schema:
            continue
        missing = [name for name in fields if block.schema.get_field_index(name) < 0]
        for field in block.schema:
            if field.name not in fields and (other := find_column(missing, field.name)):
                raise InputError(
                    f"{block.origin} has {field.name!r} where earlier rows have {other!r}. Spell them alike."
                )
            if field.name in block.evidence:
                field = field.with_type(types.get(field.name, field.type))
            known = fields.setdefault(field.name, field.with_nullable(True))
            if known.type != field.type:
                try:
                    pair = [pa.schema([(field.name, plain_type(each.type))]) for each in (known, field)]
                    fields[field.name] = pa.unify_schemas(pair, promote_options="permissive").field(0)
                except (pa.ArrowInvalid, pa.ArrowTypeError):
                    raise InputError(
                        f"{block.origin}, column {field.name!r}: found {field.type}, but earlier rows hold "
                        f"{known.type}. Give the column one type."
                    ) from None
    return pa.schema(fields.values(), blocks[0].schema.metadata)


def _conformed(table: pa.Table, schema: pa.Schema, readings: dict[str, str]) -> pa.Table:
    def column(field: pa.Field) -> pa.Array | pa.ChunkedArray:
        if table.schema.get_field_index(field.name) < 0:
            return pa.nulls(len(table), field.type)
        values = table[field.name]
        if field.name in readings:
            values = converted(values.combine_chunks(), readings[field.name])
        return values if values.type == field.type else values.cast(field.type, safe=False)

    return pa.Table.from_arrays([column(field) for field in schema], schema=schema)
