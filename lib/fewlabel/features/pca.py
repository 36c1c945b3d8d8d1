"""Principal axes of dense or sparse rows. Sparse rows are centred implicitly, so they stay sparse."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from scipy import linalg, sparse

from fewlabel.blocks import Array, Dataset, Matrix, Rows, Units
from fewlabel.blocks.randomness import generator
from fewlabel.features.moments import Moments
from fewlabel.storable import storable

_WIDEST_EXACT = 1024
_SPARE_AXES = 12
_PASSES = 5
_SLAB_CELLS = 1 << 21
_ROUNDING = 1e-13
"""An axis with less than this share of the first one's variance is noise of the arithmetic."""


@storable("principal-axes")
@dataclass(frozen=True)
class PrincipalAxes:
    mean: Array
    """Of every column."""
    columns: Array
    """The columns that vary. The axes are 0 in all others, which saves most of the room that hashed text would take."""
    axes: Array
    """`columns` by axes, orthonormal, by falling variance."""
    variances: Array

    def transform(self, features: Matrix) -> Array:
        """The rows' coordinates along the axes, in float64."""
        if len(self.columns) < features.shape[1]:
            features = features[:, self.columns]
        mean = self.mean[self.columns]
        coordinates: Array = (
            features @ self.axes - mean @ self.axes if sparse.issparse(features) else (features - mean) @ self.axes
        )
        return coordinates

    def directions(self) -> Array:
        """Axes by all columns: the point with coordinates `z` is `mean + z @ directions()`."""
        directions = np.zeros((len(self.variances), len(self.mean)))
        directions[:, self.columns] = self.axes.T
        return directions

    def project(self, data: Dataset) -> Dataset:
        """The same rows on the axes. Their blocks are kept by the next job, and the caller releases them."""
        shared, width = data.engine.share(self), len(self.variances)
        blocks = data.blocks.map(lambda rows: replace(rows, features=shared.value.transform(rows.features)))
        return data.with_blocks(
            blocks.keep(), width=width, dtype=np.dtype(np.float64), nonzeros=None, units=Units.unchanged(width)
        )


def principal_axes(data: Dataset, count: int) -> PrincipalAxes:
    """Up to `count` axes, and at least one. Every row counts once, whatever its weight or target.

    Up to 1,024 columns the answer is exact and takes one job. Wider rows take six: one for the mean, then subspace
    iteration from a random start (Halko, Martinsson and Tropp).

    >>> from fewlabel.blocks import LocalEngine
    >>> line = np.arange(5.0)[:, None] * [3, 4]
    >>> principal_axes(Dataset.from_arrays(LocalEngine(), line), 2).axes.round(6).tolist()
    [[0.6], [0.8]]
    """
    exact = data.width <= _WIDEST_EXACT

    def moments_of(rows: Rows) -> Moments:
        slabs = _slabs(rows.features) if exact or not sparse.issparse(rows.features) else [rows.features]
        return reduce(Moments.merge, (Moments.of(slab, np.ones((1, slab.shape[0])), full=exact) for slab in slabs))

    moments = data.blocks.aggregate("measure the columns' covariance", moments_of, Moments.merge)
    mean, scatter = moments.means[0], moments.scatter[0]
    columns = np.flatnonzero((np.diag(scatter) if exact else scatter) > 0)
    if not len(columns):
        return PrincipalAxes(mean, np.zeros(1, np.int64), np.ones((1, 1)), np.zeros(1))
    if exact:
        spreads, axes = np.linalg.eigh(scatter[np.ix_(columns, columns)])
    else:
        spreads, axes = _subspace_iteration(data, mean, columns, min(count + _SPARE_AXES, len(columns)))
    best = np.argsort(-spreads)[: max(1, min(count, int(np.sum(spreads > _ROUNDING * spreads.max()))))]
    axes = axes[:, best]
    # An axis has no sign of its own, and rounding must not choose one.
    axes *= np.sign(np.linspace(1, 2, len(columns)) @ axes**3 + np.finfo(float).tiny)
    return PrincipalAxes(mean, columns, np.ascontiguousarray(axes), spreads[best] / data.rows)


def _subspace_iteration(data: Dataset, mean: Array, columns: Array, size: int) -> tuple[Array, Array]:
    """Eigenvalues and eigenvectors of the scatter matrix, which is only ever multiplied by."""
    product = generator(data.seed, "principal axes").standard_normal((len(columns), size))
    for _ in range(_PASSES):
        basis = np.ascontiguousarray(linalg.qr(product, mode="economic")[0])
        product = _scatter_times(data, PrincipalAxes(mean, columns, basis, np.zeros(size)))
    spreads, rotation = np.linalg.eigh(basis.T @ product)
    return spreads, basis @ rotation


def _scatter_times(data: Dataset, basis: PrincipalAxes) -> Array:
    shared = data.engine.share(basis)

    def product(rows: Rows) -> Array:
        basis: PrincipalAxes = shared.value
        mean = basis.mean[basis.columns]
        if sparse.issparse(rows.features):
            # The coordinates of all rows add up to 0, so the left factor needs no centring.
            return np.asarray(rows.features[:, basis.columns].T @ basis.transform(rows.features))
        centred = (slab[:, basis.columns] - mean for slab in _slabs(rows.features))
        return np.asarray(sum(slab.T @ (slab @ basis.axes) for slab in centred))

    total: Array = data.blocks.aggregate("refine the principal axes", product, np.add)
    shared.release()
    return total


def _slabs(features: Matrix) -> Iterator[Matrix]:
    """Runs of rows whose dense float64 copies are small; at least one."""
    size = max(64, _SLAB_CELLS // max(features.shape[1], 1))
    return (features[start : start + size] for start in range(0, max(features.shape[0], 1), size))
