import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.linalg import lsqr
from sklearn.linear_model import LinearRegression, Ridge

from fewlabel.blocks import Dataset, LocalEngine, Units
from fewlabel.errors import InputError
from fewlabel.learners.linear import LeastSquares
from support.least_squares import conditioned, fitted, noisy, parameters, reference

both_paths = pytest.mark.parametrize("precondition", [True, False], ids=["with R", "matrix-free"])
both_layouts = pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])


@both_paths
@both_layouts
@pytest.mark.parametrize(("intercept", "damp"), [(True, 0), (True, 3), (False, 0), (False, 3)])
def test_equals_weighted_ridge_on_the_rows_with_a_target(hostile, precondition, layout, intercept, damp):
    features, target = noisy(90, 5)
    features *= [1, 100, 0.01, 1, 1]
    features[:, 3] += 50
    features[np.random.default_rng(1).random(90) < 0.7, 4] = 0
    weight = np.random.default_rng(2).integers(0, 4, 90).astype(float)
    target[30:65] = np.nan
    known = ~np.isnan(target)
    fit = fitted(hostile, layout(features), target, weight, precondition=precondition, intercept=intercept, damp=damp)
    ridge = Ridge(damp**2, fit_intercept=intercept, solver="svd").fit(features[known], target[known], weight[known])
    assert fit.converged
    np.testing.assert_allclose(parameters(fit), reference(ridge), rtol=1e-7)
    residual = np.sqrt(weight[known]) * (ridge.predict(features[known]) - target[known])
    assert fit.details["residual_norm"] == pytest.approx(np.linalg.norm(residual), rel=1e-8)


@given(
    rows=st.integers(1, 30),
    width=st.integers(1, 12),
    rank=st.integers(1, 12),
    block_rows=st.integers(1, 30),
    damp=st.sampled_from([0, 1e-9, 0.5]),
)
def test_any_shape_and_rank_gets_the_shortest_solution(rows, width, rank, block_rows, damp):
    random = np.random.default_rng([rows, width, rank])
    features = (random.integers(-9, 9, (rows, rank)) @ random.integers(-9, 9, (rank, width))).astype(float)
    target = random.standard_normal(rows)
    left, values, right = np.linalg.svd(features - features.mean(axis=0), full_matrices=False)
    kept = values > 1e-9
    expected = right[kept].T @ (values[kept] / (values[kept] ** 2 + damp**2) * (left[:, kept].T @ target))
    fit = fitted(LocalEngine(partitions=1), features, target, block_rows=block_rows, damp=damp)
    np.testing.assert_allclose(fit.model.coefficients, expected, atol=1e-10)
    assert fit.details["rank"] == kept.sum()


@pytest.mark.parametrize("noise", [0, 1e-6])
def test_condition_1e7_takes_at_most_three_jobs_and_is_as_accurate_as_qr(hostile, noise):
    features, truth = conditioned(2000, 30, 1e7)
    # A residual at right angles to the columns leaves the solution known.
    orthonormal, upper = np.linalg.qr(features)
    residual = np.random.default_rng(1).standard_normal(2000) * noise * 1e-3
    target = features @ truth + residual - orthonormal @ (orthonormal.T @ residual)
    fit = fitted(hostile, features, target, block_rows=300, intercept=False)
    by_qr = np.linalg.solve(upper, orthonormal.T @ target)
    assert fit.converged
    assert len(hostile.jobs) <= 3
    assert np.linalg.norm(fit.model.coefficients - truth) < max(30 * np.linalg.norm(by_qr - truth), 1e-9)
    assert fit.details["condition_estimate"] == pytest.approx(
        np.linalg.cond(features / np.linalg.norm(features, axis=0)), rel=0.2
    )


def test_a_well_conditioned_fit_takes_two_jobs(engine):
    fit = fitted(engine, *noisy(90, 5))
    assert [job.name for job in engine.jobs] == ["factor the rows", "start LSQR"]
    assert (fit.iterations, fit.converged) == (1, True)


def test_directions_just_above_rounding_are_kept(engine):
    features, truth = conditioned(1000, 20, 1e12)
    fit = fitted(engine, features, features @ truth, block_rows=300, intercept=False)
    assert fit.details["rank"] == 20
    np.testing.assert_allclose(fit.model.coefficients, truth, atol=1e-3)


@pytest.mark.parametrize("damp", [0, 2])
@pytest.mark.parametrize("steps", range(1, 6))
def test_plain_iterates_are_scipys_at_one_job_each(hostile, steps, damp):
    features, target = noisy(90, 20)
    plain = {"precondition": False, "scale_columns": False, "intercept": False}
    fit = fitted(hostile, features, target, max_iter=steps, damp=damp, **plain)
    x, *_, condition, _, _, _ = lsqr(features, target, damp=damp, iter_lim=steps, atol=0, btol=0)
    np.testing.assert_allclose(fit.model.coefficients, x, rtol=1e-10)
    assert fit.details["residual_norm"] == pytest.approx(np.linalg.norm(features @ x - target), rel=1e-10)
    assert fit.details["condition_estimate"] == pytest.approx(condition, rel=1e-10)
    assert [job.name for job in hostile.jobs] == ["measure the columns", "start LSQR"] + ["LSQR step"] * steps


@both_paths
def test_damped_fit_from_an_earlier_solution_equals_the_fit_from_zero(engine, precondition):
    features, target = noisy(200, 40)
    features[:, 0] = 7
    data = Dataset.from_arrays(engine, features, target)
    learner = LeastSquares(damp=5, precondition=precondition)
    cold = learner.fit(data)
    earlier = fitted(engine, *noisy(100, 40, seed=5)).model
    np.testing.assert_allclose(parameters(learner.fit(data, start=earlier)), parameters(cold), atol=1e-7)
    np.testing.assert_allclose(parameters(cold), reference(Ridge(25).fit(features, target)), atol=1e-7)


def test_a_good_start_saves_steps(engine):
    data = Dataset.from_arrays(engine, *noisy(200, 40))
    learner = LeastSquares(precondition=False)
    cold = learner.fit(data)
    assert learner.fit(data, start=cold.model).iterations < cold.iterations / 4


def test_a_fit_cut_short_says_so(engine):
    fit = fitted(engine, *noisy(90, 20), precondition=False, max_iter=2)
    assert (fit.converged, fit.iterations, fit.details["stop_reason"]) == (False, 2, "iterations")
    assert "--max-iter" in fit.notes[0]
    assert "not converged" in fit.notes[1]


@both_paths
@both_layouts
@pytest.mark.parametrize("damp", [0, 1e-8])
def test_identical_columns_get_equal_coefficients(hostile, precondition, layout, damp):
    features, target = noisy(90, 3)
    fit = fitted(hostile, layout(features[:, [0, 0, 1, 2]]), target, precondition=precondition, damp=damp)
    alone = LinearRegression().fit(features, target).coef_
    np.testing.assert_allclose(fit.model.coefficients, alone[[0, 0, 1, 2]] / [2, 2, 1, 1], rtol=1e-8)


@both_paths
@both_layouts
def test_every_level_of_a_category_beside_a_timestamp_and_constants(engine, precondition, layout):
    random = np.random.default_rng(0)
    level, seconds, tiny = random.integers(4, size=5000), random.integers(100, size=5000), random.random(5000)
    target = level + 0.5 * seconds + tiny + random.standard_normal(5000)
    plain = np.column_stack([np.eye(4)[level], seconds, tiny])
    awkward = np.column_stack([plain * [1, 1, 1, 1, 1, 1e-12] + [0, 0, 0, 0, 1.7e9, 0], np.full((5000, 2), [0.1, 0])])
    fit = fitted(engine, layout(awkward), target, block_rows=1500, precondition=precondition)
    expected = LinearRegression().fit(plain, target)
    found = fit.model.coefficients
    np.testing.assert_allclose(found[4:], [*expected.coef_[4:] * [1, 1e12], 0, 0], rtol=1e-9)
    np.testing.assert_allclose(found[:4], expected.coef_[:4], atol=1e-9 if precondition else 0.1)
    np.testing.assert_allclose(fit.model.predict_rows(layout(awkward)).values, expected.predict(plain), atol=1e-5)


@both_paths
@pytest.mark.parametrize("intercept", [True, False])
def test_scaling_the_features_changes_nothing_in_the_inputs_units(engine, precondition, intercept):
    features, target = noisy(90, 3)
    units = Units(shift=np.array([5.0, -1.0, 0.0]), scale=np.array([10.0, 0.1, 2.0]))
    data = Dataset.from_arrays(engine, (features - units.shift) / units.scale, target)
    learner = LeastSquares(damp=4, intercept=intercept, precondition=precondition)
    shown = learner.fit(data.with_blocks(data.blocks, units=units)).model.describe("abc", units)
    expected = Ridge(16, fit_intercept=intercept).fit(features, target)
    np.testing.assert_allclose([*shown["coefficients"], shown["intercept"]], reference(expected), rtol=1e-8)


@both_paths
def test_float32_rows_are_solved_in_float64(engine, precondition):
    features, target = noisy(500, 4)
    features = (features + 1000).astype(np.float32)
    expected = LinearRegression().fit(features.astype(float), target)
    np.testing.assert_allclose(
        parameters(fitted(engine, features, target, precondition=precondition)), reference(expected), rtol=1e-9
    )


@both_paths
@pytest.mark.parametrize(
    ("features", "target"), [([[1.0], [2.0], [4.0]], [3.0] * 3), ([[1.0]] * 2, [2.0, 4.0]), ([[5.0]], [3.0])]
)
def test_with_nothing_to_explain_the_model_is_the_mean(engine, precondition, features, target):
    fit = fitted(engine, np.array(features), np.array(target), precondition=precondition)
    assert fit.converged
    np.testing.assert_allclose(parameters(fit), [0, 3], atol=1e-14)


def test_wide_sparse_rows_stay_matrix_free(engine):
    random = np.random.default_rng(0)
    places = np.repeat(np.arange(20_000), 5), random.integers(5000, size=100_000)
    features = sparse.csr_array((random.standard_normal(100_000), places))
    target = random.standard_normal(20_000)
    fit = fitted(engine, features, target, block_rows=8000, damp=1, intercept=False)
    assert fit.converged
    assert not fit.details["preconditioned"]
    expected = lsqr(features, target, damp=1, atol=1e-13, btol=1e-13)[0]
    np.testing.assert_allclose(fit.model.coefficients, expected, atol=1e-7)


def test_too_few_rows_for_a_stated_damping_of_zero_are_pointed_out(engine):
    assert "--damp 0" in fitted(engine, *noisy(5, 9), damp=0).notes[-1]
    assert len(fitted(engine, *noisy(50, 9)).notes) == 1


@both_paths
def test_a_fit_leaves_nothing_in_scratch_but_the_data(hostile, tmp_path, precondition):
    features, target = noisy(90, 3)
    fitted(hostile, features + 100, target, precondition=precondition)
    assert [folder.name for folder in (tmp_path / "scratch").iterdir()] == ["blocks-0"]


@both_paths
@pytest.mark.parametrize(
    ("size", "target", "weight", "message"),
    [
        (1, [np.nan, np.nan], None, "No row has both"),
        (1, [1, np.nan], [0, 1], "No row has both"),
        (1, [1, 2], [1, -1], "Row 2 has the weight -1"),
        (1, [1, 2], [np.nan, 1], "Row 1 has the weight nan"),
        (1e200, [1, 2], None, "too large"),
        (1, [1, np.inf], None, "too large"),
    ],
)
def test_unusable_rows_are_refused(hostile, precondition, size, target, weight, message):
    features, weight = np.array([[1.0], [2.0]]) * size, weight and np.array(weight, float)
    with pytest.raises(InputError, match=message):
        fitted(hostile, features, np.array(target, float), weight, precondition=precondition)
