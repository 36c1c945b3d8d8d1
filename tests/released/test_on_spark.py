"""Pipelines and streams that the released code stored on Spark."""

import json
import shutil

import numpy as np
import pyarrow.dataset as ds
import pytest
from pyspark.ml import Pipeline, PipelineModel

import fewlabel
from released import inputs, pipelines
from released.pipelines import FIRST_ROWS, LATER_ROWS, STREAM_FOLDERS
from support.released import stored_by


@pytest.fixture(scope="module")
def stored():
    return stored_by(pipelines)


def test_a_fitted_pipeline_gives_the_same_answers(stored, spark):
    today = pipelines.answers(PipelineModel.load(str(stored / "fitted")), spark)
    for name, released in json.loads((stored / "answers.json").read_text()).items():
        assert today[name] == (released if name == "guess" else pytest.approx(released, rel=1e-5)), name


def test_an_unfitted_pipeline_keeps_its_params_and_fits(stored, spark):
    pipeline = Pipeline.load(str(stored / "unfitted"))
    _, propagation, least_squares, _ = pipeline.getStages()
    assert (propagation.getOrDefault("k"), least_squares.getOrDefault("damp")) == (7, 0.5)
    today = pipelines.answers(pipeline.fit(pipelines.plants(spark, 0, 120)), spark)
    released = json.loads((stored / "answers.json").read_text())
    assert np.mean(np.array(today["guess"]) == released["guess"]) >= 0.9
    assert today["estimate"] == pytest.approx(released["estimate"], abs=0.1)


def test_streams_go_on_from_their_checkpoints(stored, spark, monkeypatch):
    monkeypatch.chdir(stored)
    for name in STREAM_FOLDERS:
        shutil.rmtree(name)
        shutil.copytree(f"as-stored/{name}", name)
    inputs.write("plain.parquet", "arrivals/later.parquet", FIRST_ROWS, LATER_ROWS)
    pipelines.learn_frame(spark)
    pipelines.learn_folder()
    for out in ("of-frame", "of-folder"):
        rows = ds.dataset(f"{out}/rows").to_table().sort_by("id")
        assert rows["id"].to_pylist() == list(range(FIRST_ROWS + LATER_ROWS))
        assert fewlabel.load(out).rows_seen == FIRST_ROWS + LATER_ROWS
        expected = fewlabel.predict(f"as-stored/{out}", "arrivals/later.parquet").rows.to_table()["prediction"]
        assert rows["prediction"][FIRST_ROWS:].to_pylist() == pytest.approx(expected.to_pylist())
