import numpy as np
import pytest
from scipy import sparse
from scipy.linalg import hadamard
from sklearn.linear_model import LinearRegression, Ridge

from fewlabel.blocks import Dataset
from fewlabel.errors import InputError
from fewlabel.learners.linear import LeastSquares
from support.least_squares import conditioned, fitted, noisy, parameters, reference


def in_batches(engine, features, target, cuts, weight=None, **options):
    learner, fit = LeastSquares(**options), None
    for at in np.split(np.arange(len(target)), cuts):
        batch = Dataset.from_arrays(engine, features[at], target[at], None if weight is None else weight[at])
        fit = learner.update(fit.model, batch) if fit else learner.fit(batch)
    return fit


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("damp", "intercept", "half_life"), [(0, True, None), (2, False, None), (2, True, 25)])
def test_updating_equals_refitting_whatever_the_batches(hostile, layout, damp, intercept, half_life):
    features, target = noisy(120, 6)
    features[:50, 0] = 0
    target[20:30] = np.nan
    weight, known = np.linspace(1, 3, 120), ~np.isnan(target)
    options = {"damp": damp, "intercept": intercept, "half_life": half_life}
    fit = in_batches(hostile, layout(features), target, [2, 3, 20, 30, 30, 70], weight, **options)
    aged = weight * 0.5 ** (np.arange(120)[::-1] / (half_life or np.inf))
    expected = reference(Ridge(damp**2, fit_intercept=intercept).fit(features[known], target[known], aged[known]))
    np.testing.assert_allclose(parameters(fit), expected, rtol=1e-10)
    at_once = fitted(hostile, layout(features), target, weight, **options)
    np.testing.assert_allclose(parameters(at_once), expected, rtol=1e-10)


def test_updates_keep_the_accuracy_of_qr_at_one_job_each(engine):
    features, truth = conditioned(1000, 10, 1e7)
    fit = in_batches(engine, features, features @ truth, np.arange(100, 1000, 100))
    np.testing.assert_allclose(fit.model.coefficients, truth, atol=1e-8)
    assert len(engine.jobs) == 2 + 9


@pytest.mark.parametrize("precondition", [True, False])
def test_a_half_life_follows_a_change(engine, precondition):
    features, target = noisy(2000, 3)
    target[1000:] *= -1
    fit = in_batches(engine, features, target, np.arange(100, 2000, 100), half_life=100, precondition=precondition)
    recent = LinearRegression().fit(features[1700:], target[1700:])
    np.testing.assert_allclose(parameters(fit), reference(recent), atol=0.05)


@pytest.mark.parametrize("precondition", [True, False])
def test_a_category_that_stops_appearing_never_gets_a_wild_coefficient(engine, precondition):
    random = np.random.default_rng(0)
    learner, model = LeastSquares(half_life=40, precondition=precondition), None
    for batch in range(70):
        level = random.integers(3 if batch < 2 else 2, size=100)
        data = Dataset.from_arrays(engine, np.eye(3)[level], level + 0.1 * random.standard_normal(100))
        model = (learner.update(model, data) if model else learner.fit(data)).model
        predicted = model.predict_rows(np.eye(3)).values
        np.testing.assert_allclose(predicted[:2], [0, 1], atol=0.1)
        assert 0 < predicted[2] < 2.5
    assert model.coefficients[2] == 0


@pytest.mark.parametrize(("intercept", "damp"), [(True, 0), (True, 3), (False, 3)])
def test_without_r_updating_equals_refitting_if_earlier_columns_were_uncorrelated(hostile, intercept, damp):
    features, target = noisy(40, 6)
    features[:16] = hadamard(16)[:, 1:7] * np.arange(1, 7) + 3 * intercept
    fit = in_batches(hostile, features, target, [16], precondition=False, intercept=intercept, damp=damp)
    expected = Ridge(damp**2, fit_intercept=intercept).fit(features, target)
    np.testing.assert_allclose(parameters(fit), reference(expected), rtol=1e-7)
    assert "approximates" in fit.notes[-1]


def test_without_r_a_small_batch_does_not_erase_earlier_rows(engine):
    features, target = noisy(1010, 50)
    target[1000:] += 5
    fit = in_batches(engine, features, target, [1000], precondition=False)
    np.testing.assert_allclose(parameters(fit), reference(LinearRegression().fit(features, target)), atol=0.02)


def test_a_model_of_another_width_is_refused(engine):
    model = fitted(engine, *noisy(20, 3)).model
    with pytest.raises(InputError, match="3 features and these rows have 4"):
        LeastSquares().update(model, Dataset.from_arrays(engine, *noisy(20, 4)))
