"""Weighted means and scatter of groups of rows, kept centred so that a large offset costs no digits."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fewlabel.blocks import Array, Matrix
from fewlabel.storable import storable

_NEGLIGIBLE = 1e-9
"""A row that belongs to a group this much less than the group's best row does adds to its mass alone."""
_CANCELLED = 1e-4
"""Scatter below this share of the squares that it was taken from has lost digits, and is measured group by group."""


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
        scatter, unsure = np.zeros((groups, width, width) if full else (groups, width)), mass > 0
        if not full and groups > 1 and len(rows):
            deviations = rows - rows[0]
            shifts = _mean_of(deviations, memberships)
            squares = memberships @ np.square(deviations, out=deviations)
            means, scatter = (rows[0] + shifts) * unsure[:, None], squares - mass[:, None] * shifts**2
            unsure = (scatter < _CANCELLED * squares).any(axis=1)
        for group in np.flatnonzero(unsure):
            means[group], scatter[group] = _of_group(rows, memberships[group], mass[group], full)
        return Moments(mass, means, scatter)

    @staticmethod
    def pooled(features: Matrix, memberships: Array) -> "Moments":
        """Full moments of which only the sum of the groups' scatter is right: one product in place of one a group."""
        rows, mass = as_dense(features), memberships.sum(axis=1)
        if mass.sum() > 0:
            deviations = rows - rows[0]
            shifts = _mean_of(deviations, memberships)
            deviations *= np.sqrt(memberships.sum(axis=0))[:, None]
            products = deviations.T @ deviations
            scatter = products - shifts.T * mass @ shifts
            if (scatter.diagonal() >= _CANCELLED * products.diagonal()).all():
                means = (rows[0] + shifts) * (mass > 0)[:, None]
                return Moments(mass, means, (mass / mass.sum())[:, None, None] * scatter)
        return Moments.of(rows, memberships, full=True)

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


def _mean_of(rows: Matrix, memberships: Array) -> Array:
    mass = memberships.sum(axis=1)
    means: Array = np.ascontiguousarray(memberships @ rows) / np.where(mass > 0, mass, 1)[:, None]
    return means


def _of_group(rows: Array, weights: Array, mass: float, full: bool) -> tuple[Array, Array]:
    """Measured from the group's best row, a constant column is exactly 0 and the shift to the mean is small."""
    best = weights.argmax()
    members = np.flatnonzero(weights > _NEGLIGIBLE * weights[best])
    weights, deviations = weights.take(members), rows.take(members, axis=0)
    deviations -= rows[best]
    shift = weights @ deviations / mass
    if not full:
        return rows[best] + shift, weights @ np.square(deviations, out=deviations) - mass * shift**2
    deviations *= np.sqrt(weights)[:, None]
    return rows[best] + shift, deviations.T @ deviations - mass * shift * shift[:, None]


def _of_sparse(features: Matrix, memberships: Array) -> Moments:
    mass, means = memberships.sum(axis=1), _mean_of(features, memberships)
    return Moments(mass, means, np.maximum(memberships @ features.power(2) - mass[:, None] * means**2, 0))
