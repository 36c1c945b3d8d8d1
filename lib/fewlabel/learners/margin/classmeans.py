"""Each class's mean row, which stands in for the class when an update's rows lack it."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fewlabel.blocks import Array, Rows, stacked
from fewlabel.learners.margin.spread import weights_of
from fewlabel.storable import storable


@storable("margin.class_means")
@dataclass(frozen=True)
class ClassMeans:
    weights: Array
    sums: Array

    @staticmethod
    def of(rows: Rows, classes: int) -> "ClassMeans":
        members = (rows.target == np.arange(classes)[:, None]) * weights_of(rows)
        return ClassMeans(members.sum(axis=1), members @ rows.features)

    def after(self, earlier: "ClassMeans", kept: float) -> "ClassMeans":
        """With the share `kept` of earlier rows, which may have had fewer classes."""
        weights, sums = self.weights.copy(), self.sums.copy()
        weights[: len(earlier.weights)] += kept * earlier.weights
        sums[: len(earlier.weights)] += kept * earlier.sums
        return ClassMeans(weights, sums)

    def lacks_a_class_of(self, rows: Rows) -> bool:
        return not np.isin(rows.target, np.flatnonzero(self.weights)).all()

    def rehearsed_with(self, rows: Rows, classes: Array) -> Rows:
        """The rows, then the means of `classes`, each weighing as its class does, but no more than all of the rows."""
        means, weight = self.sums[classes] / self.weights[classes, None], weights_of(rows)
        return Rows(
            np.concatenate([rows.address, -1 - classes]),
            stacked([rows.features, sparse.csr_array(means) if sparse.issparse(rows.features) else means]),
            np.concatenate([rows.target, classes.astype(rows.target.dtype)]),
            np.concatenate([weight, np.minimum(self.weights[classes], weight.sum())]),
        )
