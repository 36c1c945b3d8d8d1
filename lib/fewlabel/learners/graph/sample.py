"""A bounded sample of scored nodes, on which the correction is fitted and from which the model predicts."""

from dataclasses import dataclass

import numpy as np

from fewlabel.blocks import Array, Blocks, Matrix, stacked
from fewlabel.blocks.randomness import uniform
from fewlabel.learners.graph.nodes import NodeLabels, Nodes

_MOST_NODES = 20_000
_LEAST_NODES = 2_000
_MOST_BYTES = 64 << 20
_SHARE_FOR_LABELED = 0.25


@dataclass(frozen=True)
class NodeSample:
    """Duffield, Lund and Thorup's priority sample. It favours labelled nodes, and nodes that stand for many rows."""

    features: Matrix
    labels: NodeLabels
    scores: Array
    priority: Array
    rank: Array
    """A uniform number over the priority. The lowest are drawn."""
    threshold: float
    """The lowest rank that was not drawn."""
    unreached: int
    """Rows that no label reaches, drawn or not."""

    @staticmethod
    def _whole(features: Matrix, labels: NodeLabels, scores: Array, seed: int, favor: float) -> "NodeSample":
        priority = labels.copies * np.where(labels.labeled, favor, 1)
        rank = uniform(labels.address, seed, "reference") / priority
        unreached = int(labels.copies[~scores.any(axis=1)].sum())
        return NodeSample(features, labels, scores, priority, rank, np.inf, unreached)

    @staticmethod
    def drawn(nodes: Nodes, labeled: float, scores: Blocks[Array]) -> "NodeSample":
        """One job."""
        data, seed = nodes.data, nodes.data.seed
        size = int(np.clip(_MOST_BYTES / (data.row_bytes + 8 * len(data.classes)), _LEAST_NODES, _MOST_NODES))
        favor = max(1, _SHARE_FOR_LABELED * data.rows / max(labeled, 1))
        # A block sends only nodes that stand a chance.
        cutoff = 1.2 * size / data.rows
        return data.blocks.zip(nodes.labels.zip(scores)).aggregate(
            "sample the scores",
            lambda block: NodeSample._whole(block[0].features, *block[1], seed, favor)._lowest_ranked(size, cutoff),
            lambda a, b: a._merged(b)._lowest_ranked(size, cutoff),
        )

    @property
    def nodes_represented(self) -> Array:
        """One over each node's chance of being drawn."""
        represented: Array = 1 / np.minimum(1, self.priority * self.threshold)
        return represented

    def _merged(self, other: "NodeSample") -> "NodeSample":
        return NodeSample(
            stacked([self.features, other.features]),
            NodeLabels.concatenate([self.labels, other.labels]),
            np.concatenate([self.scores, other.scores]),
            np.concatenate([self.priority, other.priority]),
            np.concatenate([self.rank, other.rank]),
            min(self.threshold, other.threshold),
            self.unreached + other.unreached,
        )

    def _lowest_ranked(self, size: int, cutoff: float) -> "NodeSample":
        threshold = min(self.threshold, self.rank.min(where=self.rank > cutoff, initial=np.inf))
        if len(self.rank) > size:
            threshold = min(threshold, np.partition(self.rank, size)[size])
        at = np.flatnonzero(self.rank < threshold)
        at = at[np.argsort(self.labels.address[at])]
        kept = self.features[at], self.labels.take(at), self.scores[at], self.priority[at], self.rank[at]
        return NodeSample(*kept, float(threshold), self.unreached)
