"""A bounded sample of scored nodes, on which the correction is fitted and from which the model predicts."""

from dataclasses import dataclass

import numpy as np

from fewlabel.blocks import Array, Blocks, Matrix, stacked
from fewlabel.blocks.randomness import uniform
from fewlabel.learners.graph.nodes import Labels, Nodes

_MOST_NODES = 20_000
_LEAST_NODES = 2_000
_MOST_BYTES = 64 << 20
_SHARE_FOR_LABELED = 0.25


@dataclass(frozen=True)
class Sample:
    """Duffield, Lund and Thorup's priority sample. It favours labelled nodes, and nodes that stand for many rows."""

    features: Matrix
    labels: Labels
    scores: Array
    priority: Array
    luck: Array
    """A uniform number over the priority. The lowest are drawn."""
    threshold: float
    """The lowest luck that was not drawn."""
    unreached: int
    """Rows that no label reaches, drawn or not."""

    @staticmethod
    def whole(features: Matrix, labels: Labels, scores: Array, seed: int = 0, favor: float = 1) -> "Sample":
        priority = labels.copies * np.where(labels.labeled, favor, 1)
        luck = uniform(labels.address, seed, "reference") / priority
        return Sample(features, labels, scores, priority, luck, np.inf, int(labels.copies[~scores.any(axis=1)].sum()))

    @staticmethod
    def drawn(nodes: Nodes, labeled: int, scores: Blocks[Array]) -> "Sample":
        """One job."""
        data, seed = nodes.data, nodes.data.seed
        size = int(np.clip(_MOST_BYTES / (data.row_bytes + 8 * len(data.classes)), _LEAST_NODES, _MOST_NODES))
        favor = max(1, _SHARE_FOR_LABELED * data.rows / labeled)
        # A block sends only nodes that stand a chance.
        cutoff = 1.2 * size / data.rows
        return data.blocks.zip(nodes.labels.zip(scores)).aggregate(
            "sample the scores",
            lambda block: Sample.whole(block[0].features, *block[1], seed, favor)._luckiest(size, cutoff),
            lambda a, b: a._merged(b)._luckiest(size, cutoff),
        )

    @property
    def nodes_represented(self) -> Array:
        """One over each node's chance of being drawn."""
        represented: Array = 1 / np.minimum(1, self.priority * self.threshold)
        return represented

    def _merged(self, other: "Sample") -> "Sample":
        return Sample(
            stacked([self.features, other.features]),
            Labels.concatenate([self.labels, other.labels]),
            np.concatenate([self.scores, other.scores]),
            np.concatenate([self.priority, other.priority]),
            np.concatenate([self.luck, other.luck]),
            min(self.threshold, other.threshold),
            self.unreached + other.unreached,
        )

    def _luckiest(self, size: int, cutoff: float) -> "Sample":
        threshold = min(self.threshold, self.luck.min(where=self.luck > cutoff, initial=np.inf))
        if len(self.luck) > size:
            threshold = min(threshold, np.partition(self.luck, size)[size])
        at = np.flatnonzero(self.luck < threshold)
        at = at[np.argsort(self.labels.address[at])]
        kept = self.features[at], self.labels.take(at), self.scores[at], self.priority[at], self.luck[at]
        return Sample(*kept, float(threshold), self.unreached)
