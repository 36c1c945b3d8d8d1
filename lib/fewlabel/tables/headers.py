"""Where a table lies among the rows of a CSV file or a sheet: titles and the header above it, and notes below."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import accumulate, compress, groupby, islice, pairwise

import pyarrow as pa
import pyarrow.compute as pc

from fewlabel.errors import InputError

Row = Sequence[str]

_MOST_ROWS_ABOVE = 60
_MOST_ROWS_BELOW = 20
SAMPLE_ROWS = _MOST_ROWS_ABOVE + 20
_ROWS_COMPARED = 20
_MOST_KEYS_ABOVE = 20
_NUMBER = re.compile(r"[-+\u2212($€£¥]*\s?[.,]?\d[\d\s.,:/TZ+\-eE]*[%)€]?")
_PLAIN_NUMBER = re.compile(r"-?\d+([.,]\d+)?(e[-+]?\d+)?", re.IGNORECASE)
_YEARS = frozenset(range(1900, 2101))
_GAPS = frozenset(("na", "n/a", "#n/a", "nan", "null", "none", "?", "\\n"))
_UNIT = re.compile(r"\(.*\)|\[.*\]")
_FOOTNOTE = re.compile(r"(sources?|notes?)\s*:|\(\d+ rows?( affected)?\)$|```$|©", re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    start: int
    """Rows before this one are no part of the table."""
    end: int
    """The first row of data."""
    cells: tuple[str, ...] = ()
    """The row of names as it was typed, with a blank for each column that has none."""
    remark: str | None = None
    ends_in_separator: bool = False
    """Whether the first rows, unlike the header, end in an empty cell that is no column."""

    def notes(self, origin: str, lines_above: int) -> list[str]:
        return [skipped(lines_above, "above", origin), f"{origin} {self.remark}." if self.remark else ""]

    def body(self, table: pa.Table) -> pa.Table:
        """Of a table of text, without empty rows, repeats of the header and unused columns."""
        if all(column.null_count for column in table.itercolumns()):
            table = table.filter(reduce(pc.or_, (column.is_valid() for column in table.itercolumns())))
        named = [(place, cell) for place, cell in enumerate(self.cells) if cell]
        # Under names such as 0, 1 and 2, a row of the same numbers is a row.
        is_telling = len(named) > 1 and not all(_PLAIN_NUMBER.fullmatch(cell) for _, cell in named)
        if is_telling and pc.any(pc.match_substring(table[named[-1][0]], named[-1][1])).as_py():
            # Files that were joined keep their headers, and their byte-order marks before the first name.
            matches = (pc.equal(pc.utf8_trim(table[place], ' "\ufeff'), cell) for place, cell in named)
            table = table.filter(pc.invert(reduce(pc.and_, matches).fill_null(False)))
        return self.without_unused_columns(table)

    def without_unused_columns(self, table: pa.Table) -> pa.Table:
        """Those that have neither a name nor any cell."""
        unnamed = (place for place, cell in enumerate(self.cells) if self.names[place] == str(place + 1) != cell)
        empty = [self.names[place] for place in unnamed if 0 < len(table) == table[place].null_count]
        return table.drop_columns(empty) if empty else table


class Top:
    """The first rows of a file or sheet."""

    def __init__(self, rows: Iterable[Row]) -> None:
        filled = {number: cells for number, row in enumerate(rows) if any(cells := list(map(str.strip, row)))}
        self._numbers, self.rows = list(filled), list(filled.values())
        # Of equally common widths the last wins, since titles come first.
        widths = Counter(map(len, reversed(self.rows))).most_common(1)
        self.width = widths[0][0] if widths else 0

    @cached_property
    def names_at(self) -> int:
        """The last row that is fuller than all before it, and shows that those are titles."""
        found = fullest = 0
        for at, row in enumerate(self.rows[:_MOST_ROWS_ABOVE]):
            fullness = self._fullness(row)
            if at and fullness > fullest and self._ends_titles(at):
                found = at
            if (fullest := max(fullest, fullness)) == self.width:
                break
        return found

    def header(self, origin: str, has_names: bool, has_row_names: bool | None = False) -> Header:
        """`has_row_names`: whether a header that is one cell short lacks the first name, as R's does. None: maybe."""
        at = self.names_at if has_names else self._first_wide_row()
        start, row = self._numbers[at], self.rows[at]
        if not has_names or self._is_data(at):
            remark = "begins with a row of data, so its columns were given numbers for names" if has_names else None
            return Header(tuple(str(number + 1) for number in range(len(row))), start, start, (), remark)
        cells = names = self._widened(at, has_row_names)
        if at and self._numbers[at - 1] == start - 1 and len(above := self.rows[at - 1]) == len(cells):
            names = _with_groups(cells, above) if _filled(above) > 1 else cells
        if twins := [name for name, count in Counter(names).items() if count > 1 and _NUMBER.fullmatch(name)]:
            raise InputError(
                f"{origin} has two columns called {twins[0]!r}. Rename one, or give --no-header if that line is a row."
            )
        final = distinct_names([name or str(number) for number, name in enumerate(names, 1)])
        remarks = {
            "has a row of units, which was skipped": (has_units := self._holds_units(at + 1)),
            "has one name too few, so its first column was taken to name the rows": cells == ["", *row],
            "has numbers for names. If that line is a row, give --no-header": self._resembles_rows(at),
        }
        remark = next(compress(remarks, remarks.values()), None)
        return Header(final, start, start + 1 + has_units, tuple(cells), remark, cells == [*row, ""])

    def heads_numbers(self, at: int) -> bool:
        """Whether the row is words above columns of numbers, as no row of data is."""
        return self._is_names(at) and bool(self._number_columns(at))

    def _fullness(self, row: Row) -> int:
        names = set(row) - {""}
        if len(row) != self.width:
            # One cell off may be a header, or a title that happens to hold separators.
            is_near = abs(len(row) - self.width) == 1 and not row[0].startswith("#")
            return min(len(names), self.width - 1) if is_near else 0
        # pandas leaves the name of its index blank.
        return len(names) + (not row[0] and len(names) == len(row) - 1)

    def _ends_titles(self, at: int) -> bool:
        above, row = self.rows[:at], self.rows[at]
        for width, run in groupby(above, len):
            rows = [each for each in run if _filled(each) > 1 and not each[0].startswith("#")]
            is_keys_and_values = all(_filled(each) == 2 < self.width - 1 for each in rows)
            if len(rows) >= 3 and width > 1 and not (is_keys_and_values and len(rows) <= _MOST_KEYS_ABOVE):
                return False
        most = max(1 if each[0].startswith("#") and len(each) != self.width else _filled(each) for each in above)
        if self._follows_blank(at) and not self._follows_blank(at + 1) and (most == 1 or 2 * most <= _filled(row)):
            return True
        if self._is_names(at):
            return bool(self._number_columns(at)) or 2 * most <= _filled(row) or self._follows_blank(at)
        return most == 1 and _filled(row) > 2

    def _first_wide_row(self) -> int:
        """Without a header, only a line of one cell can be told from the rows."""
        return next((at for at, row in enumerate(self.rows) if len(row) > 1), 0) if self.width > 2 else 0

    def _follows_blank(self, at: int) -> bool:
        return at < len(self.rows) and self._numbers[at] > self._numbers[at - 1] + 1

    def _columns_below(self, at: int) -> list[tuple[str, ...]]:
        below = self.rows[at + 1 : at + 1 + _ROWS_COMPARED]
        return list(zip(*(row for row in below if len(row) == self.width and row != self.rows[at]), strict=True))

    def _number_columns(self, at: int) -> list[int]:
        """Those that hold only numbers or dates below this row."""
        values = ([cell for cell in column if not _is_gap(cell)] for column in self._columns_below(at))
        return [place for place, cells in enumerate(values) if cells and all(map(_NUMBER.fullmatch, cells))]

    def _recurs(self, at: int) -> bool:
        pairs = zip(self.rows[at], self._columns_below(at), strict=False)
        return any(cell and cell in column and not _NUMBER.fullmatch(cell) for cell, column in pairs)

    def _is_names(self, at: int) -> bool:
        has_values = any(_NUMBER.fullmatch(cell) or cell.lower() in _GAPS for cell in self.rows[at])
        return not has_values and not self._recurs(at)

    def _is_data(self, at: int) -> bool:
        """Numbers can be names too, but then they count, as years do, or are unlike the numbers below them."""
        row, numbers = self.rows[at], list(self._numbers_over_numbers(at).values())
        if not numbers:
            return False
        if self._recurs(at) or len(set(numbers)) < len(numbers) == len(row):
            return True
        steps = {round(after - before, 6) for before, after in pairwise(numbers)}
        counts = steps == {1} or (len(numbers) > 2 and len(steps) == 1)
        if counts or all(number in _YEARS for number in numbers):
            return False
        is_in_order = len(numbers) > 2 and (min(steps) > 0 or max(steps) < 0)
        if all(map(float.is_integer, numbers)):
            return self._resembles_rows(at) and not (is_in_order and min(steps) > 0)
        return self._resembles_rows(at) or not is_in_order

    def _numbers_over_numbers(self, at: int) -> dict[int, float]:
        """The row's numbers by place; none if it has a word, or pandas' blank, where a row would not."""
        row = self.rows[at]
        numbers = _numbers_among(row)
        if not numbers or not row[0] or len(row) != self.width or not (columns := self._number_columns(at)):
            return {}
        return numbers if all(_NUMBER.fullmatch(row[place]) or _is_gap(row[place]) for place in columns) else {}

    def _resembles_rows(self, at: int) -> bool:
        """Whether most of the row's numbers are near those below them."""
        if not (numbers := self._numbers_over_numbers(at)):
            return False
        near, columns = 0, self._columns_below(at)
        for place, number in numbers.items():
            if below := _numbers_among(columns[place]).values():
                near += 2 * min(below) - max(below) <= number <= 2 * max(below) - min(below)
        return 2 * near > len(numbers)

    def _widened(self, at: int, has_row_names: bool | None) -> list[str]:
        """The names, with a blank added or removed if all rows have one cell more or fewer."""
        row, below = self.rows[at], [row for row in self.rows[at + 1 :] if row != self.rows[at]]
        if len(row) == self.width + 1 and not row[-1]:
            return row[:-1]
        if len(row) == self.width - 1 and (wider := [each for each in below if len(each) == self.width]):
            if not has_row_names and not any(each[-1] for each in wider):
                return [*row, ""]
            if has_row_names is not False and len({each[0] for each in wider}) == len(wider):
                return ["", *row]
        return row

    def _holds_units(self, at: int) -> bool:
        if at + 2 >= len(self.rows) or self._follows_blank(at) or not self._is_names(at):
            return False
        numbers = set(self._number_columns(at))
        cells = enumerate(self.rows[at])
        return bool(numbers) and all(place in numbers or _UNIT.fullmatch(cell) for place, cell in cells if cell)


def skipped(lines: int, where: str, origin: str) -> str:
    """A note for the summary, or nothing."""
    return f"Skipped {lines} line(s) {where} the table in {origin}." if lines else ""


def _filled(row: Row) -> int:
    return len(row) - row.count("")


def _numbers_among(cells: Row) -> dict[int, float]:
    return {place: float(cell.replace(",", ".")) for place, cell in enumerate(cells) if _PLAIN_NUMBER.fullmatch(cell)}


def _is_gap(cell: str) -> bool:
    return cell in ("", "-") or cell.lower() in _GAPS


def _with_groups(names: Row, groups: Row) -> list[str]:
    """A row of groups above the names tells twins apart, and names the columns that have no other."""
    counts = Counter(names)
    spans: Iterable[str] = accumulate(groups, lambda left, group: group or left)
    return [
        f"{span} {name}".strip() if name and counts[name] > 1 else name or group
        for name, group, span in zip(names, groups, spans, strict=True)
    ]


def distinct_names(names: Sequence[str]) -> tuple[str, ...]:
    """Later twins get a number.

    >>> distinct_names(["a", "a", "a_2", "a"])
    ('a', 'a_3', 'a_2', 'a_4')
    """
    if len(taken := set(names)) == len(names):
        return tuple(names)
    numbers: dict[str, int] = {}
    distinct = []
    for name in names:
        free, is_twin = name, name in numbers
        numbers.setdefault(name, 1)
        while is_twin and free in taken:
            numbers[name] += 1
            free = f"{name}_{numbers[name]}"
        taken.add(free)
        distinct.append(free)
    return tuple(distinct)


def footer_length(rows_from_last: Iterable[Row], width: int) -> int:
    """How many of the last rows are notes under the table, with the blank rows among them."""
    rows, length = (list(map(str.strip, row)) for row in islice(rows_from_last, _MOST_ROWS_BELOW + 1)), 0
    for count, (row, above) in enumerate(pairwise(rows), 1):
        if any(row[2 if width > 4 else min(width - 1, 1) :]):
            break
        first = row[0] if row else ""
        is_apart, is_marked = not any(above), bool(_FOOTNOTE.match(first))
        is_phrase = bool(re.search(r"[^\W\d]{2}[ :]", first))
        # In a table of a text and its label, any unlabelled row is a phrase alone.
        may_be_row = width == len(row) == 2
        if (is_apart and is_marked) if may_be_row else (is_marked or (is_apart and is_phrase)):
            length = count
    return length
