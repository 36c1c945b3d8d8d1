"""Very sparse labels fade before they meet. So they first label a thinned graph, whose nodes then seed the full one."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fewlabel.blocks import Array, Blocks
from fewlabel.blocks.randomness import uniform
from fewlabel.learners.graph.nodes import NodeLabels, Nodes

_COARSE_NODES = 20_000
_MOST_NODES_PER_LABEL = 2_000
_MOST_THINNING = 200

REFINING_ALPHA = 0.9
"""Seeds are a few hops apart on the full graph, so scores need not travel far."""


def is_needed(nodes: int, labeled: int) -> bool:
    return nodes > max(2 * _COARSE_NODES, _MOST_NODES_PER_LABEL * labeled)


def neighbors(k: int) -> int:
    """More than on the full graph, so that the answer depends less on which nodes were drawn."""
    return min(3 * k, k + 20)


@dataclass(frozen=True)
class Thinned:
    """The labelled nodes and a uniform sample of the others."""

    full: Nodes
    chosen: Blocks[Array]
    fewer: Nodes

    @staticmethod
    def of(nodes: Nodes) -> "Thinned":
        """One job."""
        count, seed = nodes.data.rows, nodes.data.seed
        share = max(_COARSE_NODES / count, 1 / _MOST_THINNING)

        def choose(labels: NodeLabels) -> Array:
            return np.flatnonzero(labels.labeled | (uniform(labels.address, seed, "coarse", count) < share))

        chosen = nodes.labels.map(choose)
        return Thinned(nodes, chosen, nodes.subset(chosen, chosen.collect("thin the graph", len)))

    def seeded(self, probabilities: Blocks[Array]) -> Nodes:
        """All nodes, with the chosen ones' probabilities for labels."""

        def seed(block: tuple[NodeLabels, tuple[Array, Array]]) -> NodeLabels:
            labels, (at, found) = block
            entries = sparse.coo_array(found)
            seeds = sparse.csr_array((entries.data, (at[entries.row], entries.col)), shape=labels.seeds.shape)
            return NodeLabels(labels.address, seeds, labels.copies)

        return Nodes(self.full.data, self.full.labels.zip(self.chosen.zip(probabilities)).map(seed))
