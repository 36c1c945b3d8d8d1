"""The weighted mean of several models that has the least squared error (Breiman's stacking)."""

import numpy as np
from scipy.optimize import nnls

from fewlabel.blocks import Array

_TINY = 1e-300


def best_convex_weights(errors: Array, negligible: float = 0.0) -> Array:
    """The weights of at least 0, adding up to 1, whose mix of the columns is shortest.

    Only the columns' inner products count, so a Cholesky factor of those serves as `errors`. A weight below the share
    `negligible` of the largest becomes 0.

    >>> best_convex_weights(np.array([[1.0, -3.0, 1.0], [0.0, 0.0, 5.0]])).round(2).tolist()
    [0.75, 0.25, 0.0]
    """
    # Asking the weights only softly to add up to 1 changes their length, but not their direction.
    triangle = np.asarray(np.linalg.qr(errors / (np.abs(errors).max() + _TINY), mode="r"))
    system = np.vstack([triangle / (np.linalg.norm(triangle, axis=0).min() or 1.0), np.ones(errors.shape[1])])
    weights: Array = nnls(system, np.eye(len(system))[-1])[0]
    weights[weights < negligible * weights.max()] = 0
    weights /= weights.sum()
    return weights
