"""Per-feature statistics that merge, and the imputing and scaling fitted from them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse

from fewlabel.blocks import Array, Matrix, Units

Scaling = Literal["none", "standard", "minmax", "range"]
"""`range`, for methods that measure distances, is `minmax` with far outliers left out of the range."""

INDICATOR_SCALE = 8.0
"""Under `range`, categories and two-valued columns step by an eighth, a little less than a measurement spreads.
At full size they would cut the rows into an island for each combination of values."""


@dataclass(frozen=True)
class Moments:
    """Over the finite values of each feature."""

    count: Array
    mean: Array
    squares: Array
    """The sum of squared deviations from the mean."""
    low: Array
    high: Array

    @staticmethod
    def of(values: Matrix, spread: bool = True) -> "Moments":
        """Without `spread`, only what imputing needs."""
        if sparse.issparse(values):
            return Moments._of_sparse(values)
        rows, width = values.shape
        with np.errstate(invalid="ignore", over="ignore"):
            total = np.einsum("ij->j", values, dtype=np.float64)
        known: Array | bool = True
        count = np.full(width, rows)
        if not np.isfinite(total).all():
            known = np.isfinite(values)
            count, total = np.sum(known, axis=0), values.sum(axis=0, dtype=np.float64, where=known)
        mean = total / np.maximum(count, 1)
        if not spread:
            return Moments(count, mean, np.zeros(width), mean, mean)
        with np.errstate(over="ignore"):
            squares = np.square(values - mean).sum(axis=0, where=known)
        low = values.min(axis=0, where=known, initial=np.inf)
        return Moments(count, mean, squares, low, values.max(axis=0, where=known, initial=-np.inf))

    @staticmethod
    def _of_sparse(values: Matrix) -> "Moments":
        rows, width = values.shape
        stored = np.where(np.isfinite(values.data), values.data, 0).astype(np.float64)
        mean = np.bincount(values.indices, stored, width) / max(rows, 1)
        zeros = rows - np.bincount(values.indices, minlength=width)
        squares = np.bincount(values.indices, np.square(stored - mean[values.indices]), width) + zeros * mean**2
        low, high = np.where(zeros, 0, np.inf), np.where(zeros, 0, -np.inf)
        np.minimum.at(low, values.indices, stored)
        np.maximum.at(high, values.indices, stored)
        return Moments(np.full(width, rows), mean, squares, low, high)

    def widened(self, width: int, rows: int) -> "Moments":
        """With further features that are zero in all `rows`."""
        extra = (0, width - len(self.mean))
        others = (np.pad(values, extra) for values in (self.mean, self.squares, self.low, self.high))
        return Moments(np.pad(self.count, extra, constant_values=rows), *others)

    def merge(self, other: "Moments") -> "Moments":
        count = self.count + other.count
        gap, share = other.mean - self.mean, other.count / np.maximum(count, 1)
        squares = self.squares + other.squares + gap**2 * self.count * share
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Moments(count, self.mean + gap * share, squares, low, high)

    def units(self, scaling: Scaling, centred: bool = True) -> Units:
        """Without `centred`, zero stays zero, as sparse rows need. Constant features are not stretched."""
        if scaling == "none":
            return Units.unchanged(len(self.mean))
        low, high = (np.where(self.count > 0, bound, 0.0).astype(np.float64) for bound in (self.low, self.high))
        if scaling == "standard":
            shift, scale = np.where(high > low, self.mean, low), np.sqrt(self.squares / np.maximum(self.count, 1))
        else:
            shift, scale = low, high - low if centred else np.maximum(high, -low)
        return Units(shift if centred else np.zeros_like(shift), np.where((high > low) & (scale > 0), scale, 1.0))


def rescaled(values: Array, mean: Array, units: Units, dtype: np.dtype[np.floating]) -> Array:
    """Dense values with gaps set to the mean, in the fitted units. They are not copied if nothing changes."""
    gaps = np.isnan(values)
    if gaps.any():
        values = np.where(gaps, mean, values)
    if units.shift.any() or (units.scale != 1).any():
        values = values - units.shift
        values /= units.scale
    return values.astype(dtype, copy=False)


def unit_rows(features: Matrix) -> Matrix:
    """Each row at length 1; rows of zeros stay."""
    wide = features.astype(np.float64)
    length = np.sqrt((wide * wide).sum(axis=1))
    length[length == 0] = 1
    if sparse.issparse(wide):
        wide.data /= np.repeat(length, np.diff(wide.indptr))
    else:
        wide /= length[:, None]
    return wide.astype(features.dtype, copy=False)
