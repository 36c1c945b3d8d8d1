"""Prequential measures, as sums that merge and fade, beside those of two baselines."""

from dataclasses import dataclass, replace

import numpy as np

from fewlabel.blocks import Array
from fewlabel.storable import storable
from fewlabel.validation.residuals import relative_errors

_MODEL, _CONSTANT, _LAST = range(3)
_BINS = 192
_LOGIT_RANGE = 12.0
_LEAST_PROBABILITY = 1e-6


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
        return Baselines(totals, target[-1].item() if len(target) else np.nan)

    def followed_by(self, later: "Baselines") -> "Baselines":
        return Baselines(_added(self.totals, later.totals), self.last if np.isnan(later.last) else later.last)

    def constant(self, classes: int) -> float:
        """The commonest class, or the mean; NaN before the first target."""
        if np.isnan(self.last):
            return np.nan
        return float(self.totals.argmax() if classes else self.totals[1] / self.totals[0])


@storable("stream.scores")
@dataclass(frozen=True)
class Scores:
    sums: Array
    """For the model, the constant guess and the last value: the rows scored, then for classes the rows right and the
    log loss, and for a quantity the squared and the relative errors."""
    by_class: Array
    """How often each class was chosen; then histograms of its log odds on other classes' rows, and on its own."""

    @staticmethod
    def none() -> "Scores":
        return Scores(np.zeros((3, 3)), np.zeros((0, 1 + 2 * _BINS)))

    @staticmethod
    def of_classes(target: Array, probabilities: Array, chosen: Array, constant: float) -> "Scores":
        count, classes = probabilities.shape
        bounded = np.minimum(np.maximum(probabilities, _LEAST_PROBABILITY), 1 - _LEAST_PROBABILITY)
        own = np.arange(count), target
        log_loss = -np.log(np.where(chosen < 0, 1 / classes, bounded[own])).sum()
        place = np.log(bounded / (1 - bounded)) * (_BINS / (2 * _LOGIT_RANGE)) + _BINS / 2
        cells = np.minimum(np.maximum(place, 0), _BINS - 1).astype(np.intp) + 1 + (1 + 2 * _BINS) * np.arange(classes)
        cells[own] += _BINS
        by_class = np.bincount(cells.ravel(), minlength=classes * (1 + 2 * _BINS)).reshape(classes, -1)
        by_class[:, 0] = np.bincount(chosen + 1, minlength=classes + 1)[1:]
        sums = [
            (count, np.count_nonzero(chosen == target), log_loss),
            (0, 0, 0) if np.isnan(constant) else (count, np.count_nonzero(target == constant), 0),
            (count - 1, np.count_nonzero(target[1:] == target[:-1]), 0),
        ]
        return Scores(np.array(sums), by_class)

    @staticmethod
    def of_quantities(target: Array, predicted: Array, constant: float) -> "Scores":
        pairs = (target, predicted), (target, np.full(len(target), constant)), (target[1:], target[:-1])
        return replace(Scores.none(), sums=np.array([_errors(*pair) for pair in pairs]))

    def after(self, last: float, first: float) -> "Scores":
        """With the last-value guess for the first of these rows, which only the rows before them can supply."""
        if np.isnan(last):
            return self
        sums = self.sums.copy()
        sums[_LAST] += (1, first == last, 0) if len(self.by_class) else _errors(np.array([first]), np.array([last]))
        return Scores(sums, self.by_class)

    @property
    def rows(self) -> float:
        return float(self.sums[_MODEL, 0])

    def merge(self, other: "Scores") -> "Scores":
        return Scores(self.sums + other.sums, _added(self.by_class, other.by_class))

    def times(self, factor: float) -> "Scores":
        return Scores(self.sums * factor, self.by_class * factor)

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
        actual, below = own.sum(axis=1), others.cumsum(axis=1)
        chance = float(actual @ self.by_class[:, 0]) / self.rows**2
        pairs = (actual * below[:, -1]).tolist()
        wins = np.einsum("ij,ij->i", own, below - others / 2).tolist()
        areas = [won / count for won, count in zip(wins, pairs, strict=True) if count]
        return {
            "accuracy": model[0],
            "kappa": (model[0] - chance) / (1 - chance) if chance < 1 - 1e-12 else np.nan,
            "auc": sum(areas) / len(areas) if areas else np.nan,
            "log_loss": model[1],
            "majority_accuracy": constant[0],
            "last_value_accuracy": last[0],
        }


def _errors(target: Array, guess: Array) -> tuple[float, float, float]:
    made = ~np.isnan(guess)
    target, guess = target[made], guess[made]
    return len(target), float(np.square(guess - target).sum()), float(relative_errors(target, guess).sum())


def _added(a: Array, b: Array) -> Array:
    """By class, where one may know more classes than the other."""
    if len(a) == len(b):
        total: Array = a + b
        return total
    fewer, more = sorted((a, b), key=len)
    total = more.astype(np.float64)
    total[: len(fewer)] += fewer
    return total
