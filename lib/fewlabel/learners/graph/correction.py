"""From scores to probabilities."""

from dataclasses import dataclass

import numpy as np

from fewlabel.blocks import Array, Matrix

_LABEL_OUTWEIGHS = 4


@dataclass(frozen=True)
class Correction:
    """Probabilities are in proportion to (factor * score) ** power, with a factor for each class."""

    factors: Array
    power: float = 1.0

    def probabilities(self, scores: Array, seeds: Matrix | None = None) -> Array:
        """Rows that add up to 1, or are all zero. With `seeds`, a labelled node keeps its class."""
        found = normalized(relative_to_top(scores * self.factors) ** self.power)
        if seeds is not None:
            labeled = np.flatnonzero(np.diff(seeds.indptr))
            found[labeled] = normalized(_LABEL_OUTWEIGHS * normalized(seeds[labeled].toarray()) + found[labeled])
        return found


def normalized(scores: Array) -> Array:
    """Each row over its sum; rows of zeros stay."""
    total = scores @ np.ones(scores.shape[1])
    shares: Array = scores / np.where(total > 0, total, 1)[:, None]
    return shares


def relative_to_top(scores: Array) -> Array:
    """Each row over its largest, so that a power cannot overflow or turn it into zeros."""
    top = scores.max(axis=1, keepdims=True)
    relative: Array = scores / np.where(top > 0, top, 1)
    return relative


def share_factors(probabilities: Array, weight: Array, wanted: Array, steps: int) -> Array:
    """Factors that bring the mean probabilities towards `wanted`, by Sinkhorn's scaling."""
    factors = np.ones(len(wanted))
    for _ in range(steps):
        shares = factors * ((weight / (probabilities @ factors)) @ probabilities)
        factors *= np.divide(wanted, shares, out=np.ones(len(wanted)), where=shares > 1e-100)
        factors = np.maximum(factors / factors.max(), 1e-30)
    return factors
