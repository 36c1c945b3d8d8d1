"""Label propagation (Zhu and Ghahramani, 2002; Zhou and others, 2004), for a graph of any size.

1. Affinity graph: W joins each node to its k nearest, by exp(-4 d² / d_k²), in both directions. D holds its degrees.
2. Normalisation: Zhou's S = D^-1/2 W D^-1/2, or Zhu's D^-1 W with the labelled nodes clamped.
3. Solve for the fixed point of F = alpha S F + Y, where Y holds the labels.
4. Class-mass normalisation: scale each class's column of F to the same total.
"""

from dataclasses import dataclass

import numpy as np

from fewlabel.blocks import Array, Blocks
from fewlabel.knn_join import Neighbors
from fewlabel.learners.graph.correction import Correction
from fewlabel.learners.graph.edges import Edges
from fewlabel.learners.graph.nodes import Nodes
from fewlabel.learners.graph.options import PropagationOptions
from fewlabel.learners.graph.sample import NodeSample
from fewlabel.learners.graph.scores import NodeScores, Solver
from fewlabel.learners.graph.system import Form

_ALPHAS = {"spreading": 0.99, "poisson": 0.999}


@dataclass(frozen=True)
class Graph:
    """W, and in the nodes' labels Y, where several sets of labels may stand side by side."""

    nodes: Nodes
    edges: Blocks[Edges]
    edge_count: int
    labeled: float
    """How many nodes a set of labels covers."""


@dataclass(frozen=True)
class Propagated:
    nodes: Nodes
    scores: NodeScores
    sample: NodeSample
    correction: Correction

    def probabilities(self) -> Blocks[Array]:
        correction = self.correction
        return self.scores.blocks.zip(self.nodes.labels).map(lambda p: correction.probabilities(p[0], p[1].seeds))


def affinity_graph(nodes: Nodes, labeled: float, neighbors: Blocks[Neighbors], k: int, metric: str) -> Graph:
    """Step 1. `neighbors` may list more than k for each node."""
    edges = neighbors.map(lambda found: Edges.to_neighbors(found, metric, k))
    return Graph(nodes, edges, nodes.data.rows * k, labeled)


def propagate(graph: Graph, options: PropagationOptions) -> Propagated:
    """Steps 2 to 4. The masses are estimated from a sample, which on a small graph is every node."""
    scores = solve(graph, options)
    sample = NodeSample.drawn(graph.nodes, graph.labeled, scores.blocks)
    weight = options.mass_weights(sample.nodes_represented, sample.labels.copies)
    return Propagated(graph.nodes, scores, sample, class_mass_normalisation(sample.scores, weight))


def normalisation(graph: Graph, options: PropagationOptions) -> Form:
    """Step 2. `Form.system` applies it to the rows of W that a task holds."""
    if options.form == "harmonic":
        return Form(options.form, 1 - min(graph.labeled / graph.nodes.data.rows, 1))
    return Form(options.form, options.alpha or _ALPHAS[options.form])


def solve(graph: Graph, options: PropagationOptions) -> NodeScores:
    """Step 3."""
    solver = Solver(options.solver, normalisation(graph, options), options.max_iter, options.tol)
    return solver.scores(graph.nodes, graph.edges, graph.edge_count)


def class_mass_normalisation(scores: Array, weight: Array) -> Correction:
    """Step 4, without which the most labelled class would swamp the rest. Each node stands for `weight` others."""
    mass = weight @ scores
    return Correction(np.divide(mass.max(), mass, out=np.ones(len(mass)), where=mass > 0))
