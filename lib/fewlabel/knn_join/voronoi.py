"""Buckets as the cells around k-means centres."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fewlabel.blocks import Array
from fewlabel.knn_join.kd_tree import INSIDE, KdTree

_POINTS_PER_CENTRE = 32
_LLOYD_STEPS = 3
_ENTRIES_IN_CACHE = 1 << 16
_PAIRS_IN_BATCH = 1 << 21


@dataclass(frozen=True)
class VoronoiCells:
    origin: Array
    centres: Array
    """About the origin, so that a large offset costs no precision."""

    @staticmethod
    def learn(points: Array, depth: int, random: np.random.Generator) -> "VoronoiCells":
        """Up to 2^depth cells. They start as a tree's leaves, so dense places get as many as their rows call for."""
        sample = points[random.choice(len(points), min(len(points), _POINTS_PER_CENTRE << depth), replace=False)]
        cell = KdTree.learn(sample, depth, random).bucket_of(sample)
        for _ in range(_LLOYD_STEPS):
            cell = VoronoiCells._around_means(sample, cell).bucket_of(sample)
        return VoronoiCells._around_means(sample, cell)

    @staticmethod
    def _around_means(points: Array, cell: Array) -> "VoronoiCells":
        sizes = np.bincount(cell)
        sums = sparse.csc_array((np.ones(len(cell)), cell, np.arange(len(cell) + 1))) @ points
        # A cell of stragglers would give its rows too few neighbours to bound their search.
        kept = sizes * 4 >= sizes.mean()
        means = sums[kept] / sizes[kept, None]
        return VoronoiCells(means[len(means) // 2], means - means[len(means) // 2])

    def __len__(self) -> int:
        return len(self.centres)

    def bucket_of(self, points: Array) -> Array:
        return np.concatenate([scores.argmax(axis=1) for _, scores in self._scores(points)])

    def buckets_within(self, points: Array, radius: Array) -> Iterator[tuple[Array, Array, Array]]:
        """The gap to a cell is that to the plane midway between its centre and the point's own."""
        squares = np.square(self.centres).sum(axis=1)
        apart = np.sqrt(np.maximum(squares[:, None] + squares - 2 * self.centres @ self.centres.T, 0))
        closeness = 1 / np.where(apart > 0, apart, np.inf)
        batch: list[tuple[Array, Array]] = []
        count = 0
        for start, gaps in self._scores(points):
            rows, own = np.arange(len(gaps)), gaps.argmax(axis=1)
            np.subtract(gaps[rows, own][:, None], gaps, out=gaps)
            gaps *= closeness.take(own, axis=0)
            gaps[rows, own] = INSIDE
            within = np.flatnonzero(gaps <= radius[start : start + len(gaps), None])
            batch.append((within + start * len(self), gaps.take(within)))
            count += len(within)
            if count > _PAIRS_IN_BATCH or start + len(gaps) == len(points):
                pairs, found = map(np.concatenate, zip(*batch, strict=True))
                yield pairs // len(self), pairs % len(self), found
                batch, count = [], 0

    def _scores(self, points: Array) -> Iterator[tuple[int, Array]]:
        """Tiles of x·c - |c|² / 2, which is largest for the nearest centre."""
        weights = np.vstack([self.centres.T, np.square(self.centres).sum(axis=1) / -2])
        step = 64 + _ENTRIES_IN_CACHE // len(self)
        tile = np.ones((step, len(weights)))
        for start in range(0, max(len(points), 1), step):
            some = points[start : start + step]
            np.subtract(some, self.origin, out=tile[: len(some), :-1])
            yield start, tile[: len(some)] @ weights
