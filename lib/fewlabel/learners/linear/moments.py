"""What stands in for R on a table too wide for it: each column's own mean and spread."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fewlabel.blocks import Array, Matrix
from fewlabel.learners.linear.equations import Equations
from fewlabel.storable import storable


@storable("least-squares-moments")
@dataclass(frozen=True)
class ColumnMoments:
    """Of the weighted columns [features, target]."""

    weight: float
    mean: Array
    spread: Array
    """The length of each centred column."""

    @staticmethod
    def empty(width: int) -> "ColumnMoments":
        return ColumnMoments(0.0, np.zeros(width + 1), np.zeros(width + 1))

    def including(self, equations: Equations) -> "ColumnMoments":
        weight = equations.weight
        total = float(weight.sum())
        rough = equations.sums() / total
        sums, squares = np.hstack(
            [
                _deviations(equations.features, rough[:-1], weight),
                _deviations(equations.target[:, None], rough[-1:], weight),
            ]
        )
        # The sums would be zero but for rounding in the rough mean, which could pass for a constant column's spread.
        spread = np.sqrt(np.maximum(squares - sums**2 / total, 0))
        return self.merge(ColumnMoments(total, rough + sums / total, spread))

    def merge(self, other: "ColumnMoments") -> "ColumnMoments":
        heavy, light = (self, other) if self.weight >= other.weight else (other, self)
        if not light.weight:
            return heavy
        total, gap = heavy.weight + light.weight, light.mean - heavy.mean
        share = light.weight / total
        spread = np.sqrt(heavy.spread**2 + light.spread**2 + heavy.weight * share * gap**2)
        return ColumnMoments(total, heavy.mean + share * gap, spread)

    def decayed(self, share: float) -> "ColumnMoments":
        return ColumnMoments(self.weight * share, self.mean, self.spread * np.sqrt(share))


def _deviations(matrix: Matrix, centre: Array, weight: Array) -> Array:
    """Each column's weighted sum of deviations from `centre`, and of their squares."""
    if not sparse.issparse(matrix):
        deviation = matrix - centre
        return np.array([weight @ deviation, weight @ np.square(deviation, out=deviation)])

    def by_column(entries: Array, weight: Array) -> Array:
        sums: Array = weight @ sparse.csr_array((entries, matrix.indices, matrix.indptr), shape=matrix.shape)
        return sums

    ones, deviation = np.ones(len(matrix.data)), matrix.data - centre[matrix.indices]
    # By counting, since the rounding in a full column's difference of weights would be multiplied by its mean squared.
    has_zeros = by_column(ones, np.ones(len(weight))) < len(weight)
    weight_of_zeros = has_zeros * (weight.sum() - by_column(ones, weight))
    sums = by_column(deviation, weight) - weight_of_zeros * centre
    return np.array([sums, by_column(deviation**2, weight) + weight_of_zeros * centre**2])
