"""Where features lie and how widely, so that penalties and steps do not depend on their offset or unit."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fewlabel.blocks import Array, Matrix, Rows
from fewlabel.storable import storable

_ONE_UNIT_WITHIN = 30
"""Features whose sizes differ by no more than this factor are taken to share a unit, as pixels or principal axes do."""


def weighted_sum(features: Matrix, weight: Array) -> Array:
    """Of the rows, in float64."""
    total: Array = weight.astype(np.float64, copy=False) @ features
    return total


@storable("margin.spread")
@dataclass(frozen=True)
class Spread:
    rows: float
    weight: float
    mean: Array
    variance: Array
    filled: Array
    """The share of rows in which each feature is not zero."""

    @staticmethod
    def of(rows: Rows) -> "Spread":
        features, weight = rows.features, rows.weights
        share = weight / (weight.sum() or 1)
        mean = weighted_sum(features, share)
        if sparse.issparse(features):
            columns, shares = features.indices, np.repeat(share, np.diff(features.indptr))
            offset = features.data - mean[columns]
            stored, filled, drift, squares = (
                np.bincount(columns, shares * values, len(mean))
                for values in (1, features.data != 0, offset, offset**2)
            )
            absent = np.where(np.bincount(columns, minlength=len(mean)) < len(rows), 1 - stored, 0)
            drift, squares = drift - absent * mean, squares + absent * mean**2
        else:
            offset = features - mean
            filled, drift, squares = share @ (features != 0), share @ offset, share @ offset**2
        # `drift` is the rounding error of the mean; without it a constant would seem to vary.
        return Spread(len(rows), float(weight.sum()), mean + drift, np.maximum(squares - drift**2, 0), filled)

    def merge(self, other: "Spread") -> "Spread":
        share = other.weight / (self.weight + other.weight or 1)
        step = other.mean - self.mean
        return Spread(
            self.rows + other.rows,
            self.weight + other.weight,
            self.mean + share * step,
            (1 - share) * (self.variance + share * step**2) + share * other.variance,
            self.filled + share * (other.filled - self.filled),
        )

    def times(self, factor: float) -> "Spread":
        """As if each row had been seen `factor` times."""
        return Spread(self.rows * factor, self.weight * factor, self.mean, self.variance, self.filled)

    @property
    def _rare(self) -> Array:
        return self.filled < 0.499  # clear of one half, which rounding would put on either side

    @property
    def center(self) -> Array:
        """The mean, except for features that are mostly zero: these stay so, and sparse rows stay cheap."""
        return np.where(self._rare, 0.0, self.mean)

    def sizes(self) -> Array:
        """Each feature's own unit: its standard deviation, or if it is mostly zero, half its usual other value."""
        varies = self.varies()
        sizes: Array = np.sqrt(self.variance)
        if (rare := varies & self._rare).any():
            # A word seen once, or a pixel at the border, must not be magnified for being seldom or faintly seen.
            usual = np.sqrt((self.variance + self.mean**2)[rare] / self.filled[rare])
            sizes[rare] = np.maximum(usual, np.median(usual)) / 2
        if not varies.all():
            sizes[~varies] = np.median(sizes[varies]) if varies.any() else 1.0
        return sizes

    def deviations(self) -> Array:
        """Standard deviations; for a constant feature, a typical size."""
        return np.where(self.varies(), np.sqrt(self.variance), self.sizes())

    def scales(self, standardize: str) -> Array:
        """What to divide features by. Except with `none`, their variances then add up to 1."""
        if standardize == "none":
            return np.ones(len(self.mean))
        sizes = self.sizes()
        # Two or three rows may nearly agree in a feature by chance.
        within = _ONE_UNIT_WITHIN ** (3 if self.rows < 4 else 1)
        if standardize == "together" or (standardize == "auto" and sizes.max() <= within * sizes.min()):
            sizes = np.ones(len(sizes))
        scales: Array = sizes * np.sqrt((self.variance / sizes**2)[self.varies()].sum() or 1)
        return scales

    def varies(self) -> Array:
        varies: Array = self.variance > (1e-14 * self.mean) ** 2
        return varies
