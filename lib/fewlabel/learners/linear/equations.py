"""The rows that take part in a least-squares fit, each with its weight."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from fewlabel.blocks import Array, Blocks, Dataset, Matrix, Rows
from fewlabel.errors import InputError
from fewlabel.learners.copies import Copies

_MOST_HALF_LIVES = 200
"""Older rows are left out, before their weights underflow."""


@dataclass(frozen=True)
class Equations:
    """One block's rows that have a target and a weight above zero, in float64."""

    features: Matrix
    target: Array
    weight: Array
    freshness: Array | None = None
    """With a half-life, the factor in each weight that is due to the row's age."""

    @staticmethod
    def of(rows: Rows, newest: int, half_life: float | None) -> "Equations":
        weight = rows.weights.copy()
        used = rows.labeled
        if len(wrong := np.flatnonzero(used & ~(np.isfinite(weight) & (weight >= 0)))):
            raise InputError(
                f"Row {rows.address[wrong[0]] + 1:,} has the weight {weight[wrong[0]]}. Give it a number of at least 0."
            )
        freshness = None
        if half_life is not None:
            age = (newest - rows.address) / half_life
            freshness = np.exp2(-age) * (age <= _MOST_HALF_LIVES)
            weight *= freshness
        used = used & (weight > 0)
        if not used.all():
            rows, weight = rows.take(used), weight[used]
            freshness = None if freshness is None else freshness[used]
        return Equations(rows.features.astype(np.float64, copy=False), rows.target, weight, freshness)

    def __len__(self) -> int:
        return len(self.target)

    def take(self, at: Array) -> "Equations":
        freshness = None if self.freshness is None else self.freshness[at]
        return Equations(self.features[at], self.target[at], self.weight[at], freshness)

    def merged(self, copies: Copies | None) -> "Equations":
        """The same sum of squares, with one equation for a row and its copies."""
        return self if copies is None else replace(self.take(copies.first), weight=copies.totals(self.weight))

    def sums(self) -> Array:
        """The weighted sum of each feature, then of the target."""
        return np.append(self.weight @ self.features, self.weight @ self.target)

    def about(self, origin: Array) -> "Equations":
        """Less `origin`, which ends with the target's. Sparse columns fill up where it is not zero."""
        features, columns = self.features, np.flatnonzero(origin[:-1])
        if len(columns) and sparse.issparse(features):
            features = features - sparse.csr_array(np.ones((len(self), 1))) @ sparse.csr_array(origin[None, :-1])
        elif len(columns):
            features = features - origin[:-1]
        return replace(self, features=features, target=self.target - origin[-1])


def equations_of(data: Dataset, half_life: float | None) -> Blocks[Equations]:
    """With a half-life, the last row has its full weight and each earlier row a little less."""
    newest = data.rows - 1
    return data.blocks.map(lambda rows: Equations.of(rows, newest, half_life))
