import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.preprocessing import minmax_scale

from fewlabel.blocks import Dataset, LocalEngine
from fewlabel.errors import InputError
from fewlabel.learners.graph import coarse
from fewlabel.learners.graph.votes import HeldVote, JoinedVote

PATHS = pytest.mark.parametrize(
    "path", [{}, {"solver": "cg"}, {"keep_reference": "all"}], ids=["one job", "rounds", "one task"]
)


@pytest.mark.parametrize("draw", ["five of each class", "uniform"])
def test_fifty_labels_get_the_digits_right_and_confidence_says_how_often(propagate, draw):
    features, truth = load_digits(return_X_y=True)
    right, confidence = [], []
    for seed in range(10):
        order = np.random.default_rng(seed).permutation(len(truth))
        known = order[:50] if draw == "uniform" else np.concatenate([order[truth[order] == c][:5] for c in range(10)])
        found = np.delete(propagate(minmax_scale(features), dict(zip(known, truth[known], strict=True)))[0], known, 0)
        right.append(np.mean(found.argmax(axis=1) == np.delete(truth, known)))
        confidence.append(found.max(axis=1).mean())
    assert np.mean(right) >= 0.93
    assert np.mean(confidence) == pytest.approx(np.mean(right), abs=0.05)


def test_a_small_table_takes_one_job(propagate, groups, hostile):
    features, truth, labels = groups
    found, fit = propagate(features, labels, hostile)
    assert len(hostile.jobs) == 1
    assert fit.converged
    assert np.mean(found.argmax(axis=1) == truth) > 0.9


def test_converged_rounds_agree_with_one_job_on_rows_with_twins(propagate, groups, hostile):
    features, _, labels = groups
    features = np.vstack([features, features[5:300], features[:50]])
    labels |= {600: 0, 900: 1}
    found, fit = propagate(features, labels, hostile, block_rows=300, solver="cg", tol=1e-3)
    assert (fit.details["graph_blocks"], fit.details["nodes"]) == (8, 600)
    np.testing.assert_allclose(found, propagate(features, labels, tol=1e-3)[0], atol=2e-3)


@pytest.mark.parametrize("solver", ["cg", "iterate"])
def test_three_rounds_give_the_same_answer_whatever_the_engine_and_partitions(propagate, groups, hostile, solver):
    features, _, labels = groups
    found, fit = propagate(features, labels, hostile, solver=solver, max_iter=3)
    assert (fit.iterations, fit.converged) == (3, False)
    assert [job.name for job in hostile.jobs].count("propagate") == 3
    np.testing.assert_allclose(found.sum(axis=1), 1)
    for partitions in 1, 32:
        other, _ = propagate(features, labels, LocalEngine(partitions=partitions), solver=solver, max_iter=3)
        np.testing.assert_allclose(found, other, atol=1e-7)


def test_rounds_beyond_exact_convergence_do_no_harm(propagate):
    features, labels = np.arange(12.0)[:, None] ** 1.1, {0: 0, 11: 1}
    found, _ = propagate(features, labels, k=3, solver="cg", tol=0, max_iter=60)
    np.testing.assert_allclose(found, propagate(features, labels, k=3, tol=0, max_iter=500)[0], atol=1e-6)


def test_rounds_leave_nothing_in_scratch_but_the_rows_and_the_answer(propagate, groups, engine):
    propagate(groups[0], groups[2], engine, solver="cg")
    assert len(engine.scratch._groups) == 2


@PATHS
def test_the_scale_of_the_coordinates_does_not_matter(propagate, path):
    truth = np.arange(200) % 2
    features = np.random.default_rng(1).standard_normal((200, 2)) + 8 * truth[:, None]
    for factor in 1, 1000, 0.001:
        assert (propagate(features * factor, {0: 0, 1: 1}, **path)[0].argmax(axis=1) == truth).all()


@PATHS
def test_a_labelled_row_that_is_nobodys_neighbour_still_spreads_its_label(propagate, path):
    truth = np.arange(200) % 2
    features = np.random.default_rng(2).standard_normal((200, 2)) + [12, 0] * truth[:, None]
    features[0] = -30, 0
    assert (propagate(features, {0: 0, 1: 1}, **path)[0].argmax(axis=1) == truth).all()


@pytest.mark.parametrize("width", [2, 5])
def test_twenty_labels_do_not_swamp_two_in_a_touching_group(propagate, width):
    truth = np.arange(600) % 2
    for seed in range(5):
        features = np.random.default_rng(seed).standard_normal((600, width)) + 4 * np.eye(1, width) * truth[:, None]
        right = propagate(features, dict.fromkeys(range(0, 40, 2), 0) | {1: 1, 3: 1})[0].argmax(axis=1) == truth
        assert min(right[truth == 0].mean(), right[truth == 1].mean()) > 0.8


@PATHS
def test_a_row_keeps_its_label_amid_rows_of_another(propagate, path):
    features = np.random.default_rng(3).standard_normal((100, 2))
    features[0] = 0
    assert propagate(features, dict.fromkeys(range(1, 80), 1) | {0: 0}, **path)[0][0].argmax() == 0


@pytest.mark.parametrize("path", [{}, {"search": "spatial"}], ids=str)
def test_repeating_every_row_fifty_times_changes_nothing(propagate, path):
    features = np.random.default_rng(4).standard_normal((1000, 3))
    labels = {row: int(features[row, 0] > 0) for row in range(12)}
    once, _ = propagate(features, labels, **path)
    repeated, fit = propagate(np.tile(features, (50, 1)), labels, block_rows=16_384, **path)
    assert fit.details["nodes"] == 1000
    np.testing.assert_allclose(repeated, np.tile(once, (50, 1)), atol=1e-9)


@PATHS
def test_identical_rows_take_the_majority_of_their_labels(propagate, path):
    found, _ = propagate(np.ones((9, 2)), {0: 0, 4: 1, 7: 1}, block_rows=2, **path)
    assert (found.argmax(axis=1) == 1).all()


@PATHS
def test_just_the_rows_that_no_path_reaches_abstain(propagate, path):
    group = np.arange(150) % 3
    features = np.random.default_rng(5).standard_normal((150, 2)) + 100 * group[:, None]
    found, fit = propagate(features, {0: 0, 1: 1}, **path)
    np.testing.assert_allclose(found, np.eye(3, 2)[group], atol=1e-6)
    assert fit.details["unreached_rows"] == 50
    assert "50 of the rows" in fit.notes[0]


@PATHS
def test_rows_hundreds_of_hops_from_any_label_are_labelled(propagate, path):
    line = np.random.default_rng(6).permutation(3000)
    found, _ = propagate(line[:, None] * 1.0, {line.argmin(): 0, line.argmax(): 1}, k=4, **path)
    clear = np.abs(line - 1500) > 30
    assert (found.argmax(axis=1) == (line > 1500))[clear].all()
    np.testing.assert_allclose(found.sum(axis=1), 1)


@pytest.mark.parametrize("solver", ["auto", "cg"])
def test_very_sparse_labels_first_label_a_thinned_graph(propagate, monkeypatch, hostile, solver):
    monkeypatch.setattr(coarse, "_COARSE_NODES", 500)
    monkeypatch.setattr(coarse, "_MOST_NODES_PER_LABEL", 300)
    features = np.random.default_rng(7).random((6000, 2)) * [4, 1]
    features[:2] = [0.5, 0.5], [3.5, 0.5]
    found, fit = propagate(features, {0: 0, 1: 1}, hostile, block_rows=2500, solver=solver, search="spatial")
    assert fit.details["coarse_nodes"] == pytest.approx(500, rel=0.2)
    assert fit.details["unreached_rows"] == 0
    assert np.mean(found.argmax(axis=1) == (features[:, 0] > 2)) > 0.95


@pytest.mark.parametrize("path", [{}, {"solver": "cg"}], ids=str)
def test_sparse_rows_get_the_answer_of_dense_ones(propagate, groups, path):
    features = np.where(groups[0] > -0.5, groups[0], 0)
    dense, _ = propagate(features, groups[2], metric="cosine", **path)
    found, _ = propagate(sparse.csr_array(features), groups[2], metric="cosine", **path)
    assert np.mean(found.argmax(axis=1) == dense.argmax(axis=1)) > 0.99


def overlapping_with_a_rare_class():
    random = np.random.default_rng(8)
    truth = (random.random(2000) < 0.15).astype(int)
    return random.standard_normal((2000, 4)) + 2 * np.eye(1, 4) * truth[:, None], truth


def test_labels_that_were_drawn_at_random_pass_on_their_shares(propagate):
    features, truth = overlapping_with_a_rare_class()
    found, _ = propagate(features, dict(enumerate(truth[:150])))
    assert found.argmax(axis=1).mean() == pytest.approx(0.15, abs=0.06)
    assert np.mean(found.argmax(axis=1) == truth) > 0.87


def test_stated_shares_overrule_the_labels(propagate):
    features, truth = overlapping_with_a_rare_class()
    labels = {row: c for c in (0, 1) for row in np.flatnonzero(truth == c)[:10]}
    assert propagate(features, labels)[0].argmax(axis=1).mean() > 0.25
    found, _ = propagate(features, labels, class_shares="0=85,1=15")
    assert found.argmax(axis=1).mean() == pytest.approx(0.15, abs=0.05)


def test_wrong_shares_are_refused_before_any_job(propagate, groups, engine):
    with pytest.raises(InputError, match="no share for '2'"):
        propagate(groups[0], groups[2], engine, class_shares="0=1,1=1")
    assert not engine.jobs


@pytest.mark.parametrize(("keep", "kind"), [("sample", HeldVote), ("all", JoinedVote)])
def test_the_model_repeats_the_fit_and_places_new_rows(propagate, gathered, groups, hostile, keep, kind):
    features, _, labels = groups
    found, fit = propagate(np.vstack([features, features[:9]]), labels, hostile, keep_reference=keep)
    new = np.vstack([features, 3 * np.eye(3, 4), np.full((1, 4), 1e6)])
    predicted = gathered(fit.model.predict(Dataset.from_arrays(hostile, new, block_rows=250)))
    assert type(fit.model) is kind
    np.testing.assert_allclose(predicted[:600], found[:600])
    assert predicted[600:603].argmax(axis=1).tolist() == [0, 1, 2]
    assert predicted[-1].sum() == pytest.approx(1)


def test_the_model_keeps_a_bounded_sample_with_every_label(propagate, monkeypatch, groups):
    monkeypatch.setattr("fewlabel.learners.graph.sample._MOST_NODES", 150)
    features, _, labels = groups
    kept = [propagate(features, labels, block_rows=rows, solver="cg")[1].model.voters.features for rows in (70, 600)]
    assert len(kept[0]) == 150
    np.testing.assert_array_equal(kept[0], kept[1])
    np.testing.assert_array_equal(kept[0][:12], features[:12])


def test_the_report_has_the_approximate_joins_recall(propagate, groups):
    details = propagate(groups[0], groups[2], search="lsh", recall=0.9)[1].details
    assert details["search"] == "lsh"
    assert details["recall"] >= 0.9
