"""Reading Parquet."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from fewlabel.tables.files import InputFile
from fewlabel.tables.pieces import CHUNK_BYTES, Piece

_PIECE_BYTES = 64 << 20


def pieces(file: InputFile) -> list[Piece]:
    """Runs of row groups."""
    if file.size <= _PIECE_BYTES // 4:
        return [Piece(str(file.location), partial(_read, file, None))]
    with file.location.open() as opened:
        metadata = pq.read_metadata(opened)
    runs: list[list[int]] = [[]]
    size = 0
    for group in range(metadata.num_row_groups):
        if size >= _PIECE_BYTES:
            runs.append([])
            size = 0
        runs[-1].append(group)
        size += metadata.row_group(group).total_byte_size
    return [Piece(str(file.location), partial(_read, file, run)) for run in runs]


def _read(file: InputFile, row_groups: list[int] | None) -> Iterator[pa.Table]:
    with file.location.open() as opened:
        parquet = pq.ParquetFile(opened, buffer_size=1 << 20, pre_buffer=False, coerce_int96_timestamp_unit="us")
        metadata = parquet.metadata
        stored = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
        batch_rows = min(max(CHUNK_BYTES * metadata.num_rows // max(stored, 1), 64), 65_536)
        for batch in parquet.iter_batches(batch_rows, row_groups):
            yield pa.Table.from_batches([batch])
