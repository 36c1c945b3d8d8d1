"""Text files, opened whole or, for reading in parallel, as stretches of lines."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise

from fewlabel.errors import InputError
from fewlabel.tables import pieces
from fewlabel.tables.input_file import InputFile

_STRETCHES_WANTED = 8
_MOST_CHUNKS_PER_STRETCH = 8
_SEARCH_BYTES = 1 << 20
_LOOK_AHEAD_BYTES = 1 << 14


@dataclass(frozen=True)
class Stretch:
    """From the first row that begins after byte `start` to the first after `end`; by default, the whole file."""

    file: InputFile
    encoding: str
    start: int = 0
    end: int | None = None
    begins_row: Callable[[str], bool] = bool
    """Whether a row plausibly begins with this text."""

    @property
    def is_whole(self) -> bool:
        return self.start == 0 and self.end is None

    @property
    def _is_utf8(self) -> bool:
        return self.encoding.lower() in ("utf-8", "utf8")

    def split(self) -> list["Stretch"]:
        chunks = min(max(self.file.size // pieces.CHUNK_BYTES // _STRETCHES_WANTED, 1), _MOST_CHUNKS_PER_STRETCH)
        count = self.file.size // (chunks * pieces.CHUNK_BYTES) if self._is_utf8 and not self.file.is_compressed else 1
        cuts = [0, *(self.file.size * number // count for number in range(1, count)), None]
        return [Stretch(self.file, self.encoding, start or 0, end, self.begins_row) for start, end in pairwise(cuts)]

    @contextmanager
    def open(self) -> Iterator[io.TextIOWrapper]:
        content = self.file.stream() if self.is_whole else io.BytesIO(self._content())
        try:
            text = io.TextIOWrapper(content, "utf-8-sig" if self._is_utf8 else self.encoding, newline="")
        except (LookupError, ValueError):
            raise InputError(f"--encoding {self.encoding} is not known. Try utf-8, cp1252 or utf-16.") from None
        try:
            with text:
                yield text
        except UnicodeError:
            raise self.wrong_encoding() from None

    def chunks(self) -> Iterator[tuple[int, str]]:
        """Whole lines, many at a time, each chunk with the number of lines before it."""
        with self.open() as text:
            lines_before = 0
            while chunk := next_chunk(text):
                yield lines_before, chunk
                lines_before += line_count(chunk)

    def tail(self, size: int) -> str:
        """The end of the file, if that can be had without reading all of it."""
        if self.file.is_compressed or not self._is_utf8:
            return ""
        with self.file.location.open() as file:
            return bytes(file.read_at(size, max(file.size() - size, 0))).decode(errors="replace")

    def wrong_encoding(self) -> InputError:
        return InputError(
            f"{self.file.location} is not {self.encoding} text. Save it as UTF-8, or name its encoding, "
            "as in --encoding cp1252 or --encoding utf-16."
        )

    def _content(self) -> bytes:
        with self.file.location.open() as file:

            def row_after(offset: int) -> int:
                window = file.read_at(_SEARCH_BYTES, offset)
                for line_end in re.finditer(b"\n", window):
                    if self.begins_row(window[line_end.end() :][:_LOOK_AHEAD_BYTES].decode(errors="replace")):
                        return offset + line_end.end()
                raise InputError(f"{self.file.location} has no row near byte {offset:,}.")

            start = row_after(self.start) if self.start else 0
            end = self.file.size if self.end is None else row_after(self.end)
            return bytes(file.read_at(max(end - start, 0), start))


def next_chunk(text: io.TextIOWrapper) -> str:
    return text.read(pieces.CHUNK_BYTES) + text.readline()


def is_last(chunk: str) -> bool:
    return len(chunk) < pieces.CHUNK_BYTES


def line_count(text: str) -> int:
    return text.count("\n") or text.count("\r")
