"""The rows of a file that has no lines, such as Parquet or a workbook: their hashes, and a choice among them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from fewlabel.blocks import Array, Blocks, Engine
from fewlabel.errors import InputError, NoRows
from fewlabel.streaming.row_hashes import NO_HASHES, table_hashes
from fewlabel.tables.files import InputFile
from fewlabel.tables.formats import pieces_of, reading_from
from fewlabel.tables.input_file import LiveRows, Snapshot
from fewlabel.tables.options import ReadOptions
from fewlabel.tables.pieces import Piece
from fewlabel.tables.table import find_column


@dataclass(frozen=True)
class TableRows:
    file: InputFile
    pieces: list[Piece]
    piece_rows: list[int]
    hashes: Array
    ids: Array
    """Hashes of the rows' ids, which are their cells in the key's columns. Where there are none, those of the rows."""

    @staticmethod
    def of(engine: Engine, file: InputFile, options: ReadOptions, key: Sequence[str] = ()) -> "TableRows":
        def hashed(piece: Piece) -> Array:
            found = [np.stack([NO_HASHES] * 2)]
            with reading_from(piece.origin):
                for table in piece.read():
                    rows, names = table_hashes(table), [find_column(table.column_names, name) for name in key]
                    ids = table_hashes(table.select(names)) if names and all(names) else rows
                    found.append(np.stack([rows, np.where(ids, ids, rows)]))
            return np.hstack(found)

        try:
            pieces = pieces_of(replace(file, partition={}), options, split=False)
        except NoRows:
            return TableRows(file, [], [], NO_HASHES, NO_HASHES)
        by_piece = Blocks(engine, range(len(pieces)), pieces.__getitem__).collect("hash the rows", hashed)
        hashes, ids = np.hstack([np.stack([NO_HASHES] * 2), *by_piece])
        return TableRows(file, pieces, [each.shape[1] for each in by_piece], hashes, ids)

    def only(self, wanted: Array) -> InputFile | None:
        """The file, as one whose other rows are no longer live. None if it has rows, and none is wanted."""
        if wanted.all() or not wanted.any():
            return self.file if wanted.all() else None
        masks = np.split(wanted, np.cumsum(self.piece_rows)[:-1])
        pieces = [
            replace(piece, read=partial(_filtered, piece, mask))
            for piece, mask in zip(self.pieces, masks, strict=True)
            if mask.any()
        ]
        return _read_as(self.file, lambda _: pieces)


def unreadable(file: InputFile, reason: str) -> InputFile:
    """The file, as one that every reader refuses."""

    def refuse(_: InputFile) -> list[Piece]:
        raise InputError(reason)

    return _read_as(file, refuse)


def _read_as(file: InputFile, pieces: Callable[[InputFile], list[Piece]]) -> InputFile:
    snapshot = file.lake.snapshot if file.lake else Snapshot("watched", file.location, 0)
    return replace(file, lake=LiveRows(snapshot, pieces, file.modified or 0))


def _filtered(piece: Piece, wanted: Array) -> Iterator[pa.Table]:
    for table in piece.read():
        yield table.filter(wanted[: len(table)])
        wanted = wanted[len(table) :]
