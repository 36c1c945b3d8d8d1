from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pytest
from scipy.optimize import minimize
from sklearn import ensemble
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import fewlabel
from fewlabel.blocks import UNLABELED, Dataset, Rows
from fewlabel.ensembles import METHODS, Scikit
from fewlabel.ensembles.rules import Majority, Mean
from fewlabel.learners.base import Learner
from fewlabel.learners.convex_weights import best_convex_weights
from fewlabel.learners.linear import LeastSquares
from support.tables import vectors

RANDOM = np.random.default_rng(0)
FEATURES, NEW = RANDOM.normal(size=(2, 150, 3))
QUANTITY = FEATURES @ [2.0, -1, 0.5] + RANDOM.normal(0, 0.5, 150)
KIND = np.digitize(QUANTITY, [-1, 1])
TABLE = pa.table({"x": vectors(FEATURES), "kind": pa.array(KIND, mask=np.arange(150) >= 90)})


def fitted(engine, method, target, **options):
    learner = METHODS["regress" if target.dtype.kind == "f" else "label", method](**options)
    return learner.fit(Dataset.from_arrays(engine, FEATURES, target, block_rows=60))


@pytest.mark.parametrize(("voting", "theirs"), [("mean", "soft"), ("majority", "hard")])
def test_a_vote_equals_scikit_learns(hostile, voting, theirs):
    members, weights = [LogisticRegression(), GaussianNB(), KNeighborsClassifier(1)], [2, 3, 4]
    found = fitted(hostile, "vote", KIND, members=members, voting=voting, member_weights=weights).model
    peer = ensemble.VotingClassifier(list(zip("abc", members, strict=True)), voting=theirs, weights=weights)
    np.testing.assert_array_equal(found.predict_rows(NEW).values.argmax(axis=1), peer.fit(FEATURES, KIND).predict(NEW))
    if voting == "mean":
        np.testing.assert_allclose(found.predict_rows(NEW).values, peer.predict_proba(NEW), atol=1e-9)


@pytest.mark.parametrize("count", [3, 4])
def test_the_majority_of_numbers_is_their_median(count):
    np.testing.assert_allclose(Majority(np.ones(count)).combined(list(NEW[:count])), np.median(NEW[:count], axis=0))


@pytest.mark.parametrize("rule", [Mean, Majority])
def test_a_member_that_abstains_has_no_vote_and_all_may_abstain(rule):
    combined = rule(np.array([5.0, 1])).combined([np.zeros((2, 2)), np.array([[0.0, 1], [0, 0]])])
    assert combined.tolist() == [[0, 1], [0, 0]]


def test_the_stacking_weights_are_the_best_convex_ones():
    errors = np.random.default_rng(1).normal(size=(50, 4)) * [1, 2, 3, 1] + FEATURES[:50, :1] * [1, 1, 1, 9]
    adds_up = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
    best = minimize(
        lambda w: np.mean((errors @ w) ** 2), np.ones(4) / 4, bounds=[(0, 1)] * 4, constraints=adds_up, tol=1e-12
    )
    np.testing.assert_allclose(best_convex_weights(errors), best.x, atol=1e-4)


@pytest.mark.parametrize(("method", "options"), [("stacking", {}), ("vote", {"voting": "weighted"})])
@pytest.mark.parametrize("classifies", [True, False])
def test_a_member_that_only_memorises_gets_little_weight(hostile, method, options, classifies):
    memoriser = (KNeighborsClassifier if classifies else KNeighborsRegressor)(1, metric="hamming")
    members = [memoriser, "logistic" if classifies else "lsqr"]
    fit = fitted(hostile, method, KIND if classifies else QUANTITY, members=members, **options)
    assert fit.details["member_weights"][members[1]] > 0.9


def test_a_combiner_learns_what_no_mean_can(engine):
    members = ["lsqr:damp=30"]
    stacked = fitted(engine, "stacking", QUANTITY, members=members, combiner=LinearRegression()).model
    shrunken = fitted(engine, "stacking", QUANTITY, members=members).model
    errors = [np.std(model.predict_rows(NEW).values - NEW @ [2.0, -1, 0.5]) for model in (stacked, shrunken)]
    assert errors[0] < 0.4 * errors[1]


@pytest.mark.parametrize("method", ["vote", "stacking", "bagging", "adaboost"])
def test_one_label_a_class_is_enough(method):
    table = {"x": [0.0, 0.1, 0.2, 5, 5.1, 5.2], "kind": ["a", None, None, "b", None, None]}
    assert fewlabel.label(table, label="kind", method=method).rows["prediction"].to_pylist() == [*"aaabbb"]


def test_bags_are_bootstrap_samples_whose_counts_are_true(engine):
    seen = []

    @dataclass(frozen=True, kw_only=True)
    class Spy(Learner):
        def fit(self, data):
            rows = Rows.concatenate(map(data.blocks.open, data.blocks.keys))
            assert tuple(np.bincount(rows.target[rows.labeled])) == data.class_counts
            seen.append(rows.labeled * rows.weight)
            return Scikit(GaussianNB()).fit(data)

    target = np.r_[2, KIND[1:100] % 2, np.full(50, UNLABELED)]
    fitted(engine, "bagging", target, base=Spy(), bags=30)
    draws = np.array(seen)
    assert (draws[:, 0] > 0).all()
    assert not draws[:, 100:].any()
    assert draws[:, 1:100].mean() == pytest.approx(1, abs=0.06)
    assert np.mean(draws[:, 1:100] == 0) == pytest.approx(np.exp(-1), abs=0.03)


def test_bagging_steadies_a_deep_tree_as_scikit_learns_does(hostile):
    tree = DecisionTreeRegressor(random_state=0)
    bagged = fitted(hostile, "bagging", QUANTITY, base=tree).model.predict_rows(NEW).values
    peers = [
        each.fit(FEATURES, QUANTITY).predict(NEW) for each in (ensemble.BaggingRegressor(tree, random_state=0), tree)
    ]
    ours, theirs, alone = (np.std(found - NEW @ [2.0, -1, 0.5]) for found in (bagged, *peers))
    assert ours < min(alone, 1.1 * theirs)


def test_adaboost_equals_scikit_learns(hostile):
    stump = DecisionTreeClassifier(max_depth=1, random_state=0)
    model = fitted(hostile, "adaboost", KIND, base=stump, rounds=8).model
    peer = ensemble.AdaBoostClassifier(stump, n_estimators=8).fit(FEATURES, KIND)
    np.testing.assert_allclose(model.rule.weights, peer.estimator_weights_)
    np.testing.assert_array_equal(model.predict_rows(NEW).values.argmax(axis=1), peer.predict(NEW))


def test_adaboost_of_a_quantity_is_as_accurate_as_scikit_learns(engine):
    tree = DecisionTreeRegressor(max_depth=3)
    ours = fitted(engine, "adaboost", QUANTITY, base=tree).model.predict_rows(NEW).values
    theirs = ensemble.AdaBoostRegressor(tree, n_estimators=20, random_state=0).fit(FEATURES, QUANTITY).predict(NEW)
    assert np.std(ours - NEW @ [2.0, -1, 0.5]) < 1.15 * np.std(theirs - NEW @ [2.0, -1, 0.5])


@pytest.mark.usefixtures("hostile_commands")
def test_members_that_predict_by_a_join_are_saved_and_applied(tmp_path):
    members = ["propagation:keep-reference=all", "logistic"]
    fewlabel.label(TABLE, label="kind", method="vote", members=members, out=tmp_path)
    found = [fewlabel.predict(tmp_path, {"x": vectors(NEW)}, probabilities=True)]
    for method, options in (("propagation", {"keep_reference": "all"}), ("logistic", {})):
        model = fewlabel.label(TABLE, label="kind", method=method, **options).model
        found.append(model.predict({"x": vectors(NEW)}, probabilities=True))
    voted, *alone = (each.rows["probability_1"].to_numpy() for each in found)
    np.testing.assert_allclose(voted, np.mean(alone, axis=0), atol=1e-5)


def test_scikit_learn_estimators_are_compared_like_any_method():
    methods = {"theirs": Scikit(LinearRegression()), "ours": LeastSquares()}
    table = fewlabel.compare({"x": vectors(FEATURES), "y": QUANTITY}, target="y", methods=methods).report["table"]
    scores = {entry["method"]: entry["score"] for entry in table}
    assert scores["theirs"] == pytest.approx(scores["ours"])


def test_an_estimator_without_probabilities_or_weights_can_be_bagged_but_not_saved(tmp_path):
    base = make_pipeline(StandardScaler(), LinearSVC())
    result = fewlabel.label(TABLE, label="kind", method="bagging", base=base, bags=3)
    assert np.mean(result.rows["prediction"].to_numpy()[90:] == KIND[90:]) > 0.7
    with pytest.raises(fewlabel.InputError, match="Pipeline cannot be saved"):
        result.model.save(tmp_path / "model")
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"members": "logistic,knm"}, "no method 'knm'"),
        ({"members": "svm:cots=1"}, "Did you mean 'cost'"),
        ({"members": []}, "--members is empty"),
        ({"member_weights": "1,2"}, "a number for each"),
        ({"members": [LinearRegression()]}, "LinearRegression is no classifier"),
        ({"members": [LogisticRegression(C=-1)]}, "LogisticRegression cannot fit"),
    ],
)
def test_wrong_members_are_named(options, message):
    with pytest.raises(fewlabel.InputError, match=message):
        fewlabel.label(TABLE, label="kind", method="vote", **options)
