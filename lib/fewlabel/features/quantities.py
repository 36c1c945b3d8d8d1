"""A column's values as floats, whatever its type or spelling."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fewlabel.blocks import Array
from fewlabel.blocks.rows import LARGEST_VALUE
from fewlabel.cells.evidence import examined
from fewlabel.cells.reading import Reading, words_among
from fewlabel.cells.verdicts import Doubt, verdict
from fewlabel.features.part import Part

_TICKS_PER_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}
_FEWEST_ROWS, _FEWEST_DISTINCT, _ROWS_TRIED = 20, 5, 1024


def is_numeric(kind: pa.DataType) -> bool:
    tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_boolean, pa.types.is_null)
    return any(test(kind) for test in tests) or (pa.types.is_temporal(kind) and not pa.types.is_interval(kind))


@dataclass(frozen=True)
class Floats:
    values: Array
    """float64, with NaN for gaps and words. Dates and times count days."""
    kind: pa.DataType
    words: pa.Array | None
    """Cells such as `See invoice`, with null for all others; None if there are none."""

    @staticmethod
    def of(part: Part, name: str, fitted: Reading | None = None) -> "Floats":
        """`fitted` is how a model's own table was read, which fills in what these rows leave open."""
        column, words = part.cells(name), None
        if column.type == pa.string():
            cells, column = column, _reading(part, name, fitted or Reading("number")).values(column)
            words = words_among(cells, column)
        kind, ticks = column.type, 1.0
        if not is_numeric(kind):
            raise part.error(0, name, f"this column must hold numbers, but it holds {kind}.")
        if pa.types.is_temporal(kind):
            if pa.types.is_date(kind):
                column = column.cast(pa.timestamp("s"))
            ticks = _TICKS_PER_DAY[column.type.unit]
            column = column.view(pa.int64() if column.type.bit_width == 64 else pa.int32())
        if column.type != pa.float64():
            column = column.cast(pa.float64(), safe=False)
        values = column.to_numpy(zero_copy_only=False)
        if (huge := np.abs(values) > LARGEST_VALUE).any():
            at = int(huge.argmax())
            raise part.error(at, name, f"{values[at]} is too large to compute with. Correct it or empty it.")
        return Floats(values if ticks == 1 else values / ticks, kind, words)

    def refuse_words(self, part: Part, name: str) -> None:
        if self.words is not None:
            at = pc.index(self.words.is_valid(), True).as_py()
            wanted = "a date or a time" if pa.types.is_temporal(self.kind) else "a number"
            raise part.error(at, name, f"{self.words[at].as_py()!r:.60} is not {wanted}. Correct it or empty it.")


def _reading(part: Part, name: str, fitted: Reading) -> Reading:
    reading = part.readings.get(name)
    if reading is None:
        conventions = dict.fromkeys(["decimal" if fitted.kind == "number" else "date_order"], fitted.convention)
        found = verdict(examined(part.cells(name))[0], {k: v for k, v in conventions.items() if v}, (), False)
        if isinstance(found, Doubt):
            raise part.error(found.cell.row, name, f"{found.cell.text!r} {found.problem}.")
        reading = found or fitted
    if reading.is_plain:
        return reading
    return replace(reading, unit=fitted.unit or reading.unit, first_year=fitted.first_year or reading.first_year)


def numbers_in(part: Part, name: str, *, words_are_gaps: bool = False) -> Array:
    """A column as float64, with NaN for gaps. Words can be gaps only in a column that mostly holds values."""
    found = Floats.of(part, name)
    if not (words_are_gaps and name in part.readings):
        found.refuse_words(part, name)
    return found.values


def count_words(part: Part, name: str) -> int:
    """How many cells of a column of values hold a word instead."""
    reading = part.readings.get(name)
    if part.table[name].type != pa.string() or (reading and (reading.is_plain or reading.kind == "vector")):
        return 0
    words = Floats.of(part, name).words
    return 0 if words is None else len(words) - words.null_count


def bulk_of(values: Array) -> tuple[float, float]:
    """Where the middle four fifths of a block's distinct values lie; a single point if there are too few to tell."""
    some = values[:: -(-len(values) // _ROWS_TRIED) or 1]
    some = np.sort(some[~np.isnan(some)])
    if not len(some):
        return np.inf, -np.inf
    distinct = some[np.r_[True, some[1:] != some[:-1]]]
    if len(some) < _FEWEST_ROWS or len(distinct) < _FEWEST_DISTINCT:
        return float(some[len(some) // 2]), float(some[len(some) // 2])
    trimmed = max(len(distinct) // 10, 1)
    return float(distinct[trimmed]), float(distinct[-1 - trimmed])


def fences_around(bulk: tuple[float, float], reach: float) -> tuple[float, float]:
    """Beyond these, a value is wild: a slip such as a date typed for an age, or a code such as 9999."""
    low, high = bulk
    return (low - reach * (high - low), high + reach * (high - low)) if high > low and reach else (-np.inf, np.inf)
