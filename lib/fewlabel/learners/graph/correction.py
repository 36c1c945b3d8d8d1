"""From scores to probabilities."""

from dataclasses import dataclass

import numpy as np

from fewlabel.blocks import Array, Matrix


@dataclass(frozen=True)
class Correction:
    """Probabilities are in proportion to (factor * score) ** power, with a factor for each class."""

    factors: Array
    power: float = 1.0

    @staticmethod
    def fitted(scores: Array, copies: Array, label_counts: Array, stated: Array | None) -> "Correction":
        mass = scores.sum(axis=0)
        return Correction((1 if stated is None else stated) / np.where(mass > 0, mass, np.inf), 2.0)

    def probabilities(self, scores: Array, seeds: Matrix | None = None) -> Array:
        """Rows that add up to 1, or are all zero. A labelled node keeps its class."""
        found = normalized(normalized(scores * self.factors) ** self.power)
        if seeds is not None:
            labeled = np.flatnonzero(np.diff(seeds.indptr))
            found[labeled] = normalized(4 * normalized(seeds[labeled].toarray()) + found[labeled])
        return found


def normalized(scores: Array) -> Array:
    """Each row over its sum; rows of zeros stay."""
    total = scores @ np.ones(scores.shape[1])
    shares: Array = scores / np.where(total > 0, total, 1)[:, None]
    return shares
