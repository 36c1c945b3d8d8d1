"""Types for columns that arrive as text. A reading is kept only if it fits every cell of every block."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from fewlabel.errors import InputError
from fewlabel.tables.options import ReadOptions

_GAPS = pa.array(["", "na", "n/a", "#n/a", "nan", "<na>", "nat", "null", "none", "\\n", "?", "-", "."])
_NUMBER = r"^[-+]?(\d+|\d{1,3}([,.' ]\d{3})+)?([.,]\d*)?([eE][-+]?\d+)?$"
_FIRST_LOOK = 32
_MOSTLY = 0.8
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


class Misfit(Exception):
    """A reading does not fit."""


def _require(holds: pa.Array) -> None:
    if not pc.all(holds, min_count=0).as_py():
        raise Misfit


def _refuse_codes(cells: pa.Array) -> None:
    """Digits such as 007 and +4930123 are codes, which a number would misspell."""
    _require(pc.invert(pc.match_substring_regex(cells.filter(pc.starts_with(cells, "+")), r"^\+\d{6,}$")))
    padded = cells.filter(pc.and_(pc.starts_with(cells, "0"), pc.invert(pc.starts_with(cells, "0."))))
    _require(pc.invert(pc.match_substring_regex(padded, r"^0(\d+$|[xX])")))


def _integers(cells: pa.Array) -> pa.Array:
    values = cells.cast(pa.int64())
    _refuse_codes(cells)
    return values


def _numbers(cells: pa.Array) -> pa.Array:
    values = cells.cast(pa.float64())
    _refuse_codes(cells)
    # Whole numbers that a float would round are codes too.
    _require(pc.invert(pc.match_substring_regex(cells.filter(pc.greater_equal(pc.abs(values), 2.0**53)), r"^-?\d+$")))
    return values


def _marked_numbers(cells: pa.Array, decimal: str, thousands: str) -> pa.Array:
    groups = f"[{thousands}' \u00a0\u202f]"
    pattern = rf"^[-+]?(\d*|[1-9]\d{{0,2}}({groups}\d{{3}})+)([{decimal}]\d+)?([eE][-+]?\d+)?$"
    _require(pc.match_substring_regex(cells, pattern))
    return _numbers(pc.replace_substring(pc.replace_substring_regex(cells, groups, ""), decimal, "."))


def _booleans(cells: pa.Array) -> pa.Array:
    _require(pc.match_substring_regex(cells, "^(true|false)$", ignore_case=True))
    return pc.equal(pc.ascii_lower(cells), "true")


def _dates(cells: pa.Array, orders: tuple[str, ...]) -> pa.Array:
    spaced = pc.replace_substring_regex(cells, r"[-/., ]+", " ")
    _require(pc.match_substring_regex(spaced, r"^\w+ \w+ \w+( \d+:.*)?$"))
    # A year of two digits would be taken for one in the first century.
    spaced = pc.replace_substring_regex(spaced, r"^(\w{1,2}|[A-Za-z]+) (\w+) ([0-6]\d)\b", r"\1 \2 20\3")
    spaced = pc.replace_substring_regex(spaced, r"^(\w{1,2}|[A-Za-z]+) (\w+) ([7-9]\d)\b", r"\1 \2 19\3")
    tries = [pc.strptime(spaced, order + time, "us", error_is_null=True) for order in orders for time in _TIMES]
    values = pc.coalesce(*tries)
    if values.null_count > cells.null_count:
        raise Misfit
    return values


def _vectors(cells: pa.Array) -> pa.Array:
    _require(pc.match_substring_regex(cells, r"^\[[^][]+\]$"))
    lists = pc.split_pattern_regex(pc.utf8_trim(cells, "[] "), r"\s*,\s*|\s+")
    return lists.cast(pa.list_(pa.float64()))


def _spelled_alike(cells: pa.Array, kind: pa.DataType) -> pa.Array:
    values = cells.cast(kind)
    spelling = pc.replace_substring_regex(cells, r"\.0$", "")
    _require(pc.equal(values.cast(pa.string()), spelling))
    return values


Reading = Callable[[pa.Array], pa.Array]

_READINGS: dict[str, Reading] = {
    "integer": _integers,
    "number": _numbers,
    "point": partial(_marked_numbers, decimal=".", thousands=","),
    "comma": partial(_marked_numbers, decimal=",", thousands="."),
    "boolean": _booleans,
    "date": lambda cells: cells.cast(pa.date32()),
    "time": lambda cells: cells.cast(pa.timestamp("us")),
    "zoned time": lambda cells: cells.cast(pa.timestamp("us", "UTC")),
    "clear date": partial(_dates, orders=("%Y %m %d", "%d %b %Y", "%b %d %Y")),
    "dmy": partial(_dates, orders=("%d %m %Y",)),
    "mdy": partial(_dates, orders=("%m %d %Y",)),
    "vector": _vectors,
}
"""In order of preference."""

_EXACT_READINGS: dict[str, Reading] = {
    "exact integer": partial(_spelled_alike, kind=pa.int64()),
    "exact number": partial(_spelled_alike, kind=pa.float64()),
    "exact boolean": partial(_spelled_alike, kind=pa.bool_()),
}
"""For ids and labels, which must come back as they were spelled."""

_STANDARD = ("number", "exact number", "time", "zoned time")
"""Every program reads these cells alike, but their values do not tell how they were spelled."""
_IMPLIED = {"integer": ("number", "point", "comma"), "number": ("point",)}
_RIVALS = (("point", "comma", "--decimal point or --decimal comma"), ("dmy", "mdy", "--date-order dmy or mdy"))


def _filled(cells: pa.Array, exact: bool) -> pa.Array:
    """The cells without surrounding spaces, with null for each spelling of a gap."""
    cells = pc.ascii_trim_whitespace(cells)
    gaps = pc.is_in(pc.ascii_lower(cells), pa.array(["", "nan"]) if exact else _GAPS)
    return pc.if_else(gaps, None, cells) if gaps.true_count else cells


def _fits(reading: Reading, cells: pa.Array) -> bool:
    try:
        reading(cells[:_FIRST_LOOK])
        reading(cells)
    except (Misfit, pa.ArrowInvalid):
        return False
    return True


def converted(cells: pa.Array, reading: str) -> pa.Array:
    """The cells under a reading that is known to fit."""
    return (_READINGS | _EXACT_READINGS)[reading](_filled(cells, reading in _EXACT_READINGS))


def standard_spelling(cells: pa.Array, reading: str) -> pa.Array | None:
    """The cells as they may go back into a CSV file, such as 1.10; None where their values are to be written."""
    return _filled(cells, reading in _EXACT_READINGS) if reading in _STANDARD else None


@dataclass(frozen=True)
class Sighting:
    """A cell, for a message."""

    text: str
    row: int
    origin: str = ""


@dataclass(frozen=True)
class Doubt:
    """Why a column was left as text, and cannot be computed with."""

    cell: Sighting
    problem: str
    is_stray: bool
    """Whether some cells are wrong. Otherwise all are ambiguous, and an option settles them."""

    def error(self, column: str, otherwise: str = "") -> InputError:
        place = f"{self.cell.origin}, row {self.cell.row + 1:,}, column {column!r}"
        return InputError(f"{place}: {self.cell.text!r} {self.problem}{otherwise * self.is_stray}.")


@dataclass(frozen=True)
class Evidence:
    """What the cells of a column allow."""

    readings: frozenset[str]
    filled: int
    number_like: int
    first_word: Sighting | None
    first_marked: Sighting | None
    """The first cell with a mark whose meaning may be in doubt."""

    @staticmethod
    def of(cells: pa.Array, exact: bool) -> "Evidence":
        cells = _filled(cells, exact)
        filled = cells.drop_null()
        readings: set[str] = set()
        for name, reading in (_EXACT_READINGS if exact else _READINGS).items():
            if name not in readings and _fits(reading, filled):
                readings.update((name, *_IMPLIED.get(name, ())))
        if exact or "number" in readings:
            return Evidence(frozenset(readings), len(filled), len(filled), None, None)

        def first(mask: pa.Array) -> Sighting | None:
            position = pc.index(mask, True).as_py()
            return Sighting(cells[position].as_py(), position) if position >= 0 else None

        numeric = pc.match_substring_regex(cells, _NUMBER)
        marked = first(pc.match_substring_regex(cells, "[-,./]"))
        return Evidence(frozenset(readings), len(filled), numeric.true_count, first(pc.invert(numeric)), marked)

    def located(self, origin: str, first_row: int) -> "Evidence":
        word, marked = (
            cell and Sighting(cell.text, first_row + cell.row, origin) for cell in (self.first_word, self.first_marked)
        )
        return replace(self, first_word=word, first_marked=marked)

    def followed_by(self, other: "Evidence") -> "Evidence":
        return Evidence(
            self.readings & other.readings,
            self.filled + other.filled,
            self.number_like + other.number_like,
            self.first_word or other.first_word,
            self.first_marked or other.first_marked,
        )

    def verdict(self, options: ReadOptions) -> tuple[str | None, Doubt | None]:
        """The reading to use, or None for text; and why, if the column cannot be trusted as a feature."""
        readings = set(self.readings) - {
            {"point": "comma", "comma": "point", None: None}[options.decimal],
            {"dmy": "mdy", "mdy": "dmy", None: None}[options.date_order],
        }
        if options.decimal == "comma" and "comma" in readings:
            readings.discard("number")
        best = next((name for name in _READINGS | _EXACT_READINGS if name in readings), None)
        for one, rival, remedy in _RIVALS:
            if best == one and rival in readings and self.first_marked:
                return None, Doubt(self.first_marked, f"can be read in two ways. Say which with {remedy}", False)
        words = self.filled - self.number_like
        if (
            best is None
            and self.first_word
            and (self.number_like >= _MOSTLY * self.filled or words == 1 < self.number_like)
        ):
            problem = f"is not a number, though {self.number_like:,} of the column's {self.filled:,} values are"
            return None, Doubt(self.first_word, f"{problem}. Correct it", True)
        if best is None and not words and self.first_marked:
            problem = "is among numbers that are written in several ways. Write them alike"
            return None, Doubt(self.first_marked, problem, True)
        return best, None


def with_conventions(options: ReadOptions, columns: Collection[Evidence], usual: Mapping[str, str]) -> ReadOptions:
    """A table keeps to one convention: columns that allow only one reading settle those that allow both.

    Where none does, `usual` holds: the conventions of the table that a model was fitted on.
    """

    def only(*rivals: str) -> str | None:
        seen = {one for column in columns for one in rivals if column.readings.intersection(rivals) == {one}}
        return seen.pop() if len(seen) == 1 else None

    decimal = options.decimal or only("point", "comma") or usual.get("decimal")
    date_order = options.date_order or only("dmy", "mdy") or usual.get("date_order")
    return replace(options, decimal=decimal, date_order=date_order)
