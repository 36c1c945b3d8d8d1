import numpy as np
import pytest
from scipy import sparse
from sklearn.decomposition import PCA

from fewlabel.blocks import Dataset
from fewlabel.features.pca import principal_axes


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("width", "jobs"), [(12, 1), (1030, 6)])
def test_axes_and_coordinates_are_scikit_learns(hostile, layout, width, jobs):
    random = np.random.default_rng(0)
    features = random.standard_normal((60, 3)) * [9, 5, 3] @ random.standard_normal((3, width))
    features += random.standard_normal(features.shape) + 20
    features[:, 1], features[:, 2] = 0, 7
    data = Dataset.from_arrays(hostile, layout(features), block_rows=35)
    projection = principal_axes(data, 3)
    assert len(hostile.jobs) == jobs
    peer = PCA(3, svd_solver="full").fit(features)
    signs = np.sign((projection.directions() * peer.components_).sum(axis=1))
    np.testing.assert_allclose(projection.variances, peer.explained_variance_ * 59 / 60)
    projected = np.concatenate(projection.project(data).blocks.collect("fetch", lambda rows: rows.features))
    np.testing.assert_allclose(projected * signs, peer.transform(features), atol=1e-6)


def test_a_large_offset_changes_nothing(engine):
    features = np.random.default_rng(0).integers(9, size=(100, 4)) * np.array([1.0, 2, 3, 4])
    near, far = (principal_axes(Dataset.from_arrays(engine, features + by, block_rows=30), 2) for by in (0, 1e9))
    np.testing.assert_allclose(far.transform(features + 1e9), near.transform(features), atol=1e-5)


def test_identical_rows_get_one_axis_without_variance(engine):
    projection = principal_axes(Dataset.from_arrays(engine, np.ones((5, 3))), 2)
    assert projection.transform(np.ones((2, 3))).tolist() == [[0], [0]]
