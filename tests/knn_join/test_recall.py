import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from fewlabel.knn_join import lsh


@pytest.fixture(params=["cells", "lsh"])
def approximate(request):
    return request.param


@pytest.fixture(scope="module")
def rows():
    return np.random.default_rng(0).standard_normal((6000, 12)).astype(np.float32)


def assert_recall_is_met_and_reported(found, truth, asked):
    assert found.share_of(truth) >= asked - 0.01
    assert found.recall == pytest.approx(found.share_of(truth), abs=0.02)


@pytest.mark.parametrize(
    ("metric", "asked", "two_tables"),
    [("euclidean", 0.95, False), ("euclidean", 0.8, True), ("cosine", 0.95, False), ("dot", 0.8, False)],
)
def test_the_recall_is_met_without_probing_everything(join, rows, small_groups, approximate, metric, asked, two_tables):
    sides = rows, (rows[:1500, ::-1] + 0.5 if two_tables else None)
    found = join(*sides, method=approximate, metric=metric, recall=asked, block_rows=4000)
    assert_recall_is_met_and_reported(found, join(*sides, method="exact", metric=metric, block_rows=4000), asked)
    assert found.recall < (1 + asked) / 2 + 0.01


def test_the_recall_is_met_on_text(join, public_data, small_groups, approximate):
    texts = pq.read_table(public_data / "sms_spam.parquet")["text"].to_pylist()[:2200]
    rows = TfidfVectorizer().fit_transform(texts).sorted_indices()
    found = join(rows, method=approximate, metric="cosine", block_rows=2000)
    assert_recall_is_met_and_reported(found, join(rows, method="exact", metric="cosine"), 0.95)


def test_neighbours_of_neighbours_raise_the_recall_of_hashing(join, rows, monkeypatch):
    refined = join(rows, method="lsh", recall=0.01, block_rows=6000).recall
    monkeypatch.setattr(lsh, "_NEIGHBORS_TO_REFINE", 0)
    assert refined > join(rows, method="lsh", recall=0.01, block_rows=6000).recall + 0.03
