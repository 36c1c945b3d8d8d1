"""The exact search within one task."""

import numpy as np
from scipy import sparse

from fewlabel.blocks import Array, Matrix


def nearest(queries: Matrix, reference: Matrix, k: int, metric: str = "euclidean") -> tuple[Array, Array]:
    """For each query, the positions of its nearest reference rows and their distances."""
    queries, reference = queries.astype(np.float64), reference.astype(np.float64)
    k = min(k, reference.shape[0])
    positions, distances = np.empty((queries.shape[0], k), np.int64), np.empty((queries.shape[0], k))
    squares = (reference * reference).sum(axis=1)
    for start in range(0, queries.shape[0] if k else 0, 256):
        tile = queries[start : start + 256]
        own = (tile * tile).sum(axis=1)[:, None]
        products = tile @ reference.T
        products = products.toarray() if sparse.issparse(products) else products
        if metric == "euclidean":
            apart = np.sqrt(np.maximum(own + squares - 2 * products, 0))
        else:
            apart = -products if metric == "dot" else 1 - products / np.maximum(np.sqrt(own * squares), 1e-300)
        row, column = np.nonzero(apart <= np.partition(apart, k - 1)[:, k - 1 : k])
        order = np.lexsort((apart[row, column], row))
        best = column[order[np.searchsorted(row, np.arange(len(apart)))[:, None] + np.arange(k)]]
        positions[start : start + 256], distances[start : start + 256] = best, np.take_along_axis(apart, best, 1)
    return positions, distances
