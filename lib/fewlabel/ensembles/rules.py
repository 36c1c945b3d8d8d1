"""How the members' predictions for the same rows become one."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fewlabel.auto.blend import Blend
from fewlabel.blocks import Array
from fewlabel.learners.base import RowModel
from fewlabel.storable import storable

_TIE_BREAK = 1e-9


class CombiningRule(ABC):
    """Members give a number for each row, or rows by classes of probabilities, in which zeros abstain."""

    @abstractmethod
    def combined(self, members: Sequence[Array]) -> Array: ...


def _as_probabilities(scores: Array, members: Sequence[Array]) -> Array:
    """A row on which every member abstains stays all zeros."""
    total = scores.sum(axis=1, keepdims=True)
    is_reached = (total > 0) & np.any([member.any(axis=1, keepdims=True) for member in members], axis=0)
    found: Array = np.divide(scores, total, out=np.zeros(scores.shape), where=is_reached)
    return found


@storable("ensemble.mean")
@dataclass(frozen=True)
class Mean(CombiningRule):
    weights: Array

    def combined(self, members: Sequence[Array]) -> Array:
        mean = np.asarray(sum(w * member for w, member in zip(self.weights / self.weights.sum(), members, strict=True)))
        return mean if mean.ndim == 1 else _as_probabilities(mean, members)


@storable("ensemble.majority")
@dataclass(frozen=True)
class Majority(CombiningRule):
    """Each class's share of the votes, with ties going to the larger mean probability; of numbers, the median.

    >>> Majority(np.array([1.0, 1, 3])).combined([np.array([0.0]), np.array([5.0]), np.array([4.0])]).tolist()
    [4.0]
    """

    weights: Array

    def combined(self, members: Sequence[Array]) -> Array:
        if members[0].ndim == 2:
            classes = np.arange(members[0].shape[1])
            votes = [(each.argmax(axis=1)[:, None] == classes) * (each > 0) + _TIE_BREAK * each for each in members]
            return Mean(self.weights).combined(votes)
        values = np.column_stack(members)
        order = np.argsort(values, axis=1)
        reached = np.cumsum(self.weights[order], axis=1) / self.weights.sum()
        middles = np.column_stack([(reached > 0.5 + side * _TIE_BREAK).argmax(axis=1) for side in (-1, 1)])
        median: Array = np.take_along_axis(values, np.take_along_axis(order, middles, 1), 1).mean(axis=1)
        return median


@storable("ensemble.blended")
@dataclass(frozen=True)
class Blended(CombiningRule):
    blend: Blend

    def combined(self, members: Sequence[Array]) -> Array:
        return _as_probabilities(self.blend.probabilities(members), members)


@storable("ensemble.stacked")
@dataclass(frozen=True)
class Stacked(CombiningRule):
    """A model whose features are the members' predictions."""

    combiner: RowModel
    shift: Array
    scale: float

    def combined(self, members: Sequence[Array]) -> Array:
        found = self.combiner.predict_rows((np.column_stack(members) - self.shift) / self.scale).values
        return found if found.ndim == 1 else _as_probabilities(found, members)
