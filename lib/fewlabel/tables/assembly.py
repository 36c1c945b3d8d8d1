"""From the blocks that tasks have stored to one `Table`, with addresses and a single schema."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fewlabel.blocks import Blocks, Engine
from fewlabel.errors import InputError, NoRows
from fewlabel.features.part import Part
from fewlabel.tables.cells import Evidence, converted, standard_spelling, with_conventions
from fewlabel.tables.options import ReadOptions
from fewlabel.tables.plain_columns import common_type, conformed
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
        raise NoRows(f"{name} has no rows.")
    starts = np.cumsum([0, *(block.rows for block in blocks)])
    rows_seen: Counter[str] = Counter()
    first_rows = []
    for block in blocks:
        first_rows.append(rows_seen[block.origin])
        rows_seen[block.origin] += block.rows

    evidence = _all_evidence(blocks, first_rows)
    options = with_conventions(options, evidence.values(), usual or {})
    verdicts = {column: seen.verdict(options) for column, seen in evidence.items()}
    readings = {column: reading for column, (reading, _) in verdicts.items() if reading}
    schema = _one_schema(blocks, readings)
    sources = [(block.group, block.key, block.origin, tuple(block.evidence)) for block in blocks]
    layout, scratch = engine.share((sources, starts, first_rows)), engine.scratch

    def opened(key: int) -> tuple[pa.Table, dict[str, tuple[pa.Array, str]]]:
        """The block as it was stored, and the cells and reading of each column that is yet to get its type."""
        group, stored_key, _, untyped = layout.value[0][key]
        table = scratch.get(group, stored_key)
        return table, {name: (table[name].combine_chunks(), readings[name]) for name in untyped if name in readings}

    def open_part(key: int) -> Part:
        (sources, starts, first_rows), (table, untyped) = layout.value, opened(key)
        if untyped:
            columns = dict(zip(table.column_names, table.columns, strict=True))
            table = pa.table(columns | {name: converted(*each) for name, each in untyped.items()})
        return Part(conformed(table, schema), int(starts[key]), sources[key][2], first_rows[key])

    def spellings(key: int) -> dict[str, pa.Array]:
        return {name: text for name, each in opened(key)[1].items() if (text := standard_spelling(*each)) is not None}

    parts = Blocks(engine, range(len(blocks)), open_part)
    parts = parts.keep() if readings else parts
    return Table(
        name=name,
        parts=parts,
        schema=schema,
        starts=starts[:-1],
        rows=int(starts[-1]),
        doubts={column: doubt for column, (_, doubt) in verdicts.items() if doubt},
        is_uneven=any(len(block.schema) < len(schema) for block in blocks),
        spellings=spellings,
        conventions=options.conventions,
    )


def _all_evidence(blocks: Sequence[StoredBlock], first_rows: Sequence[int]) -> dict[str, Evidence]:
    evidence: dict[str, Evidence] = {}
    for block, first_row in zip(blocks, first_rows, strict=True):
        for column, seen in block.evidence.items():
            seen = seen.located(block.origin, first_row)
            evidence[column] = evidence[column].followed_by(seen) if column in evidence else seen
    return evidence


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
                if (kind := common_type(known.type, field.type)) is None:
                    raise InputError(
                        f"{block.origin}, column {field.name!r}: found {field.type}, but earlier rows hold "
                        f"{known.type}. Give the column one type."
                    )
                fields[field.name] = pa.field(field.name, kind)
    return pa.schema(fields.values(), blocks[0].schema.metadata)
