import numpy as np
import pytest
from scipy import sparse
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import fewlabel
from fewlabel.blocks import Dataset
from fewlabel.errors import InputError
from fewlabel.learners.graph import NearestClassifier, NearestRegressor, knn
from fewlabel.learners.graph.votes import HeldVote, JoinedVote


@pytest.fixture(params=[HeldVote, JoinedVote])
def kind(request, monkeypatch):
    if request.param is JoinedVote:
        monkeypatch.setattr(knn, "_MOST_HELD_BYTES", 0)
    return request.param


# The middle one of three blocks has no label.
KNOWN = (np.arange(600) % 5 == 0) & (np.arange(600) // 200 != 1)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize(("metric", "form"), [("euclidean", np.asarray), ("cosine", sparse.csr_array)])
def test_probabilities_match_scikit_learn(hostile, groups, gathered, kind, weights, metric, form):
    features, truth, _ = groups
    data = Dataset.from_arrays(hostile, form(features), np.where(KNOWN, truth, -1), block_rows=200)
    model = NearestClassifier(k=6, weights=weights, metric=metric).fit(data).model
    peer = KNeighborsClassifier(6, weights=weights, metric=metric).fit(features[KNOWN], truth[KNOWN])
    assert type(model) is kind
    np.testing.assert_allclose(gathered(model.predict(data)), peer.predict_proba(features), atol=1e-6)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_regression_matches_scikit_learn(hostile, groups, gathered, kind, weights):
    features = groups[0]
    target = np.sin(features[:, 0]) - features[:, 1]
    data = Dataset.from_arrays(hostile, features, np.where(KNOWN, target, np.nan), block_rows=200)
    peer = KNeighborsRegressor(5, weights=weights).fit(features[KNOWN], target[KNOWN])
    found = gathered(NearestRegressor(weights=weights).fit(data).model.predict(data))
    np.testing.assert_allclose(found, peer.predict(features))


def test_row_weights_weigh_votes_and_k_may_exceed_the_labels(engine, gathered, kind):
    features, target = np.arange(4.0)[:, None], np.array([10, 20, 1000, np.nan])
    data = Dataset.from_arrays(engine, features, target, np.array([3.0, 1, 0, 1]))
    assert gathered(NearestRegressor(k=9).fit(data).model.predict(data)) == pytest.approx([12.5] * 4)
    with pytest.raises(InputError, match="weight above 0"):
        NearestRegressor().fit(Dataset.from_arrays(engine, features, target, np.zeros(4)))


def test_a_tied_vote_goes_to_the_nearer_rows(engine, gathered):
    data = Dataset.from_arrays(engine, np.array([[0.0], [10], [2], [8]]), np.array([0, 1, -1, -1]))
    found = gathered(NearestClassifier(k=2, weights="uniform").fit(data).model.predict(data))
    assert found.argmax(axis=1).tolist() == [0, 1, 0, 1]


def test_no_rows_get_no_predictions(engine, groups, gathered, kind):
    model = NearestClassifier().fit(Dataset.from_arrays(engine, *groups[:2])).model
    assert gathered(model.predict(Dataset.from_arrays(engine, np.empty((0, 4))))).shape == (0, 3)


def test_an_approximate_search_mostly_agrees_with_the_exact_one(engine, groups, gathered, kind):
    data = Dataset.from_arrays(engine, *groups[:2])
    queries = Dataset.from_arrays(engine, groups[0] + 0.3)
    exact, near = (gathered(NearestClassifier(search=s).fit(data).model.predict(queries)) for s in ("exact", "lsh"))
    assert np.mean(exact.argmax(axis=1) == near.argmax(axis=1)) > 0.97


@pytest.mark.parametrize("options", [{"method": "knn"}, {"method": "propagation", "keep_reference": "all"}], ids=str)
def test_reference_blocks_are_saved_with_the_model(tmp_path, monkeypatch, groups, options):
    monkeypatch.setattr(knn, "_MOST_HELD_BYTES", 0)
    features, truth, _ = groups
    rows = {"features": features.tolist(), "kind": np.where(KNOWN, truth, None).tolist()}
    fitted = fewlabel.label(rows, label="kind", out=tmp_path / "out", **options)
    again = fewlabel.predict(tmp_path / "out" / "model", {"features": rows["features"]})
    assert again.rows["prediction"].to_pylist() == fitted.rows["prediction"].to_pylist()


def test_the_estimators_predict_from_the_nearest_rows(spark):
    from fewlabel_spark import KNNClassifier, KNNRegressor

    rows = [([0.0], 0.0), ([1.0], None), ([9.0], None), ([10.0], 1.0)]
    frame = spark.createDataFrame(rows, "features array<double>, label double")
    for estimator in KNNClassifier(k=1), KNNRegressor(k=1):
        found = estimator.fit(frame).transform(frame).orderBy("features").collect()
        assert [row.prediction for row in found] == [0, 0, 1, 1]
