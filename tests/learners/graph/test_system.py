import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.spatial.distance import cdist

from fewlabel.blocks import Dataset
from fewlabel.knn_join import Search
from fewlabel.learners.graph.edges import Edges, neighbor_graph
from fewlabel.learners.graph.nodes import Nodes
from fewlabel.learners.graph.scores import Solver
from fewlabel.learners.graph.system import Form, solve_system


def brute_force_graph(features, k, metric="sqeuclidean"):
    squares = cdist(features, features, metric)
    np.fill_diagonal(squares, np.inf)
    last = np.sort(squares)[:, k - 1 : k]
    one_way = np.where(squares <= last, np.exp(-4 * squares / last), 0)
    return one_way + one_way.T


def textbook_scores(form, weights, labels):
    degree, known = weights.sum(axis=1), labels.any(axis=1)
    if form.name == "spreading":
        root = np.sqrt(degree)[:, None]
        system = np.eye(len(degree)) - form.alpha * weights / root / root.T
        return form.alpha * spsolve(sparse.csc_array(system), labels) / root
    if form.name == "poisson":
        return spsolve(sparse.csc_array(np.diag(degree / form.alpha) - weights), labels)
    scores, laplacian = labels.copy(), sparse.csc_array((np.diag(degree) - weights)[~known][:, ~known])
    scores[~known] = spsolve(laplacian, weights[~known] @ labels)
    return scores


@pytest.mark.parametrize(("metric", "squared"), [("euclidean", "sqeuclidean"), ("cosine", "cosine")])
def test_the_graph_is_the_symmetrised_self_scaled_knn_graph(groups, metric, squared):
    found = neighbor_graph(groups[0], 7, metric).toarray()
    np.testing.assert_allclose(found, brute_force_graph(groups[0], 7, squared), rtol=1e-6)


@pytest.mark.parametrize(
    ("solver", "form"),
    [
        *((solver, Form("spreading", 0.99)) for solver in ("direct", "cg")),
        *((solver, Form("harmonic", 0.98)) for solver in ("direct", "cg")),
        *((solver, Form("poisson", 0.999)) for solver in ("direct", "cg")),
        ("iterate", Form("spreading", 0.6)),
    ],
)
def test_scores_match_scipys_direct_solve(engine, groups, solver, form):
    features, truth, _ = groups
    target = np.where(np.arange(600) < 12, truth, -1)
    data = Dataset.from_arrays(engine, features, target, block_rows=250)
    edges = Search(k=10).join(data).blocks.map(lambda found: Edges.to_neighbors(found, "euclidean"))
    scores = Solver(solver, form, 500, 1e-4).scores(Nodes.of_rows(data), edges, 6000)
    expected = textbook_scores(form, brute_force_graph(features, 10), 1.0 * (target[:, None] == np.arange(3)))
    found = np.concatenate([scores.blocks.open(key) for key in data.blocks.keys])
    assert scores.convergence.converged
    assert (np.abs(found - expected).max(axis=1) / expected.sum(axis=1)).max() < 3e-4


def test_label_sets_side_by_side_get_the_scores_that_each_gets_alone(groups):
    weights, form = neighbor_graph(groups[0], 10, "euclidean"), Form("spreading", 0.99)
    seeds = sparse.csr_array((np.ones(12), (np.arange(12), np.arange(12) % 6)), shape=(600, 6))
    together = solve_system(weights, seeds, form, 500, 1e-8)[0]
    np.testing.assert_allclose(together[:, 3:], solve_system(weights, seeds[:, 3:], form, 500, 1e-8)[0], rtol=1e-5)
