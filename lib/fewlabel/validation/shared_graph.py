"""Propagation for many splits and settings at once: the graph is built once, and splits are columns of one solve."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from fewlabel.blocks import Array, Blocks, Engine, Matrix
from fewlabel.blocks.lockstep import in_lockstep
from fewlabel.blocks.randomness import uniform
from fewlabel.knn_join import Neighbors
from fewlabel.learners.graph import Propagation, coarse
from fewlabel.learners.graph.correction import Correction
from fewlabel.learners.graph.edges import Edges
from fewlabel.learners.graph.nodes import Collapsed, Labels, Nodes
from fewlabel.learners.graph.scores import Solver
from fewlabel.learners.graph.system import Convergence
from fewlabel.learners.shares import stated_shares
from fewlabel.validation.questions import Answer, Problem, Question

_COLUMNS_A_SOLVE = 32
"""Wider solves gain little more from reading each edge once, and two of this width can run side by side."""
_NODES_FOR_CORRECTION = 6000


def graph_of(learner: Propagation) -> tuple[str, str, float]:
    """Equal for learners that can share a graph."""
    return learner.metric, learner.search, learner.recall


@dataclass(frozen=True)
class _Scored:
    """The nodes that are asked about, and those `drawn` uniformly to fit the correction."""

    address: Array
    drawn: Array
    copies: Array
    scores: Array
    convergence: Convergence


@dataclass(frozen=True)
class SharedGraph:
    problem: Problem
    nodes: Nodes
    neighbors: Blocks[Neighbors]
    k: int
    is_thinned: bool
    """Where labels are so sparse that a fit would decide on a thinned graph, that is the one validated."""
    address: Array
    """Of the known rows and the probe, ascending."""
    node: Array
    """For each of those rows."""

    @staticmethod
    def of(problem: Problem, learners: Sequence[Propagation]) -> "SharedGraph":
        address = np.union1d(problem.known.address, problem.probe)
        collapsed = Collapsed.of(problem.data)
        nodes, node = collapsed.nodes, address
        if collapsed.twins is not None:
            numbers = collapsed.spread(nodes.labels.map(lambda labels: labels.address))
            paired = problem.data.blocks.zip(numbers)
            node = np.concatenate(paired.collect("find the nodes", lambda p: p[1][np.isin(p[0].address, address)]))
            numbers.release()
        k = max(learner.k for learner in learners)
        if is_thinned := coarse.is_needed(nodes.data.rows, len(problem.known)):
            nodes, node = _thinned(nodes, node)
        widest = replace(learners[0], k=coarse.neighbors(k) if is_thinned else k)
        return SharedGraph(
            problem, nodes, widest.rule("closeness").join(nodes.data).blocks, k, is_thinned, address, node
        )

    def release(self) -> None:
        self.neighbors.release()

    def answers(self, requests: Sequence[tuple[Propagation, Question]]) -> list[Answer]:
        by_learner: dict[Propagation, list[int]] = {}
        for number, (learner, _) in enumerate(requests):
            by_learner.setdefault(learner, []).append(number)
        solves = []
        for learner, numbers in by_learner.items():
            # The harmonic form's matrix depends on the labels, so its splits cannot stand side by side.
            together = (
                1 if learner.form == "harmonic" else max(1, 2 * _COLUMNS_A_SOLVE // len(self.problem.data.classes))
            )
            solves += [(learner, part) for part in np.array_split(numbers, -(-len(numbers) // together))]
        works = [partial(self._solved, learner, [requests[number][1] for number in part]) for learner, part in solves]
        found = [answer for answers in in_lockstep(self.problem.data.engine, works) for answer in answers]
        return [found[at] for at in np.argsort(np.concatenate([part for _, part in solves]))]

    def _nodes_of(self, address: Array) -> Array:
        nodes: Array = self.node[np.searchsorted(self.address, address)]
        return nodes

    def _seeds(self, question: Question, among: Array | None = None) -> Matrix:
        """A node's labels are averaged, as in a fit."""
        known, visible = self.problem.known, self.problem.visible(question) & (True if among is None else among)
        node = self._nodes_of(known.address[visible])
        _, which, copies = np.unique(node, return_inverse=True, return_counts=True)
        shape = self.nodes.data.rows, len(self.problem.data.classes)
        return sparse.coo_array((known.weight[visible] / copies[which], (node, known.target[visible])), shape=shape)

    def _scores(self, learner: Propagation, seeds: Matrix, labeled: float, engine: Engine) -> _Scored:
        """One solve, with a column for each column of `seeds`."""
        data, metric = self.nodes.data, learner.metric
        k = coarse.neighbors(learner.k) if self.is_thinned else learner.k
        labels = self.nodes.labels.on(engine).map(lambda block: replace(block, seeds=_rows_of(seeds, block.address)))
        nodes = Nodes(data.with_blocks(data.blocks.on(engine), classes=("",) * seeds.shape[1]), labels)
        edges = self.neighbors.on(engine).map(
            lambda near: Edges.to_neighbors(Neighbors(near.address, near.neighbor[:, :k], near.distance[:, :k]), metric)
        )
        solver = Solver(learner.solver, learner.form_for(labeled / data.rows), learner.max_iter, learner.tol)
        scores = solver.scores(nodes, edges, data.rows * k)
        needed, seed, share = self.node, data.seed, _NODES_FOR_CORRECTION / data.rows

        def sample(block: tuple[Labels, Array]) -> tuple[Array, ...]:
            address, drawn = block[0].address, uniform(block[0].address, seed, "correction") < share
            at = np.flatnonzero(drawn | np.isin(address, needed))
            return address[at], drawn[at], block[0].copies[at], block[1][at]

        parts = labels.zip(scores.blocks).collect("sample the scores", sample)
        scores.blocks.release()
        address, drawn, copies, found = map(np.concatenate, zip(*parts, strict=True))
        return _Scored(address, drawn, copies, found, scores.convergence)

    def _solved(self, learner: Propagation, questions: Sequence[Question], engine: Engine) -> list[Answer]:
        classes = self.problem.data.classes
        seeds = sparse.hstack([self._seeds(question) for question in questions], format="coo")
        halves = [seeds]
        if len(questions) > 1 and (width := seeds.shape[1]) > _COLUMNS_A_SOLVE:
            halves = [seeds.tocsc()[:, columns].tocoo() for columns in (slice(width // 2), slice(width // 2, None))]
        solved = in_lockstep(
            engine, [partial(self._scores, learner, half, seeds.nnz / len(questions)) for half in halves]
        )
        address, drawn, copies = solved[0].address, solved[0].drawn, solved[0].copies
        found = np.hstack([half.scores for half in solved])
        converged = all(half.convergence.converged for half in solved)
        iterations = max(half.convergence.iterations for half in solved)
        stated = stated_shares(learner.class_shares, classes)
        weight = drawn * (1.0 if stated is None else copies)
        seeds, answers = _rows_of(seeds, address), []
        used = np.flatnonzero(drawn | (np.diff(seeds.indptr) > 0))
        for number, question in enumerate(questions):
            columns = slice(number * len(classes), (number + 1) * len(classes))
            own, own_seeds = found[:, columns], seeds[:, columns]
            clamped = learner.form == "harmonic"
            evidence = _rows_of(self._seeds(question, self.problem.counted), address[used])
            correction = Correction.fitted(own[used], evidence, weight[used], stated, clamped=clamped)
            asked = (np.searchsorted(address, self._nodes_of(rows)) for rows in self.problem.asked(question))
            test, probe = (correction.probabilities(own[at], own_seeds[at]) for at in asked)
            answers.append(Answer(test, probe, converged, iterations))
        return answers


def _rows_of(seeds: Matrix, address: Array) -> Matrix:
    """Some rows, by ascending address, of a COO matrix that may be too tall to index."""
    inside = np.isin(seeds.row, address)
    places = np.searchsorted(address, seeds.row[inside]), seeds.col[inside]
    return sparse.csr_array((seeds.data[inside], places), shape=(len(address), seeds.shape[1]))


def _thinned(nodes: Nodes, needed: Array) -> tuple[Nodes, Array]:
    """The thinned graph's nodes, which include those needed, and the new addresses of these."""

    def marked(labels: Labels) -> Labels:
        return replace(labels, seeds=sparse.csr_array(np.isin(labels.address, needed)[:, None]))

    thinned = coarse.Thinned.of(Nodes(nodes.data, nodes.labels.map(marked)))
    kept = nodes.labels.zip(thinned.chosen).collect("list the thinned nodes", lambda pair: pair[0].address[pair[1]])
    return thinned.fewer, np.searchsorted(np.concatenate(kept), needed)
