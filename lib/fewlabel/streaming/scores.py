"""Prequential measures, as sums that merge and fade, beside those of two baselines."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fewlabel.blocks import Array
from fewlabel.blocks.compiled import kernel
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
        return Baselines(_added(self.totals, later.totals), self.last if math.isnan(later.last) else later.last)

    def constant(self, classes: int) -> float:
        """The commonest class, or the mean; NaN before the first target."""
        if math.isnan(self.last):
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
    def of_classes(target: Array, probabilities: Array, constant: float) -> "Scores":
        scores = Scores(np.zeros((3, 3)), np.zeros((probabilities.shape[1], 1 + 2 * _BINS)))
        chances = np.ascontiguousarray(probabilities, np.float64)
        _count_classes(target.astype(np.int32, copy=False), chances, constant, scores.sums, scores.by_class)
        return scores

    @staticmethod
    def of_quantities(target: Array, predicted: Array, constant: float) -> "Scores":
        pairs = (target, predicted), (target, np.full(len(target), constant)), (target[1:], target[:-1])
        return replace(Scores.none(), sums=np.array([_errors(*pair) for pair in pairs]))

    def after(self, last: float, first: float) -> "Scores":
        """With the last-value guess for the first of these rows, which only the rows before them can supply."""
        if math.isnan(last):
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
        by_chance, auc = _agreement(self.by_class)
        chance = by_chance / self.rows**2
        return {
            "accuracy": model[0],
            "kappa": (model[0] - chance) / (1 - chance) if chance < 1 - 1e-12 else np.nan,
            "auc": auc,
            "log_loss": model[1],
            "majority_accuracy": constant[0],
            "last_value_accuracy": last[0],
        }


@kernel(writes=("sums", "by_class"))
def _count_classes(target: Array, probabilities: Array, constant: float, sums: Array, by_class: Array) -> None:
    """Adds the rows to the arrays of `Scores`. A row of zeros abstains: it is wrong, at a uniform guess's loss."""
    count, classes = probabilities.shape
    for row in range(count):
        truth, chosen, highest, own = target[row], -1, 0.0, 1 / classes
        for kind in range(classes):
            chance = probabilities[row, kind] if probabilities[row, kind] > 0 else 0.0
            if chance > highest:
                chosen, highest = kind, chance
            bounded = min(max(chance, _LEAST_PROBABILITY), 1 - _LEAST_PROBABILITY)
            place = math.log(bounded / (1 - bounded)) * (_BINS / (2 * _LOGIT_RANGE)) + _BINS / 2
            by_class[kind, 1 + int(min(max(place, 0), _BINS - 1)) + _BINS * (kind == truth)] += 1
            own = bounded if kind == truth else own
        if chosen >= 0:
            by_class[chosen, 0] += 1
        sums[_MODEL, 1] += chosen == truth
        sums[_MODEL, 2] -= math.log(own if chosen >= 0 else 1 / classes)
        sums[_CONSTANT, 1] += truth == constant
        sums[_LAST, 1] += row > 0 and truth == target[row - 1]
    sums[_MODEL, 0], sums[_CONSTANT, 0], sums[_LAST, 0] = count, 0 if math.isnan(constant) else count, count - 1


@kernel()
def _agreement(by_class: Array) -> tuple[float, float]:
    """The pairs of a choice and a label that agree by chance, and the mean area under the classes' ROC curves."""
    by_chance, areas, curves = 0.0, 0.0, 0
    for kind in range(len(by_class)):
        others, own, wins = 0.0, 0.0, 0.0
        for at in range(1, 1 + _BINS):
            wins += by_class[kind, at + _BINS] * (others + by_class[kind, at] / 2)
            others, own = others + by_class[kind, at], own + by_class[kind, at + _BINS]
        by_chance += own * by_class[kind, 0]
        if own * others > 0:
            areas, curves = areas + wins / (own * others), curves + 1
    return by_chance, areas / curves if curves else np.nan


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
