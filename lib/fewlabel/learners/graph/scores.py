"""Scores for nodes in blocks: by one task if the graph fits it, else by rounds."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from fewlabel.blocks import TASK_BYTES, Array, Blocks
from fewlabel.learners.graph.edges import Edges
from fewlabel.learners.graph.nodes import Labels, Nodes
from fewlabel.learners.graph.parts import sent_home, split
from fewlabel.learners.graph.rounds import Rounds
from fewlabel.learners.graph.system import Convergence, Form, solve
from fewlabel.learners.steps import Steps

_BYTES_PER_EDGE = 80
_BYTES_PER_SCORE = 64
_LEAST_PARTS = 8
_PARTS_PER_FULL_TASK = 4
_NODES_WORTH_A_TASK = 4096


@dataclass(frozen=True)
class Scores:
    blocks: Blocks[Array]
    """In the nodes' blocks and order."""
    stored: Blocks[object]
    """What to release when they are no longer needed."""
    convergence: Convergence
    solver: str
    parts: int


@dataclass(frozen=True)
class Solver:
    name: str
    form: Form
    max_iter: int
    tol: float

    def scores(self, nodes: Nodes, edges: Blocks[Edges], edge_count: int) -> Scores:
        """Where the nodes have features, each edge must be in its source's block."""
        data = nodes.data
        tasks = (_BYTES_PER_EDGE * edge_count + _BYTES_PER_SCORE * data.rows * len(data.classes)) / TASK_BYTES
        if self.name == "direct" or (self.name == "auto" and tasks <= 1):
            return self._in_one_task(nodes, edges)
        # On a small graph, or with few cores, the parts are the same on every engine, and so is each round.
        side_by_side = min(data.engine.partitions, data.rows // _NODES_WORTH_A_TASK)
        count = max(_LEAST_PARTS, side_by_side, int(_PARTS_PER_FULL_TASK * tasks))
        parts, floor = split(nodes, edges, self.form, count)
        rounds, steps = Rounds(parts, data.rows, floor, self.form), Steps(data.engine, self.max_iter, self.tol)
        name = "iterate" if self.name == "iterate" else "cg"
        reached = rounds.iterate(steps) if name == "iterate" else rounds.conjugate_gradients(steps)
        found = sent_home(parts, reached.map(lambda reach: reach.scores), nodes)
        reached.release()
        parts.release()
        return Scores(found, found, Convergence(steps.taken, steps.converged), name, len(parts.keys))

    def _in_one_task(self, nodes: Nodes, edges: Blocks[Edges]) -> Scores:
        labels, bounds = nodes.labels, [*nodes.data.starts.tolist(), nodes.data.rows]

        # Labels are sent too: opening them here would have this one task read every block of rows that they come from.
        sources = [(labels, key) for key in labels.keys] + [(edges, key) for key in edges.keys]

        def receive(key: int, messages: Iterator[Any]) -> tuple[Array, Convergence]:
            known = Labels.concatenate(list(islice(messages, len(labels.keys))))
            weights = Edges.concatenate(messages).adjacency(known.address)
            return solve(weights, known.seeds, self.form, self.max_iter, self.tol)

        parts = Blocks(edges.engine, range(len(sources)), lambda at: sources[at][0].open(sources[at][1]))
        solved, convergence = parts.shuffle_and_aggregate(
            "solve the graph", lambda part: [(0, 0, part)], receive, lambda a, b: a
        )
        found = Blocks(nodes.data.engine, labels.keys, lambda key: solved.open(0)[bounds[key] : bounds[key + 1]])
        return Scores(found, solved, convergence, "direct", 1)
