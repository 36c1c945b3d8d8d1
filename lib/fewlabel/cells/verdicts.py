"""From the evidence of all blocks to each column's reading, or to the question that must be asked."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from fewlabel.cells.evidence import FEW_WORDS, Evidence, Sighting
from fewlabel.cells.reading import Reading
from fewlabel.cells.times import FIRST_YEAR

_RIVALS = {"number": ("decimal", "point", "comma"), "time": ("date_order", "dmy", "mdy")}
_REMEDIES = {"number": "--decimal point or --decimal comma", "time": "--date-order dmy or mdy"}
_STRAY_SHARE = 0.01
"""So few cells in another convention, or with a leading zero, are slips."""
_MANY_VALUES = 20
_BANDED_SHARE = 0.02


@dataclass(frozen=True)
class Ambiguity:
    """Why a column cannot be computed with until an option settles it."""

    cell: Sighting
    problem: str


def _codes(seen: Evidence) -> int:
    """How many cells a number would misspell, as a float does a long whole number."""
    counts = seen.counts
    skus = counts["like a sku"] if 2 * counts["like a sku"] > counts["number"] else 0
    return counts["code"] + skus + (counts["huge"] if counts["integer"] < counts["number"] else 0)


def kind_of(seen: Evidence) -> str | None:
    """`number`, `time`, `duration`, `vector` or `boolean`; None for text."""
    counts = seen.counts
    filled, numbers = counts["filled"], counts["number"] - counts["with unit"] + max(seen.units.values(), default=0)
    if _codes(seen) > _STRAY_SHARE * numbers:
        numbers = 0
    if not filled:
        return "number"
    if counts["boolean"] == filled:
        return "boolean"
    # A few recurring values such as 1A, 2B or 3+ name classes or bands.
    is_banded = counts["lettered"] or filled - counts["word"] - numbers > _BANDED_SHARE * filled
    if is_banded and seen.variety < min(_MANY_VALUES, filled / 3):
        numbers = 0
    # However often a few notes stand in for a value, the many other cells tell what the column holds.
    if len(seen.words) <= FEW_WORDS and seen.variety >= _MANY_VALUES:
        filled -= counts["word"]
    fits = {"number": numbers, **{kind: counts[kind] for kind in ("time", "duration", "vector")}}
    kind = max(fits, key=fits.__getitem__)
    # Versions and scores often pass for short dates.
    least = 0.9 * (counts["filled"] - counts["word"]) if kind == "time" and counts["guessed time"] else 0
    return kind if fits[kind] > filled / 2 and fits[kind] >= least else None


def _shown(seen: Evidence, kind: str) -> set[str]:
    """The conventions that some cells need."""
    counts = {name: seen.counts[name] for name in _RIVALS[kind][1:]}
    return {name for name, count in counts.items() if count > _STRAY_SHARE * max(counts.values())}


def conventions_of(
    columns: Collection[Evidence], given: Mapping[str, str], usual: Mapping[str, str] | None
) -> dict[str, str]:
    """A table keeps to one convention: columns that allow only one settle those that allow both.

    Where none does, `usual` holds: the conventions of the table that a model was fitted on.
    """
    conventions = dict(usual or {})
    for kind, (option, *_) in _RIVALS.items():
        shown = {name for seen in columns if seen.counts[kind] and kind_of(seen) == kind for name in _shown(seen, kind)}
        if len(shown) == 1:
            conventions[option] = shown.pop()
    return conventions | dict(given)


def _are_days(short_years: Collection[int]) -> bool:
    """Years would hardly run from 1 to 31 and no further."""
    return len(short_years) >= 15 and 1 <= min(short_years) <= 3 and 29 <= max(short_years) <= 31


def _first_year(short_years: Collection[int]) -> int | None:
    """Years of birth run through 1970. They start after the longest stretch of the century that has none."""
    years = sorted(short_years)
    if not any(60 <= year < 70 for year in years) or not any(70 <= year < 80 for year in years):
        return FIRST_YEAR if years else None
    return 1900 + max(years, key=lambda year: (year - years[years.index(year) - 1]) % 100)


def exact_reading(seen: Evidence) -> Reading | None:
    counts = seen.counts
    kind = next((kind for kind in ("integer", "number", "boolean") if counts[kind] == counts["filled"]), None)
    return None if kind is None else Reading(kind, "point", is_plain=not counts["irregular"], retypes=True)


def verdict(
    seen: Evidence, conventions: Mapping[str, str], given: Collection[str], expects_comma: bool
) -> Reading | Ambiguity | None:
    """`given` names the conventions that options set. With `expects_comma`, the file's kind casts doubt on points."""
    counts, kind = seen.counts, kind_of(seen)
    if kind is None:
        return None
    is_literal = counts[kind] == counts["filled"] and not counts["likely gap"] and not counts[f"guessed {kind}"]
    reading = Reading(kind, is_plain=not counts["irregular"], retypes=is_literal and kind != "duration")
    if kind not in _RIVALS:
        return reading
    option, shown, cell = _RIVALS[kind][0], _shown(seen, kind), seen.sightings.get(kind)
    if option in given:
        shown = {name for name in shown if counts[name] > _STRAY_SHARE * counts[f"two-way {kind}"]}
    convention = min(shown) if len(shown) == 1 else conventions.get(option)
    ends_in_day = kind == "time" and _are_days(seen.short_years)
    cell = None if ends_in_day else cell
    if cell and kind == "time" and not (shown or convention) and re.match(r"\s*\d+\.", cell.text):
        convention = "dmy"  # nobody who writes dates with points puts the month first
    if cell and option not in given and (len(shown) > 1 or convention is None):
        # A program that writes 661 for 661.000 would write 1.45 for 1.450.
        if shown or kind == "time" or "," in cell.text or expects_comma or counts["hundreds"]:
            return Ambiguity(cell, f"can be read in two ways. Say which with {_REMEDIES[kind]}")
        convention = "point"
    is_mixed = all(counts[name] for name in _RIVALS[kind][1:])
    reading = replace(reading, convention=convention, retypes=reading.retypes and not is_mixed and not _codes(seen))
    if kind == "time":
        kinds = [each for each in ("date", "zoned time") if counts[each] == counts["time"]]
        is_uneven = 0 < counts["zoned time"] < counts["time"]
        reading = replace(reading, is_plain=False, retypes=False) if is_uneven else reading
        return replace(
            reading,
            kind=kinds[0] if kinds else "time",
            first_year=_first_year(seen.short_years),
            ends_in_day=ends_in_day,
        )
    return replace(
        reading,
        kind="integer" if counts["integer"] == counts["number"] else "number",
        unit=max(seen.units, key=seen.units.__getitem__, default=""),
        is_plain=reading.is_plain and not (convention == "comma" and counts["two-way number"]),
    )
