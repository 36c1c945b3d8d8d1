"""Reading ORC."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa

from fewlabel.tables.input_file import InputFile
from fewlabel.tables.pieces import CHUNK_BYTES, Piece


def pieces(file: InputFile) -> list[Piece]:
    """Runs of stripes."""
    count = max(file.size // (2 * CHUNK_BYTES), 1)
    return [Piece(str(file.location), partial(_read, file, number, count)) for number in range(count)]


def _read(file: InputFile, number: int, count: int) -> Iterator[pa.Table]:
    from pyarrow.orc import ORCFile

    with file.location.open() as opened:
        orc = ORCFile(opened)
        for stripe in range(orc.nstripes * number // count, orc.nstripes * (number + 1) // count):
            yield pa.Table.from_batches([orc.read_stripe(stripe)])
