import numpy as np
import pyarrow as pa
import pytest

import fewlabel
from support.streams import points, with_column
from support.tables import write_parts


def replay(rows, **options):
    return fewlabel.compare(rows, resampling="prequential", **options)


@pytest.mark.usefixtures("hostile_commands")
def test_rows_are_replayed_in_time_order_wherever_they_are_stored(tmp_path):
    table = with_column(points(0, 900, gap=1.5), "at", np.arange(900) * 60)
    shuffled = write_parts(table.take(np.random.default_rng(0).permutation(900)), tmp_path / "in", 3)
    options = {"label": "kind", "time": "at", "methods": "logistic,knn:k=3", "batch_rows": 100}
    expected, found = replay(table, **options), replay(shuffled, **options, out=tmp_path / "out")
    rows = found.rows.to_table().sort_by("id")
    assert rows["batch"].to_pylist() == (np.arange(900) // 100).tolist()
    assert rows["prediction_knn:k=3"] == expected.rows["prediction_knn:k=3"]
    assert rows["prediction"].null_count == 100
    entries = {entry["method"]: entry for entry in found.report["table"]}
    right = np.mean(rows["prediction_logistic"].to_numpy()[100:] == rows["kind"].to_numpy()[100:])
    assert entries["logistic"]["low"] < entries["logistic"]["score"] == pytest.approx(right)
    assert entries["logistic"]["prequential"]["accuracy"] == pytest.approx(right)
    assert (entries["logistic"]["beats_baseline"], entries["baseline"]["beats_baseline"]) == (True, False)


def test_no_method_sees_a_label_before_it_predicts_it():
    table = with_column(points(0, 1600), "kind", np.random.default_rng(1).integers(2, size=1600))
    for entry in replay(table, label="kind").report["table"]:
        assert not entry["beats_baseline"]
        assert entry["score"] == pytest.approx(0.5, abs=0.05)


def test_a_window_of_days_follows_a_change_that_all_rows_together_miss(run, tmp_path):
    table = points(0, 1200).drop_columns("kind")
    table = with_column(table, "days", table["x"].to_numpy() * np.where(np.arange(1200) < 300, -2, 2))
    table = with_column(table, "ordered", pa.array(np.arange(1200) * 1800, pa.timestamp("s")))
    options = {"target": "days", "time": "ordered", "methods": "lsqr", "batch_rows": 100, "measure": "smape"}
    assert (
        replay(table, **options, window="2d").report["history"][-1]["smape"]
        < 0.5 * replay(table, **options).report["recent"]["smape"]
    )
    folder = write_parts(table, tmp_path / "in", 1)
    arguments = ("compare", folder, "--resampling", "prequential", "--target", "days", "--out", tmp_path / "out")
    assert "--time" in run(*arguments, "--window", "7d")[2]
    assert "--folds" in run(*arguments, "--folds", "3")[2]
    assert "Lower --batch-rows" in run(*arguments, "--batch-rows", "5000")[2]
    assert "baseline" in run(*arguments, "--methods", "lsqr", "--half-life", "100")[1]


def test_the_first_fit_waits_for_a_second_class():
    table = pa.concat_tables([points(0, 400, "a"), points(1, 400)])
    assert replay(table, label="kind", methods="svm").rows["prediction"].null_count == 600
