"""Rows as a linear function sees them. Its parameters are outputs by features, with the intercept as a last column."""

from functools import cached_property

import numpy as np
from scipy import sparse

from fewlabel.blocks import Array, Matrix

_TILE_ROWS = 2048


class CenteredFeatures:
    """Features less `center`, in float64. Sparse rows are centred implicitly, so they stay sparse."""

    def __init__(self, features: Matrix, center: Array) -> None:
        if sparse.issparse(features):
            self._matrix, self._pending = features.astype(np.float64, copy=False), center
        else:
            self._matrix, self._pending = features - center, np.zeros(len(center))

    @cached_property
    def _transposed(self) -> Matrix:
        return self._matrix.T

    def scores(self, parameters: Array) -> Array:
        """Outputs by rows."""
        slopes = parameters[:, :-1]
        scores: Array = np.ascontiguousarray((self._matrix @ slopes.T).T)
        scores += (parameters[:, -1] - slopes @ self._pending)[:, None]
        return scores

    def gradient(self, slopes: Array) -> Array:
        """In the parameters, from the derivatives in the scores."""
        totals = slopes.sum(axis=1, keepdims=True)
        return np.concatenate([(self._transposed @ slopes.T).T - totals * self._pending, totals], axis=1)

    def hessian_diagonal(self, curvature: Array) -> Array:
        """Shaped like the parameters."""
        diagonal = np.empty((len(curvature), len(self._pending) + 1))
        diagonal[:, -1] = curvature.sum(axis=1)
        if not sparse.issparse(self._matrix):
            diagonal[:, :-1] = curvature @ self._matrix**2
            return diagonal
        entries, layout = self._matrix.data, (self._matrix.indices, self._matrix.indptr)
        squares, stored = (
            curvature @ sparse.csr_array((values, *layout), self._matrix.shape)
            for values in ((entries - self._pending[layout[0]]) ** 2, np.ones(len(entries)))
        )
        absent = diagonal[:, -1:] - stored
        diagonal[:, :-1] = squares + np.where(absent > 1e-12 * stored, absent, 0) * self._pending**2
        return diagonal

    def hessian(self, curvature: Array, coupling: Array | None) -> Array:
        """Over the flattened parameters, for rows whose own Hessians are diag(curvature) - coupling coupling'."""
        outputs, size = len(curvature), len(self._pending) + 1
        hessian = np.zeros((outputs * size, outputs * size))
        for start in range(0, curvature.shape[1], _TILE_ROWS):
            at = slice(start, start + _TILE_ROWS)
            tile = self._matrix[at].toarray() - self._pending if sparse.issparse(self._matrix) else self._matrix[at]
            tile = np.column_stack([tile, np.ones(len(tile))])
            for output, root in enumerate(np.sqrt(curvature[:, at])):
                own, rooted = slice(output * size, (output + 1) * size), tile * root[:, None]
                hessian[own, own] += rooted.T @ rooted
            if coupling is not None:
                coupled = np.einsum("kn,nj->nkj", coupling[:, at], tile, order="C").reshape(len(tile), -1)
                hessian -= coupled.T @ coupled
        return hessian
