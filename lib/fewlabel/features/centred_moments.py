"""Weighted means and scatter of groups of rows, kept centred so that a large offset costs no digits."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fewlabel.blocks import Array, Matrix
from fewlabel.storable import storable

_NEGLIGIBLE = 1e-9
"""A row that belongs to a group this much less than the group's best row does adds to its mass alone."""


def as_dense(features: Matrix) -> Array:
    """The rows as a float64 array."""
    return np.asarray(features.toarray() if sparse.issparse(features) else features, dtype=np.float64)


@storable("centred-moments")
@dataclass(frozen=True)
class Moments:
    """
    >>> moments = Moments.of(np.array([[1e9], [1e9 + 1], [1e9 + 2]]), np.ones((1, 3)), full=False)
    >>> moments.scatter.tolist()
    [[2.0]]
    """

    mass: Array
    """The weight of each group's rows."""
    means: Array
    scatter: Array
    """Sums of products of deviations: groups by columns by columns, or only their diagonals, groups by columns."""

    @staticmethod
    def of(features: Matrix, memberships: Array, *, full: bool) -> "Moments":
        """`memberships` are groups by rows: how much of each row counts in each group."""
        if sparse.issparse(features) and not full:
            return _of_sparse(features.astype(np.float64, copy=False), memberships)
        rows = as_dense(features)
        groups, width = len(memberships), rows.shape[1]
        mass, means = memberships.sum(axis=1), np.zeros((groups, width))
        scatter = np.zeros((groups, width, width) if full else (groups, width))
        counted = memberships > _NEGLIGIBLE * memberships.max(axis=1, keepdims=True, initial=0)
        for group in np.flatnonzero(counted.any(axis=1)):
            members = np.flatnonzero(counted[group])
            weights = memberships[group].take(members)
            # Measured from the group's best row, a constant column is exactly 0 and the shift to the mean is small.
            origin = rows[members[weights.argmax()]]
            deviations = rows.take(members, axis=0)
            deviations -= origin
            shift = weights @ deviations / mass[group]
            means[group] = origin + shift
            if full:
                deviations *= np.sqrt(weights)[:, None]
                scatter[group] = deviations.T @ deviations - mass[group] * np.outer(shift, shift)
            else:
                scatter[group] = weights @ np.square(deviations, out=deviations) - mass[group] * shift**2
        return Moments(mass, means, scatter)

    def merge(self, other: "Moments") -> "Moments":
        """The pairwise formula of Chan, Golub and LeVeque. A group that is empty in both keeps this one's mean."""
        mass = self.mass + other.mass
        share = np.divide(other.mass, mass, out=np.zeros_like(mass), where=mass > 0)
        gap = other.means - self.means
        means = np.where(share[:, None] == 1, other.means, self.means + share[:, None] * gap)
        gap *= np.sqrt(self.mass * share)[:, None]
        between = gap[:, :, None] * gap[:, None, :] if self.scatter.ndim == 3 else gap**2
        return Moments(mass, means, self.scatter + other.scatter + between)

    def scaled(self, factor: float) -> "Moments":
        """As if every row weighed `factor` times as much."""
        return Moments(self.mass * factor, self.means, self.scatter * factor)

    def followed_by(self, other: "Moments") -> "Moments":
        """These groups, then the other's."""
        pairs = (self.mass, other.mass), (self.means, other.means), (self.scatter, other.scatter)
        return Moments(*map(np.concatenate, pairs))


def _of_sparse(features: Matrix, memberships: Array) -> Moments:
    mass = memberships.sum(axis=1)
    sums = np.ascontiguousarray(memberships @ features)
    means = sums / np.where(mass > 0, mass, 1)[:, None]
    return Moments(mass, means, np.maximum(memberships @ features.power(2) - sums * means, 0))
