"""The errors that `regress` reports are those on targets that it has not seen."""

import json
import re

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import LeaveOneOut, cross_val_predict

import fewlabel
from fewlabel.blocks import Dataset, LocalEngine
from fewlabel.learners.base import HeldOut
from fewlabel.learners.graph import NearestRegressor
from fewlabel.learners.linear import LeastSquares, least_squares
from fewlabel.pipeline import held_out_errors
from fewlabel.pipeline.error_intervals import errors_of
from fewlabel.pipeline.held_out_errors import on_folds
from fewlabel.validation.residuals import Residuals
from support.tables import vectors


def problem(rows, width, seed=0):
    random = np.random.default_rng(seed)
    features = random.standard_normal((rows, width))
    return features, features.sum(axis=1) / width**0.5 + random.standard_normal(rows)


def regress(features, target, known, **options):
    hidden = np.where(np.arange(len(target)) < known, target, np.nan)
    return fewlabel.regress({"x": vectors(features), "y": hidden}, target="y", **options)


def holds(figure, truth):
    return (figure.low is None or figure.low <= truth) and (figure.high is None or truth <= figure.high)


def test_a_narrow_table_gets_exact_leave_one_out_errors_for_no_further_job(tmp_path):
    features, target = problem(40, 3)
    result = regress(features, target, 40, out=tmp_path / "out")
    errors = cross_val_predict(LinearRegression(), features, target, cv=LeaveOneOut()) - target
    found = json.loads((tmp_path / "out" / "report.json").read_text())["held_out"]
    assert [found["rmse"], found["mae"]] == pytest.approx([np.mean(errors**2) ** 0.5, np.mean(abs(errors))], rel=1e-5)
    assert found["r2"] == pytest.approx(1 - np.mean(errors**2) / target.var(), rel=1e-5)
    assert found["baseline_rmse"] == pytest.approx(target.std() * 40 / 39)
    assert result.report["notes"][0].startswith("Held-out errors")
    assert [job["name"] for job in result.report["jobs"]][-3:] == ["factor the rows", "start LSQR", "write the rows"]


@pytest.mark.parametrize(
    "options", [{"damp": 0}, {"method": "huber"}, {"method": "knn", "k": 1}, {"tune": "damp=0.01,0.1"}], ids=str
)
def test_a_fit_that_memorises_its_rows_is_not_praised_for_it(options):
    features, target = problem(600, 300)
    result = regress(features, target, 100, **options)
    found, errors = result.report["held_out"], result.rows["prediction"].to_numpy()[100:] - target[100:]
    assert result.report["in_sample"]["rmse"] < found["rmse_low"] < np.mean(errors**2) ** 0.5
    assert found["mae_low"] < np.mean(abs(errors)) < found["mae_high"]


def test_ample_rows_of_a_gradient_regression_need_no_further_fit():
    result = regress(*problem(12_000, 3), 12_000, method="sgd")
    found = result.report["held_out"]
    assert (found["method"], found["rows"]) == ("mean leverage", 10_000)
    assert 0.96 < found["rmse_low"] < 1 < found["rmse_high"] < 1.04


def test_a_fit_to_a_sample_leaves_room_for_what_all_rows_teach(monkeypatch):
    monkeypatch.setattr(held_out_errors, "_MOST_ROWS", 500)
    features = np.random.default_rng(0).random((9000, 6))
    target = np.sin(4 * features).sum(axis=1)
    result = regress(features, target, 8000, method="knn")
    found, errors = result.report["held_out"], result.rows["prediction"].to_numpy()[8000:] - target[8000:]
    assert found["rmse_low"] < np.mean(errors**2) ** 0.5 < found["rmse"]
    assert "a fit to 400 rows" in result.report["notes"][2]


@pytest.mark.parametrize("method", ["lsqr", "lasso", "knn"])
def test_too_few_targets_get_no_figure(method):
    result = regress(*problem(20, 2), 3, method=method)
    assert result.report["held_out"] is None
    assert result.report["notes"][0].startswith("Too few rows")


def test_equal_targets_promise_nothing():
    report = regress(problem(60, 2)[0], np.full(60, 7.0), 40).report
    assert [report["held_out"][name] for name in ("rmse_high", "mae_high", "r2_low")] == [None] * 3
    assert report["notes"][0].startswith("All scored targets are equal")


def test_an_exact_fit_has_no_error():
    features = np.exp(2 * problem(200, 2)[0])
    assert regress(features, features @ [1, 2], 200).report["held_out"]["rmse_high"] < 1e-4


@pytest.mark.parametrize("learner", [LeastSquares(), NearestRegressor()], ids=["lsqr", "knn"])
def test_the_intervals_hold_the_true_errors(learner):
    held = []
    for seed in range(30):
        features, target = problem(1500, 10, seed)
        data = Dataset.from_arrays(LocalEngine(), features[:80], target[:80])
        fit = learner.fit_for_scoring(data)
        predicted = fit.model.predict_rows(features).values
        own, true = (Residuals.of(target[at], predicted[at]).measures() for at in (slice(80), slice(80, None)))
        figures = errors_of(fit.held_out or on_folds(learner, data), 80, own)[0]
        held += [holds(figure, true[name]) for name, figure in figures.items()]
    assert np.mean(held) >= 0.92


TARGETS = {
    "normal": lambda random, rows: random.standard_normal(rows),
    "lognormal": lambda random, rows: random.lognormal(0, 1.25, rows),
    "Student's t": lambda random, rows: random.standard_t(2.5, rows),
    "zero-inflated": lambda random, rows: random.lognormal(size=rows) * (random.random(rows) < 0.15),
}


@pytest.mark.parametrize("rows", [30, 300])
@pytest.mark.parametrize("kind", TARGETS)
def test_each_end_that_is_given_holds_however_heavy_the_tail(kind, rows):
    random = np.random.default_rng(0)
    population, held, widths = TARGETS[kind](random, 20_000), [], []
    for target in random.choice(population, (40, rows)):
        left_out = HeldOut("leave-one-out", target, (target.sum() - target) / (rows - 1), np.ones(rows), rows - 1)
        own, true = (Residuals.of(y, np.full(len(y), target.mean())).measures() for y in (target, population))
        figures = errors_of(left_out, rows, own)[0]
        held.append([holds(figures[name], true[name]) for name in ("rmse", "mae")])
        widths.append([(figures[name].high or np.inf) / true[name] for name in ("rmse", "mae")])
    assert np.mean(held, axis=0).min() >= 0.92
    rmse_width, mae_width = np.median(widths, axis=0)
    assert mae_width < 1 + 20 / rows**0.5
    assert kind != "normal" or rmse_width < 1 + 10 / rows**0.5


def test_a_heavy_tail_is_named_and_gets_only_the_ends_that_hold():
    features, target = problem(300, 3)
    report = regress(features, np.exp(target), 300).report
    assert [report["held_out"][name] for name in ("unbounded", "rmse_high", "r2_low")] == ["heavy tail", None, None]
    assert re.search(r"RMSE \S+ \(at least .* MAE \S+ \(\S+ to .* R² \S+ \(at most", report["notes"][0])
    assert "could make RMSE far larger" in report["notes"][1]


def test_a_wild_target_outside_the_scored_sample_is_not_overlooked(monkeypatch):
    monkeypatch.setattr(least_squares, "SCORED_ROWS", 200)
    features, target = problem(20_000, 2)
    target[7] = 1000
    found = regress(features, target, 20_000).report["held_out"]
    assert (found["rmse"] < 2, found["unbounded"]) == (True, "heavy tail")


@pytest.mark.parametrize("order", ["by target", "by a feature", "by spread"])
def test_targets_on_the_first_rows_of_a_sorted_table_bound_no_error(order):
    features, target = problem(1000, 3)
    features[200:] *= 5 if order == "by spread" else 1
    at = np.argsort({"by target": target, "by a feature": features[:, 0], "by spread": np.arange(1000)}[order])
    found = regress(features[at], target[at], 200).report["held_out"]
    assert [found[name] for name in ("unbounded", "rmse_high", "mae_high")] == ["unlike rows", None, None]


@pytest.mark.parametrize(
    ("options", "copies"),
    [({}, 3), ({}, 30), ({"precondition": False}, 3), ({"method": "lasso"}, 3), ({"method": "sgd"}, 3)],
    ids=str,
)
def test_copies_of_rows_neither_weaken_the_damping_nor_flatter_the_errors(options, copies):
    features, target = problem(500, 40)
    at = np.r_[np.tile(np.arange(45), copies), 45:500]
    result = regress(features[at], target[at], 45 * copies, **options)
    found, errors = result.report["held_out"], result.rows["prediction"].to_numpy()[-455:] - target[45:]
    assert np.mean(errors**2) < 1.1 * target.var()
    assert (found["rows"], found["mae_low"] < np.mean(abs(errors)) < found["mae_high"]) == (45, True)
    assert f"Copies of a row were held out together with it: {45 * (copies - 1):,} rows." in result.report["notes"]


@pytest.mark.parametrize("method", ["lsqr", "lasso"])
def test_rows_that_recur_among_those_to_predict_are_no_copies(method):
    product = np.random.default_rng(0).integers(30, size=600)
    result = regress(np.eye(30)[product], product**2.0, 400, method=method)
    np.testing.assert_allclose(result.rows["prediction"].to_numpy(), product**2.0, atol=1)
    assert result.report["held_out"]["mae"] < 1
