"""From files, or a table in memory, to a `Table`: one job cuts the rows into blocks and learns the columns' types."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise

import numpy as np
import pyarrow as pa

from fewlabel.blocks import Blocks, Engine
from fewlabel.blocks.scratch import Scratch
from fewlabel.errors import InputError
from fewlabel.tables.assembly import StoredBlock, assemble
from fewlabel.tables.cells import Evidence
from fewlabel.tables.files import InputFile
from fewlabel.tables.formats import pieces_of, reading_from
from fewlabel.tables.options import ReadOptions
from fewlabel.tables.pieces import Piece
from fewlabel.tables.plain_columns import plain_columns
from fewlabel.tables.table import Table, loosely

MOST_BLOCK_BYTES = 16 << 20
_LEAST_BLOCK_BYTES = 1 << 20
_MOST_BLOCK_ROWS = 131_072
_BLOCKS_WANTED = 8
_MOST_NOTES = 3


@dataclass(frozen=True)
class Typing:
    """Columns that must not get a type from their look alone, by loosely matched name."""

    exact: Sequence[str] = ()
    """Typed only if every value is then spelled as before."""
    text: Sequence[str] = ()
    conventions: Mapping[str, str] | None = None
    """How to read cells that the table itself leaves ambiguous."""

    def is_exact(self, column: str) -> bool:
        return loosely(column) in map(loosely, self.exact)

    def is_text(self, column: str) -> bool:
        return loosely(column) in map(loosely, self.text)


def read_files(engine: Engine, name: str, files: Sequence[InputFile], options: ReadOptions, typing: Typing) -> Table:
    block_bytes = _block_bytes(sum(file.size for file in files))
    pieces = [pieces_of(file, options, split=True) for file in files]
    stored = _unpacked(engine, "read the input", pieces, block_bytes, typing)
    if failed := [number for number, blocks in enumerate(stored) if blocks is None]:
        whole = [pieces_of(files[number], options, split=False) for number in failed]
        for number, blocks in zip(
            failed, _unpacked(engine, "read files whole", whole, block_bytes, typing), strict=True
        ):
            stored[number] = blocks
    table = assemble(engine, name, [block for blocks in stored for block in blocks or ()], options, typing.conventions)
    notes = [files[0].note, *(note for first, *_ in pieces for note in first.notes)]
    return replace(table, notes=tuple(filter(None, notes))[:_MOST_NOTES])


def _unpacked(
    engine: Engine, job: str, files: Sequence[Sequence[Piece]], block_bytes: int, typing: Typing
) -> list[list[StoredBlock] | None]:
    """Each file's blocks, or None if a speculative piece of it failed."""
    group, scratch = engine.new_group(), engine.scratch
    shared = engine.share([piece for pieces in files for piece in pieces])

    def unpack(number: int) -> list[StoredBlock] | None:
        piece = shared.value[number]
        try:
            with reading_from(piece.origin):
                blocks = store_blocks(scratch, f"{group}/{number}", piece.origin, piece.read(), block_bytes)
                return [replace(block, evidence=_evidence(table, piece, typing)) for block, table in blocks]
        except InputError:
            if piece.is_speculative:
                return None
            raise

    found = iter(Blocks(engine, range(sum(map(len, files))), lambda number: number).collect(job, unpack))
    by_file = [list(islice(found, len(pieces))) for pieces in files]
    return [None if None in each else [block for blocks in each for block in blocks or ()] for each in by_file]


def read_memory(engine: Engine, table: pa.Table, name: str = "the table") -> Table:
    blocks = store_blocks(engine.scratch, engine.new_group(), name, [table], _block_bytes(table.nbytes))
    return assemble(engine, name, [block for block, _ in blocks], ReadOptions())


def _block_bytes(input_bytes: int) -> int:
    """Depends on the input alone, so that every engine sees the same blocks."""
    return min(max(input_bytes // _BLOCKS_WANTED, _LEAST_BLOCK_BYTES), MOST_BLOCK_BYTES)


def store_blocks(
    scratch: Scratch, group: str, origin: str, tables: Iterable[pa.Table], block_bytes: int
) -> Iterator[tuple[StoredBlock, pa.Table]]:
    """Cut and join a stream of tables into blocks of about `block_bytes`, and put them in scratch."""
    for key, table in enumerate(_resized(map(plain_columns, tables), block_bytes)):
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


def _evidence(table: pa.Table, piece: Piece, typing: Typing) -> dict[str, Evidence]:
    return {
        name: Evidence.of(table[name].combine_chunks(), typing.is_exact(name))
        for name in table.column_names
        if table[name].type == pa.string() and not typing.is_text(name)
        if name in piece.untyped or (piece.text_may_hide_types and not typing.is_exact(name))
    }
