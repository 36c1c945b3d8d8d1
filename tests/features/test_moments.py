from dataclasses import astuple
from functools import partial

import numpy as np
import pytest
from scipy import sparse

from fewlabel.features.moments import Moments

WAYS = {
    "full": lambda rows, weights: Moments.of(rows, np.stack([weights, weights * (rows[:, 1] > 0)]), full=True),
    "diagonal": lambda rows, weights: Moments.of(rows, np.stack([weights, weights * (rows[:, 1] > 0)]), full=False),
    "columns": Moments.of_columns,
    "sparse columns": lambda rows, weights: Moments.of_columns(sparse.csr_array(rows), weights),
}


def table(seed):
    random = np.random.default_rng(seed)
    rows = random.integers(-1, 3, (30, 4)) * (random.random((30, 4)) < 0.5) + np.array([1e6, 0, 0, 0])
    return rows, random.random(30) * (random.random(30) < 0.9), random.integers(3, size=30)


def assert_same(found, expected):
    for ours, theirs in zip(astuple(found), astuple(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-8)


@pytest.mark.parametrize("way", WAYS)
def test_moments_are_numpys_weighted_mean_and_covariance(way):
    rows, weights, _ = table(0)
    moments, covariance = WAYS[way](rows, weights), np.cov(rows.T, aweights=weights, ddof=0)
    np.testing.assert_allclose(moments.means[0], np.average(rows, 0, weights))
    np.testing.assert_allclose(
        moments.scatter[0] / moments.mass[0], covariance if way == "full" else np.diag(covariance)
    )


@pytest.mark.parametrize("way", WAYS)
def test_merging_is_associative_and_commutative_and_no_rows_change_nothing(way):
    for rows, weights, part in map(table, range(5)):
        a, b, c, nothing = (WAYS[way](rows[part == p], weights[part == p]) for p in range(4))
        for merged in a.merge(b).merge(c), a.merge(b.merge(c)), nothing.merge(c).merge(b).merge(a).merge(nothing):
            assert_same(merged, WAYS[way](rows, weights))


@pytest.mark.parametrize("way", WAYS)
def test_decay_is_a_factor_on_every_weight_and_distributes_over_merging(way):
    rows, weights, part = table(1)
    of = partial(WAYS[way], rows)
    old, new = of(weights * (part == 0)), of(weights * (part > 0))
    assert_same(old.decayed(0.3).merge(new), of(weights * np.where(part == 0, 0.3, 1)))
    assert_same(old.merge(new).decayed(0.5).decayed(0.2), old.decayed(0.1).merge(new.decayed(0.1)))
    assert_same(old.decayed(0).merge(new), new)


def test_values_that_are_not_finite_count_in_no_column():
    rows, _, part = table(2)
    rows[part == 0, 1], rows[3, 2] = np.nan, np.inf
    merged, finite = (
        Moments.of_finite(rows[part == 0]).merge(Moments.of_finite(rows[part > 0])),
        np.ma.masked_invalid(rows),
    )
    count = finite.count(axis=0)
    assert_same(merged, Moments(count, finite.mean(axis=0).data, count * finite.var(axis=0).data))
