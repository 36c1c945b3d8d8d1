"""From a file of any format to the pieces that tasks read."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import pyarrow as pa

from fewlabel.errors import InputError
from fewlabel.tables import delimited, json_lines, libsvm, parquet
from fewlabel.tables.files import InputFile
from fewlabel.tables.options import ReadOptions
from fewlabel.tables.pieces import Piece
from fewlabel.tables.text_files import Stretch

_TEXT_READERS = {"csv": delimited.pieces, "jsonl": json_lines.pieces, "libsvm": libsvm.pieces}


@contextmanager
def reading_from(origin: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
        # Arrow reports damaged data as an I/O error that has no number. A full disk is no fault of the input.
        if getattr(error, "errno", None) and not isinstance(error, PermissionError | FileNotFoundError):
            raise
        cause = str(error).splitlines()[0].rstrip(".")
        raise InputError(f"{origin} cannot be read: {cause}. Check that it is whole and readable.") from None


def pieces_of(file: InputFile, options: ReadOptions, split: bool) -> list[Piece]:
    def with_partition(piece: Piece) -> Iterator[pa.Table]:
        for table in piece.read():
            for column, value in file.partition.items():
                if column not in table.column_names:
                    table = table.append_column(column, pa.repeat(pa.scalar(value, pa.string()), len(table)))
            yield table

    with reading_from(str(file.location)):
        if file.lake:
            pieces = file.lake.pieces(file)
        elif file.format == "parquet":
            pieces = parquet.pieces(file)
        else:
            pieces = _TEXT_READERS[file.format](Stretch(file, options.encoding), options.header, split)
    return [
        replace(piece, read=partial(with_partition, piece), untyped=piece.untyped.union(file.partition))
        for piece in pieces
    ]
