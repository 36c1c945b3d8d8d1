"""Scores as probabilities: one factor on all scores, fitted to rows that the scores were not fitted to."""

from dataclasses import dataclass

import numpy as np

from fewlabel.blocks import Array, Rows
from fewlabel.blocks.randomness import hashes
from fewlabel.learners.margin.losses import softmax
from fewlabel.learners.margin.spread import weights_of
from fewlabel.storable import storable

NEVER_HELD_OUT = -1
_PRIOR_EVIDENCE = 0.02


def stratified_folds(rows: Rows, count: int, seed: int) -> Array:
    """Each row's fold. The only row of a class is in none, since no model without it could get it right."""
    folds = np.empty(len(rows), np.int64)
    folds[np.lexsort((hashes(rows.address, seed, "folds"), rows.target))] = np.arange(len(rows)) % count
    folds[np.bincount(rows.target)[rows.target] < 2] = NEVER_HELD_OUT
    return folds


@storable("margin.calibration")
@dataclass(frozen=True)
class Calibration:
    """It never changes which class is likeliest."""

    sharpness: float = 1.0
    evidence: float = _PRIOR_EVIDENCE
    """The curvature of the log loss in `sharpness`, over the rows so far."""
    rows: float = 0.0

    def probabilities(self, scores: Array, classes: int) -> Array:
        """Rows by classes."""
        if classes < 2:
            return np.ones((scores.shape[1], classes))
        return np.ascontiguousarray(softmax(self.sharpness * scores).T)

    def refined(self, scores: Array, rows: Rows, kept: float = 1.0) -> "Calibration":
        """With the evidence of more held-out rows, and the share `kept` of the earlier evidence."""
        if not len(rows):
            return self
        weight, seen = weights_of(rows), kept * self.rows + len(rows)
        weight = weight / weight.mean()
        if len(scores) == 1:
            scores = np.concatenate([-scores, scores]) / 2
        # Platt's soft targets: n rows without an error do not show an error rate below about 1 / n.
        doubt = 2 / (seen + 2)
        aim = ((1 - doubt) * scores[rows.target, np.arange(len(rows))] + doubt * scores.mean(axis=0)) @ weight
        sharpness, earlier = self.sharpness, max(kept * self.evidence, _PRIOR_EVIDENCE)
        low, high = 1e-3, 1e3
        for _ in range(40):
            chances = softmax(sharpness * scores)
            mean = (chances * scores).sum(axis=0)
            slope = mean @ weight - aim + earlier * (sharpness - self.sharpness)
            evidence = (chances * (scores - mean) ** 2).sum(axis=0) @ weight + earlier
            low, high = (low, sharpness) if slope > 0 else (sharpness, high)
            last, sharpness = sharpness, sharpness - slope / evidence
            if not low <= sharpness <= high:
                sharpness = np.sqrt(low * high)
            if abs(sharpness - last) < 0.01 * last:
                break
        return Calibration(float(sharpness), float(evidence), seen)
