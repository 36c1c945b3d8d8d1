"""Each class's mean row, which stands in for the class when an update's rows lack it."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fewlabel.blocks import Array, Rows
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

    def stand_ins(self, beside: Rows) -> Rows:
        """A row for each class that has a mean. It weighs as its class does, but no more than all the rows `beside`."""
        classes = np.flatnonzero(self.weights)
        means = self.sums[classes] / self.weights[classes, None]
        features = sparse.csr_array(means) if sparse.issparse(beside.features) else means
        weight = np.minimum(self.weights[classes], weights_of(beside).sum())
        return Rows(-1 - classes, features, classes.astype(beside.target.dtype), weight)
