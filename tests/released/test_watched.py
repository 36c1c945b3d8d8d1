"""A stream whose state lists only paths and sizes goes on to know its files by their content."""

import gzip
import shutil

import pytest
from deltalake import DeltaTable, write_deltalake

import fewlabel
from released import watched
from support.released import stored_by
from support.streams import arrive, numbered
from support.tables import rows_of


@pytest.fixture
def learned_from(tmp_path, monkeypatch):
    """The released stream's own source stays where it is, so the copy is told that it has gone."""
    shutil.copytree(stored := stored_by(watched), tmp_path, dirs_exist_ok=True)
    for state in tmp_path.rglob("state.json"):
        state.write_text(state.read_text().replace(str(stored), str(tmp_path)))
    monkeypatch.setattr("fewlabel.streaming.folder.SETTLING_SECONDS", 0)

    def learned_from(name):
        fewlabel.stream(tmp_path / name / "in", out=tmp_path / name / "out", once=True, engine="local")
        return sorted(rows_of(tmp_path / name / "out")["id"].to_pylist())

    return learned_from


def test_files_that_changed_before_the_upgrade_or_after_give_each_row_once(learned_from, tmp_path):
    folder = tmp_path / "files/in"
    (folder / "done").mkdir()
    (folder / "part-0.csv").rename(folder / "done/part-0.csv")
    (folder / "part-1.csv.gz").write_bytes(gzip.compress((folder / "part-1.csv").read_bytes()))
    (folder / "part-1.csv").unlink()
    arrive(folder, 2, numbered([*range(20, 30), *range(50, 55)]), "csv")
    arrive(folder, 5, numbered(list(range(55, 60))))
    (folder / "part-4.parquet").unlink()
    assert learned_from("files") == list(range(60))

    (folder / "part-3.parquet").rename(folder / "renamed.parquet")
    arrive(folder, 4, numbered(list(range(60, 70))))
    assert learned_from("files") == list(range(70))


def test_a_first_run_that_finds_nothing_new_still_records_the_contents(learned_from, tmp_path):
    (tmp_path / "files/in/part-5.parquet").unlink()
    assert learned_from("files") == list(range(50))
    for file in list((tmp_path / "files/in").iterdir()):
        file.rename(file.with_stem("old-" + file.stem))
    assert learned_from("files") == list(range(50))


def test_a_delta_folder_that_was_compacted_before_the_upgrade_gives_only_what_is_appended(learned_from, tmp_path):
    DeltaTable(tmp_path / "delta/in").optimize.compact()
    write_deltalake(tmp_path / "delta/in", numbered(list(range(20, 30))), mode="append")
    assert learned_from("delta") == list(range(30))
