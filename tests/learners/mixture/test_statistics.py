from dataclasses import astuple
from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from fewlabel.features.moments import Moments
from fewlabel.learners.mixture.extent import Extent
from fewlabel.learners.mixture.multinomials import Counts

STATISTICS = {
    "full": lambda features, memberships: Moments.of(features, memberships, full=True),
    "diagonal": lambda features, memberships: Moments.of(features, memberships, full=False),
    "counts": Counts.of,
    "extent": lambda features, memberships: Extent.of(features),
}


@pytest.mark.parametrize("name", STATISTICS)
@given(seed=st.integers(0, 1000), is_sparse=st.booleans())
def test_statistics_of_any_split_merge_to_those_of_the_whole(name, seed, is_sparse):
    random = np.random.default_rng(seed)
    features = random.integers(-1, 3, (12, 5)) * (random.random((12, 5)) < 0.3) + np.array([0, 0, 0, 0, 7.0])
    memberships, part = random.random((3, 12)), random.integers(6, size=12)
    layout = sparse.csr_array if is_sparse else np.asarray
    parts = [STATISTICS[name](layout(features[part == p]), memberships[:, part == p]) for p in random.permutation(6)]
    merged = reduce(lambda a, b: a.merge(b) if random.random() < 0.5 else b.merge(a), parts)
    for found, whole in zip(astuple(merged), astuple(STATISTICS[name](features, memberships)), strict=True):
        np.testing.assert_allclose(found, whole, atol=1e-10)
