"""The options, and what is learned: items, which every task holds, and blocks of users."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fewlabel.blocks import TASK_BYTES, Array, Blocks, Dataset, Units
from fewlabel.blocks.randomness import uniform
from fewlabel.errors import InputError
from fewlabel.learners.base import Model, Prediction
from fewlabel.options import Options, option
from fewlabel.recommender.events import NO_IDS, Ids
from fewlabel.storable import storable

METHOD = "factorization"

_HALF_LIVES_REMEMBERED = 8
_FIRST_LENGTH = 0.5
_MOST_FACTORS = TASK_BYTES // 16
"""A task holds about four float32 copies of the items' factors."""


@dataclass(frozen=True, kw_only=True)
class Settings(Options):
    """Matrix factorisation by online gradient descent."""

    k: int = option(10, "the length of each user's list", at_least=1, at_most=10_000)
    factors: int = option(64, "the length of each user's and item's vector", at_least=1, at_most=1024)
    learning_rate: float = option(0.9, "the size of an item's first steps", at_least=0, at_most=3)
    negatives: int = option(50, "how many items are drawn to compare with each event's", at_least=1, at_most=10_000)
    half_life: float = option(
        3000.0, "an event's weight in popularity halves after so many more", at_least=1, at_most=10**6, metavar="ROWS"
    )
    allow_repeats: bool = option(False, "also recommend items that the user has had")
    user_blocks: int = option(
        1, "the fewest blocks of users, which learn side by side; rounded up to a power of 2", at_least=1, at_most=4096
    )

    @property
    def reach(self) -> int:
        """How many events count towards popularity."""
        return math.ceil(_HALF_LIVES_REMEMBERED * self.half_life)


@storable("recommender.items")
@dataclass(frozen=True)
class Items:
    """Numbered in the order of their first events."""

    factors: Array
    """Two rows for each: as a candidate, and as one of a user's latest items."""
    effort: Array
    """Each row's fading sum of squared gradients."""
    recent: Array
    """The items of the latest events, in order."""
    known: int
    """How many have had an event learned. No later one is recommended or drawn."""

    def grown(self, count: int, seed: int) -> "Items":
        (had, width), rows = self.factors.shape, 2 * count
        if rows * width > _MOST_FACTORS:
            raise InputError(
                f"{count:,} items of {width} factors do not fit a task, which holds {_MOST_FACTORS // (2 * width):,}. "
                "Drop rare items, or start a model with fewer --factors."
            )
        new = (uniform(np.arange(had * width, rows * width), seed, "factors") - 0.5).reshape(-1, width)
        factors = np.concatenate([self.factors, new * _FIRST_LENGTH * math.sqrt(12 / width)], dtype=np.float32)
        return Items(factors, np.pad(self.effort, (0, rows - had)), self.recent, self.known)


@storable("recommender.users")
@dataclass(frozen=True)
class Users:
    ids: Ids
    factors: Array
    counts: Array
    history: Array
    """Each user's `counts` items in turn, oldest first."""

    @staticmethod
    def none(width: int) -> "Users":
        return Users(NO_IDS, np.empty((0, width), np.float32), np.empty(0, np.int64), np.empty(0, np.int32))

    def take(self, mask: Array) -> "Users":
        ids, history = Ids.of(self.ids.texts.filter(mask)), self.history[np.repeat(mask, self.counts)]
        return Users(ids, self.factors[mask], self.counts[mask], history)


@storable("recommender.factorization")
@dataclass(frozen=True)
class Factorization(Model):
    item_ids: Ids
    items: Items
    users: Blocks[Users]
    """A power of two of them, by `Ids.homes`."""
    user_count: int = 0
    events: int = 0
    text_ids: tuple[str, ...] = ()
    """Which of `user` and `item` have had an id that is no whole number."""

    def predict(self, data: Dataset) -> Blocks[Prediction]:
        raise InputError("A recommender takes users, not features. Use it with `predict`.")

    def describe(self, names: Sequence[str], units: Units) -> dict[str, Any]:
        return self.sizes

    @property
    def sizes(self) -> dict[str, Any]:
        return {"users": self.user_count, "items": len(self.item_ids), "user_blocks": len(self.users.keys)}
