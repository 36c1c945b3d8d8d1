"""Scores fade with every hop. Nodes where they are too faint take those of the nearest node where they are not."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from fewlabel.blocks import Array, Matrix
from fewlabel.blocks.randomness import uniform


@dataclass(frozen=True)
class Reach:
    scores: Array
    distance: Array
    """Along the shortest path known so far from a node that is not faint. An edge's length is 1 / weight."""
    faint: Array

    @staticmethod
    def start(scores: Array, floor: float, address: Array, diagonal: Array) -> "Reach":
        scores = np.maximum(scores, 0)
        faint = scores.sum(axis=1) <= floor
        scores[faint] = 0
        # A tiny head start settles ties between equally long paths, however the graph is cut into parts.
        return Reach(scores, np.where(faint, np.inf, 1e-6 * uniform(address, 0, "ties") / diagonal), faint)

    def extended(self, weights: Matrix, outside: tuple[tuple[Array, Array], ...] = ()) -> "Reach":
        """Along shortest paths. `weights` has further columns for other parts' nodes, whose (scores, distance) come."""
        faint = np.flatnonzero(self.faint)
        if not len(faint):
            return self
        known = np.concatenate([np.where(self.faint, np.inf, self.distance), *(distance for _, distance in outside)])
        head_start = np.where(np.isfinite(known), known, 0)
        inward = weights[faint].tocoo()
        lengths = 1 / np.maximum(inward.data, 1e-290) + head_start[inward.col]
        ends = inward.col.astype(np.int32), faint[inward.row].astype(np.int32)
        origins = np.unique(inward.col[np.isfinite(known[inward.col])])
        if not len(origins):
            return self
        paths = sparse.csr_array((lengths, ends), shape=(len(known), len(known)))
        found, _, origin = dijkstra(paths, indices=origins, min_only=True, return_predecessors=True)
        nearer = faint[found[faint] < self.distance[faint]]
        scores, distance = np.concatenate([self.scores, *(scores for scores, _ in outside)]), self.distance.copy()
        scores[nearer], distance[nearer] = scores[origin[nearer]], found[nearer]
        return Reach(scores[: len(distance)], distance, self.faint)
