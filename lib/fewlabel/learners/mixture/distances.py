"""Squared distances from a few centres to many rows, by matrix products."""

import numpy as np
from scipy import sparse

from fewlabel.blocks import Array, Matrix

_CANCELLATION = 1e8
"""Expanding |x - c|² loses about as many digits as |c|² has more than the distances that matter."""


def squared_distances(features: Matrix, centres: Array, precisions: Array | None = None) -> Array:
    """Centres by rows. `precisions` weigh the columns, with one row for all centres or one for each."""
    if precisions is None:
        precisions = np.ones((1, centres.shape[1]))
    is_sparse = sparse.issparse(features)
    if is_sparse:
        rows, shifted = features.astype(np.float64, copy=False), centres
        squares = rows.power(2)
    else:
        origin = np.sort(centres, axis=0)[len(centres) // 2]
        rows, shifted = features - origin, centres - origin
        squares = np.square(rows)
    pulls = shifted * precisions
    lengths = np.einsum("kd,kd->k", pulls, shifted)
    distances: Array = np.ascontiguousarray((-2 * pulls) @ rows.T)
    distances += precisions @ squares.T
    distances += lengths[:, None]
    if not is_sparse:
        for centre in np.flatnonzero(lengths > _CANCELLATION):
            distances[centre] = np.square(features - centres[centre]) @ precisions[centre % len(precisions)]
    return np.maximum(distances, 0, out=distances)


def one_hot(groups: Array, count: int) -> Array:
    """Groups by rows: 1 where the row is in the group."""
    return np.asarray(groups == np.arange(count)[:, None], dtype=np.float64)
