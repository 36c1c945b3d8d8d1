"""The unit of reading, and what the readers of text files share."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa

from fewlabel.errors import InputError
from fewlabel.tables.files import InputFile

CHUNK_BYTES = 8 << 20


@dataclass(frozen=True)
class Piece:
    """A stretch of a file that one task reads."""

    origin: str
    read: Callable[[], Iterator[pa.Table]]
    untyped: frozenset[str] = frozenset()
    """Columns that arrive as text, and get their type from their cells."""
    notes: tuple[str, ...] = ()


@contextmanager
def open_text(file: InputFile, encoding: str) -> Iterator[io.TextIOWrapper]:
    try:
        codec = "utf-8-sig" if encoding.lower() in ("utf-8", "utf8") else encoding
        text = io.TextIOWrapper(file.location.stream(), codec, newline="")
    except LookupError:
        raise InputError(f"--encoding {encoding} is not a known encoding. Try utf-8, cp1252 or utf-16.") from None
    try:
        with text:
            yield text
    except UnicodeError:
        raise wrong_encoding(file, encoding) from None


def wrong_encoding(file: InputFile, encoding: str) -> InputError:
    return InputError(
        f"{file.location} is not {encoding} text. Save it as UTF-8, or name its encoding, "
        "as in --encoding cp1252 or --encoding utf-16."
    )


def line_chunks(file: InputFile, encoding: str) -> Iterator[tuple[int, str]]:
    """Whole lines, many at a time, each chunk with the number of lines before it."""
    with open_text(file, encoding) as text:
        lines_before = 0
        while chunk := text.read(CHUNK_BYTES) + text.readline():
            yield lines_before, chunk
            lines_before += chunk.count("\n")
