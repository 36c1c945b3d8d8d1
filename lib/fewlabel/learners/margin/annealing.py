"""The S3VM's objective, and one run of SGD on it. With f(x) = w · (x - center) + b, on standardised rows:

    minimise    regularization |w|² / 2 + mean hinge(y f(x)) over the labelled rows
                     + unlabeled_weight * mean hinge(|f(x)|) over the unlabelled rows
    subject to  mean f(x) = balance over the unlabelled rows

`center` is the unlabelled rows' mean, so the balance constraint is met by fixing b = balance. The last term is not
convex, so it is annealed: it starts light and smooth, and the labels lead.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fewlabel.blocks import Array, Rows
from fewlabel.learners.margin.sgd import hinge_steps

_FIRST_LEARNING_RATE = 0.5
_FIRST_WEIGHT_SHARE = 1e-3
_WEIGHT_RISES_UNTIL = 0.6
_SMOOTH_UNTIL = 0.9


@dataclass(frozen=True)
class Stage:
    """Some successive steps of a run. Each visits a labelled row, then an unlabelled one."""

    rows: Rows
    visits: Array
    """Steps by two positions in `rows`."""
    row_weight: Array
    """Of each step's unlabelled row, about 1. Labelled rows are instead visited as often as they weigh."""
    progress: Array
    """At each step, from 0 to 1 over the run."""


@dataclass(frozen=True, kw_only=True)
class AnnealedSGD:
    regularization: float
    """1 / (C L), for labelled rows of weight L."""
    unlabeled_weight: float
    """C* / C, once annealed."""
    balance: Array
    """For each output."""
    mean_squared_norm: float
    """Of the standardised rows."""

    def minimize(self, stages: Iterable[Stage], center: Array) -> Array:
        """w, as outputs by features."""
        w = np.zeros((len(self.balance), len(center)))
        for stage in stages:
            learning_rate = self.learning_rate(stage.progress)
            unlabeled_weight = self.annealed_weight(stage.progress)
            # A step's two visits each take half of the regularizer's gradient.
            decay = 1 - learning_rate * self.regularization / 2
            labeled = decay, learning_rate, np.zeros_like(decay)
            unlabeled = decay, learning_rate * unlabeled_weight * stage.row_weight, self.smoothing(stage.progress)
            schedule = np.column_stack([*labeled, *unlabeled]).reshape(-1, 3)
            w = hinge_steps(w, self.balance, center, stage.rows, stage.visits.ravel(), schedule)
        return w

    def learning_rate(self, progress: Array) -> Array:
        """Falls to 0, from a rate at which neither a row nor the regularizer overshoots."""
        first = min(_FIRST_LEARNING_RATE / self.mean_squared_norm, 0.5 / self.regularization)
        rate: Array = first * (1 - progress) ** 2
        return rate

    def annealed_weight(self, progress: Array) -> Array:
        """Rises geometrically to `unlabeled_weight`."""
        return self.unlabeled_weight * _FIRST_WEIGHT_SHARE ** np.maximum(1 - progress / _WEIGHT_RISES_UNTIL, 0)

    @staticmethod
    def smoothing(progress: Array) -> Array:
        """How widely the peak of hinge(|f|) is rounded. A sharp one would hold each row where it first fell."""
        return np.maximum(1 - progress / _SMOOTH_UNTIL, 0)
