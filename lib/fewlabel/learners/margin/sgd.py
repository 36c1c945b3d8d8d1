"""Stochastic steps on the hinge, one row at a time. A step on a sparse row costs its non-zeros."""

import numpy as np
from scipy import sparse

from fewlabel.blocks import UNLABELED, Array, Rows
from fewlabel.blocks.compiled import kernel


def hinge_steps(slopes: Array, intercept: Array, center: Array, rows: Rows, visits: Array, schedule: Array) -> Array:
    """The slopes after visiting rows in turn. A score is slopes @ (row - center) + intercept; the intercept is fixed.

    `schedule` has a decay, a step size and a smoothing for each visit. The slopes are multiplied by the decay, and if
    the row's margin is below 1, moved down its subgradient: only in part where the margin is below the smoothing.
    An unlabelled row's class is whichever leads.
    """
    features, target = rows.features, rows.target
    if sparse.issparse(features):
        values, columns, starts = features.data, features.indices, features.indptr
    else:
        values, columns, starts = features.ravel(), np.empty(0), np.arange(len(features) + 1) * features.shape[1]
    slopes = slopes.copy()
    layout = values.astype(np.float64), columns.astype(np.uint32), starts.astype(np.int64)
    _steps(slopes, intercept, center, *layout, features @ center, target.astype(np.int32), visits, schedule)
    return slopes


@kernel(writes=("sums",), fastmath=True)
def _steps(
    sums: Array,
    intercept: Array,
    center: Array,
    values: Array,
    columns: Array,
    starts: Array,
    row_dot_center: Array,
    target: Array,
    visits: Array,
    schedule: Array,
) -> None:
    # slopes = scale * (sums - centers * center), so neither decay nor centring touches a column that the row lacks.
    outputs, width = sums.shape
    is_dense = len(columns) == 0
    scale, center_squared = 1.0, 0.0
    centers, sums_dot_center = np.zeros(outputs), np.zeros(outputs)
    # A lone output scores class 1, against a class 0 that always scores 0.
    first = 1 if outputs == 1 else 0
    scores = np.zeros(first + outputs)
    for j in range(width):
        center_squared += center[j] ** 2
        for k in range(outputs):
            sums_dot_center[k] += sums[k, j] * center[j]
    for step in range(len(visits)):
        row = visits[step]
        entries, at = values[starts[row] : starts[row + 1]], columns[starts[row] : starts[row + 1]]
        overlap = row_dot_center[row] - center_squared
        decay, step_size, smoothing = schedule[step, 0], schedule[step, 1], schedule[step, 2]
        scale *= decay
        leader = 0
        for k in range(outputs):
            own, dot = sums[k], 0.0
            if is_dense:
                for j in range(len(entries)):
                    dot += own[j] * entries[j]
            else:
                for j in range(len(entries)):
                    dot += own[at[j]] * entries[j]
            scores[first + k] = scale * (dot - sums_dot_center[k] - centers[k] * overlap) + intercept[k]
            leader = first + k if scores[first + k] > scores[leader] else leader
        chosen = leader if target[row] == UNLABELED else target[row]
        rival = 1 if chosen == 0 else 0
        for k in range(len(scores)):
            rival = k if k != chosen and scores[k] > scores[rival] else rival
        margin = scores[chosen] - scores[rival]
        if 0 <= margin < smoothing:
            step_size *= margin / smoothing
        for turn in range(2 if margin < 1 else 0):
            k, change = (chosen - first, step_size / scale) if turn == 0 else (rival - first, -step_size / scale)
            if k < 0:
                continue
            own = sums[k]
            if is_dense:
                for j in range(len(entries)):
                    own[j] += change * entries[j]
            else:
                for j in range(len(entries)):
                    own[at[j]] += change * entries[j]
            centers[k] += change
            sums_dot_center[k] += change * row_dot_center[row]
        if scale < 1e-30 or step == len(visits) - 1:
            for k in range(outputs):
                for j in range(width):
                    sums[k, j] = scale * (sums[k, j] - centers[k] * center[j])
                sums_dot_center[k] = scale * (sums_dot_center[k] - centers[k] * center_squared)
                centers[k] = 0.0
            scale = 1.0
