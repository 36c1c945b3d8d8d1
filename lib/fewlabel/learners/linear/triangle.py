"""Tall-skinny QR as a statistic: a triangle that stands for any number of rows, and that merges and decays."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fewlabel.blocks import Array
from fewlabel.learners.linear.equations import Equations
from fewlabel.learners.linear.householder import fold_into
from fewlabel.storable import storable

_TILE_ROWS = 1024


@storable("least-squares-triangle")
@dataclass(frozen=True)
class Triangle:
    """R of the weighted rows [1, features - origin, target - origin], with the origin at or near their mean.

    The first row of R says where the mean is, and the others are the R of the centred rows. Measuring from the origin
    keeps the digits of a column such as a timestamp, whose spread is tiny beside its size.
    """

    origin: Array
    factor: Array

    @staticmethod
    def empty(width: int) -> "Triangle":
        return Triangle(np.zeros(width + 1), np.zeros((width + 2, width + 2)))

    @property
    def weight(self) -> float:
        return float(self.factor[0, 0] ** 2)

    @property
    def mean(self) -> Array:
        mean: Array = self.origin + self.factor[0, 1:] / (self.factor[0, 0] or 1)
        return mean

    @property
    def spread(self) -> Array:
        """The length of each centred column."""
        squares: Array = np.einsum("ij,ij->j", self.factor[1:, 1:], self.factor[1:, 1:])
        return np.sqrt(squares)

    def rows_about(self, centre: Array) -> Array:
        """A few rows [features, target] with the same least-squares problem as all of the rows less `centre`."""
        return np.vstack([self.factor[1:, 1:], self.factor[0, 0] * (self.mean - centre)])

    def including(self, equations: Equations) -> "Triangle":
        origin = (self.weight * self.mean + equations.sums()) / (self.weight + equations.weight.sum())
        factor, root = self._factor_about(origin), np.sqrt(equations.weight)
        for start in range(0, len(equations), _TILE_ROWS):
            part = slice(start, start + _TILE_ROWS)
            features = equations.features[part]
            tile = np.empty((features.shape[0], len(factor)), order="F")
            tile[:, 1:-1] = features.toarray() if sparse.issparse(features) else features
            tile[:, 0], tile[:, -1] = 1, equations.target[part]
            tile[:, 1:] -= origin
            tile *= root[part, None]
            fold_into(factor, tile)
        return Triangle(origin, factor)

    def merge(self, other: "Triangle") -> "Triangle":
        if not (self.weight and other.weight):
            return self if self.weight else other
        origin = np.average([self.mean, other.mean], axis=0, weights=[self.weight, other.weight])
        factor = self._factor_about(origin)
        fold_into(factor, other._factor_about(origin), triangular=True)
        return Triangle(origin, factor)

    def decayed(self, share: float) -> "Triangle":
        return Triangle(self.origin, self.factor * np.sqrt(share))

    def _factor_about(self, origin: Array) -> Array:
        factor = np.array(self.factor, order="F")
        factor[0, 1:] += factor[0, 0] * (self.origin - origin)
        return factor
