"""The values that tuning may give a learner's options, and the searches that propose settings."""

import itertools
import math
from collections.abc import Generator, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fewlabel.blocks import Array
from fewlabel.errors import InputError
from fewlabel.options import Declaration

Setting = dict[str, Any]
Generations = Generator[list[Setting], list[float], None]
"""Yields a generation of settings, and is sent their scores, larger being better."""

MOST_SETTINGS = 1000
_GRID_POINTS = 5
_GENERATIONS = 4
_MUTATION = 0.25


@dataclass(frozen=True)
class Dimension:
    """Listed values, or a range. A range of positive numbers that spans a factor of 10 is searched by ratios."""

    declaration: Declaration
    values: tuple[Any, ...]
    is_range: bool

    @staticmethod
    def of(declaration: Declaration, given: Any) -> "Dimension":
        """From `a,b,c`, `low..high`, or a list."""
        is_range = isinstance(given, str) and ".." in given and declaration.kind in (int, float)
        if isinstance(given, str):
            given = [item.strip() for item in given.split(".." if is_range else ",") if item.strip()]
        items = list(given) if isinstance(given, Iterable) else [given]
        values = tuple(declaration.checked(item) for item in items)
        if not values or (is_range and not (len(values) == 2 and values[0] < values[1])):
            raise InputError(f"--tune {declaration.name} needs values, as `1,10,100`, or a rising range, as `1..100`.")
        return Dimension(declaration, values, is_range)

    def at(self, place: float) -> Any:
        """The value at a place from 0 to 1."""
        if not self.is_range:
            return self.values[min(int(place * len(self.values)), len(self.values) - 1)]
        low, high = self.values
        value = low * (high / low) ** place if 0 < 10 * low <= high else low + (high - low) * place
        return min(max(round(value) if self.declaration.kind is int else float(f"{value:.4g}"), low), high)

    @property
    def grid(self) -> list[Any]:
        return list(dict.fromkeys(map(self.at, np.linspace(0, 1, _GRID_POINTS)) if self.is_range else self.values))


def grid(space: Mapping[str, Dimension], trials: int, random: np.random.Generator) -> Generations:
    axes = [dimension.grid for dimension in space.values()]
    if (size := math.prod(map(len, axes))) > MOST_SETTINGS:
        raise InputError(f"The grid has {size:,} settings, and the limit is {MOST_SETTINGS:,}. Use --tuner random.")
    yield [dict(zip(space, values, strict=True)) for values in itertools.product(*axes)]


def at_random(space: Mapping[str, Dimension], trials: int, random: np.random.Generator) -> Generations:
    yield _settings(space, _latin_square(trials, len(space), random))


def evolving(space: Mapping[str, Dimension], trials: int, random: np.random.Generator) -> Generations:
    """Each generation crosses and mutates the best third of all settings so far, with shrinking steps."""
    sizes = [len(part) for part in np.array_split(np.arange(trials), min(_GENERATIONS, trials))]
    places = _latin_square(sizes[0], len(space), random)
    scores = yield _settings(space, places)
    for generation, size in enumerate(sizes[1:]):
        best = places[np.argsort(-np.array(scores), kind="stable")[: max(2, len(places) // 3)]]
        children = best[random.integers(len(best), size=(size, len(space))), np.arange(len(space))]
        children = np.clip(children + random.normal(0, _MUTATION * 0.6**generation, children.shape), 0, 1)
        places, scores = np.concatenate([places, children]), scores + (yield _settings(space, children))


def _latin_square(count: int, width: int, random: np.random.Generator) -> Array:
    """Random places that cover each dimension evenly."""
    strata = random.permuted(np.tile(np.arange(count), (width, 1)), axis=1).T
    places: Array = (strata + random.random((count, width))) / count
    return places


def _settings(space: Mapping[str, Dimension], places: Array) -> list[Setting]:
    return [{name: space[name].at(float(at)) for name, at in zip(space, place, strict=True)} for place in places]


TUNERS = {"grid": grid, "random": at_random, "evolve": evolving}
