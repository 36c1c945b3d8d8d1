import datetime
import json
import shutil
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.manifest import DataFileContent
from pyiceberg.types import DoubleType, LongType

import fewlabel
from fewlabel.errors import InputError, NoRows
from fewlabel.storage import Location
from fewlabel.tables import parquet
from fewlabel.tables.files import input_files
from fewlabel.tables.formats import pieces_of
from fewlabel.tables.options import ReadOptions
from support.cells import cells_at, cells_of, pieces_at, saved
from support.lakes import add_delete_file, add_deletion_vector, commit_to_delta, delta_actions, iceberg_table

DAYS = [datetime.date(2024, 3, 1), datetime.date(2024, 3, 2), None]
ROWS = pa.table({"n": range(12), "day": DAYS * 4, "shop": ["007", "a b/%=é"] * 6, "x": [n / 2 for n in range(12)]})
WITH_VECTORS = {"delta.enableDeletionVectors": "true"}


def by_number(path):
    return cells_of(pieces_at(path)).sort_by("n").to_pydict()


def changed_table(kind, folder):
    """ROWS in partitions, after rows 0 to 3 are deleted. Gives the table's folder and that of its partitions."""
    if kind == "delta":
        write_deltalake(folder / "t", ROWS, partition_by=["day", "shop"])
        DeltaTable(folder / "t").delete("n < 4")
        return folder / "t", folder / "t"
    table = iceberg_table(folder, ROWS.schema)
    table.update_spec().add_identity("day").add_identity("shop").commit()
    table.append(ROWS)
    table.delete("n < 4")
    return folder / "db/t", folder / "db/t/data"


@pytest.fixture(scope="module", params=["delta", "iceberg"])
def changed(request, tmp_path_factory):
    return changed_table(request.param, tmp_path_factory.mktemp("lake") / "our tables")


def test_only_live_rows_are_read_and_partitions_keep_their_types(changed):
    assert by_number(changed[0]) == ROWS[4:].to_pydict()
    assert not any(piece.untyped for piece in pieces_at(changed[0]))


def test_a_part_of_a_table_or_a_folder_above_it_gives_live_rows_too(changed):
    table, partitions = changed
    assert by_number(partitions / "day=2024-03-01") == ROWS.take([6, 9]).to_pydict()
    assert by_number(partitions / "day=2024-03-01" / "shop=007")["n"] == [6]
    assert by_number(partitions / "day=*-02" / "*" / "*.parquet")["n"] == [4, 7, 10]
    for whole in (partitions, table.parent, table.parent / "*", table / "**" / "*.parquet"):
        assert by_number(whole) == ROWS[4:].to_pydict()


def test_a_copy_is_read_from_its_own_files_beside_plain_ones(changed, tmp_path):
    shutil.copytree(changed[0], tmp_path / "region=north")
    pq.write_table(ROWS[:1], saved(tmp_path, "", "region=south/more.parquet"))
    assert all(piece.origin.startswith(str(tmp_path)) for piece in pieces_at(tmp_path))
    assert by_number(tmp_path) == ROWS.take([0, *range(4, 12)]).to_pydict() | {"region": ["south"] + ["north"] * 8}


def test_a_missing_extra_is_named(changed, monkeypatch):
    monkeypatch.setattr("fewlabel.extras.find_spec", lambda package: None)
    with pytest.raises(InputError, match=r"(Delta|Iceberg) format.*\[lake\]"):
        pieces_at(changed[0])


def test_tasks_of_a_command_read_the_table(changed, tmp_path, hostile_commands):
    result = fewlabel.cluster(changed[0], k=2, features=["x"], id="n", out=tmp_path / "out", quiet=True)
    assert sorted(result.rows.to_table()["n"].to_pylist()) == list(range(4, 12))


def test_a_data_file_that_is_gone_is_named(changed, tmp_path):
    shutil.copytree(changed[0], tmp_path / "t")
    (gone := input_files(Location.of(tmp_path), None)[0].location).remove()
    with pytest.raises(InputError, match=gone.name):
        cells_at(tmp_path)


def test_deletion_vectors_apply_wherever_the_file_is_cut(tmp_path, monkeypatch):
    folder = tmp_path / "50% off"
    write_deltalake(folder, ROWS.append_column("p", [["a b"] * 12]), partition_by=["p"], configuration=WITH_VECTORS)
    (add,), (data,) = delta_actions(folder, "add"), folder.glob("p=*/*.parquet")
    pq.write_table(ROWS, data, row_group_size=5)
    add_deletion_vector(folder, add | {"size": data.stat().st_size}, [0, 4, 5, 10])
    monkeypatch.setattr(parquet, "_PIECE_BYTES", 1)
    assert len(pieces_at(folder)) == 3
    assert cells_at(folder)["n"] == [1, 2, 3, 6, 7, 8, 9, 11]
    (tmp_path / "link").symlink_to(folder)
    assert cells_at(tmp_path / "link") == cells_at(folder)


@pytest.mark.parametrize("mode", ["name", "id"])
def test_delta_columns_follow_renames_drops_and_additions(tmp_path, mode):
    rows = pa.table({"a": [1, 2], "b": [3, 4], "gone": [5, 6], "s": [{"l": [{"z": 7}]}, None], "p": [8, 8]})
    write_deltalake(tmp_path, rows, partition_by=["p"], configuration={"delta.columnMapping.mode": mode})
    (metadata,) = delta_actions(tmp_path, "metaData")
    a, b, gone, s, _ = (schema := json.loads(metadata["schemaString"]))["fields"]
    a["name"], b["name"] = "b", "a"
    s["type"]["fields"][0]["type"]["elementType"]["fields"][0]["name"] = "y"
    gone["metadata"] = {"delta.columnMapping.id": 99, "delta.columnMapping.physicalName": "col-99"}
    commit_to_delta(tmp_path, {"metaData": metadata | {"schemaString": json.dumps(schema)}})
    expected = {"b": [1, 2], "a": [3, 4], "gone": [None, None], "s": [{"l": [{"y": 7}]}, None], "p": [8, 8]}
    assert cells_at(tmp_path) == expected


def test_delta_rows_come_in_the_order_written_through_checkpoints_and_new_columns(tmp_path):
    first = pa.table({"n": [1], "m": pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int64())), "v": [[0.5]]})
    write_deltalake(tmp_path, first)
    write_deltalake(tmp_path, pa.table({"n": [2], "new": ["x"]}), mode="append", schema_mode="merge")
    DeltaTable(tmp_path).create_checkpoint()
    (tmp_path / "_delta_log" / f"{0:020}.json").unlink()
    assert cells_at(tmp_path) == {"n": [1, 2], "m": [[("k", 1)], None], "v": [[0.5], None], "new": [None, "x"]}
    DeltaTable(tmp_path).delete()
    with pytest.raises(NoRows):
        cells_at(tmp_path)


def test_an_unknown_delta_feature_and_a_damaged_log_are_refused(tmp_path):
    write_deltalake(tmp_path, ROWS)
    features = {"readerFeatures": ["timeMachine"], "writerFeatures": ["timeMachine"]}
    commit_to_delta(tmp_path, {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}})
    with pytest.raises(InputError, match=r"Delta table .*timeMachine"):
        cells_at(tmp_path)
    (tmp_path / "_delta_log" / f"{1:020}.json").write_text('{"add": {"pa')
    with pytest.raises(InputError, match=r"Delta table .* cannot be read"):
        cells_at(tmp_path)


def test_a_run_does_not_resume_once_rows_are_deleted_from_unchanged_files(tmp_path, monkeypatch):
    write_deltalake(tmp_path / "t", ROWS, configuration=WITH_VECTORS)
    options = {"k": 2, "features": ["x"], "id": "n", "out": tmp_path / "out", "quiet": True}
    with monkeypatch.context() as patch:
        patch.setattr("fewlabel.pipeline.run.Run.finish", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            fewlabel.cluster(tmp_path / "t", **options)
    add_deletion_vector(tmp_path / "t", delta_actions(tmp_path / "t", "add")[0], [0, 1])
    assert fewlabel.cluster(tmp_path / "t", **options).rows.to_table()["n"].to_pylist() == list(range(2, 12))


def test_iceberg_position_deletes_apply_in_a_moved_table_and_equality_deletes_are_refused(tmp_path):
    table = iceberg_table(tmp_path, ROWS.schema)
    with pytest.raises(NoRows):
        cells_at(tmp_path / "db/t")
    table.append(ROWS)
    (task,) = table.scan().plan_files()
    add_delete_file(table, task.file.file_path, [0, 5, 11])
    shutil.copytree(tmp_path / "db/t", tmp_path / "moved")
    add_delete_file(table, task.file.file_path, [1], DataFileContent.EQUALITY_DELETES)
    with pytest.raises(InputError, match=r"Iceberg table .*equality deletes"):
        cells_at(tmp_path / "db/t")
    shutil.rmtree(tmp_path / "db")
    live = [1, 2, 3, 4, 6, 7, 8, 9, 10]
    assert cells_at(tmp_path / "moved")["n"] == live

    (file,) = input_files(Location.of(tmp_path / "moved"), None)
    uploaded = replace(file, location=Location.of(shutil.copy(file.location.uri, tmp_path)))
    shutil.rmtree(tmp_path / "moved")
    assert cells_of(pieces_of(uploaded, ReadOptions(), True))["n"].to_pylist() == live


def test_iceberg_columns_follow_renames_drops_and_wider_types(tmp_path):
    rows = pa.table({"n": pa.array([1], pa.int32()), "old": ["a"], "gone": [0.5]})
    (table := iceberg_table(tmp_path, rows.schema)).append(rows)
    table.update_schema().rename_column("old", "new").delete_column("gone").update_column("n", LongType()).commit()
    table.update_schema().add_column("gone", DoubleType()).commit()
    table.append(pa.table({"n": [2**40], "new": ["b"], "gone": [1.5]}))
    assert cells_at(tmp_path / "db/t") == {"n": [1, 2**40], "new": ["a", "b"], "gone": [None, 1.5]}


def test_an_iceberg_folder_that_two_tables_have_used_asks_for_the_metadata_file(tmp_path):
    iceberg_table(tmp_path, ROWS.schema).append(ROWS)
    table = iceberg_table(tmp_path, ROWS.schema)
    with pytest.raises(InputError, match="Give the path of that metadata file"):
        cells_at(tmp_path / "db/t")
    table.append(ROWS[:2])
    assert cells_at(table.metadata_location)["n"] == [0, 1]


@pytest.mark.parametrize(
    ("mark", "given", "kind"),
    [
        ("t/.hoodie/hoodie.properties", "t", "Hudi"),
        ("t/.hoodie/hoodie.properties", "t/*/*.parquet", "Hudi"),
        ("t/2024/.hoodie_partition_metadata", "t/2024", "Hudi"),
        ("t/delete_delta_0000002_0000002_0000/bucket_00000", "", "Hive ACID"),
        ("t/snapshot/snapshot-1", "t", "Paimon"),
    ],
)
def test_other_table_formats_are_refused_by_name(tmp_path, mark, given, kind):
    saved(tmp_path, "x", mark)
    pq.write_table(ROWS, saved(tmp_path, "", "t/2024/part-0.parquet"))
    with pytest.raises(InputError, match=f"a {kind} table"):
        cells_at(tmp_path / given)


def test_half_written_files_in_a_folder_are_passed_over(tmp_path):
    for name in ("a", "b._COPYING_", "c.csv.tmp", "d.csv.part", "e.csv.crdownload", "~$f.xlsx"):
        saved(tmp_path, "n,x\n1,2\n", name)
    assert [file.location.name for file in input_files(Location.of(tmp_path), "csv")] == ["a"]
    assert cells_at(tmp_path / "c.csv.tmp", input_format="csv") == {"n": ["1"], "x": ["2"]}


def test_a_folder_that_only_resembles_a_table_is_read_as_files(tmp_path):
    saved(tmp_path, "{}", "metadata/train.metadata.json")
    assert cells_at(saved(tmp_path, "n,x\n1,2\n", "data/train.csv").parent) == {"n": ["1"], "x": ["2"]}
