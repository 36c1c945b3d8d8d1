"""From files, or a table in memory, to a `Table`: one job cuts the rows into blocks and learns the columns' types."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from fewlabel.blocks import Blocks, Engine
from fewlabel.blocks.scratch import Scratch
from fewlabel.errors import InputError
from fewlabel.features.part import Part, plain_type
from fewlabel.tables import delimited, json_lines, libsvm, parquet
from fewlabel.tables.cells import Evidence, converted
from fewlabel.tables.files import InputFile
from fewlabel.tables.options import ReadOptions
from fewlabel.tables.pieces import Piece
from fewlabel.tables.table import Table, loosely

MOST_BLOCK_BYTES = 16 << 20
_LEAST_BLOCK_BYTES = 1 << 20
_MOST_BLOCK_ROWS = 131_072
_BLOCKS_WANTED = 8
_READERS = {"parquet": parquet.pieces, "csv": delimited.pieces, "jsonl": json_lines.pieces, "libsvm": libsvm.pieces}


@dataclass(frozen=True)
class Typing:
    """Columns that must not get a type from their look alone, by loosely matched name."""

    exact: Sequence[str] = ()
    """Typed only if every value is then spelled as before."""
    text: Sequence[str] = ()

    def is_exact(self, column: str) -> bool:
        return loosely(column) in map(loosely, self.exact)

    def is_text(self, column: str) -> bool:
        return loosely(column) in map(loosely, self.text)


@dataclass(frozen=True)
class StoredBlock:
    """A block that a task has put in scratch."""

    group: str
    key: int
    origin: str
    rows: int
    schema: pa.Schema
    evidence: dict[str, Evidence]


def read_files(engine: Engine, name: str, files: Sequence[InputFile], options: ReadOptions, typing: Typing) -> Table:
    pieces = [piece for file in files for piece in _pieces(file, options)]
    block_bytes = _block_bytes(sum(file.size for file in files))
    group, scratch = engine.new_group(), engine.scratch
    shared = engine.share(pieces)

    def unpack(number: int) -> list[StoredBlock]:
        piece: Piece = shared.value[number]
        try:
            blocks = store_blocks(scratch, f"{group}/{number}", piece.origin, piece.read(), block_bytes)
            return [
                replace(block, evidence=_evidence(table, piece.untyped, typing, (number, block.key)))
                for block, table in blocks
            ]
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, PermissionError) as error:
            raise _unreadable(piece.origin, error) from None
        except OSError as error:
            # Arrow reports damaged compressed data as an I/O error that has no number.
            raise error if error.errno else _unreadable(piece.origin, error) from None

    stored = Blocks(engine, range(len(pieces)), lambda number: number).collect("read the input", unpack)
    table = assemble(engine, name, [block for blocks in stored for block in blocks], options)
    return replace(table, notes=tuple(note for piece in pieces for note in piece.notes)[:3])


def read_memory(engine: Engine, table: pa.Table, name: str = "the table") -> Table:
    blocks = store_blocks(engine.scratch, engine.new_group(), name, [table], _block_bytes(table.nbytes))
    return assemble(engine, name, [block for block, _ in blocks], ReadOptions())


def _unreadable(origin: str, error: Exception) -> InputError:
    return InputError(f"{origin} cannot be read: {str(error).splitlines()[0].rstrip('.')}. Check that it is whole.")


def _pieces(file: InputFile, options: ReadOptions) -> list[Piece]:
    def with_partition(piece: Piece) -> Iterator[pa.Table]:
        for table in piece.read():
            for column, value in file.partition.items():
                if column not in table.column_names:
                    table = table.append_column(column, pa.repeat(pa.scalar(value, pa.string()), len(table)))
            yield table

    try:
        pieces = _READERS[file.format](file, options)
    except (pa.ArrowInvalid, OSError) as error:
        raise _unreadable(str(file.location), error) from None
    return [
        replace(piece, read=partial(with_partition, piece), untyped=piece.untyped.union(file.partition))
        for piece in pieces
    ]


def _block_bytes(input_bytes: int) -> int:
    """Depends on the input alone, so that every engine sees the same blocks."""
    return min(max(input_bytes // _BLOCKS_WANTED, _LEAST_BLOCK_BYTES), MOST_BLOCK_BYTES)


def store_blocks(
    scratch: Scratch, group: str, origin: str, tables: Iterable[pa.Table], block_bytes: int
) -> Iterator[tuple[StoredBlock, pa.Table]]:
    """Cut and join a stream of tables into blocks of about `block_bytes`, and put them in scratch."""
    for key, table in enumerate(_resized(tables, block_bytes)):
        if repeated := [name for name, count in Counter(table.column_names).items() if count > 1]:
            raise InputError(f"{origin} has two columns called {repeated[0]!r}. Rename one.")
        scratch.put(group, key, table)
        yield StoredBlock(group, key, origin, len(table), table.schema, {}), table


def _resized(tables: Iterable[pa.Table], block_bytes: int) -> Iterator[pa.Table]:
    waiting: list[pa.Table] = []
    fullness = 0.0

    def flush() -> Iterator[pa.Table]:
        whole = pa.concat_tables([table for table in waiting if len(table)] or waiting)
        bounds = np.linspace(0, len(whole), max(1, min(round(fullness), len(whole))) + 1).astype(int)
        return (whole.slice(start, end - start).combine_chunks() for start, end in pairwise(bounds))

    for table in tables:
        if waiting and (fullness >= 0.75 or table.schema != waiting[0].schema):
            yield from flush()
            waiting, fullness = [], 0.0
        waiting.append(table)
        fullness += max(table.nbytes / block_bytes, len(table) / _MOST_BLOCK_ROWS)
    if waiting:
        yield from flush()


def _evidence(table: pa.Table, untyped: frozenset[str], typing: Typing, block: tuple[int, int]) -> dict[str, Evidence]:
    return {
        name: Evidence.of(table[name].combine_chunks(), typing.is_exact(name), block)
        for name in untyped
        if table[name].type == pa.string() and not typing.is_text(name)
    }


def assemble(engine: Engine, name: str, stored: Sequence[StoredBlock], options: ReadOptions) -> Table:
    """Give stored blocks their addresses and one schema."""
    blocks = [block for block in stored if block.rows]
    if not blocks:
        raise InputError(f"{name} has no rows.")
    starts = np.cumsum([0, *(block.rows for block in blocks)])
    rows_seen: Counter[str] = Counter()
    first_rows = []
    for block in blocks:
        first_rows.append(rows_seen[block.origin])
        rows_seen[block.origin] += block.rows

    readings, doubts = _readings(blocks, first_rows, options)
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
    return Table(name=name, parts=parts, schema=schema, starts=starts[:-1], rows=int(starts[-1]), doubts=doubts)


def _readings(
    blocks: Sequence[StoredBlock], first_rows: Sequence[int], options: ReadOptions
) -> tuple[dict[str, str], dict[str, str]]:
    evidence: dict[str, Evidence] = {}
    places = {}
    for block, first_row in zip(blocks, first_rows, strict=True):
        for column, seen in block.evidence.items():
            evidence[column] = evidence[column].merge(seen) if column in evidence else seen
            for sighting in filter(None, (seen.first_word, seen.first_marked)):
                places[sighting] = f"{block.origin}, row {first_row + sighting.position + 1:,}"
    readings, doubts = {}, {}
    for column, seen in evidence.items():
        reading, doubt = seen.verdict(options)
        if reading:
            readings[column] = reading
        if doubt:
            doubts[column] = f"{places[doubt[0]]}, column {column!r}: {doubt[0].text!r} {doubt[1]}"
    return readings, doubts


def _one_schema(blocks: Sequence[StoredBlock], readings: dict[str, str]) -> pa.Schema:
    """A schema that holds every block's columns: those that a block lacks are gaps in it."""
    types = {column: converted(pa.array([], pa.string()), reading).type for column, reading in readings.items()}
    fields: dict[str, pa.Field] = {}
    for previous, block in zip([None, *blocks], blocks, strict=False):
        if previous and previous.schema == block.schema:
            continue
        for field in block.schema:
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
