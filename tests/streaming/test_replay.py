import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import fewlabel
from support.streams import arrive_all, points, with_column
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


def changing_table():
    """After the warm-up come a class that sorts first, categories, a wild value, a wider spread and a column."""
    table = pa.concat_tables([points(0, 100, "b"), points(1, 700, "bc", 1), points(2, 1600, "bca", 1)])
    row, random = np.arange(2400), np.random.default_rng(0)
    x = np.where(row == 1350, 1e9, table["x"].to_numpy() * np.where(row > 2000, 40, 1))
    shop = random.integers(3, size=2400) + np.where((row > 650) & (row < 720), row % 20, 0)
    late = pa.array(random.normal(size=2400) + 5 * np.asarray(pc.equal(table["kind"], "c")), mask=row < 930)
    return with_column(with_column(with_column(table, "x", x), "shop", [f"shop {n}" for n in shop]), "late", late)


@pytest.mark.parametrize(
    ("options", "methods"),
    [({"label": "kind"}, ["logistic", "knn"]), ({"target": "y"}, ["lsqr"])],
    ids=["label", "regress"],
)
def test_a_replay_gives_what_the_stream_gives(options, methods, stream, folder):
    table = changing_table()
    arrive_all(folder, [table[start : start + 100] for start in range(0, 2400, 100)])
    found = replay(table, **options, methods=methods, batch_rows=100).rows
    streamed = stream(**options, method=methods[-1])
    expected = streamed.rows.to_table()["prediction"][100:].to_pylist()
    assert found[f"prediction_{methods[-1]}"][100:].to_pylist() == pytest.approx(expected)
    assert "late" in streamed.model.encoding.columns or "target" in options


def test_later_rows_change_no_earlier_prediction():
    table = changing_table()
    whole, start = (replay(rows, label="kind", methods="logistic").rows for rows in (table, table[:1200]))
    assert whole["confidence"][:1200].to_pylist() == start["confidence"].to_pylist()


def test_labels_may_come_from_another_table():
    table = points(0, 800, gap=1)
    apart = replay(table.drop_columns("kind"), label="kind", labels=table.select(["id", "kind"]), methods="knn")
    assert apart.rows["prediction"] == replay(table, label="kind", methods="knn").rows["prediction"]
