"""Finds identical rows."""

import numpy as np
from scipy import sparse

from fewlabel.blocks import Array, Matrix
from fewlabel.blocks.randomness import hashes, scrambled

_ENTRIES_IN_CACHE = 1 << 15


def _folded_bits(values: Array) -> Array:
    bits = np.add(values, 0.0, dtype=np.float64).view(np.uint64)  # adding zero turns -0.0 into 0.0
    bits ^= bits >> np.uint64(32)
    return bits


def row_hashes(features: Matrix) -> Array:
    """A uint64 for each row. Equal rows hash alike, whatever their precision, and whether dense or sparse."""
    count, width = features.shape
    if sparse.issparse(features):
        terms = _folded_bits(features.data) * (hashes(features.indices, 0, "columns") | np.uint64(1))
        totals = np.concatenate([np.zeros(1, np.uint64), np.cumsum(terms)])
        return scrambled(np.diff(totals[features.indptr]))
    multipliers = hashes(np.arange(width), 0, "columns") | np.uint64(1)
    sums = np.empty(count, np.uint64)
    step = 1 + _ENTRIES_IN_CACHE // max(width, 1)
    for start in range(0, count, step):
        np.einsum("ij,j->i", _folded_bits(features[start : start + step]), multipliers, out=sums[start : start + step])
    return scrambled(sums)


def distinct_rows(features: Matrix) -> tuple[Array, Array]:
    """The ascending positions at which distinct rows first appear, and for each row, which of those it equals.

    >>> [part.tolist() for part in distinct_rows(np.array([[2.0], [0.0], [2.0], [-0.0]]))]
    [[0, 1], [0, 1, 0, 1]]
    """
    keys = row_hashes(features)
    first_equal = np.arange(len(keys))
    unsure = np.arange(len(keys))
    # Rows that merely share a hash with an earlier row go round again, among themselves.
    while len(unsure):
        _, first, same_key = np.unique(keys[unsure], return_index=True, return_inverse=True)
        first_equal[unsure] = unsure[first][same_key]
        unsure = unsure[first_equal[unsure] != unsure]
        unsure = unsure[(features[unsure] != features[first_equal[unsure]]).sum(axis=1) > 0]
    is_first = first_equal == np.arange(len(keys))
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[first_equal]


def representatives(features: Matrix, copies: int) -> Array:
    """Each row's own position, except that duplicates beyond the first `copies` get that of the last of those.

    >>> representatives(np.array([[1.0], [1.0], [5.0], [1.0], [1.0]]), 2).tolist()
    [0, 1, 2, 1, 1]
    """
    positions, keys = np.arange(features.shape[0]), np.sort(row_hashes(features))
    if not (keys[copies:] == keys[:-copies]).any():
        return positions
    kind = distinct_rows(features)[1]
    order, sizes = np.argsort(kind, kind="stable"), np.bincount(kind)
    last_needed = order[np.cumsum(sizes) - sizes + np.minimum(sizes, copies) - 1]
    representative: Array = np.minimum(positions, last_needed[kind])
    return representative
