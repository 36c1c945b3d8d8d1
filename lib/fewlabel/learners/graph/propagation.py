"""Label propagation: rows that are near each other share a class."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fewlabel.blocks import Array, Blocks, Cost, Dataset, Rows, in_one_task
from fewlabel.learners.base import Fit, Model, Prediction
from fewlabel.learners.graph import coarse
from fewlabel.learners.graph.correction import Correction
from fewlabel.learners.graph.edges import Edges, neighbor_graph, neighbor_graph_operations
from fewlabel.learners.graph.nodes import Collapsed, Nodes, collapse
from fewlabel.learners.graph.options import NeighborLearner
from fewlabel.learners.graph.sample import Sample
from fewlabel.learners.graph.scores import Scores, Solver
from fewlabel.learners.graph.system import Convergence, Form, solve
from fewlabel.learners.graph.votes import GivenGraph, HeldVote, JoinedVote, Voters, search_details
from fewlabel.learners.shares import CLASS_SHARES_HELP, stated_shares
from fewlabel.options import option

_ALPHAS = {"spreading": 0.99, "poisson": 0.999}


@dataclass(frozen=True)
class _Solved:
    """A graph's scores, and what turns them into probabilities."""

    nodes: Nodes
    scores: Scores
    sample: Sample
    correction: Correction
    details: dict[str, Any]

    def probabilities(self) -> Blocks[Array]:
        correction = self.correction
        return self.scores.blocks.zip(self.nodes.labels).map(lambda p: correction.probabilities(p[0], p[1].seeds))


@dataclass(frozen=True, kw_only=True)
class Propagation(NeighborLearner):
    """Spreads the labels along a graph that joins each row to its nearest neighbours.

    >>> from fewlabel.blocks import LocalEngine
    >>> features, target = np.array([[0.0], [1], [2], [10], [11], [12]]), np.array([0, -1, -1, -1, -1, 1])
    >>> fit = Propagation(k=2).fit(Dataset.from_arrays(LocalEngine(), features, target))
    >>> fit.predictions.open(0).values.argmax(axis=1).tolist()
    [0, 0, 0, 1, 1, 1]
    """

    form: str = option("spreading", "which equations the scores obey", choices=("spreading", "harmonic", "poisson"))
    alpha: float | None = option(
        None, "the share of a score passed on at each hop: 0.99, or for poisson 0.999", above=0, below=1
    )
    class_shares: tuple[str, ...] = option((), CLASS_SHARES_HELP, metavar="CLASS=SHARE,...")
    solver: str = option(
        "auto",
        "direct solves in one task; cg and iterate take a job a round; auto is direct if the graph fits, else cg",
        choices=("auto", "direct", "cg", "iterate"),
    )
    max_iter: int = option(2000, "the most steps or rounds", at_least=1)
    tol: float = option(0.01, "stop at this estimated relative error of a typical row's scores", at_least=0)
    keep_reference: str = option("sample", "which rows the model keeps to predict new ones", choices=("sample", "all"))

    def fit(self, data: Dataset) -> Fit:
        stated_shares(self.class_shares, data.classes)
        is_plain = self.solver in ("auto", "direct") and self.search in ("auto", "exact")
        if is_plain and self.keep_reference == "sample" and (fit := self._fit_if_small(data)):
            return fit
        collapsed = Collapsed.of(data)
        solved = self._solved(collapsed.nodes, min(data.labeled_rows, collapsed.nodes.data.rows))
        model = self._joined_model(solved) if self.keep_reference == "all" else None
        probabilities = collapsed.spread(solved.probabilities())
        if collapsed.twins is not None and model is None:
            solved.scores.blocks.release()
            collapsed.twins.release()
        return _finished(model or self._held_model(solved.sample, solved.correction), probabilities, solved)

    def fit_edges(self, data: Dataset, edges: Blocks[Edges]) -> Fit:
        """Over the user's own graph, whose edges may be in any blocks. `data` has labels and no features."""
        stated_shares(self.class_shares, data.classes)
        edges = edges if edges.keys else Blocks.of(data.engine, [Edges.concatenate([])])
        count = edges.aggregate("count the edges", lambda links: len(links.weight), int.__add__)
        nodes = Nodes.of_rows(data)
        scores = self._solver(self.form_for(data.labeled_rows / data.rows)).scores(nodes, edges, count)
        sample = Sample.drawn(nodes, data.labeled_rows, scores.blocks)
        solved = _Solved(nodes, scores, sample, self._correction(sample, data.classes), {"edges": count})
        return _finished(GivenGraph(data.rows), solved.probabilities(), solved)

    def form_for(self, labeled_share: float) -> Form:
        if self.form == "harmonic":
            return Form(self.form, 1 - min(labeled_share, 1))
        return Form(self.form, self.alpha or _ALPHAS[self.form])

    def _solver(self, form: Form) -> Solver:
        return Solver(self.solver, form, self.max_iter, self.tol)

    def _correction(self, sample: Sample, classes: tuple[str, ...]) -> Correction:
        stated = stated_shares(self.class_shares, classes)
        # Stated shares are those of rows. Otherwise twins count once, so that repeating rows changes nothing.
        weight = sample.nodes_represented * (1 if stated is None else sample.labels.copies)
        return Correction.fitted(sample.scores, sample.labels.seeds, weight, stated, clamped=self.form == "harmonic")

    def _fit_if_small(self, data: Dataset) -> Fit | None:
        classes = data.classes

        def fit(blocks: Blocks[Rows]) -> tuple[Blocks[Array], tuple[Model, Convergence, int, int]]:
            features, labels, node = collapse(Rows.concatenate(blocks.opened()), len(classes))
            weights = neighbor_graph(features, self.k, self.metric)
            form = self.form_for(labels.labeled.mean())
            scores, convergence = solve(weights, labels.seeds, form, self.max_iter, self.tol)
            sample = Sample.whole(features, labels, scores)
            correction = self._correction(sample, classes)
            summary = self._held_model(sample, correction), convergence, len(scores), sample.unreached
            found = correction.probabilities(scores, labels.seeds)
            return blocks.map(lambda rows: found[node[rows.address]]), summary

        # The model holds every row, and the driver has it twice: as it is sent, and unpacked.
        model_bytes = data.rows * (data.row_bytes + 8 * len(classes))
        cost = Cost(operations=neighbor_graph_operations(data.rows), driver_bytes=2 * model_bytes)
        if not (solved := in_one_task("build and solve the graph", cost, fit, data.blocks)):
            return None
        probabilities, (model, convergence, nodes, unreached) = solved
        details = {"nodes": nodes, "solver": "direct", "graph_blocks": 1, "search": "exact"}
        return _fit(model, probabilities, convergence, unreached, details)

    def _solved(self, nodes: Nodes, labeled: int) -> _Solved:
        if not coarse.is_needed(nodes.data.rows, labeled):
            scores, details = self._scores(nodes, self._solver(self.form_for(labeled / nodes.data.rows)))
            sample = Sample.drawn(nodes, labeled, scores.blocks)
            return _Solved(nodes, scores, sample, self._correction(sample, nodes.data.classes), details)
        thinned = coarse.Thinned.of(nodes)
        first = replace(self, solver="auto", k=coarse.neighbors(self.k))._solved(thinned.fewer, labeled)
        scores, details = self._scores(thinned.seeded(first.probabilities()), self._solver(coarse.REFINEMENT))
        first.scores.blocks.release()
        if not first.scores.convergence.converged:
            scores = replace(scores, convergence=replace(scores.convergence, converged=False))
        details["coarse_nodes"] = thinned.fewer.data.rows
        unchanged = Correction(np.ones(len(nodes.data.classes)))
        return _Solved(nodes, scores, Sample.drawn(nodes, labeled, scores.blocks), unchanged, details)

    def _scores(self, nodes: Nodes, solver: Solver) -> tuple[Scores, dict[str, Any]]:
        joined, metric = self.rule("closeness").join(nodes.data), self.metric
        edges = joined.blocks.map(lambda found: Edges.to_neighbors(found, metric))
        scores = solver.scores(nodes, edges, nodes.data.rows * self.k)
        joined.blocks.release()
        return scores, search_details(joined)

    def _held_model(self, sample: Sample, correction: Correction) -> Model:
        values = correction.probabilities(sample.scores, sample.labels.seeds)
        return HeldVote(self.rule("closeness"), Voters(sample.features, values, np.ones(len(values))))

    def _joined_model(self, solved: _Solved) -> Model:
        data = solved.nodes.data
        voters = data.blocks.zip(solved.probabilities()).map(lambda p: Voters(p[0].features, p[1], np.ones(len(p[1]))))
        counts = np.diff(data.starts, append=data.rows)
        return JoinedVote(self.rule("closeness"), voters, counts, data.nonzeros, data.dtype.name)


def _finished(model: Model, probabilities: Blocks[Array], solved: _Solved) -> Fit:
    scores = solved.scores
    details = {"nodes": solved.nodes.data.rows, "solver": scores.solver, "graph_blocks": scores.parts}
    return _fit(model, probabilities, scores.convergence, solved.sample.unreached, details | solved.details)


def _fit(
    model: Model, probabilities: Blocks[Array], convergence: Convergence, unreached: int, details: dict[str, Any]
) -> Fit:
    remedy = "Label one row in each such group" + ("." if "edges" in details else ", or raise -k.")
    note = f"No path leads from {unreached:,} of the rows to a labelled row. {remedy}"
    return Fit(
        model,
        convergence.iterations,
        convergence.converged,
        probabilities.map(Prediction),
        details | {"unreached_rows": unreached},
        (note,) if unreached else (),
    )
