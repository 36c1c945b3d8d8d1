"""S3VM's runs that each lack one fold's labels, and so give honest scores for those rows."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from fewlabel.blocks import Array, Rows
from fewlabel.learners.margin.calibration import Calibration, stretch
from fewlabel.learners.margin.centered import CenteredFeatures
from fewlabel.learners.margin.losses import softmax
from fewlabel.learners.margin.objective import Objective

_CRITICAL_Z = 1.645
"""One-sided, at 5%."""
_JUDGED_DEVIATION = 2.0
"""Of the log odds."""
_LEAST_VARIANCE = 0.05
"""Slight gains on rows that both get right are no evidence."""


@dataclass(frozen=True)
class FoldRuns:
    parameters: Array
    """Folds by outputs by parameters."""
    center: Array
    labeled: Rows
    folds: Array

    def supervised(self, objective: Objective) -> "FoldRuns":
        """The minima of `objective` that lack the same labels, about the same centre."""
        training = (self.labeled.take(self.folds != fold) for fold in range(len(self.parameters)))
        found = [objective.minimize_roughly(rows, np.zeros_like(self.parameters[0])) for rows in training]
        return replace(self, parameters=recentered(np.array(found), self.center - objective.center))

    def are_worse_than(self, other: "FoldRuns") -> bool:
        """McNemar's test."""
        target = self._held_out.target
        ours, theirs = (softmax(np.hstack(runs._scores())).argmax(axis=0) == target for runs in (self, other))
        lost, won = np.sum(theirs & ~ours), np.sum(ours & ~theirs)
        return bool(lost - won > _CRITICAL_Z * np.sqrt(lost + won + 1))

    def weight_against(self, other: "FoldRuns", unlabeled: CenteredFeatures) -> float:
        """From 0 to 1, by how clearly these runs have the lower held-out Brier score. A tie favours `other`."""
        gains = other._brier_scores(unlabeled) - self._brier_scores(unlabeled)
        z = gains.sum() / np.sqrt(gains @ gains + _LEAST_VARIANCE)
        return float(expit(2 * z - 1))

    def averaged(self, other: "FoldRuns", weight: float, unlabeled: CenteredFeatures) -> "FoldRuns":
        pairs = zip(self.parameters, other.parameters, strict=True)
        return replace(self, parameters=np.array([averaged(*pair, weight, unlabeled) for pair in pairs]))

    def calibration(self, final: Array, unlabeled: CenteredFeatures) -> Calibration:
        """From each fold's scores, stretched to the range that the `final` parameters give the unlabelled rows."""
        like = unlabeled.scores(final)
        pairs = zip(self.parameters, self._scores(), strict=True)
        scores = [stretch(unlabeled.scores(run), like) * own for run, own in pairs]
        return Calibration().refined(np.hstack(scores), self._held_out)

    @property
    def _held_out(self) -> Rows:
        return Rows.concatenate(self.labeled.take(self.folds == fold) for fold in range(len(self.parameters)))

    def _scores(self) -> list[Array]:
        """Each run's, for the rows whose labels it lacked."""
        return [
            CenteredFeatures(self.labeled.take(self.folds == fold).features, self.center).scores(run)
            for fold, run in enumerate(self.parameters)
        ]

    def _brier_scores(self, unlabeled: CenteredFeatures) -> Array:
        """For each held-out row. All runs get the same range: a few rows cannot both calibrate and judge them."""
        deviations = [np.sqrt(unlabeled.scores(run).var(axis=1).mean()) or 1.0 for run in self.parameters]
        errors = softmax(_JUDGED_DEVIATION * np.hstack(list(map(np.divide, self._scores(), deviations))))
        errors -= self._held_out.target == np.arange(len(errors))[:, None]
        scores: Array = (errors**2).sum(axis=0)
        return scores


def recentered(parameters: Array, shift: Array) -> Array:
    """Those that give the same scores once the features' centre has moved by `shift`."""
    moved = parameters.copy()
    moved[..., -1] += moved[..., :-1] @ shift
    return moved


def averaged(first: Array, second: Array, weight: float, rows: CenteredFeatures) -> Array:
    """Two models' parameters, with `weight` on the first, once the second has the same range of scores on `rows`."""
    return weight * first + (1 - weight) * stretch(rows.scores(second), rows.scores(first)) * second
