"""Propagation for many splits and settings at once: the graph is built once, and splits are columns of one solve."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from fewlabel.blocks import Array, Blocks, Cost, Dataset, Engine, Matrix
from fewlabel.blocks.lockstep import in_lockstep
from fewlabel.blocks.randomness import uniform
from fewlabel.knn_join import Neighbors
from fewlabel.learners.graph import coarse
from fewlabel.learners.graph.algorithm import affinity_graph, class_mass_normalisation, solve
from fewlabel.learners.graph.calibration import calibrated
from fewlabel.learners.graph.edges import search_operations
from fewlabel.learners.graph.nodes import Collapsed, NodeLabels, Nodes
from fewlabel.learners.graph.options import PropagationOptions
from fewlabel.learners.graph.system import Convergence
from fewlabel.learners.label_sets import LabelPool, LabelSet, LabelSetFit

_COLUMNS_A_SOLVE = 32
"""Wider solves gain little more from reading each edge once, and two of this width can run side by side."""
_NODES_FOR_CORRECTION = 6000


@dataclass(frozen=True)
class GraphRecipe:
    """Propagation's `SharedWork`: all that decides a node's neighbours, but for how many."""

    metric: str
    search: str
    recall: float

    def cost(self, data: Dataset) -> Cost:
        return Cost(operations=search_operations(data.rows))

    def prepare(
        self, learners: Sequence[PropagationOptions], data: Dataset, pool: LabelPool, probe: Array
    ) -> "SharedGraph":
        address = np.union1d(pool.address, probe)
        collapsed = Collapsed.of(data)
        nodes, node = collapsed.nodes, address
        if collapsed.twins is not None:
            numbers = collapsed.spread(nodes.labels.map(lambda labels: labels.address))
            paired = data.blocks.zip(numbers)
            node = np.concatenate(paired.collect("find the nodes", lambda p: p[1][np.isin(p[0].address, address)]))
            numbers.release()
        k = max(learner.k for learner in learners)
        if is_thinned := coarse.is_needed(nodes.data.rows, len(pool.address)):
            nodes, node = _thinned(nodes, node)
        widest = replace(learners[0], k=coarse.neighbors(k) if is_thinned else k)
        return SharedGraph(pool, nodes, widest.rule("closeness").join(nodes.data).blocks, k, is_thinned, address, node)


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
    pool: LabelPool
    nodes: Nodes
    neighbors: Blocks[Neighbors]
    k: int
    is_thinned: bool
    """Where labels are so sparse that a fit would decide on a thinned graph, that is the one validated."""
    address: Array
    """Of the pool's rows and the probe, ascending."""
    node: Array
    """For each of those rows."""

    def serves(self, learners: Sequence[PropagationOptions]) -> bool:
        return all(learner.k <= self.k for learner in learners)

    def release(self) -> None:
        self.neighbors.release()

    def fits(self, requests: Sequence[tuple[PropagationOptions, LabelSet]]) -> list[LabelSetFit]:
        by_learner: dict[PropagationOptions, list[int]] = {}
        for number, (learner, _) in enumerate(requests):
            by_learner.setdefault(learner, []).append(number)
        solves = []
        for learner, numbers in by_learner.items():
            # The harmonic form's matrix depends on the labels, so its splits cannot stand side by side.
            together = 1 if learner.form == "harmonic" else max(1, 2 * _COLUMNS_A_SOLVE // len(self.nodes.data.classes))
            solves += [(learner, part) for part in np.array_split(numbers, -(-len(numbers) // together))]
        works = [partial(self._solved, learner, [requests[number][1] for number in part]) for learner, part in solves]
        found = [fit for fits in in_lockstep(self.nodes.data.engine, works) for fit in fits]
        return [found[at] for at in np.argsort(np.concatenate([part for _, part in solves]))]

    def _nodes_of(self, address: Array) -> Array:
        nodes: Array = self.node[np.searchsorted(self.address, address)]
        return nodes

    def _seeds(self, visible: Array) -> Matrix:
        """A node's labels are averaged, as in a fit."""
        pool = self.pool
        node = self._nodes_of(pool.address[visible])
        _, which, copies = np.unique(node, return_inverse=True, return_counts=True)
        shape = self.nodes.data.rows, len(self.nodes.data.classes)
        return sparse.coo_array((pool.weight[visible] / copies[which], (node, pool.target[visible])), shape=shape)

    def _scores(self, learner: PropagationOptions, seeds: Matrix, labeled: float, engine: Engine) -> _Scored:
        """One solve, with a column for each column of `seeds`."""
        data = self.nodes.data
        k = coarse.neighbors(learner.k) if self.is_thinned else learner.k
        labels = self.nodes.labels.on(engine).map(lambda block: replace(block, seeds=_rows_of(seeds, block.address)))
        nodes = Nodes(data.with_blocks(data.blocks.on(engine), classes=("",) * seeds.shape[1]), labels)
        scores = solve(affinity_graph(nodes, labeled, self.neighbors.on(engine), k, learner.metric), learner)
        needed, seed, share = self.node, data.seed, _NODES_FOR_CORRECTION / data.rows

        def sample(block: tuple[NodeLabels, Array]) -> tuple[Array, ...]:
            address, drawn = block[0].address, uniform(block[0].address, seed, "correction") < share
            at = np.flatnonzero(drawn | np.isin(address, needed))
            return address[at], drawn[at], block[0].copies[at], block[1][at]

        parts = labels.zip(scores.blocks).collect("sample the scores", sample)
        scores.blocks.release()
        address, drawn, copies, found = map(np.concatenate, zip(*parts, strict=True))
        return _Scored(address, drawn, copies, found, scores.convergence)

    def _solved(self, learner: PropagationOptions, label_sets: Sequence[LabelSet], engine: Engine) -> list[LabelSetFit]:
        classes = self.nodes.data.classes
        seeds = sparse.hstack([self._seeds(each.visible) for each in label_sets], format="coo")
        halves = [seeds]
        if len(label_sets) > 1 and (width := seeds.shape[1]) > _COLUMNS_A_SOLVE:
            halves = [seeds.tocsc()[:, columns].tocoo() for columns in (slice(width // 2), slice(width // 2, None))]
        solved = in_lockstep(
            engine, [partial(self._scores, learner, half, seeds.nnz / len(label_sets)) for half in halves]
        )
        address, drawn, copies = solved[0].address, solved[0].drawn, solved[0].copies
        found = np.hstack([half.scores for half in solved])
        converged = all(half.convergence.converged for half in solved)
        iterations = max(half.convergence.iterations for half in solved)
        weight, seeds, fits = learner.mass_weights(drawn, copies), _rows_of(seeds, address), []
        used = np.flatnonzero(drawn | (np.diff(seeds.indptr) > 0))
        for number, label_set in enumerate(label_sets):
            columns = slice(number * len(classes), (number + 1) * len(classes))
            own, own_seeds = found[:, columns], seeds[:, columns]
            counted = _rows_of(self._seeds(label_set.visible & self.pool.counted), address[used])
            equal_mass = class_mass_normalisation(own[used], weight[used])
            correction = calibrated(equal_mass, own[used], counted, weight[used], learner, classes)
            asked = (np.searchsorted(address, self._nodes_of(rows)) for rows in label_set.asked)
            probabilities = tuple(correction.probabilities(own[at], own_seeds[at]) for at in asked)
            fits.append(LabelSetFit(probabilities, converged, iterations))
        return fits


def _rows_of(seeds: Matrix, address: Array) -> Matrix:
    """Some rows, by ascending address, of a COO matrix that may be too tall to index."""
    inside = np.isin(seeds.row, address)
    places = np.searchsorted(address, seeds.row[inside]), seeds.col[inside]
    return sparse.csr_array((seeds.data[inside], places), shape=(len(address), seeds.shape[1]))


def _thinned(nodes: Nodes, needed: Array) -> tuple[Nodes, Array]:
    """The thinned graph's nodes, which include those needed, and the new addresses of these."""

    def marked(labels: NodeLabels) -> NodeLabels:
        return replace(labels, seeds=sparse.csr_array(np.isin(labels.address, needed)[:, None]))

    thinned = coarse.Thinned.of(Nodes(nodes.data, nodes.labels.map(marked)))
    kept = nodes.labels.zip(thinned.chosen).collect("list the thinned nodes", lambda pair: pair[0].address[pair[1]])
    return thinned.fewer, np.searchsorted(np.concatenate(kept), needed)
