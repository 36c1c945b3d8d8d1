import numpy as np
import pytest
from scipy import sparse

from fewlabel.knn_join import distinct_rows, duplicates, row_hashes

ROWS = np.random.default_rng(0).integers(-1, 2, (500, 5)) * np.random.default_rng(1).choice([-1.0, 1.0], (500, 5))


def test_rows_hash_alike_exactly_when_they_are_equal():
    keys = row_hashes(ROWS)
    assert np.signbit(ROWS[ROWS == 0]).any()
    np.testing.assert_array_equal(keys[:, None] == keys, (ROWS[:, None] == ROWS).all(axis=2))


def test_the_hash_ignores_precision_sparsity_and_stored_zeros():
    stored = sparse.csr_array(np.ones(ROWS.shape))
    stored.data[:] = ROWS.ravel()
    for same in (ROWS.astype(np.float32), sparse.csr_array(ROWS), stored):
        np.testing.assert_array_equal(row_hashes(same), row_hashes(ROWS))


@pytest.mark.parametrize("buckets", [2**63, 20])
def test_distinct_rows_are_right_even_if_hashes_collide(form, monkeypatch, buckets):
    monkeypatch.setattr(duplicates, "row_hashes", lambda rows: row_hashes(rows) % np.uint64(buckets))
    first, inverse = distinct_rows(form(ROWS))
    assert first.tolist() == sorted(np.unique(ROWS + 0.0, axis=0, return_index=True)[1])
    np.testing.assert_array_equal(ROWS[first][inverse], ROWS)


def test_no_rows_have_no_distinct_rows(form):
    assert [len(part) for part in distinct_rows(form(ROWS[:0]))] == [0, 0]
