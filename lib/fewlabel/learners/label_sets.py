"""Fits that differ only in which labels they see, for a learner that can do most of their work once."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from fewlabel.blocks import Array, Cost, Dataset


@dataclass(frozen=True)
class LabelPool:
    """All labels of a data set, in order of address."""

    address: Array
    target: Array
    weight: Array
    counted: Array
    """Which of them may tell how common the classes are."""


@dataclass(frozen=True)
class LabelSet:
    visible: Array
    """Which of the pool's labels the fit sees."""
    asked: tuple[Array, ...]
    """Groups of addresses to predict."""


@dataclass(frozen=True)
class LabelSetFit:
    """No model comes of it."""

    probabilities: tuple[Array, ...]
    """For each group that was asked."""
    converged: bool
    iterations: int


class Prepared(Protocol):
    """The shared work, done on one data set."""

    def serves(self, learners: Sequence[Any]) -> bool: ...

    def fits(self, requests: Sequence[tuple[Any, LabelSet]]) -> list[LabelSetFit]:
        """For each learner and its labels."""

    def release(self) -> None: ...


class SharedWork(Hashable, Protocol):
    """What a learner declares as its `shared_work`. Learners whose declarations are equal are prepared together."""

    def cost(self, data: Dataset) -> Cost: ...

    def prepare(self, learners: Sequence[Any], data: Dataset, pool: LabelPool, probe: Array) -> Prepared:
        """Only the pool's rows and those at the addresses in `probe` may then be asked about."""
