"""Buckets as boxes: a balanced k-d tree that halves its points at the median of their widest axis."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fewlabel.blocks import Array
from fewlabel.blocks.compiled import kernel

INSIDE = -1.0
"""The gap to the bucket in which a point lies."""

_ROWS_FOR_SPREAD = 16
_MOST_PAIRS = 1 << 22


def depth_for(rows: int, least_rows: float) -> int:
    """How often rows can be halved before a part has fewer than `least_rows`."""
    return max(int(rows // least_rows).bit_length() - 1, 0)


@dataclass(frozen=True)
class KdTree:
    """Node i has the children 2 i + 1 and 2 i + 2. The leaves, in order, follow a space-filling curve."""

    axis: Array
    cuts: Array
    """For each node, on its axis: where its box starts, where it is cut, and where it ends."""

    @staticmethod
    def learn(points: Array, depth: int, random: np.random.Generator) -> "KdTree":
        width = points.shape[1]
        # A whole number of points for each leaf makes every level one rectangular array.
        rows = np.sort(random.permutation(len(points))[: len(points) >> depth << depth])[None, :]
        boxes = np.tile([-np.inf, 0.0, np.inf], (1, width, 1))
        axes, cuts = [np.empty(0, np.int64)], [np.empty((0, 3))]
        for level in range(depth):
            nodes, half = np.arange(len(rows)), rows.shape[1] // 2
            some = rows[:, :: max(rows.shape[1] // (_ROWS_FOR_SPREAD + (512 >> level)), 1)]
            axis = points.take(some.T, axis=0).var(axis=0).argmax(axis=1)
            values = points.take(rows * width + axis[:, None])
            order = np.argpartition(values, half, axis=1) + 2 * half * nodes[:, None]
            boxes[nodes, axis, 1] = cut = (values.take(order[:, :half]).max(axis=1) + values.take(order[:, half])) / 2
            axes.append(axis)
            cuts.append(boxes[nodes, axis])
            rows, boxes = rows.take(order).reshape(-1, half), boxes.repeat(2, axis=0)
            boxes[2 * nodes, axis, 2] = boxes[2 * nodes + 1, axis, 0] = cut
        return KdTree(np.concatenate(axes), np.concatenate(cuts))

    def __len__(self) -> int:
        return len(self.axis) + 1

    def bucket_of(self, points: Array) -> Array:
        """The bucket of each point."""
        node = np.zeros(len(points), np.int64)
        _descend(points, self.axis, self.cuts, len(self).bit_length() - 1, node)
        return node - len(self.axis)

    def buckets_within(self, points: Array, radius: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Batches of (point, bucket, gap) for the boxes within each point's radius."""
        done, size = 0, min(len(points) * len(self), _MOST_PAIRS + len(self))
        while done < len(points):
            pairs, gaps = np.empty((2, size), np.int64), np.empty(size)
            stack = np.empty(64, np.int64), np.empty(64)
            done, count = _boxes_within(points, radius, done, self.axis, self.cuts, pairs, gaps, *stack)
            yield pairs[0, :count], pairs[1, :count], gaps[:count]


@kernel(writes=("node",), _nrt=False)
def _descend(points: Array, axis: Array, cuts: Array, depth: int, node: Array) -> None:
    for _ in range(depth):
        for row in range(len(points)):
            node[row] = 2 * node[row] + 1 + (points[row, axis[node[row]]] > cuts[node[row], 1])


@kernel(writes=("pairs", "gaps", "later_nodes", "later_squares"), _nrt=False)
def _boxes_within(
    points: Array, radius: Array, row: int, axis: Array, cuts: Array,
    pairs: Array, gaps: Array, later_nodes: Array, later_squares: Array,
) -> tuple[int, int]:  # fmt: skip
    """From `row` on, while there is room. A cut changes the gap to a box on one axis only (Arya and Mount, 1993)."""
    count = 0
    while row < len(points) and count + len(axis) < len(gaps):
        later_nodes[0], later_squares[0], waiting, first = 0, 0.0, 1, count
        while waiting:
            waiting -= 1
            node, square = later_nodes[waiting], later_squares[waiting]
            while node < len(axis):
                value = points[row, axis[node]]
                before, after, step = cuts[node, 0] - value, value - cuts[node, 2], value - cuts[node, 1]
                outside = before if before > 0 else after if after > 0 else 0.0
                later_nodes[waiting] = 2 * node + 2 - (step > 0)
                later_squares[waiting] = square + (step - outside) * (step + outside)
                waiting += later_squares[waiting] <= radius[row] * radius[row]
                node = 2 * node + 1 + (step > 0)
            pairs[0, count], pairs[1, count] = row, node - len(axis)
            gaps[count] = np.sqrt(square) if count > first else INSIDE
            count += 1
        row += 1
    return row, count
