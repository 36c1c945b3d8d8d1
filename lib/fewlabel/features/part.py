"""A block of a user's table, which knows where its rows came from."""

from dataclasses import dataclass
from typing import SupportsInt

import numpy as np
import pyarrow as pa

from fewlabel.blocks import Array
from fewlabel.errors import InputError


@dataclass(frozen=True)
class Part:
    table: pa.Table
    start: int
    """The first row's address."""
    origin: str
    """The file's name, for messages."""
    first_row: int | None
    """How many of the file's rows come before; None once rows have been reordered."""
    id_column: str | None = None

    def __len__(self) -> int:
        return int(self.table.num_rows)

    @property
    def address(self) -> Array:
        return np.arange(self.start, self.start + len(self))

    @property
    def ids(self) -> pa.Array:
        return pa.array(self.address) if self.id_column is None else self.column(self.id_column)

    def column(self, name: str) -> pa.Array:
        """One column in one piece, with any dictionary or view encoding undone."""
        chunks = self.table.column(name)
        column = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
        return column.cast(plain_type(column.type)) if column.type != plain_type(column.type) else column

    def place(self, position: int) -> str:
        """A row, as a message names it."""
        words = [self.origin]
        if self.first_row is not None:
            words.append(f"row {self.first_row + position + 1:,}")
        if self.id_column is not None and (id := self.ids[position].as_py()) is not None:
            words.append(f"id {id!r}")
        return ", ".join(words)

    def error(self, position: SupportsInt, column: str, problem: str) -> InputError:
        return InputError(f"{self.place(int(position))}, column {column!r}: {problem}")


def plain_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return plain_type(kind.value_type)
    return pa.string() if pa.types.is_string_view(kind) or pa.types.is_large_string(kind) else kind
