from dataclasses import dataclass, replace

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_predict

from fewlabel import InputError
from fewlabel.blocks import Blocks, Dataset, Rows, small_work
from fewlabel.blocks.lockstep import in_lockstep
from fewlabel.learners.graph import NearestClassifier, NearestRegressor, Propagation, coarse, shared_graph
from fewlabel.learners.linear.least_squares import LeastSquares
from fewlabel.learners.mixture import MixtureClassifier
from fewlabel.validation.out_of_fold import out_of_fold
from fewlabel.validation.questions import Problem
from fewlabel.validation.resampling import KFold
from fewlabel.validation.tuning import Tuned


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(small_work, "TASK_OPERATIONS", 0)


def groups(engine, repeated=False):
    random = np.random.default_rng(0)
    truth = np.arange(300) % 3
    features = 2.5 * np.eye(3)[truth] + random.standard_normal((300, 3))
    if repeated:
        features[200:260] = features[:60]
    data = Dataset.from_arrays(engine, features, np.where(np.arange(300) % 10 == 0, truth, -1), block_rows=150)
    problem = Problem.of(data)
    return problem, KFold(3).tests(problem.known, 0)


def one_by_one(problem, learner, tests):
    return np.concatenate([problem.answer(learner, problem.question(test)).test for test in tests])


def test_held_out_predictions_equal_scikit_learns_and_take_one_job(hostile):
    random = np.random.default_rng(0)
    features, target = random.random((60, 3)), random.random(60)
    problem = Problem.of(Dataset.from_arrays(hostile, features, target, block_rows=25))
    tests = KFold(4).tests(problem.known, 0)
    found, _ = out_of_fold(problem, [LeastSquares(), NearestRegressor()], tests)
    splits = [(np.setdiff1d(np.arange(60), test), test) for test in tests]
    expected = cross_val_predict(LinearRegression(), features, target, cv=splits)
    np.testing.assert_allclose(found.values, expected[np.concatenate(tests)])
    assert [job.name for job in hostile.jobs] == ["list the labelled rows", "fit every split"]


@pytest.mark.parametrize("options", [{}, {"form": "harmonic"}, {"k": 4, "class_shares": "0=1,1=1,2=2"}])
def test_folds_as_columns_equal_separate_fits_of_propagation(engine, options, monkeypatch):
    monkeypatch.setattr(shared_graph, "_COLUMNS_A_SOLVE", 5)
    problem, tests = groups(engine, repeated=True)
    learner = Propagation(tol=1e-7, **options)
    found, _ = out_of_fold(problem, [learner, Propagation(k=12)], tests)
    np.testing.assert_allclose(found.values, one_by_one(problem, learner, tests), atol=1e-4)


@pytest.mark.usefixtures("as_if_large")
def test_on_a_large_table_fits_share_their_passes(hostile, engine):
    learner = MixtureClassifier(covariance="tied", components=1, max_iter=3, tol=0)
    problem, tests = groups(hostile)
    (found,) = out_of_fold(problem, [learner], tests)
    problem, tests = groups(engine)
    np.testing.assert_allclose(found.values, one_by_one(problem, learner, tests), atol=1e-9)
    assert [sum(job.name == "EM step" for job in each.jobs) for each in (hostile, engine)] == [3, 9]


@pytest.mark.usefixtures("as_if_large")
def test_on_a_large_table_one_graph_serves_every_split_and_setting(hostile, engine):
    problem, tests = groups(hostile)
    (found,) = out_of_fold(problem, [Tuned(learner=Propagation(tol=1e-7), space={"k": [3, 8]}, inner_folds=2)], tests)
    assert sum(job.name == "find identical rows" for job in hostile.jobs) == 1
    problem, _ = groups(engine)
    learners = [Propagation(tol=1e-7, **setting) for setting in found.chosen]
    expected = [one_by_one(problem, learner, [test]) for learner, test in zip(learners, tests, strict=True)]
    np.testing.assert_allclose(found.values, np.concatenate(expected), atol=1e-4)


def test_a_subclass_of_propagation_with_its_own_fit_is_validated_by_that_fit(engine):
    @dataclass(frozen=True, kw_only=True)
    class Nearest(Propagation):
        def fit(self, data):
            return NearestClassifier().fit(data)

    problem, tests = groups(engine)
    found, expected = out_of_fold(problem, [Nearest(), NearestClassifier()], tests)
    np.testing.assert_array_equal(found.values, expected.values)


def test_very_sparse_labels_are_validated_on_the_thinned_graph(engine, monkeypatch):
    monkeypatch.setattr(coarse, "_COARSE_NODES", 100)
    monkeypatch.setattr(coarse, "_MOST_NODES_PER_LABEL", 5)
    problem, tests = groups(engine)
    (found,) = out_of_fold(replace(problem, probe=problem.probe[:30]), [Propagation(k=3)], tests)
    assert np.mean(found.values.argmax(axis=1) == problem.known.target[np.concatenate(tests)]) > 0.8
    assert np.mean(found.probe.argmax(axis=1) == problem.probe[:30] % 3) > 0.8


def test_a_failure_in_one_lane_reaches_the_caller(hostile):
    numbers = Blocks.of(hostile, [1, 2])

    def refuse(number):
        raise InputError(f"not {number}")

    with pytest.raises(InputError, match="not 1"):
        in_lockstep(hostile, [lambda on, f=f: numbers.on(on).collect("look", f) for f in (abs, refuse)])


def test_no_fit_sees_a_test_label_and_every_fit_sees_every_row(engine):
    seen = []

    @dataclass(frozen=True, kw_only=True)
    class Spy(NearestClassifier):
        def fit(self, data):
            rows = Rows.concatenate(map(data.blocks.open, data.blocks.keys))
            assert (len(rows), data.class_counts) == (300, tuple(np.bincount(rows.target[rows.labeled])))
            seen.append(set(rows.address[rows.labeled]))
            return super().fit(data)

    problem, tests = groups(engine)
    out_of_fold(problem, [Tuned(learner=Spy(), space={"k": [1, 5]}, inner_folds=2)], tests[:1])
    assert sorted(map(len, seen)) == [10, 10, 10, 10, 20]
    assert set.union(*seen) == set(np.delete(problem.known.address, tests[0]))


@pytest.mark.parametrize("tuner", ["grid", "random", "evolve"])
def test_every_tuner_finds_the_damping_that_noisy_rows_need(engine, tuner):
    random = np.random.default_rng(0)
    features = random.standard_normal((40, 25))
    target = features.sum(axis=1) + 4 * random.standard_normal(40)
    tuned = Tuned(learner=LeastSquares(), space={"damp": "0.01..1000"}, tuner=tuner, trials=8, inner_folds=3)
    details = tuned.fit(Dataset.from_arrays(engine, features, target)).details
    assert 1 < details["tuned"]["damp"] < 20
    assert len(details["trials"]) <= 8
    assert details["trials"][0]["score"] == min(trial["score"] for trial in details["trials"])
