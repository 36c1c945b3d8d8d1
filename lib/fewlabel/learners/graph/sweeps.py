"""Conjugate gradients in one task, preconditioned by symmetric over-relaxed Gauss-Seidel sweeps.

By Eisenstat's trick, the two sweeps also give the product with the matrix, so a step reads each edge once each way.
"""

from dataclasses import dataclass

import numpy as np

from fewlabel.blocks import Array, Matrix
from fewlabel.blocks.compiled import inlined, kernel

_RELAXATION = 1.4


@dataclass(frozen=True)
class Sweeps:
    """The matrix `diagonal - weights`, scaled to a unit diagonal."""

    scale: Array
    starts: Array
    middles: Array
    """Where each row's entries pass the diagonal."""
    columns: Array
    couplings: Array

    @staticmethod
    def of(weights: Matrix, diagonal: Array) -> "Sweeps":
        weights = weights if weights.has_sorted_indices else weights.sorted_indices()
        scale, lengths = diagonal**-0.5, np.diff(weights.indptr)
        starts, columns = weights.indptr.astype(np.int64), weights.indices.astype(np.uint32)
        before = np.concatenate([[0], np.cumsum(columns < np.repeat(np.arange(len(scale)), lengths))])
        couplings = weights.data * np.repeat(_RELAXATION * scale, lengths) * scale[weights.indices]
        return Sweeps(scale, starts, starts[:-1] + np.diff(before[starts]), columns, couplings)

    def solve(
        self, sources: Array, max_iter: int, *, floor: float = 1, relative_residual: float = 0, reduction: float = 0
    ) -> tuple[Array, int, float]:
        """The solution, the steps taken, and the root mean square of each row's residual over its scores plus `floor`.

        It stops once that is `relative_residual`, or once each column's residual has shrunk by `reduction`.
        """
        residual = np.ascontiguousarray(sources * (_RELAXATION * self.scale)[:, None])
        work = np.zeros((4, *residual.shape))
        matrix = self.starts, self.middles, self.columns, self.couplings
        limits = int(max_iter), float(relative_residual), float(reduction)
        steps, left = _conjugate_gradients(*matrix, floor / self.scale, *limits, residual, work)
        return work[0] * self.scale[:, None], steps, left


@inlined
def _gather(values: Array, row: int, first: int, last: int, columns: Array, couplings: Array) -> None:
    for entry in range(first, last):
        other, coupling = columns[entry], couplings[entry]
        for c in range(values.shape[1]):
            values[row, c] += coupling * values[other, c]


@kernel(writes=("residual", "work"), fastmath={"contract", "reassoc"})
def _conjugate_gradients(
    starts: Array,
    middles: Array,
    columns: Array,
    couplings: Array,
    floors: Array,
    max_iter: int,
    relative_residual: float,
    reduction: float,
    residual: Array,
    work: Array,
) -> tuple[int, float]:
    count, width = residual.shape
    solution, direction, backward, forward = work[0], work[1], work[2], work[3]
    sums = np.zeros((5, width))
    first_squares, squares, carry, curvature, length = sums[0], sums[1], sums[2], sums[3], sums[4]
    for row in range(count):
        _gather(residual, row, starts[row], middles[row], columns, couplings)
        for c in range(width):
            squares[c] += residual[row, c] ** 2
            first_squares[c] = squares[c]
    steps, left, shrunk = 0, np.inf, False
    while steps < max_iter and left > relative_residual and not shrunk:
        steps += 1
        for row in range(count - 1, -1, -1):
            for c in range(width):
                direction[row, c] = backward[row, c] = residual[row, c] + carry[c] * direction[row, c]
            _gather(backward, row, middles[row], starts[row + 1], columns, couplings)
        for row in range(count):
            for c in range(width):
                forward[row, c] = direction[row, c] - (2 - _RELAXATION) * backward[row, c]
            _gather(forward, row, starts[row], middles[row], columns, couplings)
            for c in range(width):
                curvature[c] += direction[row, c] * (backward[row, c] + forward[row, c])
        for c in range(width):
            length[c] = squares[c] / curvature[c] if curvature[c] > 1e-280 else 0.0
            carry[c], squares[c], curvature[c] = squares[c], 0.0, 0.0
        left = 0.0
        for row in range(count):
            off, size = 0.0, floors[row]
            for c in range(width):
                solution[row, c] += length[c] * backward[row, c]
                residual[row, c] -= length[c] * (backward[row, c] + forward[row, c])
                squares[c] += residual[row, c] ** 2
                off += abs(residual[row, c])
                size += abs(solution[row, c])
            left += (off / size) ** 2
        left, shrunk = np.sqrt(left / max(count, 1)), True
        for c in range(width):
            shrunk &= length[c] == 0 or squares[c] <= reduction**2 * first_squares[c]
            carry[c] = squares[c] / carry[c] if length[c] > 0 else 0.0
    return steps, left
