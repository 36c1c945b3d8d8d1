from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse, stats
from sklearn import cluster as sklearn_cluster
from sklearn.metrics import adjusted_rand_score

from fewlabel.blocks import Dataset, Units
from fewlabel.errors import InputError
from fewlabel.learners.mixture import GaussianMixture, KMeans
from fewlabel.learners.mixture.gaussians import COVARIANCES


def groups(sizes=(200, 200, 200), width=3, gap=8.0, seed=0):
    group = np.repeat(np.arange(len(sizes)), sizes)
    return np.random.default_rng(seed).standard_normal((len(group), width)) + gap * group[:, None], group


def fitted(learner, engine, features, **settings):
    data = Dataset.from_arrays(engine, features, **settings)
    fit = learner.fit(data)
    return fit, fit.model.predict_rows(features), fit.model.describe([], data.units)


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_a_large_offset_costs_the_variance_no_digits(hostile, covariance):
    features = 1e9 + np.arange(3.0)[:, None]
    _, _, shown = fitted(GaussianMixture(k=1, covariance=covariance), hostile, features, block_rows=2)
    assert np.ravel(shown["covariances"]) == pytest.approx([2 / 3], rel=1e-9)


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_wide_rows_of_tiny_spread_have_finite_densities(engine, covariance):
    features, group = groups((40, 40), width=300)
    _, prediction, _ = fitted(GaussianMixture(k=2, covariance=covariance, restarts=1), engine, 1e-8 * features + 1)
    assert np.isfinite(prediction.extras["log_density"]).all()
    assert adjusted_rand_score(group, prediction.values.argmax(axis=1)) == 1


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_far_groups_and_an_outlier_leave_the_variances_alone(engine, covariance):
    features = np.vstack([groups((500, 500), gap=5000)[0], np.full((1, 3), 1e9)])
    _, prediction, shown = fitted(GaussianMixture(k=3, covariance=covariance), engine, features)
    spread = np.array(shown["covariances"][np.argmax(shown["weights"])])
    np.testing.assert_allclose(np.diag(spread) if spread.ndim == 2 else spread, 1, atol=0.2)
    assert sorted(prediction.values.sum(axis=0)) == pytest.approx([1, 500, 500])


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_one_hot_and_constant_columns_do_not_take_over(engine, covariance):
    features, group = groups(gap=4)
    category = np.eye(3)[np.random.default_rng(1).choice(3, len(group), p=[0.6, 0.39, 0.01])]
    features = np.column_stack([features, category, np.full(len(group), 1e9)])
    _, prediction, _ = fitted(GaussianMixture(k=3, covariance=covariance), engine, features)
    assert adjusted_rand_score(group, prediction.values.argmax(axis=1)) > 0.98


@pytest.mark.parametrize("learner", [GaussianMixture, KMeans])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_too_few_distinct_rows_are_counted_in_the_message(engine, learner, layout):
    features = layout(np.eye(3)[np.r_[np.zeros(20_000, int), 1, 2]])
    with pytest.raises(InputError, match=r"5 clusters.* 3 distinct rows"):
        fitted(learner(k=5), engine, features)
    assert sorted(np.bincount(fitted(learner(k=3), engine, features)[1].values.argmax(axis=1))) == [1, 1, 20_000]


def test_fifty_thousand_columns_are_refused_full_covariances_and_work_by_default(engine):
    group, random = np.arange(60) % 2, np.random.default_rng(0)
    columns = np.column_stack([random.integers(50_000, size=(60, 3)), 100 * group[:, None] + np.arange(4)])
    features = sparse.csr_array(
        (random.uniform(1, 2, 420), (np.repeat(np.arange(60), 7), columns.ravel())), (60, 50_000)
    )
    with pytest.raises(InputError, match="diag"):
        fitted(GaussianMixture(k=2, covariance="full"), engine, features)
    assert not engine.jobs
    assert adjusted_rand_score(group, fitted(GaussianMixture(k=2), engine, features)[1].values.argmax(axis=1)) == 1


def test_density_means_and_covariances_are_in_the_inputs_units(engine):
    original = groups()[0] * [1, 100, 0.01]
    units = Units(original.mean(axis=0), original.std(axis=0))
    scaled = (original - units.shift) / units.scale
    model = GaussianMixture(k=3).fit(replace(Dataset.from_arrays(engine, scaled), units=units)).model
    shown = model.describe([], units)
    density = sum(
        weight * stats.multivariate_normal(mean, covariance).pdf(original)
        for weight, mean, covariance in zip(shown["weights"], shown["means"], shown["covariances"], strict=True)
    )
    np.testing.assert_allclose(model.predict_rows(scaled).extras["log_density"], np.log(density), rtol=1e-6)


@pytest.mark.parametrize("learner", [GaussianMixture, KMeans])
def test_bic_finds_the_number_of_unequal_groups(engine, learner):
    assert fitted(learner(k=range(1, 8)), engine, groups((900, 60, 60, 60))[0])[0].details["k"] == 4


def test_a_group_too_rare_for_a_uniform_sample_gets_its_cluster(hostile):
    features, group = groups((30_000, 30_000, 2), width=2, gap=10)
    features[-2:] += 1000
    _, prediction, _ = fitted(KMeans(k=3), hostile, features)
    assert adjusted_rand_score(group, prediction.values.argmax(axis=1)) == 1
    assert prediction.values[:, prediction.values[-1].argmax()].sum() == pytest.approx(2)


def test_k_means_ends_at_a_fixed_point_as_good_as_scikit_learns(engine):
    features, weight = groups(gap=1.5)[0], np.random.default_rng(0).uniform(0, 2, 600)
    fit, _, shown = fitted(KMeans(k=3, tol=0), engine, features, weight=weight)
    again = sklearn_cluster.KMeans(3, init=np.array(shown["means"])).fit(features, sample_weight=weight)
    np.testing.assert_allclose(shown["means"], again.cluster_centers_, atol=1e-9)
    best = sklearn_cluster.KMeans(3, n_init=3, random_state=0).fit(features, sample_weight=weight)
    assert fit.details["inertia"] == pytest.approx(best.inertia_, rel=1e-3)


@pytest.mark.parametrize("learner", [GaussianMixture, KMeans])
def test_an_update_pools_all_rows_unless_it_is_told_to_forget(hostile, learner):
    first, group = groups((100, 100))
    model, shifted = fitted(learner(k=2), hostile, first)[0].model, first[group == 0] + 1

    def means(**options):
        data = Dataset.from_arrays(hostile, shifted)
        return np.sort(learner(**options).update(model, data).model.describe([], data.units)["means"], axis=0)

    unmoved = first[group == 1].mean(axis=0)
    np.testing.assert_allclose(means(), [shifted.mean(axis=0) - 1 / 2, unmoved])
    np.testing.assert_allclose(means(half_life=100), [shifted.mean(axis=0) - 1 / 3, unmoved])


@pytest.mark.parametrize("k", ["0", "3-2", "many", "2.5", "-1"])
def test_a_wrong_k_is_refused(k):
    with pytest.raises(InputError, match="-k must be"):
        GaussianMixture(k=k)
