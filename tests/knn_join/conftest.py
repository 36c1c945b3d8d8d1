from dataclasses import dataclass

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from fewlabel.blocks import Dataset, LocalEngine
from fewlabel.knn_join import Search, block_nested_loop, regions


@dataclass
class Lists:
    neighbor: np.ndarray
    distance: np.ndarray
    method: str = "brute force"
    recall: float | None = None

    def share_of(self, truth):
        return (truth.neighbor[:, :, None] == self.neighbor[:, None, :]).any(axis=2).mean()

    def assert_equals(self, truth):
        np.testing.assert_array_equal(self.neighbor, truth.neighbor)
        np.testing.assert_allclose(
            self.distance, truth.distance, rtol=1e-11, atol=1e-14 * truth.distance.max(initial=0)
        )


@pytest.fixture(params=["exact", "spatial", "cells", "lsh", "auto"])
def method(request):
    return request.param


@pytest.fixture(params=["euclidean", "cosine", "dot"])
def metric(request):
    return request.param


@pytest.fixture(params=[np.asarray, sparse.csr_array], ids=["dense", "sparse"])
def form(request):
    return request.param


@pytest.fixture
def small_groups(monkeypatch):
    """Makes a few hundred rows take several groups, as millions do."""
    monkeypatch.setattr(regions, "rows_per_group", lambda join: max(join.reference.rows / 4, 1))
    monkeypatch.setattr(block_nested_loop, "_LEAST_GROUP_ROWS", 1)


@pytest.fixture(scope="session")
def join():
    def run(rows, queries=None, *, engine=None, block_rows=400, **options):
        engine = engine or LocalEngine(partitions=2)
        sides = [
            Dataset.from_arrays(engine, side, block_rows=block_rows) for side in (rows, queries) if side is not None
        ]
        joined = Search(**options).join(*sides)
        blocks = [joined.blocks.open(key) for key in sides[-1].blocks.keys]
        assert np.concatenate([block.address for block in blocks]).tolist() == list(range(sides[-1].rows))
        neighbor, distance = np.vstack([b.neighbor for b in blocks]), np.vstack([b.distance for b in blocks])
        return Lists(neighbor, distance, joined.method, joined.recall)

    return run


@pytest.fixture(scope="session")
def brute_force():
    def run(rows, queries=None, k=10, metric="euclidean"):
        asking = (rows if queries is None else queries).astype(np.float64)
        if metric == "dot":
            apart = -np.einsum("ik,jk->ij", asking, rows.astype(np.float64))
        else:
            apart = np.nan_to_num(cdist(asking, rows, metric), nan=1.0)
        if queries is None:
            np.fill_diagonal(apart, np.inf)
        neighbor = np.argsort(apart, axis=1, kind="stable")[:, : min(k, max(len(rows) - (queries is None), 0))]
        return Lists(neighbor, np.take_along_axis(apart, neighbor, axis=1))

    return run
