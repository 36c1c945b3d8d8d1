from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from fewlabel.blocks import Blocks, Dataset, LocalEngine, Rows
from fewlabel.errors import InputError
from fewlabel.knn_join import Search, groups


def gappy(count, seed=0):
    """Rows with zeros and with duplicates."""
    random = np.random.default_rng(seed)
    rows = random.standard_normal((count, 7))
    rows[:, 2:] *= random.random((count, 5)) < 0.7
    rows[random.integers(count, size=count // 8)] = rows[1]
    return rows


@pytest.mark.parametrize("method", ["exact", "spatial", "cells", "lsh"])
@pytest.mark.parametrize("queries", [None, gappy(150, seed=1)], ids=["self", "queries"])
def test_at_full_recall_every_method_matches_brute_force(
    join, brute_force, small_groups, method, metric, form, queries
):
    rows = gappy(500)
    found = join(form(rows), None if queries is None else form(queries), method=method, metric=metric, recall=1)
    found.assert_equals(brute_force(rows, queries, metric=metric))
    assert found.recall == (None if method in ("exact", "spatial") else 1)


@pytest.mark.parametrize("method", ["exact", "spatial", "cells", "lsh"])
@pytest.mark.parametrize(
    ("form", "queries"),
    [(np.asarray, None), (sparse.csr_array, gappy(500, seed=1))],
    ids=["dense self", "sparse queries"],
)
def test_the_answer_is_the_same_on_a_hostile_engine_and_on_one_core(join, hostile, small_groups, method, form, queries):
    sides, options = (form(gappy(2400)), queries), {"method": method, "recall": 0.8, "block_rows": 900}
    found, alone = join(*sides, engine=hostile, **options), join(*sides, engine=LocalEngine(partitions=1), **options)
    np.testing.assert_array_equal(found.neighbor, alone.neighbor)
    np.testing.assert_array_equal(found.distance, alone.distance)
    assert found.recall == alone.recall


@pytest.mark.parametrize("partitions", [1, 2, 5])
def test_the_nested_loop_pairs_all_tiles_of_all_groups_in_two_jobs(join, brute_force, small_groups, partitions):
    rows = np.zeros((700, 1024))  # wide rows get small tiles
    rows[:, :7] = gappy(700)
    engine = LocalEngine(partitions=partitions)
    join(rows, method="exact", engine=engine).assert_equals(brute_force(rows[:, :7]))
    assert len(engine.jobs) == 2


def test_tables_too_large_for_a_task_are_cut_on_both_sides(join, brute_force, method, monkeypatch):
    monkeypatch.setattr(groups, "TASK_BYTES", 200_000)
    rows, queries = gappy(500), gappy(400, seed=1)
    join(rows, queries, method=method, recall=1).assert_equals(brute_force(rows, queries))


@given(
    seed=st.integers(0, 99),
    width=st.integers(1, 5),
    k=st.integers(1, 30),
    scale=st.sampled_from([2.0**-80, 1.0, 2.0**70]),
    offset=st.sampled_from([0, 2**20]),
    method=st.sampled_from(["exact", "spatial"]),
    metric=st.sampled_from(["euclidean", "dot"]),
)
def test_ties_on_a_grid_are_broken_by_address_at_any_scale(
    join, brute_force, seed, width, k, scale, offset, method, metric
):
    rows = ((np.random.default_rng(seed).integers(-4, 5, (400, width)) + offset) * scale).astype(np.float32)
    join(rows, k=k, method=method, metric=metric).assert_equals(brute_force(rows, k=k, metric=metric))


def test_differences_below_float32s_precision_still_order_the_neighbours(join, brute_force, method):
    random = np.random.default_rng(0)
    directions = random.standard_normal((500, 20))
    shell = directions / np.linalg.norm(directions, axis=1, keepdims=True) * (1 + 1e-10 * random.random((500, 1)))
    centre = np.zeros((1, 20), np.float32)
    join(shell, centre, method=method, recall=1).assert_equals(brute_force(shell, centre))


def test_addresses_may_have_gaps_and_blocks_may_be_empty(hostile, brute_force, small_groups, method):
    rows, starts, cuts = gappy(300), np.array([0, 5, 1000, 1000, 2**40]), [0, 100, 100, 220]
    parts = np.split(rows, cuts)
    address = [start + np.arange(len(part)) for start, part in zip(starts, parts, strict=True)]
    blocks = Blocks.of(hostile, [Rows(a, part, np.full(len(a), -1)) for a, part in zip(address, parts, strict=True)])
    data = replace(Dataset.from_arrays(hostile, rows), blocks=blocks, starts=starts)
    found = Search(method=method, recall=1).join(data).blocks
    lists = [found.open(key) for key in found.keys]
    assert [block.address.tolist() for block in lists] == [part.tolist() for part in address]
    expected = np.concatenate(address)[brute_force(rows).neighbor]
    np.testing.assert_array_equal(np.vstack([block.neighbor for block in lists]), expected)


def test_a_join_frees_all_that_it_kept_but_its_result(engine, small_groups, method):
    data = Dataset.from_arrays(engine, gappy(200))
    before = set(engine.scratch._groups)
    Search(method=method).join(data).blocks.release()
    assert set(engine.scratch._groups) == before


@pytest.mark.parametrize("method", ["spatial", "cells", "lsh"])
def test_queries_that_crowd_one_place_are_shared_among_tasks(join, brute_force, small_groups, method, monkeypatch):
    make, sizes = groups.Group.of, []
    monkeypatch.setattr(
        groups.Group, "of", lambda index, others, scan: sizes.append(len(others)) or make(index, others, scan)
    )
    rows, queries = gappy(400), 3 + gappy(1500, seed=1) / 100
    join(rows, queries, method=method, recall=1).assert_equals(brute_force(rows, queries))
    assert max(sizes) < 300


def test_sparse_rows_that_share_no_column_are_still_spread_over_groups(join, small_groups, monkeypatch):
    make, sizes = groups.Group.of, []
    monkeypatch.setattr(
        groups.Group, "of", lambda index, others, scan: sizes.append(len(index.rows)) or make(index, others, scan)
    )
    monkeypatch.setattr("fewlabel.knn_join.space._MOST_SPARSE_COLUMNS", 16)
    assert (join(sparse.eye_array(600, format="csr"), method="cells").distance == np.sqrt(2)).all()
    assert max(sizes) < 200


@pytest.mark.parametrize(
    ("latent", "width", "recall", "chosen"),
    [(3, 3, 0.95, "spatial"), (3, 20, 0.95, "cells"), (3, 20, 1, "exact"), (100, 100, 0.95, "exact")],
)
def test_auto_uses_buckets_only_where_they_rule_rows_out(join, monkeypatch, latent, width, recall, chosen):
    random = np.random.default_rng(0)
    rows = random.standard_normal((5000, latent)) @ np.eye(latent, width)
    assert join(rows[:500]).method == "exact"
    monkeypatch.setattr("fewlabel.blocks.small_work.TASK_OPERATIONS", 0)
    assert join(rows, recall=recall, block_rows=5000).method == chosen


def test_more_neighbours_than_a_block_can_hold_are_refused(join):
    with pytest.raises(InputError, match="-k is 5,000, and a row can have 2,048 neighbours"):
        join(gappy(3000), k=5000)
