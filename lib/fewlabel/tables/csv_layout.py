"""The dialect and the header of a CSV or TSV file, from its first lines."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice

import pyarrow as pa
import pyarrow.compute as pc

from fewlabel.errors import InputError, NoRows
from fewlabel.tables.headers import SAMPLE_ROWS, Header, Top, footer_length
from fewlabel.tables.text_files import Stretch, line_count

_HEAD_CHARACTERS = 1 << 16
_LEAST_LINES = 6
_TAIL_CHARACTERS = 1 << 13
_SEPARATORS = ",;\t|"
_ALL_BYTES = bytes(range(256))
_R_NAMES = re.compile(r'"[^"]*"( "[^"]*")+\s*')
_QUOTED = re.compile(r'"[^"]*"?')
_QUOTED_IN_TSV = re.compile(r'(?<![^\t\n])"[^"\t\n]*"(?![^\t\r\n])')
_DECIMAL_COMMA = re.compile(r"[^\w,]*\d[\d. ]*,\d+[^\d,]{0,4}")


@dataclass(frozen=True)
class Layout:
    separator: str
    quoted: bool = True
    backslash_escapes: bool = False
    is_spaced: bool = False
    """Whether a space follows each separator."""
    header: Header = Header((), 0, 0)  # noqa: RUF009 (it is frozen)
    lines_above: int = 0
    """Lines that are no part of the table."""
    header_lines: int = 0

    @property
    def names(self) -> tuple[str, ...]:
        return self.header.names

    def row_pattern(self, strict: bool = False) -> str:
        """A row with its line end, for Python's `re` and Arrow's. It matches in one way only, so it fails quickly.

        Unless `strict`, a cell may go on after its closing quote. One of several lines never may: there, a stray quote
        has swallowed rows.
        """
        mark, space = re.escape(self.separator) if self.separator in "^-" else self.separator, " " * self.is_spaced
        special, escape = (r'"\\', r'(?:""|\\[\s\S])') if self.backslash_escapes else ('"', '""')
        quoted, on_one_line = (f'"[^{ends}]*(?:{escape}[^{ends}]*)*"' for ends in (special, special + r"\r\n"))
        bare, spaces = rf'[^{space}"{mark}\r\n][^{mark}\r\n]*', space and " *"
        cell = f"{spaces}(?:{quoted}|{bare}|{'' if strict else f'{on_one_line}{spaces}{bare}|'})"
        return rf"{cell}(?:[{mark}]{cell})*(?:\r\n?|\n|$)"

    def from_open_quote(self, text: str, strict: bool = False) -> str:
        """The text from the first row that leaves a quote open, which Arrow would close without a word."""
        if not self.quoted or '"' not in text:
            return ""
        # Quotes that pair up between separators are closed. A small file is thus spared compiling the pattern.
        if len(text) < _HEAD_CHARACTERS and not (strict or self.backslash_escapes):
            others = _ALL_BYTES.translate(None, f'"\r\n{self.separator}'.encode())
            if b'"' not in text.encode().translate(None, others).replace(b'""', b""):
                return ""
        rest = pc.replace_substring_regex(pa.scalar(text, pa.binary()), f"^(?:{self.row_pattern(strict)})*", "")
        return str(rest.as_py(), "utf-8")

    def suiting(self, text: str, is_cut_short: bool) -> "Layout":
        """Quotes are as RFC 4180 has them, until that fails where backslashes, or in TSV no quoting, succeed."""

        def fits(layout: Layout) -> bool:
            rest = layout.from_open_quote(text, strict=True)
            return not rest or (is_cut_short and not layout.from_open_quote(rest + '"', strict=True))

        is_open_to_doubt = self.separator == "\t" or ("\\" in text and '\\"' in text)
        if not self.quoted or self.backslash_escapes or not is_open_to_doubt or fits(self):
            return self
        if fits(escaped := replace(self, backslash_escapes=True)):
            return escaped
        is_unquoted = self.separator == "\t" and 4 * len(_QUOTED_IN_TSV.findall(text)) < line_count(text)
        return replace(self, quoted=not is_unquoted)

    def sample(self, lines: Iterable[str], most: int | None = None) -> list[tuple[int, list[str]]]:
        """Each row's cells, after how many lines have been read with it, up to a cell too long for Python's parser."""
        reader = csv.reader(
            lines,
            delimiter=self.separator,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            escapechar="\\" if self.backslash_escapes else None,
            skipinitialspace=self.is_spaced,
        )
        rows = list[tuple[int, list[str]]]()
        with suppress(csv.Error):
            rows += ((reader.line_num, cells) for cells in islice(reader, most))
        return rows

    def begins_row(self, text: str) -> bool:
        whole_rows = [cells for _, cells in self.sample(_lines(text)) if cells][:-1]
        return all(len(cells) == len(self.names) for cells in whole_rows)

    def footer(self, text: str) -> list[str]:
        """The lines of notes that end this text, which ends the file."""
        lines = _lines(text[-_TAIL_CHARACTERS:])
        # A line with an odd number of quotes ends a cell of several lines, so it counts as a full row.
        rows = (self.names if line.count('"') % 2 else self.sample([line])[0][1] for line in reversed(lines))
        return lines[len(lines) - footer_length(rows, len(self.names)) :]


def layout_of(whole: Stretch, has_header: bool, by_first_line: bool = False) -> Layout:
    with whole.open() as text:
        if by_first_line:
            head = text.readline()
        else:
            head = text.read(_HEAD_CHARACTERS) + "".join(text.readline() for _ in range(_LEAST_LINES))
    whole.refuse_wide_characters(head)
    lines = _lines(head)
    # Excel's `sep=;` line is no part of the table.
    stated = re.match(r'"?sep=([\t !#-/:-@^|~])', head, re.IGNORECASE)
    lines = lines[bool(stated) :]
    separators = stated[1] if stated else _possible_separators(lines, whole.file.extension)
    readings = [_Reading(_dialect(separator, lines), lines) for separator in separators]
    reading = max(readings, key=_Reading.plausibility)
    if not reading.top.rows:
        raise NoRows(f"{whole.file.name} holds no table.")
    if reading.dialect.separator == "," and (rival := next(filter(_Reading.explains_commas, readings[1:]), None)):
        raise InputError(
            f"{whole.file.name} can be read in two ways, since its commas may be decimal commas. Add the first line "
            f"sep=, if they separate the cells, and otherwise {'sep=' + rival.dialect.separator!r}."
        )
    layout = reading.layout(whole.file.name, has_header)
    return replace(layout, lines_above=layout.lines_above + bool(stated))


def _lines(text: str) -> list[str]:
    return io.StringIO(text, newline="").readlines()


def _possible_separators(lines: Sequence[str], extension: str) -> str:
    """The usual one first, since it wins a tie."""
    top = "".join(lines[:SAMPLE_ROWS])
    if lines and _R_NAMES.fullmatch(lines[0]):
        return " "
    is_one_column = bool(lines) and "," not in lines[0] and not re.search("[;\t|]", top)
    if is_one_column and _has_decimal_commas(lines[1:SAMPLE_ROWS]):
        return ";"
    usual = "\t" if extension in ("tsv", "tab") else ","
    return usual + "".join(separator for separator in _SEPARATORS if separator != usual and separator in top)


def _has_decimal_commas(cells: Iterable[str]) -> bool:
    """And no others."""
    with_commas = [cell.strip() for cell in cells if "," in cell]
    return bool(with_commas) and all(map(_DECIMAL_COMMA.fullmatch, with_commas))


def _dialect(separator: str, lines: Sequence[str]) -> Layout:
    text, unquoted = "".join(lines), _QUOTED.sub("_", "".join(lines[:SAMPLE_ROWS]))
    is_spaced = unquoted.count(separator + " ") > 1 and not re.search(f"{re.escape(separator)}[^ \r\n]", unquoted)
    return Layout(separator, is_spaced=is_spaced).suiting(text, len(text) >= _HEAD_CHARACTERS)


class _Reading:
    """The top of a file under one dialect."""

    def __init__(self, dialect: Layout, lines: Sequence[str]) -> None:
        self.dialect, self._lines = dialect, lines
        rows = dialect.sample(lines, SAMPLE_ROWS)
        self._lines_before = [0, *(lines_read for lines_read, _ in rows)]
        self.top = Top(cells for _, cells in rows)

    def plausibility(self) -> tuple[float, ...]:
        top = self.top
        if not top.rows:
            return ()
        names, *rows = top.rows[top.names_at :]
        if len(names) < 2:
            return ()
        # A wrong separator finds some rows that fit it, and takes the rest for titles.
        others, unsplit = _SEPARATORS.replace(self.dialect.separator, ""), "".join(names).replace(", ", "")
        may_be_title = top.names_at > 0 and not top.heads_numbers(top.names_at)
        is_contrived = may_be_title and max(map(unsplit.count, others)) >= len(names) - 1
        fits = abs(len(names) - top.width) <= 1 and top.width > 1
        share = sum(len(row) == top.width for row in rows) / max(len(rows), 1)
        # Commas are common within cells, so they must give many more columns to win.
        columns = top.width if self.dialect.separator == "," else 2 * top.width + 1
        is_sure = share == 1 and len(names) == top.width
        return fits, is_sure and not may_be_title, not is_contrived, share, len(names) == top.width, columns

    def explains_commas(self) -> bool:
        """Whether it too gives even rows, in which every comma is within a number."""
        rows = self.top.rows[self.top.names_at + 1 :]
        is_even = all(len(row) == self.top.width for row in rows) and any(all(row[:2]) for row in rows)
        return is_even and self.top.width > 1 and _has_decimal_commas(chain(*rows))

    def layout(self, origin: str, has_header: bool) -> Layout:
        lacks_a_name = len(self.top.rows[self.top.names_at]) < self.top.width
        header = self.top.header(origin, has_header, lacks_a_name and self._has_row_names())
        start, end = self._lines_before[header.start], self._lines_before[header.end]
        return replace(self.dialect, header=header, lines_above=start, header_lines=end - start)

    def _has_row_names(self) -> bool | None:
        """R quotes them, even if they are numbers. Without quotes, one comma too many may be a decimal comma."""
        lines = [self._lines[at] for at in self._lines_before[:-1]]
        if 2 * sum(line.startswith('"') for line in lines) < len(lines):
            return False if self.dialect.separator == "," else None
        quotes_only_that_number = re.compile(rf'"\d+"(?=\W).*?(?<![^{re.escape(self.dialect.separator)}])-?\d')
        return any(map(quotes_only_that_number.match, lines)) or None
