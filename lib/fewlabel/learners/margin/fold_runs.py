"""S3VM's runs that each lack one fold's labels, and so give honest scores for those rows."""

from dataclasses import dataclass

import numpy as np

from fewlabel.blocks import Array, Rows
from fewlabel.learners.margin.calibration import Calibration, stretch
from fewlabel.learners.margin.centered import CenteredFeatures
from fewlabel.learners.margin.losses import softmax
from fewlabel.learners.margin.objective import Objective

_CRITICAL_Z = 1.645
"""One-sided, at 5%."""


@dataclass(frozen=True)
class FoldRuns:
    parameters: Array
    """Folds by outputs by parameters."""
    center: Array
    labeled: Rows
    folds: Array

    def are_worse_than(self, supervised: Objective) -> bool:
        """McNemar's test against the minima of `supervised` that lack the same labels."""
        lost, won = 0, 0
        for fold, run in enumerate(self.parameters):
            train, test = self.labeled.take(self.folds != fold), self.labeled.take(self.folds == fold)
            plain = supervised.minimize_roughly(train, 0 * run)
            ours, theirs = _is_right(test, self.center, run), _is_right(test, supervised.center, plain)
            lost, won = lost + int(np.sum(theirs & ~ours)), won + int(np.sum(ours & ~theirs))
        return bool(lost - won > _CRITICAL_Z * np.sqrt(lost + won + 1))

    def calibration(self, final: Array, unlabeled: Rows) -> Calibration:
        """From each fold's scores, stretched to the range that the `final` parameters give the unlabelled rows."""
        centered, scores = CenteredFeatures(unlabeled.features, self.center), []
        held_out = [self.labeled.take(self.folds == fold) for fold in range(len(self.parameters))]
        for rows, run in zip(held_out, self.parameters, strict=True):
            factor = stretch(centered.scores(run), centered.scores(final))
            scores.append(factor * CenteredFeatures(rows.features, self.center).scores(run))
        return Calibration().refined(np.hstack(scores), Rows.concatenate(held_out))


def _is_right(rows: Rows, center: Array, parameters: Array) -> Array:
    right: Array = softmax(CenteredFeatures(rows.features, center).scores(parameters)).argmax(axis=0) == rows.target
    return right
