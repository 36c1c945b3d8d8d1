"""The unit of reading."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

CHUNK_BYTES = 8 << 20


@dataclass(frozen=True)
class Piece:
    """A stretch of a file that one task reads."""

    origin: str
    read: Callable[[], Iterator[pa.Table]]
    untyped: frozenset[str] = frozenset()
    """Columns that arrive as text for want of any type, and get one from their cells."""
    is_speculative: bool = False
    """Cut from a text file at a guess. If it meets any fault, the file is read again in one piece."""
    is_semicolon_separated: bool = False
    """As spreadsheets write where the decimal mark is a comma."""
    notes: Sequence[str] = ()
    """For the summary. Reading may add to them, and empty ones do not count."""
