"""Prequential measures, as sums that merge and decay, beside those of two baselines."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fewlabel.blocks import Array
from fewlabel.blocks.compiled import kernel
from fewlabel.storable import storable
from fewlabel.validation.measures import (
    LEAST_PROBABILITY,
    choices,
    log_losses,
    mean_roc_area,
    relative_errors,
    squared_errors,
)

_MODEL, _CONSTANT, _LAST = range(3)
_BINS = 192
_LOGIT_RANGE = 12.0
_MOST_PROBABILITY = 1 - LEAST_PROBABILITY


@storable("stream.baselines")
@dataclass(frozen=True)
class Baselines:
    """What guessing needs to know of earlier targets."""

    totals: Array
    """Each class's count; for a quantity, the count and the sum."""
    last: float

    @staticmethod
    def of(target: Array, classes: int) -> "Baselines":
        totals = np.bincount(target, minlength=classes) if classes else np.array([len(target), target.sum()])
        return Baselines(totals, target.item(-1) if len(target) else np.nan)

    def followed_by(self, later: "Baselines") -> "Baselines":
        return Baselines(_added(self.totals, later.totals), self.last if math.isnan(later.last) else later.last)

    def constant(self, classes: int) -> float:
        """The commonest class, or the mean; NaN before the first target."""
        if math.isnan(self.last):
            return np.nan
        return float(self.totals.argmax() if classes else self.totals[1] / self.totals[0])


@storable("stream.scores")
@dataclass(frozen=True)
class MeasureSums:
    sums: Array
    """For the model, the constant guess and the last value: the rows scored, then for classes the rows right and the
    log loss, and for a quantity the squared and the relative errors."""
    by_class: Array
    """How often each class was chosen; then histograms of its log odds on other classes' rows, and on its own."""

    @staticmethod
    def none() -> "MeasureSums":
        return MeasureSums(np.zeros((3, 3)), np.zeros((0, 1 + 2 * _BINS)))

    @staticmethod
    def of_classes(target: Array, probabilities: Array, constant: float) -> "MeasureSums":
        scores = MeasureSums(np.zeros((3, 3)), np.zeros((probabilities.shape[1], 1 + 2 * _BINS)))
        chances = np.ascontiguousarray(probabilities, np.float64)
        target, chosen = target.astype(np.int32, copy=False), choices(chances)
        losses = log_losses(target, chances, chosen, _MOST_PROBABILITY)
        _count_classes(target, chances, chosen, losses, constant, scores.sums, scores.by_class)
        return scores

    @staticmethod
    def of_quantities(target: Array, predicted: Array, constant: float) -> "MeasureSums":
        pairs = (target, predicted), (target, np.full(len(target), constant)), (target[1:], target[:-1])
        return replace(MeasureSums.none(), sums=np.array([_errors(*pair) for pair in pairs]))

    def after(self, last: float, first: float) -> "MeasureSums":
        """With the last-value guess for the first of these rows, which only the rows before them can supply."""
        if math.isnan(last):
            return self
        sums = self.sums.copy()
        if len(self.by_class):
            sums[_LAST, 0] += 1
            sums[_LAST, 1] += first == last
        else:
            sums[_LAST] += _errors(np.array([first]), np.array([last]))
        return MeasureSums(sums, self.by_class)

    @property
    def rows(self) -> float:
        return float(self.sums.item(_MODEL, 0))

    def merge(self, other: "MeasureSums") -> "MeasureSums":
        return MeasureSums(self.sums + other.sums, _added(self.by_class, other.by_class))

    def decayed(self, factor: float) -> "MeasureSums":
        return MeasureSums(self.sums * factor, self.by_class * factor)

    def measures(self) -> dict[str, float]:
        """None until a row has been scored."""
        if not self.rows:
            return {}
        model, constant, last = ((a / n, b / n) if n else (np.nan, np.nan) for n, a, b in self.sums.tolist())
        if not len(self.by_class):
            found: dict[str, float] = {}
            for prefix, (squared, relative) in (("", model), ("mean_", constant), ("last_value_", last)):
                found |= {f"{prefix}rmse": squared**0.5, f"{prefix}smape": relative}
            return found
        others, own = self.by_class[:, 1 : 1 + _BINS], self.by_class[:, 1 + _BINS :]
        chance = float(self.by_class[:, 0].dot(own.sum(axis=1))) / self.rows**2
        return {
            "accuracy": model[0],
            "kappa": (model[0] - chance) / (1 - chance) if chance < 1 - 1e-12 else np.nan,
            "auc": mean_roc_area(own, others),
            "log_loss": model[1],
            "majority_accuracy": constant[0],
            "last_value_accuracy": last[0],
        }


@kernel(writes=("sums", "by_class"))
def _count_classes(
    target: Array, chances: Array, chosen: Array, losses: Array, constant: float, sums: Array, by_class: Array
) -> None:
    """Adds the rows to the arrays of `MeasureSums`."""
    count, classes = chances.shape
    for row in range(count):
        truth = target[row]
        for kind in range(classes):
            chance = chances[row, kind]
            bounded = min(chance, _MOST_PROBABILITY) if chance > LEAST_PROBABILITY else LEAST_PROBABILITY
            place = math.log(bounded / (1 - bounded)) * (_BINS / (2 * _LOGIT_RANGE)) + _BINS / 2
            by_class[kind, 1 + int(min(max(place, 0), _BINS - 1)) + _BINS * (kind == truth)] += 1
        if chosen[row] >= 0:
            by_class[chosen[row], 0] += 1
        sums[_MODEL, 1] += chosen[row] == truth
        sums[_MODEL, 2] += losses[row]
        sums[_CONSTANT, 1] += truth == constant
        sums[_LAST, 1] += row > 0 and truth == target[row - 1]
    sums[_MODEL, 0], sums[_CONSTANT, 0], sums[_LAST, 0] = count, 0 if math.isnan(constant) else count, count - 1


def _errors(target: Array, guess: Array) -> tuple[float, float, float]:
    made = ~np.isnan(guess)
    target, guess = target[made], guess[made]
    return len(target), float(squared_errors(target, guess).sum()), float(relative_errors(target, guess).sum())


def _added(a: Array, b: Array) -> Array:
    """By class, where one may know more classes than the other."""
    if len(a) == len(b):
        total: Array = a + b
        return total
    fewer, more = sorted((a, b), key=len)
    total = more.astype(np.float64)
    total[: len(fewer)] += fewer
    return total
