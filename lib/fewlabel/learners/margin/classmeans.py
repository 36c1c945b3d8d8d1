"""Each class's mean row, which stands in for the class when an update's rows lack it."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fewlabel.blocks import Array, Rows
from fewlabel.blocks.randomness import generator
from fewlabel.learners.margin.spread import Spread
from fewlabel.storable import storable

_COPIES = 32


@storable("margin.class_means")
@dataclass(frozen=True)
class ClassMeans:
    weights: Array
    sums: Array

    @staticmethod
    def of(rows: Rows, classes: int) -> "ClassMeans":
        members = (rows.target == np.arange(classes)[:, None]) * rows.weights
        return ClassMeans(members.sum(axis=1), members @ rows.features)

    def merge(self, later: "ClassMeans") -> "ClassMeans":
        """`later` may have more classes."""
        weights, sums = later.weights.copy(), later.sums.copy()
        weights[: len(self.weights)] += self.weights
        sums[: len(self.weights)] += self.sums
        return ClassMeans(weights, sums)

    def decayed(self, factor: float) -> "ClassMeans":
        return ClassMeans(factor * self.weights, factor * self.sums)

    def lacks_a_class_of(self, rows: Rows) -> bool:
        return not set(rows.target.tolist()) <= set(np.flatnonzero(self.weights).tolist())

    def stand_ins(self, classes: Array, spread: Spread, beside: Rows) -> Rows:
        """Made-up rows for some classes. Each class weighs what it did, but no more than all the rows `beside`."""
        means = self.means()
        features = means[classes]
        if sparse.issparse(beside.features):
            features, copies = sparse.csr_array(features), 1
        else:
            # A bare mean would let the boundary come right up to it.
            between = self.weights @ (means - spread.mean) ** 2 / self.weights.sum()
            features, copies = np.repeat(features, _COPIES, axis=0), _COPIES
            features += generator(0, "stand-ins").normal(
                0, np.sqrt(np.maximum(spread.variance - between, 0)), features.shape
            )
        weight = np.minimum(self.weights[classes], beside.weights.sum()) / copies
        target = np.repeat(classes, copies).astype(beside.target.dtype)
        return Rows(-1 - np.arange(len(target)), features, target, np.repeat(weight, copies))

    def means(self) -> Array:
        means: Array = self.sums / np.where(self.weights > 0, self.weights, 1)[:, None]
        return means
