"""A bounded sample of scored nodes, on which the correction is fitted and from which the model predicts."""

from dataclasses import dataclass

import numpy as np

from fewlabel.blocks import Array, Blocks, Matrix, stacked
from fewlabel.blocks.randomness import uniform
from fewlabel.learners.graph.nodes import Labels, Nodes

_MOST_NODES = 20_000
_LEAST_NODES = 2_000
_MOST_BYTES = 64 << 20


def sample_size(row_bytes: float, classes: int) -> int:
    return int(np.clip(_MOST_BYTES / (row_bytes + 8 * classes), _LEAST_NODES, _MOST_NODES))


@dataclass(frozen=True)
class Sample:
    """A node's chance is in proportion to its copies; labelled nodes come besides."""

    features: Matrix
    labels: Labels
    scores: Array
    luck: Array
    """The lowest are drawn."""
    label_counts: Array
    """The sum of the seeds of all nodes, drawn or not."""
    unreached: int
    """Rows that no label reaches."""

    @staticmethod
    def drawn(features: Matrix, labels: Labels, scores: Array, size: int, seed: int, cutoff: float = 1) -> "Sample":
        luck, reached = uniform(labels.address, seed, "reference") / labels.copies, scores.any(axis=1)
        whole = Sample(features, labels, scores, luck, labels.seeds.sum(axis=0), int(labels.copies[~reached].sum()))
        return whole._luckiest(size, (luck <= cutoff) | labels.labeled)

    @staticmethod
    def of_blocks(nodes: Nodes, scores: Blocks[Array]) -> "Sample":
        """One job."""
        data, seed = nodes.data, nodes.data.seed
        size = sample_size(data.row_bytes, len(data.classes))
        # A block sends only nodes that stand a chance.
        cutoff = 1.2 * size / data.rows
        return data.blocks.zip(nodes.labels.zip(scores)).aggregate(
            "sample the scores",
            lambda block: Sample.drawn(block[0].features, *block[1], size, seed, cutoff),
            lambda a, b: a._merged(b, size),
        )

    def _merged(self, other: "Sample", size: int) -> "Sample":
        both = Sample(
            stacked([self.features, other.features]),
            Labels.concatenate([self.labels, other.labels]),
            np.concatenate([self.scores, other.scores]),
            np.concatenate([self.luck, other.luck]),
            self.label_counts + other.label_counts,
            self.unreached + other.unreached,
        )
        return both._luckiest(size, np.ones(len(both.luck), bool))

    def _luckiest(self, size: int, eligible: Array) -> "Sample":
        order = np.flatnonzero(eligible)
        order = order[np.argsort(self.luck[order])]
        at = np.union1d(order[:size], order[self.labels.labeled[order]][: size // 4])
        at = at[np.argsort(self.labels.address[at])]
        kept = self.features[at], self.labels.take(at), self.scores[at], self.luck[at]
        return Sample(*kept, self.label_counts, self.unreached)

    def rows_represented(self) -> Array:
        """For each node, an estimate of how many rows are like it (Duffield, Lund and Thorup's priority sampling)."""
        cutoff = self.luck[~self.labels.labeled].max(initial=0) or 1
        return np.where(self.labels.labeled, self.labels.copies, np.maximum(self.labels.copies, 1 / cutoff))
