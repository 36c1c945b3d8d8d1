"""What a column's cells look like, counted block by block."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fewlabel.blocks import Array
from fewlabel.cells.numbers import CODE, LIKE_A_SKU, Numbers, integers
from fewlabel.cells.patterns import lengths, matches
from fewlabel.cells.reading import BOOLEAN, LIKELY_GAPS, NULL_MARKS, TYPES, VECTOR, is_among, tidied
from fewlabel.cells.times import NO_TIME, Dates, durations

FEW_WORDS = 16
_FIRST_LOOK = 16
_CELLS_AT_ONCE = 1 << 16
_LONGEST_VALUE = 64
_MOST_UNITS = 8
_SELDOM_A_NUMBER = r".* \d{3}|[12]\d\d(?:\.[0-2]\d\d){3}|-?\d{16,}[.,]\d+"
"""Such as a telephone number, an IP address, and more digits than a float holds."""


@dataclass(frozen=True)
class Sighting:
    """A cell, for a message."""

    text: str
    row: int


@dataclass(frozen=True)
class Evidence:
    counts: Counter[str]
    """How many cells are `filled`; fit each kind of reading; fit only one convention, or two; are `irregular`, so that
    a cast fails; and rest on a guess."""
    sightings: dict[str, Sighting] = field(default_factory=dict)
    """The first number, and the first date, that can be read in two ways."""
    units: Counter[str] = field(default_factory=Counter)
    short_years: frozenset[int] = frozenset()
    words: frozenset[str] = frozenset()
    """Some of the cells that hold no digit."""
    variety: int = 0
    """The most distinct cells with a digit that one block had."""

    def after(self, rows: int) -> "Evidence":
        """With its rows counted from the table's first."""
        if not self.sightings:
            return self
        return replace(self, sightings={name: replace(s, row=rows + s.row) for name, s in self.sightings.items()})

    def followed_by(self, other: "Evidence") -> "Evidence":
        return Evidence(
            self.counts + other.counts,
            other.sightings | self.sightings,
            self.units + other.units,
            self.short_years | other.short_years,
            self.words if len(self.words) > FEW_WORDS else self.words | other.words,
            max(self.variety, other.variety),
        )


Examined = tuple[Evidence, tuple[Array, Array] | None]
"""With the cells' numbers under a decimal point and under a comma, if there are any."""


def examined(cells: pa.Array) -> Examined:
    return (_plain_numbers([cells]) or [_plain_dates(cells) or _any_cells(cells)])[0]


def each_examined(columns: Sequence[pa.Array]) -> Iterator[Examined]:
    """Short columns are tried together, since each call has a fixed cost."""
    step = max(_CELLS_AT_ONCE // len(columns[0]), 1) if columns else 1
    for some in (columns[start : start + step] for start in range(0, len(columns), step)):
        yield from (len(some) > 1 and _plain_numbers(some)) or map(examined, some)


def exact_evidence(cells: pa.Array) -> Evidence:
    """For ids and labels, which get a type only if their values are spelled as they were."""
    filled = pc.ascii_trim_whitespace(cells).drop_null()
    filled = filled.filter(pc.invert(is_among(filled, ("", "nan"))))
    counts = Counter(filled=len(filled), irregular=int(not filled.equals(cells.drop_null())))
    for kind in ("integer", "number", "boolean"):
        values = _cast(filled, kind)
        if values is None or (kind == "number" and pc.is_finite(values).false_count):
            continue
        spelling = pc.replace_substring_regex(filled, r"\.0$", "") if kind == "number" else filled
        if values.cast(pa.string()).equals(spelling):
            counts[kind] = len(filled)
            if kind == "integer" and (pc.max(pc.abs(values.cast(pa.float64(), safe=False))).as_py() or 0) < 2**53:
                counts["number"] = len(filled)
            break
    return Evidence(counts)


def _cast(cells: pa.Array, kind: str) -> pa.Array | None:
    with suppress(pa.ArrowInvalid):
        cells[:_FIRST_LOOK].cast(TYPES[kind])
        return cells.cast(TYPES[kind])
    return None


def _plain_numbers(columns: Sequence[pa.Array]) -> list[Examined] | None:
    """The usual columns, which a cast reads whole, at a fraction of the cost of `_any_cells`."""
    cells, shape = pa.concat_arrays(columns) if len(columns) > 1 else columns[0], (len(columns), len(columns[0]))
    if (cast := _cast(cells, "number")) is None:
        return None
    values = cast.to_numpy(zero_copy_only=False).reshape(shape)
    size = np.abs(values)
    filled = np.count_nonzero(size < 2.0**53, axis=1)
    if filled.sum() < len(cells) - cells.null_count or _may_hold_codes(cells):
        return None
    point = pc.find_substring(cells, ".").to_numpy(zero_copy_only=False).reshape(shape)
    decimals = pc.binary_length(cells).to_numpy(zero_copy_only=False).reshape(shape) - point - 1
    is_two_way = (point >= 0) & (decimals == 3) & (size >= 1) & (size < 1000)
    masks = point >= 0, is_two_way, (point < 0) & (size >= 100)
    tallies = zip(filled.tolist(), *(np.count_nonzero(mask, axis=1).tolist() for mask in masks), strict=True)
    found: list[Examined] = []
    for column, row, two_ways, (count, pointed, two_way, hundreds) in zip(
        columns, values, is_two_way, tallies, strict=True
    ):
        if 2 * (pointed - two_way) > count:
            found.append((_decimals(count), (row, row)))
            continue
        counts = Counter({"filled": count, "number": count, "point": pointed - two_way, "two-way number": two_way})
        counts["hundreds"] = hundreds
        if not pointed and _cast(column, "integer") is not None:
            counts["integer"] = count
        elif 2 * pointed < count:
            counts["like a sku"] = int(np.count_nonzero(matches(column.drop_null(), LIKE_A_SKU)))
        if two_way and not counts["point"]:
            first = int(two_ways.argmax())
            sightings = {"number": Sighting(column[first].as_py(), first)}
            found.append((Evidence(counts, sightings), (row, np.where(two_ways, 1000, 1) * row)))
        else:
            found.append((Evidence(counts), (row, row)))
    return found


def _may_hold_codes(numbers: pa.Array) -> bool:
    """Whether any begins with a plus, or with a 0 and a further digit. A pattern would cost more than their cast."""
    _, offsets, content = numbers.buffers()
    bounds = np.frombuffer(offsets, np.int32)[numbers.offset :][: len(numbers) + 1]
    starts = bounds[:-1][np.diff(bounds) > 1]
    if not len(starts):
        return False
    characters = np.frombuffer(content, np.uint8)
    first, second = characters[starts], characters[1:][starts]
    return bool(((first == ord("+")) | ((first == ord("0")) & (second >= ord("0")) & (second <= ord("9")))).any())


@lru_cache
def _decimals(count: int) -> Evidence:
    """Of cells that leave no doubt of their point. Thousands of columns may share it."""
    return Evidence(Counter(filled=count, number=count, point=count))


def _plain_dates(cells: pa.Array) -> Examined | None:
    filled = len(cells) - cells.null_count
    for kind in ("date", "time", "zoned time"):
        if _cast(cells, kind) is not None:
            return Evidence(Counter({"filled": filled, "time": filled, kind: filled})), None
    return None


def _any_cells(cells: pa.Array) -> Examined:
    # Prose is not worth hashing.
    is_short = pc.or_(pc.less_equal(pc.binary_length(cells), _LONGEST_VALUE), pc.starts_with(cells, "["))
    encoded = (pc.if_else(is_short, cells, "long") if is_short.false_count else cells).dictionary_encode()
    rows = encoded.indices.fill_null(len(encoded.dictionary)).to_numpy()
    repeats = np.bincount(rows, minlength=len(encoded.dictionary) + 1)[:-1]
    distinct = tidied(encoded.dictionary)
    is_null_mark, is_likely_gap = (np.asarray(is_among(distinct, marks)) for marks in (NULL_MARKS, LIKELY_GAPS))
    is_filled, has_digit = ~is_null_mark & ~is_likely_gap, matches(distinct, r"(?s:.*\d.*)")
    is_word = is_filled & ~has_digit
    tallies = {"filled": is_filled, "likely gap": is_likely_gap, "boolean": matches(distinct, BOOLEAN), "word": is_word}
    counts = Counter({name: int(repeats[mask].sum()) for name, mask in tallies.items()} | {"irregular": len(cells)})
    if matches(encoded.dictionary, "true|True|TRUE|false|False|FALSE").all():
        counts["irregular"] = 0
    words = frozenset(distinct.filter(is_word)[: FEW_WORDS + 1].to_pylist())
    if not len(at := np.flatnonzero(has_digit)):
        return Evidence(counts, words=words), None

    some, repeats = distinct.take(at), repeats[at]
    numbers, dates = Numbers.of(some), Dates.of(some)
    by_point, by_comma = ~np.isnan(numbers.by_point), ~np.isnan(numbers.by_comma)
    by_dmy, by_mdy, is_number = dates.by_dmy != NO_TIME, dates.by_mdy != NO_TIME, by_point | by_comma
    tallies = {
        "number": is_number,
        "integer": np.asarray(integers(some).is_valid()),
        "hundreds": (numbers.by_point == numbers.by_comma) & (np.abs(numbers.by_point) >= 100),
        "code": matches(some, CODE),
        "like a sku": matches(some, LIKE_A_SKU),
        "lettered": is_number & matches(some, r"\d+[A-Za-z]"),
        "huge": matches(some, r"-?\d+") & (np.abs(numbers.by_point) >= 2.0**53),
        "point": by_point & ~by_comma,
        "comma": by_comma & ~by_point,
        "two-way number": by_point & by_comma & (numbers.by_point != numbers.by_comma),
        "guessed number": is_number & (numbers.is_decorated | matches(some, _SELDOM_A_NUMBER)),
        "time": by_dmy | by_mdy,
        "date": (by_dmy | by_mdy) & (lengths(some) == 10) & matches(some, r"\d{4}-.*"),
        "zoned time": dates.is_zoned & (by_dmy | by_mdy),
        "dmy": by_dmy & ~by_mdy,
        "mdy": by_mdy & ~by_dmy,
        "two-way time": by_dmy & by_mdy & (dates.by_dmy != dates.by_mdy),
        "guessed time": dates.is_guess & (by_dmy | by_mdy),
        "duration": durations(some) != NO_TIME,
        "vector": matches(some, VECTOR),
    }
    counts.update({name: int(repeats[mask].sum()) for name, mask in tallies.items()})
    sightings = {}
    for kind in ("number", "time"):
        if counts[f"two-way {kind}"]:
            row = int(np.argmax(rows == at[tallies[f"two-way {kind}"].argmax()]))
            sightings[kind] = Sighting(cells[row].as_py(), row)
    has_unit, units = is_number & (numbers.unit != ""), Counter[str]()
    for unit, count in zip(numbers.unit[has_unit], repeats[has_unit].tolist(), strict=True):
        units[unit] += count
    counts["with unit"] = units.total()
    evidence = Evidence(
        counts,
        sightings,
        Counter(dict(units.most_common(_MOST_UNITS))),
        frozenset(dates.short_year[tallies["time"]].tolist()) - {-1},
        words,
        len(at),
    )
    if not counts["number"]:
        return evidence, None

    def by_row(decimal: str) -> Array:
        values = np.full(len(distinct) + 1, np.nan)
        values[at] = numbers.under(decimal)
        return np.asarray(values[rows])

    return evidence, (by_row("point"), by_row("comma"))
