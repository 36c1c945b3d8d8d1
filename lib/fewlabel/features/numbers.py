"""Columns of numbers, booleans and dates."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fewlabel.blocks import Array, Units
from fewlabel.blocks.randomness import scrambled
from fewlabel.cells.reading import Reading
from fewlabel.cells.times import FIRST_YEAR
from fewlabel.features.counters import Counting
from fewlabel.features.encoder import Encoder, Fitted, Remarks
from fewlabel.features.part import Part
from fewlabel.features.presence import Presence
from fewlabel.features.quantities import Floats, bulk_of, fences_around, is_numeric, numbers_in
from fewlabel.features.scaling import INDICATOR_SCALE, Moments, Scaling
from fewlabel.storable import storable

__all__ = ["NumberEncoder", "NumberProfile", "is_numeric", "numbers_in"]

BLANK, FILLED, WILD = " is blank", " is filled", " is far out"
"""Marks that are no word of the column's."""
_DISTINCT_SAMPLE = 256
_WORDS_MARKED, _WORDS_COUNTED = 8, 256


@storable("numbers")
@dataclass(frozen=True)
class NumberEncoder(Encoder):
    """The value, then an indicator for each mark."""

    mean: float
    """What fills a gap."""
    shift: float
    scale: float
    is_time: bool | None = None
    """Whether the column held dates or times; None takes either."""
    reading: Reading | None = None
    marks: tuple[str, ...] = ()
    """`BLANK`, `FILLED`, `WILD`, or `=` and a word in lower case."""
    mark_scale: float = 1.0
    fences: tuple[float, ...] = ()
    """If fitting met wild values: the low and the high fence, and the values that stand in for those beyond."""
    reach: float = 0.0
    """How far out wild values lie, in spans of the bulk; 0 leaves them alone."""
    guards_blocks: bool = False
    """Whether each block's own bulk tells its wild values, as suits rows that a model is about to learn."""
    spare: int = 0
    """Further features, always 0."""

    @property
    def width(self) -> int:
        return 1 + len(self.marks) + self.spare

    @property
    def units(self) -> Units:
        others = self.width - 1
        return Units(np.array([self.shift, *[0.0] * others]), np.array([self.scale, *[self.mark_scale] * others]))

    @property
    def names(self) -> list[str]:
        spare = (f" (spare {number})" for number in range(self.spare))
        return [self.column + ending for ending in ("", *self.marks, *spare)]

    def _read(self, part: Part) -> Floats:
        found = Floats.of(
            part, self.column, self.reading or Reading("time" if self.is_time else "number", first_year=FIRST_YEAR)
        )
        is_other_kind = self.is_time not in (None, pa.types.is_temporal(found.kind))
        if is_other_kind and not np.isnan(found.values).all():
            wanted = "dates or times" if self.is_time else "numbers"
            raise part.error(0, self.column, f"the model was fitted on {wanted} here, but this holds {found.kind}.")
        if (
            found.words is not None
            and not self.marks
            and np.isnan(found.values).all()
            and self.column not in part.readings
        ):
            found.refuse_words(part, self.column)
        return found

    def remarks(self, part: Part) -> Remarks:
        reading = part.readings.get(self.column)
        if (cells := part.cells(self.column)).type != pa.string() or (reading and reading.is_plain):
            return Remarks(filled=cells.is_null(nan_is_null=True).false_count)
        found = self._read(part)
        words = 0 if found.words is None else len(found.words) - found.words.null_count
        return Remarks(filled=int(np.count_nonzero(~np.isnan(found.values))) + words, words=words)

    def encode(self, part: Part, dtype: np.dtype[Any]) -> Array:
        found = self._read(part)
        is_gap, (values, is_wild) = np.isnan(found.values), self._tamed(found.values)
        if is_gap.any():
            values = np.where(is_gap, self.mean, values)
        if self.shift or self.scale != 1:
            values = (values - self.shift) / self.scale
        if self.width == 1:
            return values[:, None].astype(dtype, copy=False)
        features = np.zeros((self.width, len(values)), dtype)
        features[0] = values
        words = None if found.words is None else pc.utf8_lower(found.words).fill_null("")
        for feature, mark in zip(features[1:], self.marks, strict=False):
            if mark.startswith("="):
                feature[:] = words is not None and np.asarray(pc.equal(words, mark[1:]))
            else:
                feature[:] = {BLANK: is_gap, FILLED: ~is_gap, WILD: is_wild}[mark]
        features[1:] /= self.mark_scale
        return features.T

    def _tamed(self, values: Array) -> tuple[Array, Array | bool]:
        """With stand-ins for wild values, and which those are."""
        if self.guards_blocks and (bulk := bulk_of(values))[1] > bulk[0]:
            low, high = fences_around(bulk, self.reach)
            if not (is_wild := (values < low) | (values > high)).any():
                return values, False
            tame, span = values[~is_wild], bulk[1] - bulk[0]
            return np.clip(values, np.nanmin(tame) - span, np.nanmax(tame) + span), is_wild
        if not self.fences:
            return values, False
        low, high, for_low, for_high = self.fences
        return np.where(values < low, for_low, np.where(values > high, for_high, values)), (values < low) | (
            values > high
        )


@dataclass(frozen=True)
class NumberProfile:
    rows: int
    moments: Moments
    """Of the values within any fences."""
    bulk: tuple[float, float]
    wild: int
    distinct: Array
    """A uniform sample of the distinct values: those with the smallest hashes."""
    words: Counter[str]
    """The commonest."""
    word_count: int
    presence: Presence
    counting: Counting | None
    kind: pa.DataType
    reading: Reading | None

    @staticmethod
    def of(
        part: Part, name: str, scaling: Scaling, labeled: Array, fences: tuple[float, float] | None = None
    ) -> "NumberProfile":
        found = Floats.of(part, name)
        values, is_filled, words = found.values, ~np.isnan(found.values), Counter[str]()
        known = values if is_filled.all() else values[is_filled]
        counting = Counting.of(part, name, values) if known is values and pa.types.is_integer(found.kind) else None
        is_stated = is_filled & (values != 0) & (values != -1)
        if found.words is not None:
            counted = pc.utf8_lower(found.words.drop_null()).value_counts()
            words.update(dict(zip(counted.field(0).to_pylist(), counted.field(1).to_pylist(), strict=True)))
        tame = known if fences is None else known[(known >= fences[0]) & (known <= fences[1])]
        return NumberProfile(
            len(values),
            Moments.of_one(tame),
            bulk_of(known),
            len(known) - len(tame),
            _luckiest(tame + 0.0) if scaling == "range" else np.empty(0),
            _commonest(words, _WORDS_COUNTED),
            words.total(),
            Presence.of(labeled, is_filled, is_stated),
            counting,
            found.kind,
            part.readings.get(name),
        )

    def merge(self, other: "NumberProfile") -> "NumberProfile":
        return replace(
            self,
            rows=self.rows + other.rows,
            moments=self.moments.merge(other.moments),
            bulk=(min(self.bulk[0], other.bulk[0]), max(self.bulk[1], other.bulk[1])),
            wild=self.wild + other.wild,
            distinct=_luckiest(np.concatenate([self.distinct, other.distinct]))
            if len(other.distinct)
            else self.distinct,
            words=_commonest(self.words + other.words, _WORDS_COUNTED),
            word_count=self.word_count + other.word_count,
            presence=self.presence.merge(other.presence),
            counting=self.counting.merge(other.counting) if self.counting and other.counting else None,
        )

    @property
    def gaps(self) -> int:
        """Words among them."""
        return self.rows - int(self.moments.count[0]) - self.wild

    @property
    def extent(self) -> tuple[float, float]:
        return float(self.moments.low[0]), float(self.moments.high[0])

    @property
    def is_tick(self) -> bool:
        """Whether it is 1 or blank, or the like."""
        low, high = self.extent
        return bool(self.gaps and not self.word_count and low == high and low in (-1, 0, 1))

    def fences(self, reach: float) -> tuple[float, float] | None:
        """None if no value is wild."""
        (low, high), (least, most) = fences_around(self.bulk, reach), self.extent
        return (low, high) if self.wild or least < low or most > high else None

    def fitted(self, name: str, scaling: Scaling, reach: float = 0.0) -> Fitted:
        moments, (least, most), is_two_valued = self.moments, self.extent, len(self.distinct) == 2
        fill, marks, fences = float(moments.mean[0]), self._marks(), tuple[float, ...]()
        if self.is_tick:
            fill, marks, is_two_valued = float(not least), (), scaling == "range"
            blanks = Moments.of_one(np.array([fill]))
            moments = moments.merge(replace(blanks, count=blanks.count * self.gaps))
        elif len(self.distinct):
            # Tukey's far fences, over distinct values so that a column that is mostly one value keeps its range.
            first, third = (
                np.interp(q * (len(self.distinct) - 1), range(len(self.distinct)), self.distinct) for q in (0.25, 0.75)
            )
            far = 3 * (third - first)
            moments = replace(
                moments, low=np.maximum(moments.low, first - far), high=np.minimum(moments.high, third + far)
            )
        if self.wild:
            # Stand-ins lie a little beyond the other values, but methods that take counts need none below 0.
            span = self.bulk[1] - self.bulk[0]
            fences = (*fences_around(self.bulk, reach), least - span * (scaling != "minmax"), most + span)
        units, is_time = moments.units(scaling), pa.types.is_temporal(self.kind)
        scale = float(units.scale[0]) * (INDICATOR_SCALE if is_two_valued else 1)
        mark_scale = INDICATOR_SCALE if scaling == "range" else 1.0
        encoder = NumberEncoder(
            name, fill, float(units.shift[0]), scale, is_time, self._reading(), marks, mark_scale, fences, reach
        )
        is_exact = pa.types.is_boolean(self.kind) or pa.types.is_null(self.kind)
        precision = np.float32 if self.kind in (pa.float32(), pa.float16()) else np.float64
        return Fitted(encoder, 1 + (self.gaps + self.word_count) / self.rows, None if is_exact else precision)

    def _marks(self) -> tuple[str, ...]:
        words = [f"={word}" for word, count in _commonest(self.words, _WORDS_MARKED).items() if 1 < count < self.gaps]
        return (*[BLANK] * (0 < self.gaps < self.rows), *words, *[WILD] * bool(self.wild))

    def _reading(self) -> Reading:
        """For new rows' cells. Two digits of a year mean the hundred years around this column's own."""
        fitted = self.reading or Reading("number")
        if not pa.types.is_temporal(self.kind) or not self.moments.count[0]:
            return Reading("number", fitted.convention, fitted.unit)
        kind = "duration" if pa.types.is_duration(self.kind) or pa.types.is_time(self.kind) else "time"
        return Reading(kind, fitted.convention, first_year=fitted.first_year or 1920 + int(sum(self.extent) / 730.5))


def _commonest(words: Counter[str], most: int) -> Counter[str]:
    return Counter(dict(sorted(words.items(), key=lambda pair: (-pair[1], pair[0]))[:most])) if words else words


def _luckiest(values: Array) -> Array:
    distinct = np.unique(values)
    if len(distinct) > _DISTINCT_SAMPLE:
        luck = scrambled(distinct.view(np.uint64))
        distinct = np.sort(distinct[np.argpartition(luck, _DISTINCT_SAMPLE)[:_DISTINCT_SAMPLE]])
    return distinct
