"""Dates, months, times of day and durations as people write them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fewlabel.blocks import Array
from fewlabel.cells.patterns import groups, lengths, looked_up, spread

FIRST_YEAR = 1970
"""The earliest that two digits stand for, unless the table shows another."""

_NAMES = (
    "january januar jänner janvier enero gennaio januari janeiro q1",
    "february februar février febrero febbraio februari fevereiro",
    "march märz mrz mars marzo maart mrt março",
    "april avril abril aprile q2",
    "may mai mayo maggio mei maio",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho q3",
    "august août agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro q4",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dicembre dezembro",
)
_MONTHS = {name[:end]: float(n) for n, names in enumerate(_NAMES, 1) for name in names.split() for end in (3, 4, None)}
_ZONES = dict(zip(
    ("bst", "cet", "cest", "eet", "eest", "jst", "est", "edt", "cst", "cdt", "mst", "mdt", "pst", "pdt"),
    (1.0, 1, 2, 2, 3, 9, -5, -4, -6, -5, -7, -6, -8, -7),
    strict=True,
))  # fmt: skip
_CLOCK = r"(?P<hour>\d{1,4}):(?P<minute>[0-5]\d)(?::(?P<second>[0-6]\d(?:[.,]\d+)?))? ?(?:(?P<half>[ap])\.?m\.?|uhr)?"
_ZONE = rf" ?(?P<zone>z|utc|gmt|{'|'.join(_ZONES)})? ?(?:(?P<ahead>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?(?: utc)?"
_PART, _BETWEEN = r"\d{1,4}|[a-zà-ÿ]{3,9}|q[1-4]", "(?:[-/.,年月년월] ?| | de )"
_DATE = (
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<a>{_PART})(?:st|nd|rd|th)?{_BETWEEN}(?P<b>{_PART})"
    rf"(?:st|nd|rd|th)?(?:{_BETWEEN}(?P<c>\d{{1,4}}))?[日일月월.]?(?:(?:[t:]|,? +| at ){_CLOCK}{_ZONE})?"
)
_MICROSECONDS = 1_000_000
NO_TIME = np.iinfo(np.int64).min


def _numbers(digits: pa.Array) -> Array:
    """0 for what is empty, or a name."""
    digits = pc.replace_substring(digits, ",", ".")
    is_number = pc.ascii_is_decimal(pc.utf8_slice_codeunits(digits, 0, 1))
    values: Array = pc.if_else(is_number, digits, "0").cast(pa.float64()).to_numpy()
    return values


def _since_midnight(part: dict[str, pa.Array]) -> Array:
    """In microseconds."""
    hour, afternoon = _numbers(part["hour"]), looked_up(part["half"], {"a": 0, "p": 12}, np.nan)
    hour = np.where(np.isnan(afternoon), hour, hour % 12 + afternoon)
    seconds = 3600 * hour + 60 * _numbers(part["minute"]) + _numbers(part["second"])
    microseconds: Array = np.round(seconds * _MICROSECONDS).astype(np.int64)
    return microseconds


def durations(cells: pa.Array) -> Array:
    """Times of day, and spans such as `36:15:00`, in microseconds; `NO_TIME` for other cells."""
    at, part = groups(pc.utf8_lower(cells), rf"(?:(?P<days>\d{{1,6}}) days?,? )?{_CLOCK}")
    days = _numbers(part["days"]).astype(np.int64)
    return spread(len(cells), at, _since_midnight(part) + days * 86_400 * _MICROSECONDS, NO_TIME)


def _midnights(year: Array, month: Array, day: Array) -> Array:
    is_month = (month >= 1) & (month <= 12) & (year >= 1)
    first = np.where(is_month, (year - 1970) * 12 + month - 1, 0).astype("int64").astype("datetime64[M]")
    dates = first.astype("datetime64[D]") + (day.astype(np.int64) - 1)
    exists = is_month & (dates.astype("datetime64[M]") == first)
    return np.where(exists, dates.astype("datetime64[us]").view(np.int64), NO_TIME)


@dataclass(frozen=True)
class Dates:
    """For each cell, in microseconds since 1970; `NO_TIME` where it is no date."""

    by_dmy: Array
    by_mdy: Array
    is_zoned: Array
    is_guess: Array
    """Whether it leaves the century, the day or the zone open, or is finer than a microsecond."""
    short_year: Array
    """Where the year has two digits, those; else -1."""

    @staticmethod
    def of(cells: pa.Array, first_year: int = FIRST_YEAR, ends_in_day: bool = False) -> "Dates":
        """
        >>> dates = Dates.of(pa.array(["25.03.2024", "Mar 25, 2024 1:30 PM", "2024年03月", "31/04/2024"]))
        >>> dates.under("mdy").view("datetime64[us]").astype("datetime64[m]").astype(str).tolist()
        ['2024-03-25T00:00', '2024-03-25T13:30', '2024-03-01T00:00', 'NaT']
        """
        at, part = groups(pc.replace_substring_regex(pc.utf8_lower(cells), r"^(\d{4})q", r"\1 q"), _DATE)
        if not len(at):
            nothing, nowhere = np.full(len(cells), NO_TIME), np.zeros(len(cells), bool)
            return Dates(nothing, nothing, nowhere, nowhere, np.full(len(cells), -1))
        (a, b, c), (a_digits, b_digits, c_digits) = ([of(part[name]) for name in "abc"] for of in (_numbers, lengths))
        a_month, b_month = (looked_up(part[name], _MONTHS, 0) for name in "ab")
        has_day, year_leads = c_digits > 0, (a_digits == 4) & (a >= 1000)
        year = np.where(year_leads, a, np.where(has_day, c, b))
        year_digits = np.where(year_leads, 4, np.where(has_day, c_digits, b_digits))
        is_short = np.where(has_day, year_digits == 2, (a_month > 0) & (year_digits <= 2))
        if ends_in_day:
            # Without a year, 2000 has room for the 29th of February.
            lacks_year = is_short & ~has_day
            a, b, c = np.where(lacks_year, 0, a), np.where(lacks_year, a_month, b), np.where(lacks_year, b, c)
            year, year_leads, has_day = np.where(is_short, a, year), year_leads | is_short, has_day | is_short
        in_full = np.where((year_digits == 4) & (year >= 1000), year, 0)
        year = np.where(is_short, first_year + (year - first_year) % 100, in_full)
        a, b = np.maximum(a, a_month), np.maximum(b, b_month)

        def midnights(month_leads: Array) -> Array:
            month = np.where(year_leads, b, np.where(month_leads | ~has_day, a, b))
            return _midnights(year, month, np.where(has_day, np.where(year_leads, c, np.where(month_leads, b, a)), 1))

        named_offset = looked_up(part["zone"], _ZONES, 0)
        offset = looked_up(part["ahead"], {"+": 1, "-": -1}, 0) * (
            _numbers(part["hours"]) + _numbers(part["minutes"]) / 60
        )
        time = _since_midnight(part) - np.round((named_offset + offset) * 3600).astype(np.int64) * _MICROSECONDS
        is_rounded = lengths(pc.ascii_rtrim(part["second"], "0")) > len("59.999999")
        by_dmy, by_mdy = (
            spread(len(cells), at, np.where(days == NO_TIME, NO_TIME, days + time), NO_TIME)
            for days in (midnights(a_month > 0), midnights(b_month == 0))
        )
        return Dates(
            by_dmy,
            by_mdy,
            spread(len(cells), at, lengths(part["zone"]) + lengths(part["ahead"]) > 0, False),
            spread(len(cells), at, is_short | ~has_day | (named_offset != 0) | is_rounded, False),
            spread(len(cells), at, np.where(is_short, year % 100, -1).astype(np.int64), -1),
        )

    def under(self, order: str | None) -> Array:
        """In this order, except in cells that only the other one fits."""
        first, second = (self.by_mdy, self.by_dmy) if order == "mdy" else (self.by_dmy, self.by_mdy)
        return np.where(first == NO_TIME, second, first)
