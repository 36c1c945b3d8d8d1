"""Reading Parquet."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from fewlabel.tables.input_file import InputFile
from fewlabel.tables.pieces import CHUNK_BYTES, Piece

_PIECE_BYTES = 64 << 20


def pieces(file: InputFile) -> list[Piece]:
    return [Piece(str(file.location), partial(tables, file, groups)) for _, groups in runs_of_row_groups(file)]


def runs_of_row_groups(file: InputFile) -> list[tuple[int, list[int] | None]]:
    """What each task reads, after the number of its first row. A small file is not opened to find out."""
    if file.size <= _PIECE_BYTES // 4:
        return [(0, None)]
    with file.location.open() as opened:
        metadata = pq.read_metadata(opened)
    runs: dict[int, list[int]] = {0: []}
    first_row = rows = size = 0
    for group in range(metadata.num_row_groups):
        if size >= _PIECE_BYTES:
            first_row, size = rows, 0
        runs.setdefault(first_row, []).append(group)
        rows += metadata.row_group(group).num_rows
        size += metadata.row_group(group).total_byte_size
    return list(runs.items())


def tables(file: InputFile, row_groups: list[int] | None) -> Iterator[pa.Table]:
    with file.location.open() as opened:
        parquet = pq.ParquetFile(opened, buffer_size=1 << 20, pre_buffer=False, coerce_int96_timestamp_unit="us")
        metadata = parquet.metadata
        stored = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
        batch_rows = min(max(CHUNK_BYTES * metadata.num_rows // max(stored, 1), 64), 65_536)
        for batch in parquet.iter_batches(batch_rows, row_groups):
            yield pa.Table.from_batches([batch])
