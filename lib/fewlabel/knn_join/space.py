"""Rows as points in a few orthonormal axes, where no two are farther apart than their distance implies.

So a bucket whose points all lie beyond a query's radius cannot hold a neighbour, under any of the metrics.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from fewlabel.blocks import Array, Matrix
from fewlabel.blocks.randomness import scrambled
from fewlabel.knn_join.scan import Vectors

_ROWS_FOR_AXES = 1024
_MOST_SPARSE_COLUMNS = 4096
_ENTRIES_IN_CACHE = 1 << 16


@dataclass(frozen=True)
class EuclideanSpace:
    """Makes a metric Euclidean.

    For cosine, rows are scaled to unit length. For the dot product, reference rows are lifted onto a sphere by one
    more axis, and queries are scaled to its equator (Neyshabur and Srebro, 2015).
    """

    metric: str
    sphere: float = 1.0
    """For the dot product, a length that no reference row exceeds."""

    def scales(self, lengths: Array, as_queries: bool) -> Array:
        if self.metric == "euclidean" or (self.metric == "dot" and not as_queries):
            return np.ones(len(lengths))
        scales: Array = self.sphere / np.where(lengths > 0, lengths, np.inf)
        return scales

    def rounding_error(self, lengths: Array, width: int) -> Array:
        """A bound on the rounding error of each point's coordinates."""
        sizes = lengths if self.metric == "euclidean" else np.full(len(lengths), self.sphere)
        return sizes * ((width + 8) * 2.0**-50) + 1e-150

    def radius(self, queries: Vectors, distance: Array) -> Array:
        """How far from each query's point lie those of all rows within its `distance`."""
        lengths, width = np.sqrt(queries.squares), queries.width
        rounding_error = self.rounding_error(lengths, width)
        if self.metric == "cosine":
            distance = np.sqrt(2 * distance + 8 * rounding_error)
        elif self.metric == "dot":
            along = np.divide(distance, lengths, out=np.full(distance.shape, np.inf), where=lengths > 0)
            distance = np.sqrt(2 * self.sphere * np.maximum(self.sphere + along + 4 * rounding_error, 0))
        radius: Array = distance * (1 + 1e-7) + 40 * rounding_error
        return radius


@dataclass(frozen=True)
class Projection:
    space: EuclideanSpace
    columns: Array | None
    """Of sparse rows, the columns that are used."""
    axes: Array

    def used_columns(self, rows: Vectors) -> Matrix:
        return rows.features if self.columns is None else rows.features[:, self.columns]

    def points(self, rows: Vectors, as_queries: bool) -> Array:
        lengths = np.sqrt(rows.squares)
        if self.columns is None:
            points = np.empty((len(rows), self.axes.shape[1]))
            step = 256 + _ENTRIES_IN_CACHE // len(self.axes)
            for start in range(0, len(rows), step):
                np.matmul(rows.features[start : start + step], self.axes, out=points[start : start + step])
        else:
            points = self.used_columns(rows) @ self.axes
        if self.space.metric != "euclidean":
            points *= self.space.scales(lengths, as_queries)[:, None]
        if self.space.metric == "dot":
            lift = np.zeros(len(rows)) if as_queries else np.sqrt(np.maximum(self.space.sphere**2 - lengths**2, 0))
            points = np.column_stack([points, lift])
        # A nudge no larger than rounding parts the rows that coincide here, so that they cannot pile up in one bucket.
        jitter = scrambled(rows.address.astype(np.uint64)).view(np.int64) * 2.0**-63
        points += (jitter * self.space.rounding_error(lengths, rows.width))[:, None]
        return points


LearnProjection = Callable[[EuclideanSpace, Vectors, int, np.random.Generator], Projection]


def random_projection(space: EuclideanSpace, rows: Vectors, count: int, random: np.random.Generator) -> Projection:
    """Onto `count` random directions, or as many as the rows have."""
    return _random_axes(space, _some_of(rows, random), count, random)


def principal_projection(space: EuclideanSpace, rows: Vectors, count: int, random: np.random.Generator) -> Projection:
    """Onto up to `count` axes along which the rows vary most."""
    sample = _some_of(rows, random)
    start = _random_axes(space, sample, count, random)
    scaled = sparse.diags_array(space.scales(np.sqrt(sample.squares), as_queries=False)) @ start.used_columns(sample)
    return replace(start, axes=_principal_axes(scaled, start.axes))


def _some_of(rows: Vectors, random: np.random.Generator) -> Vectors:
    return rows.take(random.choice(len(rows), min(len(rows), _ROWS_FOR_AXES), replace=False))


def _random_axes(space: EuclideanSpace, sample: Vectors, count: int, random: np.random.Generator) -> Projection:
    columns, width = None, sample.width
    if sparse.issparse(sample.features):
        used, uses = np.unique(np.append(sample.features.indices, 0), return_counts=True)
        columns = np.sort(used[np.argsort(-uses, kind="stable")[:_MOST_SPARSE_COLUMNS]])
        width = len(columns)
    return Projection(space, columns, np.linalg.qr(random.standard_normal((width, min(count, width))))[0])


def _principal_axes(features: Matrix, axes: Array) -> Array:
    """Subspace iteration from `axes` (Halko, Martinsson and Tropp, 2011), centring so that sparse rows stay sparse."""

    def scores(axes: Array) -> Array:
        products: Array = features @ axes
        centred: Array = products - products.mean(axis=0)
        return centred

    for _ in range(2):
        axes = np.linalg.qr(features.T @ scores(axes))[0]
    final = scores(axes)
    rotated: Array = axes @ np.linalg.eigh(final.T @ final)[1]
    return rotated
