"""Scores as probabilities: one factor on all scores, fitted to rows that the scores were not fitted to."""

from dataclasses import dataclass, replace

import numpy as np

from fewlabel.blocks import Array, Rows
from fewlabel.learners.margin.losses import softmax
from fewlabel.storable import storable

_PRIOR_EVIDENCE = 0.02


@storable("margin.calibration")
@dataclass(frozen=True)
class Calibration:
    """It never changes which class is likeliest."""

    sharpness: float = 1.0
    evidence: float = _PRIOR_EVIDENCE
    """The curvature of the Brier score in log(sharpness), over the rows so far."""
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
        weight, seen = rows.weights, kept * self.rows + len(rows)
        weight = weight / weight.mean()
        scores = _by_class(scores)
        # Platt's soft targets: n rows without an error do not show an error rate below about 1 / n.
        smoothing = 1 / (seen + 1)
        soft_targets = (1 - smoothing) * _truth(rows, len(scores)) + smoothing / len(scores)
        earlier, first = max(kept * self.evidence, _PRIOR_EVIDENCE), np.log(self.sharpness)
        level, low, high = first, -7.0, 7.0
        for _ in range(30):  # Gauss-Newton on log(sharpness), within a bracket
            sharpened = np.exp(level) * scores
            chances = softmax(sharpened)
            rates = chances * (sharpened - (chances * sharpened).sum(axis=0))
            slope = (rates * (chances - soft_targets)).sum(axis=0) @ weight + earlier * (level - first)
            evidence = (rates**2).sum(axis=0) @ weight + earlier
            low, high = (low, level) if slope > 0 else (level, high)
            last, level = level, level - np.clip(slope / evidence, -1, 1)
            level = level if low <= level <= high else (low + high) / 2
            if abs(level - last) < 0.02:
                break
        return Calibration(float(np.exp(level)), float(evidence), seen)

    def carried(self, before: Array, after: Array) -> "Calibration":
        """For a model that gives the scores `after` to rows where the calibrated one gave `before`."""
        return replace(self, sharpness=self.sharpness * stretch(after, before))

    def brier_score(self, scores: Array, rows: Rows) -> float:
        """The probabilities' mean squared error. Unlike the log loss, it is not ruled by a few far-off rows."""
        chances = softmax(self.sharpness * scores)
        errors = ((chances - _truth(rows, len(chances))) ** 2).sum(axis=0)
        return float(np.average(errors, weights=rows.weights))


def stretch(scores: Array, like: Array) -> float:
    """The factor that gives `scores` the range of `like`."""
    have, want = (float(values.var(axis=1).sum()) if values.size else 0.0 for values in (scores, like))
    return float(np.sqrt(want / have)) if have > 1e-12 and want > 1e-12 else 1.0


def _by_class(scores: Array) -> Array:
    return np.concatenate([0 * scores, scores]) if len(scores) == 1 else scores


def _truth(rows: Rows, classes: int) -> Array:
    truth: Array = rows.target == np.arange(classes)[:, None]
    return truth
