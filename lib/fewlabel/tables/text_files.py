"""Text files, opened whole or, for reading in parallel, as stretches of lines."""

import io
import re
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import pyarrow as pa

from fewlabel.errors import InputError, RowError
from fewlabel.tables import pieces
from fewlabel.tables.input_file import InputFile
from fewlabel.tables.pieces import Piece

_STRETCHES_WANTED = 8
_MOST_CHUNKS_PER_STRETCH = 8
_SEARCH_BYTES = 1 << 20
_LOOK_AHEAD_BYTES = 1 << 14
_UNDECODED = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True)
class BadRow:
    """What a reader gives for lines that are no row. A command stops at the first, and a stream sets them aside."""

    lines_before: int
    reason: str
    advice: str = ""
    """For whoever must correct the file: the reason, with an example and the remedy."""
    lines: int = 1


Parsed = Generator[pa.Table | BadRow, None, None]


@dataclass(frozen=True)
class Stretch:
    """From the first row that begins after byte `start` to the first after `end`; by default, the whole file."""

    file: InputFile
    encoding: str
    start: int = 0
    end: int | None = None
    begins_row: Callable[[str], bool] = bool
    """Whether a row plausibly begins with this text."""
    errors: str = "strict"
    """What becomes of bytes that the encoding lacks, as for `open`."""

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
        return [replace(self, start=start or 0, end=end) for start, end in pairwise(cuts)]

    def pieces(self, parse: Callable[["Stretch"], Parsed], split: bool, **traits: Any) -> list[Piece]:
        """They fail at the first bad row. `traits` are further fields of `Piece`."""
        return [
            Piece(self.file.name, partial(part._tables, parse), is_speculative=not part.is_whole, **traits)
            for part in (self.split() if split else [self])
        ]

    def _tables(self, parse: Callable[["Stretch"], Parsed]) -> Iterator[pa.Table]:
        with closing(parse(self)) as parsed:
            for each in parsed:
                if isinstance(each, BadRow):
                    place = f"line {int(self.file.line_numbers(each.lines_before)):,}"
                    raise RowError(str(self.file.original), place, each.advice or each.reason)
                yield each

    @contextmanager
    def open(self) -> Iterator[io.TextIOWrapper]:
        content = self.file.stream() if self.is_whole else io.BytesIO(self._content())
        try:
            text = io.TextIOWrapper(content, "utf-8-sig" if self._is_utf8 else self.encoding, self.errors, "")
        except (LookupError, ValueError):
            raise InputError(f"--encoding {self.encoding} is not known. Try utf-8, cp1252 or utf-16.") from None
        try:
            with text:
                yield text
        except UnicodeError:
            raise self._wrong_encoding() from None

    def chunks(self) -> Iterator[tuple[int, str]]:
        """Whole lines, many at a time, each chunk with the number of lines before it."""
        with self.open() as text:
            lines_before = 0
            while chunk := next_chunk(text):
                yield lines_before, chunk
                lines_before += line_count(chunk)

    def refuse_wide_characters(self, head: str) -> None:
        """UTF-16 without a byte-order mark is valid UTF-8, but for its zeros."""
        if "\0" in head[:4]:
            raise self._wrong_encoding()

    def _wrong_encoding(self) -> InputError:
        return InputError(
            f"{self.file.name} is not {self.encoding} text. Save it as UTF-8, or name its encoding, "
            "as in --encoding cp1252 or --encoding utf-16."
        )

    def _content(self) -> bytes:
        with self.file.location.open() as file:

            def row_after(offset: int) -> int:
                window = file.read_at(_SEARCH_BYTES, offset)
                for line_end in re.finditer(b"\n", window):
                    if self.begins_row(window[line_end.end() :][:_LOOK_AHEAD_BYTES].decode(errors="replace")):
                        return offset + line_end.end()
                raise InputError(f"{self.file.name} has no row near byte {offset:,}.")

            start = row_after(self.start) if self.start else 0
            end = self.file.size if self.end is None else row_after(self.end)
            return bytes(file.read_at(max(end - start, 0), start))


def undecoded(text: str, lines_before: int, lines: int = 1) -> BadRow | None:
    """For a row that was read with `surrogateescape`."""
    if _UNDECODED.search(text):
        return BadRow(lines_before, "it holds bytes that are not text in the encoding given", lines=lines)
    return None


def next_chunk(text: io.TextIOWrapper) -> str:
    return text.read(pieces.CHUNK_BYTES) + text.readline()


def is_last(chunk: str) -> bool:
    return len(chunk) < pieces.CHUNK_BYTES


def line_count(text: str) -> int:
    return text.count("\n") or text.count("\r")
