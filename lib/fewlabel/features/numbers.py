"""Columns of numbers, booleans and dates."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from fewlabel.blocks import Array, Units
from fewlabel.blocks.randomness import scrambled
from fewlabel.blocks.rows import LARGEST_VALUE
from fewlabel.features.encoder import Encoder, Fitted
from fewlabel.features.part import Part
from fewlabel.features.scaling import INDICATOR_SCALE, Moments, Scaling, rescaled
from fewlabel.storable import storable

_DISTINCT_SAMPLE = 256
_TICKS_PER_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}


def is_numeric(kind: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean, pa.types.is_null)
    return any(test(kind) for test in tests) or (pa.types.is_temporal(kind) and not pa.types.is_interval(kind))


def numbers_in(part: Part, name: str) -> Array:
    """A column as float64, with NaN for gaps. Dates and times count days."""
    column, ticks = part.column(name), 1.0
    if not is_numeric(column.type):
        raise part.error(0, name, f"this column must hold numbers, but it holds {column.type}.")
    if pa.types.is_temporal(column.type):
        if pa.types.is_date(column.type):
            column = column.cast(pa.timestamp("s"))
        ticks = _TICKS_PER_DAY[column.type.unit]
        column = column.view(pa.int64() if column.type.bit_width == 64 else pa.int32())
    values: Array = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    if (huge := np.abs(values) > LARGEST_VALUE).any():
        position = int(huge.argmax())
        raise part.error(position, name, f"{values[position]} is too large to compute with. Correct it or empty it.")
    return values if ticks == 1 else values / ticks


@storable("numbers")
@dataclass(frozen=True)
class NumberEncoder(Encoder):
    mean: float
    shift: float
    scale: float
    is_time: bool | None = None
    """Whether the column held dates or times; None takes either."""

    @property
    def width(self) -> int:
        return 1

    @property
    def units(self) -> Units:
        return Units(np.array([self.shift]), np.array([self.scale]))

    @property
    def names(self) -> list[str]:
        return [self.column]

    def encode(self, part: Part, dtype: np.dtype[Any]) -> Array:
        values = part.column(self.column)
        if self.is_time not in (None, pa.types.is_temporal(values.type)) and values.null_count < len(values):
            wanted = "dates or times" if self.is_time else "numbers"
            raise part.error(0, self.column, f"the model was fitted on {wanted} here, but this holds {values.type}.")
        return rescaled(numbers_in(part, self.column)[:, None], np.array([self.mean]), self.units, dtype)


@dataclass(frozen=True)
class NumberProfile:
    moments: Moments
    distinct: Array
    """A uniform sample of the distinct values: those with the smallest hashes."""
    counts_rows_from: frozenset[int]
    """0 or 1, if the column is the row number counted from there."""
    precision: type[np.floating] | None
    is_time: bool

    @staticmethod
    def of(part: Part, name: str, scaling: Scaling) -> "NumberProfile":
        values, kind = numbers_in(part, name), part.column(name).type
        origins = [
            origin
            for origin in (0, 1)
            if pa.types.is_integer(kind)
            and values[0] == part.start + origin
            and (values - part.address == origin).all()
        ]
        precision: type[np.floating] | None = np.float64
        if kind in (pa.float32(), pa.float16()):
            precision = np.float32
        elif pa.types.is_boolean(kind) or pa.types.is_null(kind):
            precision = None
        distinct = _luckiest(values[~np.isnan(values)] + 0.0) if scaling == "range" else np.empty(0)
        return NumberProfile(
            Moments.of(values[:, None]), distinct, frozenset(origins), precision, pa.types.is_temporal(kind)
        )

    def merge(self, other: "NumberProfile") -> "NumberProfile":
        distinct = _luckiest(np.concatenate([self.distinct, other.distinct]))
        origins = self.counts_rows_from & other.counts_rows_from
        return NumberProfile(self.moments.merge(other.moments), distinct, origins, self.precision, self.is_time)

    def fitted(self, name: str, scaling: Scaling) -> Fitted:
        moments = self.moments
        if len(self.distinct):
            # Tukey's far fences, over distinct values so that a column that is mostly one value keeps its range.
            first, third = np.quantile(self.distinct, [0.25, 0.75])
            reach = 3 * (third - first)
            moments = replace(
                moments, low=np.maximum(moments.low, first - reach), high=np.minimum(moments.high, third + reach)
            )
        units = moments.units(scaling)
        scale = float(units.scale[0]) * (INDICATOR_SCALE if len(self.distinct) == 2 else 1)
        encoder = NumberEncoder(name, float(moments.mean[0]), float(units.shift[0]), scale, self.is_time)
        useless = "empty" if not moments.count[0] else "the row number" if self.counts_rows_from else None
        return Fitted(encoder, 1, self.precision, useless=useless)


def _luckiest(values: Array) -> Array:
    distinct = np.unique(values)
    if len(distinct) > _DISTINCT_SAMPLE:
        luck = scrambled(distinct.view(np.uint64))
        distinct = np.sort(distinct[np.argpartition(luck, _DISTINCT_SAMPLE)[:_DISTINCT_SAMPLE]])
    return distinct
