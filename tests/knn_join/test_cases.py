"""Inputs on which other libraries fail, for every method."""

import numpy as np
import pytest

from fewlabel.blocks import LocalEngine
from fewlabel.errors import InputError
from fewlabel.knn_join.scan import Scanner


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def test_large_float32_values_keep_their_small_differences(join, method, form):
    rows = np.array([[20000], [20001], [20003]], np.float32)
    assert join(form(rows), k=1, method=method).distance.ravel().tolist() == [1, 1, 2]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_two_far_groups_match_brute_force_in_float64(join, brute_force, method, form, dtype):
    rows = (normal(600, 8) + 5000 * (np.arange(600) % 2)[:, None]).astype(dtype)
    join(form(rows), method=method, recall=1).assert_equals(brute_force(rows))


def test_duplicates_are_each_others_neighbours_and_ties_go_to_the_smaller_address(join, method, form, small_groups):
    found = join(form(np.array([[1.0, 2], [1, 2], [1, 2], [4, 6]])), k=2, method=method, block_rows=2)
    assert found.neighbor.tolist() == [[1, 2], [0, 2], [0, 1], [0, 1]]
    assert found.distance.tolist() == [[0, 0], [0, 0], [0, 0], [5, 5]]


@pytest.mark.parametrize("count", [0, 1, 4])
def test_few_rows_get_as_many_neighbours_as_there_are(join, brute_force, method, small_groups, count):
    rows, queries = normal(count, 3), normal(2, 3, seed=1)
    assert join(rows, method=method).neighbor.shape == (count, max(count - 1, 0))
    join(rows, method=method).assert_equals(brute_force(rows))
    join(rows, queries, method=method).assert_equals(brute_force(rows, queries))
    join(queries, rows, method=method).assert_equals(brute_force(queries, rows))


def test_a_query_far_from_every_bucket_still_gets_k_neighbours(join, method, small_groups):
    rows = normal(1500, 12)
    queries = np.vstack([np.full(12, 1e6), -1e6 * np.eye(12), rows[:50]])
    found = join(rows, queries, method=method, recall=0.1)
    assert all(len(set(neighbors)) == 10 for neighbors in found.neighbor.tolist())
    np.testing.assert_allclose(found.distance, np.linalg.norm(queries[:, None] - rows[found.neighbor], axis=2))


def test_half_of_all_rows_being_identical_adds_no_work_and_no_large_task(join, method, small_groups, monkeypatch):
    scan, scans = Scanner.scan, []

    def counted(self, queries, probes, found, rows, members, back=None):
        scans.append((int(probes.sizes @ members.sizes), len(rows)))
        scan(self, queries, probes, found, rows, members, back)

    def cost(rows):
        scans.clear()
        found = join(rows, method=method, engine=(engine := LocalEngine(partitions=2)), block_rows=1000)
        pairs, group_rows = zip(*scans, strict=True)
        return found, np.array([sum(pairs), max(group_rows), sum(job.shuffled_bytes for job in engine.jobs)])

    monkeypatch.setattr(Scanner, "scan", counted)
    rows = normal(4000, 6)
    _, of_distinct = cost(rows)
    rows[::2] = rows[0]
    found, of_duplicates = cost(rows)
    assert (of_duplicates <= of_distinct).all()
    assert (found.neighbor[20::2] == np.arange(0, 20, 2)).all()
    assert found.neighbor[2].tolist() == [0, *range(4, 22, 2)]
    assert not found.distance[::2].any()


def test_a_row_of_zeros_is_at_cosine_distance_one_from_every_row(join, brute_force, method, form, small_groups):
    rows = normal(300, 40)
    rows[[3, 200]] = 0
    found = join(form(rows), k=299, method=method, metric="cosine")
    assert (found.distance[[3, 200]] == 1).all()
    assert (found.distance[np.isin(found.neighbor, [3, 200])] == 1).all()
    found.assert_equals(brute_force(rows, k=299, metric="cosine"))


@pytest.mark.parametrize("value", [np.inf, np.nan, -1e200])
def test_a_value_that_has_no_distance_is_refused_by_row(join, method, form, value):
    rows = normal(500, 3)
    rows[437, 1] = value
    with pytest.raises(InputError, match="Row 437 "):
        join(form(rows), method=method)


def test_queries_of_another_width_are_refused(join, method):
    with pytest.raises(InputError, match="queries have 2 features and the rows to search have 3"):
        join(normal(5, 3), normal(5, 2), method=method)
