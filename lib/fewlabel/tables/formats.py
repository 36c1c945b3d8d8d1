"""From a file of any format to the pieces that tasks read."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

import pyarrow as pa

from fewlabel.tables import delimited, excel, json_lines, libsvm, orc, parquet
from fewlabel.tables.input_file import InputFile, reading_from
from fewlabel.tables.options import ReadOptions
from fewlabel.tables.pieces import Piece
from fewlabel.tables.text_files import Stretch

__all__ = ["pieces_of", "reading_from"]

_TYPED_READERS = {"parquet": parquet.pieces, "orc": orc.pieces}
_TEXT_READERS = {"csv": delimited.pieces, "jsonl": json_lines.pieces, "libsvm": libsvm.pieces}


def pieces_of(file: InputFile, options: ReadOptions, split: bool) -> list[Piece]:
    with reading_from(file.name):
        if file.lake:
            pieces = file.lake.pieces(file)
        elif file.format == "excel":
            pieces = excel.pieces(file, options.sheet, options.header)
        elif file.format in _TYPED_READERS:
            pieces = _TYPED_READERS[file.format](file)
        else:
            pieces = _TEXT_READERS[file.format](Stretch(file, options.encoding), options.header, split)
    if not file.partition:
        return pieces
    return [
        replace(
            piece,
            read=partial(_with_partition, piece.read, file.partition),
            untyped=piece.untyped.union(file.partition),
        )
        for piece in pieces
    ]


def _with_partition(read: Callable[[], Iterator[pa.Table]], partition: Mapping[str, str | None]) -> Iterator[pa.Table]:
    for table in read():
        for column, value in partition.items():
            if column not in table.column_names:
                table = table.append_column(column, pa.repeat(pa.scalar(value, pa.string()), len(table)))
        yield table
