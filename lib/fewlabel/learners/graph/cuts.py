"""Which part of the graph a node belongs to: clustered rows share one, so that few edges cross."""

from dataclasses import dataclass

import numpy as np

from fewlabel.blocks import Array, Matrix
from fewlabel.blocks.randomness import generator

_POWER_STEPS = 8
_MEANS_STEPS = 8
_MOST_IMBALANCE = 0.3


@dataclass(frozen=True)
class Cut:
    """A tree of hyperplanes. Its leaves are the numbers of parts."""

    direction: Array
    threshold: float
    below: "Cut | int"
    above: "Cut | int"

    def parts_of(self, features: Matrix) -> Array:
        is_below = features @ self.direction <= self.threshold
        part = np.empty(len(is_below), np.int32)
        for side, branch in ((is_below, self.below), (~is_below, self.above)):
            if side.any():
                part[side] = branch if isinstance(branch, int) else branch.parts_of(features[side])
        return part

    @staticmethod
    def fitted(sample: Matrix, parts: int, seed: int, first: int = 0) -> "Cut":
        """Splits by 2-means, again and again, into `parts` of about one size, which are numbered from `first`."""
        if sample.shape[0] < 2:
            return Cut(np.zeros(sample.shape[1]), 0.0, first, first)
        direction, share = _two_means(sample, generator(seed, "cut", first, parts))
        parts_below = int(np.clip(round(share * parts), 1, parts - 1))
        slack = _MOST_IMBALANCE * min(parts_below, parts - parts_below)
        height = sample @ direction
        share = float(np.clip(share, (parts_below - slack) / parts, (parts_below + slack) / parts))
        # Midway between two rows, so that rounding cannot move either across.
        rank = int(np.clip(round(share * len(height)), 1, len(height) - 1))
        threshold = float(np.sort(height)[rank - 1 : rank + 1].mean())

        def branch(side: Array, count: int, number: int) -> Cut | int:
            return number if count == 1 else Cut.fitted(sample[side], count, seed, number)

        below = branch(height <= threshold, parts_below, first)
        return Cut(direction, threshold, below, branch(height > threshold, parts - parts_below, first + parts_below))


def _two_means(sample: Matrix, random: np.random.Generator) -> tuple[Array, float]:
    """The direction from one centre to the other, and the share of rows nearer the first."""
    sample = sample.astype(np.float64)
    direction = random.standard_normal(sample.shape[1])
    for _ in range(_POWER_STEPS):
        height = sample @ direction
        direction = sample.T @ (height - height.mean())
        direction /= np.abs(direction).max() or 1
    height = sample @ direction
    is_below = height <= height.mean()
    for _ in range(_MEANS_STEPS):
        if is_below.all() or not is_below.any():
            break
        low, high = (sample.T @ (side / side.sum()) for side in (is_below, ~is_below))
        direction = high - low
        is_below = sample @ direction <= direction @ (low + high) / 2
    return direction, float(is_below.mean())
