import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

import fewlabel
from support.lakes import add_deletion_vector, delta_actions, iceberg_table
from support.streams import numbered


def append(folder, ids, **options):
    write_deltalake(folder, numbered(list(ids)), mode="append", **options)


def upsert(folder, ids):
    changed = numbered(list(ids)).drop_columns("x").append_column("x", pa.array([0.25] * len(ids)))
    merger = DeltaTable(folder).merge(changed, "s.id = t.id", source_alias="s", target_alias="t")
    merger.when_matched_update_all().when_not_matched_insert_all().execute()


def vacuum(folder):
    DeltaTable(folder).vacuum(0, dry_run=False, enforce_retention_duration=False)


@pytest.mark.parametrize("seed", range(3))
def test_each_row_is_learned_once_whatever_happens_to_the_table_between_looks(seed, learned, folder):
    random, layout = np.random.default_rng(seed), {"partition_by": ["kind"] if seed == 1 else None}
    append(folder, range(20), **layout)
    learned()
    count = 20
    for step in np.concatenate([random.permutation(6), random.permutation(6)]):
        if step == 0:
            append(folder, range(count, count := count + 10), **layout)
        elif step == 1:
            upsert(folder, range(count - 5, count := count + 5))
        elif step == 2:
            DeltaTable(folder).optimize.compact()
        elif step == 3:
            DeltaTable(folder).update({"x": "x + 1"}, predicate="id % 3 = 0")
        elif step == 4:
            DeltaTable(folder).delete(f"id = {random.integers(10)}")
        else:
            vacuum(folder)
        if random.uniform() < 0.4:
            assert learned() == list(range(count))
    assert learned() == list(range(count))


def test_without_ids_updates_teach_nothing_and_rows_like_deleted_ones_are_new(learned, folder):
    rows = pa.table({"kind": ["a", "b"] * 5, "x": [1.5, 2.5] * 5})
    write_deltalake(folder, rows)
    learned()
    DeltaTable(folder).update({"x": "x + 1"}, predicate="kind = 'a'")
    DeltaTable(folder).delete("kind = 'b'")
    write_deltalake(folder, rows, mode="append")
    assert learned("x") == [1.5] * 10 + [2.5] * 10


def merge_without_ids(folder, predicate, keys, day=1):
    rows = pa.table({"key": keys, "day": [day] * len(keys), "kind": ["a"] * len(keys), "x": [n + 0.5 for n in keys]})
    merger = DeltaTable(folder).merge(rows, predicate, source_alias="s", target_alias="t")
    merger.when_matched_update_all().when_not_matched_insert_all().execute()


def table_without_ids(folder, **layout):
    rows = pa.table({"key": range(20), "day": [1] * 20, "kind": ["a", "b"] * 10, "x": np.arange(20.0)})
    write_deltalake(folder, rows, **layout)
    return list(range(20))


@pytest.mark.parametrize(
    ("predicate", "partitions"), [("s.key = t.key", None), ("t.day = s.day and t.key = s.key", ["day"])]
)
def test_without_ids_a_merge_teaches_the_rows_that_its_key_shows_to_be_new(predicate, partitions, learned, folder):
    expected = table_without_ids(folder, partition_by=partitions)
    learned()
    merge_without_ids(folder, predicate, range(15, 25))
    assert learned("x") == (expected := [*expected, 20.5, 21.5, 22.5, 23.5, 24.5])
    merge_without_ids(folder, predicate, [0, 30])
    merge_without_ids(folder, predicate, [1], day=2)
    DeltaTable(folder).optimize.compact()
    assert learned("x") == sorted([*expected, 30.5, *[1.5] * bool(partitions)])


@pytest.mark.parametrize(("predicate", "is_vacuumed"), [("s.key = t.key", True), ("s.key = t.key + 0", False)])
def test_rows_that_may_be_new_or_updated_are_set_aside(predicate, is_vacuumed, learned, stream, folder, out):
    expected = table_without_ids(folder)
    learned()
    merge_without_ids(folder, predicate, range(15, 25))
    if is_vacuumed:
        vacuum(folder)
    assert learned("x") == expected
    merge_without_ids(folder, predicate, [40])
    DeltaTable(folder).optimize.compact()
    assert learned("x") == [*expected, 40.5]
    assert str(out / "rejected") in stream().summary
    assert all("--id" in file.read_text() for file in out.glob("rejected/*"))
    assert sum(map(int, re.findall(r"(\d+) row", "".join(map(Path.read_text, out.glob("rejected/*")))))) == 10


def test_an_overwrite_gives_the_rows_that_it_adds_even_under_old_ids(learned, folder):
    append(folder, range(20))
    learned()
    write_deltalake(folder, numbered(list(range(25))), mode="overwrite")
    assert learned() == list(range(25))
    others = numbered([0, 1]).drop_columns("x").append_column("x", pa.array([0.25, 0.75]))
    write_deltalake(folder, others, mode="overwrite")
    assert learned() == sorted([0, 1, *range(25)])


def test_a_deletion_vector_teaches_nothing_twice(learned, folder):
    append(folder, range(20), configuration={"delta.enableDeletionVectors": "true"})
    learned()
    add_deletion_vector(folder, delta_actions(folder, "add")[0], [3])
    assert learned() == list(range(20))


def test_a_compaction_is_seen_through_even_after_the_log_has_been_cleaned(learned, folder):
    append(folder, range(20))
    learned()
    append(folder, range(20, 30))
    DeltaTable(folder).optimize.compact()
    append(folder, range(30, 35))
    DeltaTable(folder).create_checkpoint()
    for log in sorted(folder.glob("_delta_log/*.json"))[:-1]:
        log.unlink()
    assert learned() == list(range(35))


def test_iceberg_and_hudi_are_refused_by_name(tmp_path, out):
    iceberg_table(tmp_path / "iceberg", numbered([1]).schema).append(numbered([1, 2]))
    (tmp_path / "hudi/.hoodie").mkdir(parents=True)
    (tmp_path / "hudi/.hoodie/hoodie.properties").write_text("hoodie.table.name=t")
    (tmp_path / "hudi/a.csv").write_text("x,kind\n1,a\n")
    for source, name in [("iceberg/db/t", "Iceberg"), ("hudi", "Hudi")]:
        with pytest.raises(fewlabel.InputError, match=name):
            fewlabel.stream(tmp_path / source, label="kind", out=out, once=True, engine="local")
