"""`bagging`: one learner on several bootstrap samples of the labelled rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from fewlabel.blocks import UNLABELED, Array, Dataset, Rows
from fewlabel.blocks.randomness import generator
from fewlabel.ensembles.members import OfLearners, fitted_together
from fewlabel.ensembles.model import ensemble_fit
from fewlabel.ensembles.rules import Mean
from fewlabel.learners.base import Fit, Task
from fewlabel.learners.bootstrap import poisson_draws
from fewlabel.options import option

BASE_HELP = "the method that is trained, perhaps with options as `tree:depth=3`"


@dataclass(frozen=True, kw_only=True)
class BaggingClassifier(OfLearners):
    """Averages fits of another method, each on a bootstrap sample of the labelled rows."""

    task: ClassVar[Task] = "label"
    naming_learners: ClassVar[tuple[str, ...]] = ("base",)

    base: str = option("tree", BASE_HELP, metavar="METHOD")
    bags: int = option(10, "how many samples", at_least=1, at_most=1000)

    def fit(self, data: Dataset) -> Fit:
        (base,), seed, strata = self.learners("base"), data.seed, max(len(data.classes), 1)
        bags = range(self.bags)

        def count(rows: Rows) -> Array:
            rows = replace(rows, features=rows.address).take(rows.labeled)
            stratum = _strata(rows)
            return np.array([np.bincount(stratum[_draws(rows, seed, bag) > 0], minlength=strata) for bag in bags])

        drawn_by_bag: Array = data.blocks.aggregate("count the bootstrap samples", count, lambda a, b: a + b)
        samples = []
        for bag, drawn in enumerate(drawn_by_bag):
            counts = np.where(drawn > 0, drawn, data.class_counts or data.labeled_rows)
            sample = data.with_blocks(
                data.blocks.map(partial(_resampled, seed, bag, drawn == 0)),
                labeled_rows=int(counts.sum()),
                class_counts=tuple(counts.tolist()) if data.classes else (),
                seed=int(generator(seed, "bagging", bag).integers(2**63)),
            )
            samples.append((base, sample))
        return ensemble_fit(data, fitted_together(data.engine, samples), Mean(np.ones(self.bags)))


@dataclass(frozen=True, kw_only=True)
class BaggingRegressor(BaggingClassifier):
    """Averages fits of another method, each on a bootstrap sample of the rows that have a target."""

    task: ClassVar[Task] = "regress"


def _draws(rows: Rows, seed: int, bag: int) -> Array:
    return poisson_draws(rows.address, 1.0, seed, "bootstrap", bag)


def _strata(rows: Rows) -> Array:
    return np.zeros(len(rows), int) if rows.target.dtype.kind == "f" else rows.target


def _resampled(seed: int, bag: int, missed: Array, rows: Rows) -> Rows:
    """A row that is not drawn stays, unlabelled. A class that the draw missed keeps all of its labels."""
    draws = np.where(rows.labeled & ~missed[_strata(rows)], _draws(rows, seed, bag), 1)
    target = np.where(draws > 0, rows.target, np.nan if rows.target.dtype.kind == "f" else UNLABELED)
    weight = np.maximum(draws, 1) * rows.weights
    return replace(rows, target=target.astype(rows.target.dtype), weight=weight)
