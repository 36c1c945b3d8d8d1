"""How a column of text gives values. The cells themselves are never changed."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fewlabel.cells.numbers import Numbers, integers
from fewlabel.cells.patterns import looked_up, matches
from fewlabel.cells.spelling import composed
from fewlabel.cells.times import FIRST_YEAR, NO_TIME, Dates, durations
from fewlabel.storable import storable

TYPES = {
    "integer": pa.int64(),
    "number": pa.float64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "time": pa.timestamp("us"),
    "zoned time": pa.timestamp("us", "UTC"),
    "duration": pa.duration("us"),
    "vector": pa.list_(pa.float64()),
}
_CASTS = {kind: pc.CastOptions(target) for kind, target in TYPES.items()}
"""Making these costs more than casting a short column."""
NULL_MARKS = ("", "na", "n/a", "#n/a", "nan", "<na>", "nat", "null", "\\n")
"""What programs write for a missing value."""
LIKELY_GAPS = ("none", "?", "-", "--", ".")
"""What people write for one, and sometimes for something else."""
ANY_UNIT = "*"
"""For a model that was fitted on bare numbers. It takes true and false too."""
BOOLEAN = "(?i:true|false)"
_ITEM = r"(?:[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|[-+]?inf))"
VECTOR = rf"\[\s*{_ITEM}(?:(?:\s*,\s*|\s+){_ITEM})*\s*\]"


def tidied(cells: pa.Array) -> pa.Array:
    """Without surrounding spaces, and with ASCII's digits, spaces, minus and apostrophe for their look-alikes."""
    if pc.string_is_ascii(cells).false_count:
        cells = composed(cells)
        for old, new in ((r"[\x{2212}\x{2010}-\x{2014}]", "-"), (r"\x{2019}", "'"), (r"\p{Cf}", "")):
            cells = pc.replace_substring_regex(cells, old, new)
    return pc.ascii_trim_whitespace(cells)


def is_among(cells: pa.Array, words: tuple[str, ...]) -> pa.Array:
    return pc.is_in(pc.ascii_lower(cells), pa.array(words))


@storable("reading")
@dataclass(frozen=True)
class Reading:
    kind: str
    """A key of `TYPES`."""
    convention: str | None = None
    """The decimal mark or the order of dates, for cells that fit both."""
    unit: str = ""
    """Such as `kg` or `€`. A number with another unit is a word."""
    first_year: int | None = None
    """The earliest that two digits stand for, if any cell has only two."""
    ends_in_day: bool = False
    """Whether those two digits are the day after all, as in `Jan 05` and `24-01-15`."""
    is_plain: bool = False
    """Whether any program would read every cell so."""
    retypes: bool = False
    """Whether results may hold the values in place of the cells: the file has no types, and nothing is guessed."""

    @property
    def type(self) -> pa.DataType:
        return TYPES[self.kind]

    def values(self, cells: pa.Array) -> pa.Array:
        """Null for gaps and for words."""
        if self.is_plain:
            return pc.call_function("cast", [cells], _CASTS[self.kind])
        distinct = cells.dictionary_encode()
        return self._parsed(tidied(distinct.dictionary)).take(distinct.indices)

    def _parsed(self, cells: pa.Array) -> pa.Array:
        if self.kind == "number":
            numbers = Numbers.of(cells)
            values = numbers.under(self.convention)
            if self.unit == ANY_UNIT:
                values = np.where(
                    np.isnan(values), looked_up(pc.ascii_lower(cells), {"true": 1, "false": 0}, np.nan), values
                )
            is_other = (numbers.unit != "") & (numbers.unit != self.unit) & (self.unit != ANY_UNIT)
            is_other &= bool(self.unit) | ~numbers.has_symbol
            return pa.array(values, mask=np.isnan(values) | is_other)
        if self.kind == "integer":
            return integers(cells)
        if self.kind == "boolean":
            return pc.if_else(matches(cells, BOOLEAN), cells, None).cast(self.type)
        if self.kind == "vector":
            items = pc.utf8_trim(pc.if_else(matches(cells, VECTOR), cells, None), "[] \t\r\n\f")
            return pc.split_pattern_regex(items, r"\s*,\s*|\s+").cast(self.type)
        if self.kind == "duration":
            ticks = durations(cells)
            return pa.array(ticks, self.type, mask=ticks == NO_TIME)
        ticks = Dates.of(cells, self.first_year or FIRST_YEAR, self.ends_in_day).under(self.convention)
        return pa.array(ticks, pa.timestamp("us"), mask=ticks == NO_TIME).cast(self.type, safe=False)


def words_among(cells: pa.Array, values: pa.Array) -> pa.Array | None:
    """The cells that gave no value though they are no gaps, with null for all others; None if there are none."""
    if values.null_count == cells.null_count:
        return None
    words = tidied(pc.if_else(values.is_null(), cells, None))
    words = pc.if_else(is_among(words, NULL_MARKS + LIKELY_GAPS), None, words)
    return words if words.null_count < len(words) else None
