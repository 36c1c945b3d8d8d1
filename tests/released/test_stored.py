"""What the released code stored opens with today's, gives the same answers, and goes on learning."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import fewlabel
from released import models
from released.models import FITTED_ROWS, LATER_ROWS, MODELS, STREAMS, answers
from support.released import stored_by

ANSWERS = ("id", "prediction", "confidence", "probability_", "cluster", "log_density", "user", "item", "rank", "score")


@pytest.fixture(scope="module")
def stored():
    return stored_by(models)


@pytest.fixture
def copy_of(stored, tmp_path, monkeypatch):
    def copy_of(folder):
        for name in ("new", "later", folder):
            shutil.copytree(stored / name, tmp_path / name)
        monkeypatch.chdir(tmp_path)
        return folder

    return copy_of


def assert_same_answers(today, released):
    names = [name for name in released.column_names if name.startswith(ANSWERS)]
    assert len(names) > 1
    for name in names:
        expected = released[name].to_pylist()
        is_float = pa.types.is_floating(released[name].type)
        assert today[name].to_pylist() == (pytest.approx(expected, rel=1e-5, abs=1e-5) if is_float else expected), name


def assert_learned_alike(today, released):
    """Learning may improve, so the answers need only be near those that the released code went on to."""
    if "item" in released.column_names:
        ours, theirs = ({(row["user"], row["item"]) for row in rows.to_pylist()} for rows in (today, released))
        assert len(ours & theirs) >= 0.8 * len(theirs)
        return
    name = "cluster" if "cluster" in released.column_names else "prediction"
    ours, theirs = (rows[name].to_numpy() for rows in (today, released))
    if theirs.dtype.kind == "f":
        assert np.sqrt(np.mean((ours - theirs) ** 2)) < 0.15 * theirs.std()
    else:
        assert np.mean(ours == theirs) >= 0.9


@pytest.mark.parametrize("name", MODELS)
def test_a_model_gives_the_same_answers_and_goes_on(name, copy_of):
    folder, (task, table, _) = copy_of(f"models/{name}"), MODELS[name]
    before = answers(folder, table)
    assert_same_answers(before, pq.read_table(f"{folder}/answers.parquet"))
    assert fewlabel.load(folder).describe()["task"] == task
    if Path(folder, "updated.parquet").exists():
        fewlabel.update(folder, f"later/{table}", out="updated")
        assert fewlabel.load("updated").rows_seen == FITTED_ROWS + LATER_ROWS
        after = answers("updated", table)
        assert after != before
        assert_learned_alike(after, pq.read_table(f"{folder}/updated.parquet"))


def test_a_model_of_a_given_graph_opens(stored):
    assert json.loads(fewlabel.show(stored / "own-graph", json=True))["nodes"] == FITTED_ROWS


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_learns_the_new_file_and_no_old_one(name, copy_of):
    folder, (task, table, _, sizes) = copy_of(f"streams/{name}"), STREAMS[name]
    assert_same_answers(answers(f"{folder}/out", table), pq.read_table(f"{folder}/answers.parquet"))

    result = models.continued(folder, table)
    rows, released = result.rows.to_table(), pq.read_table(f"{folder}/rows.parquet")
    assert result.model.rows_seen == sum(sizes) + LATER_ROWS
    assert rows["batch"] == released["batch"]
    assert_same_answers(*(each.filter(pc.field("batch") == len(sizes)) for each in (rows, released)))
    if task != "cluster":
        scored = json.loads(Path(folder, "report.json").read_text())["prequential"]
        assert {measure: result.report["prequential"][measure] for measure in scored} == pytest.approx(scored, rel=1e-4)
    if name != "warming-up-clusters":  # whose numbers may change
        assert_learned_alike(answers(f"{folder}/out", table), pq.read_table(f"{folder}/updated.parquet"))

    assert models.streamed(folder).model.rows_seen == sum(sizes) + LATER_ROWS
