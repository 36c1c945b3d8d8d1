from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, sparse, special
from sklearn import linear_model

from fewlabel.blocks import Units
from fewlabel.learners.margin import Huber, Lasso, SGDRegressor
from fewlabel.learners.mlp import MLPRegressor

LEARNERS = [SGDRegressor(), Lasso(), Huber(), MLPRegressor(hidden=16)]
every_learner = pytest.mark.parametrize("learner", LEARNERS, ids=lambda learner: type(learner).__name__)
here_and_by_jobs = pytest.mark.parametrize(("rows", "layout"), [(300, np.asarray), (1200, sparse.csr_array)])
pytestmark = pytest.mark.usefixtures("by_jobs")
TRUE = np.array([2, -0.03, 500, 0, 0, 0])


def problem(rows, seed=0):
    random = np.random.default_rng(seed)
    features = (random.standard_normal((rows, 6)) + random.standard_normal((rows, 1)) + 3) * [1, 100, 0.01, 1, 5, 1]
    return features, features @ TRUE + 7 + random.standard_normal(rows), random.uniform(0.5, 2, rows)


@here_and_by_jobs
@pytest.mark.parametrize(("intercept", "damp"), [(True, 0), (False, 0), (True, 0.5)])
def test_least_squares_equals_ridge_in_the_inputs_units(rows, layout, intercept, damp, dataset, line, hostile):
    features, target, weight = problem(rows)
    units = Units(features.mean(axis=0), features.std(axis=0))
    data = dataset(layout((features - units.shift) / units.scale), target, weight, engine=hostile, block_rows=500)
    coefficients, constant = line(
        SGDRegressor(intercept=intercept, damp=damp).fit(replace(data, units=units)).model, units
    )
    best = linear_model.Ridge(damp**2, fit_intercept=intercept, solver="svd").fit(features, target, weight)
    assert coefficients == pytest.approx(best.coef_, rel=1e-6)
    assert constant == pytest.approx(best.intercept_, abs=1e-6)


@here_and_by_jobs
def test_the_lasso_equals_scikit_learns_with_the_same_zeros(rows, layout, dataset, line, hostile):
    features, target, weight = problem(rows)
    model = Lasso(penalty=0.3).fit(dataset(layout(features), target, weight, engine=hostile, block_rows=500)).model
    deviations = np.sqrt(np.cov(features.T, aweights=weight, ddof=0).diagonal())
    best = linear_model.Lasso(0.3, tol=1e-10).fit(features / deviations, target, weight)
    assert line(model)[0] * deviations == pytest.approx(best.coef_, abs=2e-3)
    assert ((line(model)[0] == 0) == (best.coef_ == 0)).all()
    assert (best.coef_ == 0).any()


@pytest.mark.parametrize(("rows", "width"), [(100, 200), (1500, 1100)])
def test_the_default_lasso_finds_the_few_features_that_matter(rows, width, dataset, line):
    random = np.random.default_rng(0)
    features = random.standard_normal((rows, width))
    fit = Lasso().fit(dataset(features, 1e6 * (features[:, :3] @ [5, -4, 3] + random.standard_normal(rows))))
    coefficients = line(fit.model)[0] / 1e6
    assert fit.converged
    assert coefficients[:3] == pytest.approx([5, -4, 3], abs=0.7)
    assert np.count_nonzero(coefficients) < 25


@here_and_by_jobs
def test_huber_minimises_its_loss_and_shrugs_off_wild_targets(rows, layout, dataset, line, hostile):
    features, target, weight = problem(rows)
    target[::10] += 1e4
    fit = Huber().fit(dataset(layout(features), target, weight, engine=hostile, block_rows=500))
    found, centered = np.append(*line(fit.model)), np.column_stack([features, np.ones(rows)])

    def loss(parameters):
        return special.huber(fit.details["threshold"], centered @ parameters - target) @ weight

    assert loss(found) == pytest.approx(optimize.minimize(loss, found).fun, rel=1e-7)
    assert found[:3] == pytest.approx(TRUE[:3], rel=0.1)
    assert 1 < fit.details["threshold"] < 2


@pytest.mark.parametrize("learner", [SGDRegressor(damp=0.1), SGDRegressor(intercept=False), Lasso(penalty=0.3)])
def test_updating_a_squared_loss_equals_refitting(learner, dataset, line):
    features, target, weight = problem(390)
    model = learner.fit(dataset(features[:1], target[:1], weight[:1])).model
    for at in (slice(1, 4), slice(4, 4), slice(4, 200), slice(200, None)):
        model = learner.update(model, dataset(features[at], target[at], weight[at])).model
    refitted = learner.fit(dataset(features, target, weight)).model
    assert model.predict_rows(features).values == pytest.approx(refitted.predict_rows(features).values, abs=5e-3)


def test_a_half_life_equals_weighing_earlier_rows_less(dataset, line):
    (features, target, _), learner = problem(1300), SGDRegressor(half_life=500)
    model = learner.fit(dataset(features[:300], target[:300])).model
    model = learner.update(model, dataset(features[300:], -target[300:])).model
    sign, weight = np.repeat([1, -1], [300, 1000]), np.repeat([0.25, 1], [300, 1000])
    assert line(model)[0] == pytest.approx(linear_model.LinearRegression().fit(features, sign * target, weight).coef_)


@every_learner
def test_updates_from_a_single_row_reach_the_noise(learner, dataset):
    features, target, _ = problem(2000)
    target = 1e3 * target + 1e9
    model = learner.fit(dataset(features[:1], target[:1])).model
    model = learner.update(model, dataset(features[:9], np.full(9, np.nan))).model
    for start in range(1, 2000, 200):
        model = learner.update(model, dataset(features[start : start + 200], target[start : start + 200])).model
    assert np.sqrt(np.mean((model.predict_rows(features).values - target) ** 2)) < 1.25e3


@every_learner
@pytest.mark.parametrize("rows", [50, 600])
def test_a_constant_target_and_constant_features_are_harmless(learner, rows, dataset):
    features = np.column_stack([problem(rows)[0], np.full(rows, 0.1), np.zeros(rows)])
    assert learner.fit(dataset(features, np.full(rows, 4.2))).model.predict_rows(features).values == pytest.approx(4.2)


@pytest.mark.parametrize("learner", LEARNERS[:3])
def test_an_exact_line_is_found_though_two_columns_are_identical(learner, dataset, line):
    features = problem(100)[0][:, [0, 0, 1]]
    fit = learner.fit(dataset(features, features @ [1, 1, 0.01] + 3))
    assert fit.converged
    assert line(fit.model)[0] == pytest.approx([1, 1, 0.01], rel=1e-3)


@pytest.mark.parametrize("rows", [400, 1500])
def test_the_network_fits_a_curve_and_heeds_weights(rows, dataset):
    features = np.random.default_rng(0).uniform(-2, 2, (rows, 2))
    curve, is_noise = features[:, 0] ** 2 + np.sin(2 * features[:, 1]), np.arange(rows) % 4 == 0
    fit = MLPRegressor(max_iter=8).fit(
        dataset(features, curve + 3 * is_noise, np.where(is_noise, 1e-4, 1), block_rows=800)
    )
    assert np.sqrt(np.mean((fit.model.predict_rows(features).values - curve) ** 2)) < 0.2


def test_a_sample_that_can_be_fitted_exactly_does_not_hide_the_noise(dataset):
    random = np.random.default_rng(0)
    features = sparse.csr_array(1.0 * (random.random((1500, 1100)) < 0.02))
    fit = Huber(max_iter=2).fit(dataset(features, random.standard_normal(1500)))
    assert fit.details["threshold"] > 1


@pytest.mark.parametrize("usual", [0, 40])
@pytest.mark.parametrize("first", [500, 50], ids=["batch", "streamed"])
def test_huber_learns_a_target_that_mostly_has_one_value(usual, first, dataset):
    random = np.random.default_rng(0)
    features = random.standard_normal((3000, 3))
    target = usual + np.maximum(features[:, 0] + 0.5 * random.standard_normal(3000) - 1.2, 0)
    model = Huber().fit(dataset(features[:first], target[:first])).model
    for start in range(first, 500, 25):
        model = Huber().update(model, dataset(features[start : start + 25], target[start : start + 25])).model
    peer = linear_model.LinearRegression().fit(features[:500], target[:500]).score(features, target)
    assert 1 - np.mean((model.predict_rows(features).values - target) ** 2) / target.var() > 0.7 * peer > 0.15
