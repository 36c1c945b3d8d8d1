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


class _Source:
    """A file that keeps its own failure, of which Arrow's reader of ORC passes on only the words."""

    closed = False

    def __init__(self, file: pa.NativeFile) -> None:
        self._file, self.seek, self.tell = file, file.seek, file.tell
        self.failure: Exception | None = None

    def read(self, size: int) -> pa.Buffer:
        try:
            return self._file.read_buffer(size)
        except Exception as error:
            self.failure = error
            raise


def _read(file: InputFile, number: int, count: int) -> Iterator[pa.Table]:
    from pyarrow.orc import ORCFile

    with file.location.open() as opened:
        source = _Source(opened)
        try:
            orc = ORCFile(source)
            for stripe in range(orc.nstripes * number // count, orc.nstripes * (number + 1) // count):
                yield pa.Table.from_batches([orc.read_stripe(stripe)])
        except (OSError, pa.ArrowException) as error:
            raise source.failure or error from None
