"""Classes with a single label, and very many classes."""

import numpy as np
import pyarrow as pa
import pytest

import fewlabel
from support.tables import vectors


def blobs(counts, width, apart=8.0, seed=0):
    """A hundred rows a class, of which so many are labelled."""
    truth = np.arange(len(counts)).repeat(100)
    points = np.random.default_rng(seed).normal(size=(len(truth), width)) + apart * np.eye(width)[truth]
    known = np.tile(np.arange(100), len(counts)) < np.repeat(counts, 100)
    return pa.table({"features": vectors(points), "kind": pa.array(truth, mask=~known)}), truth


def right(rows, truth, **options):
    return np.mean(fewlabel.label(rows, label="kind", **options).rows["prediction"].to_numpy() == truth)


@pytest.mark.parametrize("method", ["logistic", "svm"])
def test_a_feature_in_which_two_labels_agree_by_chance_does_not_decide(method):
    assert np.mean([right(*blobs([1, 1], 60, seed=seed), method=method) for seed in range(6)]) > 0.9


def test_stacking_takes_no_weights_from_one_held_out_class():
    assert right(*blobs([30, 1, 1], 3), method="stacking") > 0.85


def test_the_baseline_guesses_a_class_that_is_tested():
    rows, _ = blobs([30, 1, 1], 3)
    table = fewlabel.compare(rows, label="kind", methods="logistic,propagation").report["table"]
    assert [entry["score"] for entry in table if entry["method"] == "baseline"] == [1]


def test_a_member_that_needs_counts_gets_no_negative_feature():
    size = np.r_[-1e4, np.linspace(0, 1, 199)]
    rows = {"size": size, "odd": np.arange(200) % 2, "kind": pa.array(np.arange(200) % 2, mask=np.arange(200) > 20)}
    assert right(rows, np.arange(200) % 2, method="vote", members="naive-bayes,knn") == 1


def test_a_mixture_tries_only_the_shapes_that_fit_a_task(monkeypatch):
    monkeypatch.setattr("fewlabel.learners.mixture.gaussians.PASS_BYTES", 1000)
    rows, truth = blobs([10, 10], 12)
    assert right(rows, truth, method="mixture") == 1
    with pytest.raises(fewlabel.InputError, match="--covariance full"):
        right(rows, truth, method="mixture", covariance="full")
