"""Measures of predictions. Each looks at the rows once, and can then be taken under any row weights."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fewlabel.blocks import Array
from fewlabel.errors import InputError, suggestion
from fewlabel.learners.base import Task
from fewlabel.validation.residuals import relative_errors

Weighed = Callable[[Array], float]
"""From row weights that add up to 1."""

_LEAST_PROBABILITY = 1e-6


@dataclass(frozen=True)
class Measure:
    """
    >>> probabilities = np.array([[0.9, 0.1], [0.6, 0.4], [0.0, 0.0], [0.2, 0.8]])
    >>> measure_named("label", "accuracy").of(np.array([0, 1, 0, 1]), probabilities)
    0.5
    """

    name: str
    prepared: Callable[[Array, Array], Weighed]
    """From the truth and the predictions."""
    larger_is_better: bool
    bounds: tuple[float, float]
    weighs_classes_equally: bool = False

    @property
    def is_proportion(self) -> bool:
        return self.bounds == (0, 1)

    @property
    def sign(self) -> int:
        return 1 if self.larger_is_better else -1

    def of(self, truth: Array, values: Array, weight: Array | None = None) -> float:
        weight = np.ones(len(truth)) if weight is None else weight
        return self.prepared(truth, values)(weight / weight.sum())


def choices(probabilities: Array) -> Array:
    """The likeliest class, or -1 where the model abstains."""
    return np.where(probabilities.any(axis=1), probabilities.argmax(axis=1), -1)


def _mean_of(values: Array) -> Weighed:
    return lambda weight: float(weight @ values)


def _accuracy(truth: Array, probabilities: Array) -> Weighed:
    return _mean_of(choices(probabilities) == truth)


def _by_class(truth: Array, probabilities: Array, counts_false_alarms: bool) -> Weighed:
    chosen, classes = choices(probabilities), probabilities.shape[1]

    def mean(weight: Array) -> float:
        actual, right = np.bincount(truth, weight, classes), np.bincount(truth, weight * (chosen == truth), classes)
        claimed = np.bincount(chosen + 1, weight, classes + 1)[1:] if counts_false_alarms else actual
        return float(np.mean(2 * right[actual > 0] / (actual + claimed)[actual > 0]))

    return mean


def _auc(truth: Array, probabilities: Array) -> Weighed:
    """Each class against the rest, averaged; a tie counts half."""
    ranks = {c: np.unique(probabilities[:, c], return_inverse=True)[1] for c in np.unique(truth)}

    def mean(weight: Array) -> float:
        areas = []
        for c, rank in ranks.items():
            own, others = np.bincount(rank, weight * (truth == c)), np.bincount(rank, weight * (truth != c))
            if pairs := own.sum() * others.sum():
                areas.append(own @ (np.cumsum(others) - others / 2) / pairs)
        return float(np.mean(areas)) if areas else 0.5

    return mean


def _or_uniform(probabilities: Array) -> Array:
    return np.where(probabilities.any(axis=1, keepdims=True), probabilities, 1 / probabilities.shape[1])


def _log_loss(truth: Array, probabilities: Array) -> Weighed:
    return _mean_of(-np.log(np.maximum(_or_uniform(probabilities)[np.arange(len(truth)), truth], _LEAST_PROBABILITY)))


def _brier(truth: Array, probabilities: Array) -> Weighed:
    misses = _or_uniform(probabilities) - (truth[:, None] == np.arange(probabilities.shape[1]))
    return _mean_of(np.square(misses).sum(axis=1))


def _rmse(truth: Array, values: Array) -> Weighed:
    squares = np.square(values - truth)
    return lambda weight: float(np.sqrt(weight @ squares))


def _r2(truth: Array, values: Array) -> Weighed:
    squares = np.square(values - truth)

    def explained(weight: Array) -> float:
        spread = weight @ np.square(truth - weight @ truth)
        return float(1 - weight @ squares / spread) if spread else float(not weight @ squares)

    return explained


MEASURES: dict[Task, tuple[Measure, ...]] = {
    "label": (
        Measure("accuracy", _accuracy, True, (0, 1)),
        Measure("balanced_accuracy", lambda truth, found: _by_class(truth, found, False), True, (0, 1), True),
        Measure("f1", lambda truth, found: _by_class(truth, found, True), True, (0, 1)),
        Measure("auc", _auc, True, (0, 1), True),
        Measure("log_loss", _log_loss, False, (0, np.inf)),
        Measure("brier", _brier, False, (0, 2)),
    ),
    "regress": (
        Measure("rmse", _rmse, False, (0, np.inf)),
        Measure("mae", lambda truth, found: _mean_of(np.abs(found - truth)), False, (0, np.inf)),
        Measure("r2", _r2, True, (-np.inf, 1)),
        Measure("smape", lambda truth, found: _mean_of(relative_errors(truth, found)), False, (0, 2)),
    ),
}
"""The default comes first."""


def measure_named(task: Task, name: str | None) -> Measure:
    measures = {measure.name: measure for measure in MEASURES[task]}
    if name is None:
        return MEASURES[task][0]
    if (measure := measures.get(name.lower().replace("-", "_"))) is None:
        kind = "classes" if task == "label" else "a quantity"
        raise InputError(f"--measure cannot be {name!r} for {kind}. {suggestion(name, measures)}")
    return measure
