"""The errors that `regress` reports are those on targets that it has not seen."""

import json

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import LeaveOneOut, cross_val_predict

import fewlabel
from fewlabel.blocks import Dataset, LocalEngine
from fewlabel.learners.graph import NearestRegressor
from fewlabel.learners.linear import LeastSquares
from fewlabel.pipeline import held_out_errors
from fewlabel.pipeline.held_out_errors import errors_of, on_folds
from fewlabel.validation.residuals import Residuals
from support.tables import vectors


def problem(rows, width, seed=0):
    random = np.random.default_rng(seed)
    features = random.standard_normal((rows, width))
    return features, features.sum(axis=1) / width**0.5 + random.standard_normal(rows)


def regress(features, target, known, **options):
    hidden = np.where(np.arange(len(target)) < known, target, np.nan)
    return fewlabel.regress({"x": vectors(features), "y": hidden}, target="y", **options)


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
    assert result.report["in_sample"]["rmse"] < found["rmse_low"] < np.mean(errors**2) ** 0.5 < found["rmse_high"]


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


def test_a_constant_target_has_no_error():
    found = regress(problem(30, 2)[0], np.full(30, 7.0), 20).report["held_out"]
    assert [found[name] for name in ("rmse_high", "mae_high", "r2_low")] == pytest.approx([0, 0, 1], abs=1e-9)


@pytest.mark.parametrize("learner", [LeastSquares(), NearestRegressor()], ids=["lsqr", "knn"])
def test_the_intervals_hold_the_true_errors(learner):
    held = []
    for seed in range(30):
        features, target = problem(1500, 10, seed)
        data = Dataset.from_arrays(LocalEngine(), features[:80], target[:80])
        fit = learner.fit_for_scoring(data)
        predicted = fit.model.predict_rows(features).values
        own, true = (Residuals.of(target[at], predicted[at]).measures() for at in (slice(80), slice(80, None)))
        figures = errors_of(fit.held_out or on_folds(learner, data), 80, own)
        held += [figure.low < true[name] < figure.high for name, figure in figures.items()]
        assert figures["rmse"].high < 2 * figures["rmse"].low
    assert np.mean(held) >= 0.9
