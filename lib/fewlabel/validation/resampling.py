"""Which labels each split hides. Their rows stay in the data, as unlabelled ones."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fewlabel.blocks import Array, Rows, grouped
from fewlabel.blocks.randomness import generator, hashes
from fewlabel.errors import InputError
from fewlabel.learners.folds import deal

MOST_LEFT_OUT = 2000


@dataclass(frozen=True)
class Known:
    """The rows that have a label or a target, in order of address."""

    address: Array
    target: Array
    weight: Array
    unit: Array
    """Rows of one unit are hidden together: a group's number, or without groups, the row's address."""
    scored: Array
    """False for rows that were labelled because a model doubted them, and so are no fair test."""

    @staticmethod
    def of(rows: Rows, unit: Array | None = None, unscored: Array | None = None) -> "Known":
        """`unscored` are addresses."""
        at = np.flatnonzero(rows.labeled)
        address = rows.address[at]
        weight = rows.weights[at]
        scored = np.ones(len(at), bool) if unscored is None else np.isin(address, unscored, invert=True)
        return Known(address, rows.target[at], weight, address if unit is None else unit[at], scored)

    def __len__(self) -> int:
        return len(self.address)

    @property
    def has_classes(self) -> bool:
        return self.target.dtype.kind != "f"

    def can_judge(self, tests: Sequence[Array]) -> bool:
        """Tests of a single class would favour whatever always answers that class."""
        return bool(tests) and not (self.has_classes and np.ptp(self.target[np.concatenate(tests)]) == 0)


@dataclass(frozen=True)
class _Units:
    """Those that a split may hide."""

    name: Array
    stratum: Array
    size: Array


class Resampling(ABC):
    def tests(self, known: Known, seed: int, among: Array | None = None) -> list[Array]:
        """For each split, the positions in `known` of the rows that it tests; only rows under the mask `among` count.

        A unit that holds every label of some class is never tested, since no model could get it right.
        """
        positions = np.arange(len(known)) if among is None else np.flatnonzero(among)
        name, unit, size = np.unique(known.unit[positions], return_inverse=True, return_counts=True)
        stratum = np.zeros(len(name), np.int64)
        usable = (np.bincount(unit, known.scored[positions], len(name)) > 0) & (len(name) > 1)
        if known.has_classes and len(positions):
            classes = int(known.target.max()) + 1
            pairs, counts = np.unique(unit * classes + known.target[positions], return_counts=True)
            its_unit, its_class = np.divmod(pairs[np.argsort(counts, kind="stable")], classes)
            stratum[its_unit] = its_class
            usable[its_unit[np.bincount(its_class)[its_class] == 1]] = False
        if not usable.any():
            return []
        units = _Units(name[usable], stratum[usable], size[usable])
        positions = positions[known.scored[positions]]
        chosen = filter(len, self._hidden(units, seed))
        return [positions[np.isin(known.unit[positions], units.name[hidden])] for hidden in chosen]

    @abstractmethod
    def _hidden(self, units: _Units, seed: int) -> list[Array]:
        """For each split, positions among `units`."""


@dataclass(frozen=True)
class KFold(Resampling):
    """Stratified folds.

    >>> known = Known.of(Rows(np.arange(5), np.zeros((5, 1)), np.array([0, 0, 1, 1, 2])))
    >>> [known.target[test].tolist() for test in KFold(2).tests(known, seed=0)]
    [[0, 1], [0, 1]]
    """

    folds: int = 5
    repeats: int = 1

    def _hidden(self, units: _Units, seed: int) -> list[Array]:
        # Large groups are dealt first, so that the folds' shares come out even.
        shuffles = (hashes(units.name, seed, "splits", repeat) for repeat in range(self.repeats))
        return [at for order in shuffles for _, at in grouped(deal(units.stratum, self.folds, -units.size, order))]


@dataclass(frozen=True)
class LeaveOneOut(Resampling):
    """A split for each row, or each group."""

    def _hidden(self, units: _Units, seed: int) -> list[Array]:
        if len(units.name) > MOST_LEFT_OUT:
            raise InputError(
                f"--resampling loo would fit each method {len(units.name):,} times, and the limit is "
                f"{MOST_LEFT_OUT:,}. Use kfold."
            )
        return list(np.arange(len(units.name))[:, None])


@dataclass(frozen=True)
class Subsample(Resampling):
    """Stratified random test sets, which may overlap."""

    repeats: int = 10
    test_share: float = 0.2

    def _hidden(self, units: _Units, seed: int) -> list[Array]:
        count = len(units.name)
        tested = max(1, int(self.test_share * count))
        splits = []
        for repeat in range(self.repeats):
            order = np.lexsort((hashes(units.name, seed, "subsample", repeat), units.stratum))
            places = (np.arange(tested) + generator(seed, "subsample", repeat).random()) * count / tested
            splits.append(order[places.astype(np.int64)])
        return splits
