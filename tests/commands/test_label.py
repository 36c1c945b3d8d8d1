import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest
from sklearn.datasets import load_digits

import fewlabel
from fewlabel import InputError
from support.tables import SAMPLES, rows_of, two_groups, write_csv, write_parts


def label(data, **options):
    return fewlabel.label(data, **{"label": "kind", "method": "propagation", **options})


def predictions(data, **options):
    rows = label(data, **options).rows
    return (rows if isinstance(rows, pa.Table) else rows.to_table())["prediction"].to_pylist()


def test_the_digits_average_93_percent_over_ten_draws_of_50_labels():
    pixels, truth = load_digits(return_X_y=True)
    columns = {f"p{n}": column for n, column in enumerate(pixels.T)}
    scores = []
    for seed in range(10):
        random = np.random.default_rng(seed)
        hidden = np.ones(len(truth), bool)
        hidden[[random.choice(np.flatnonzero(truth == digit), 5, replace=False) for digit in range(10)]] = False
        scores.append(np.mean((predictions({**columns, "kind": pa.array(truth, mask=hidden)}) == truth)[hidden]))
    assert np.mean(scores) >= 0.93


def test_the_command_writes_rows_model_and_report_and_says_so(run, tmp_path):
    command = ["label", SAMPLES / "booksellers.csv", "--label", "rating", "--method", "propagation"]
    status, out, err = run(*command, "--out", tmp_path)
    rows, source = rows_of(tmp_path), pyarrow.csv.read_csv(SAMPLES / "booksellers.csv")
    truth = pyarrow.csv.read_csv(SAMPLES / "booksellers_truth.csv")["rating"].to_numpy()
    report = json.loads((tmp_path / "report.json").read_text())
    assert status == 0
    assert rows.column_names == [*source.column_names, "prediction", "confidence", "label_given"]
    assert rows.drop_columns("rating").select(range(7)).equals(source.drop_columns("rating"))
    assert np.mean(rows["prediction"].to_numpy() == truth) > 0.85
    assert rows["label_given"].to_pylist() == [True] * 36 + [False] * 564
    assert (report["rows"], report["converged"]) == (600, True)
    assert {job["phase"] for job in report["jobs"]} == {"read", "prepare", "fit", "write"}
    assert "600 rows" in out
    assert str(tmp_path / "rows") in out
    assert "job 1" in err
    assert not (tmp_path / "_work").exists()


@pytest.mark.parametrize("kind", [pa.table, pd.DataFrame, pl.DataFrame])
def test_any_arrow_compatible_table_works(kind):
    assert predictions(kind(two_groups())) == ["a"] * 20 + ["b"] * 20


@pytest.mark.parametrize(
    ("first", "second"), [(-1, 1), (0, 1), ("007", "010"), ("NA", "EU"), (1.5, 2.0), ("True", "False"), ("1.10", "1.1")]
)
def test_labels_come_back_as_they_were_spelled(tmp_path, first, second):
    file = write_csv(tmp_path / "t.csv", two_groups(first, second))
    assert predictions(file) == [first] * 20 + [second] * 20
    label(file, out=tmp_path / "out", format="csv", keep=[])
    lines = (tmp_path / "out/rows/part-00000.csv").read_text().replace('"', "").splitlines()
    assert (lines[0], lines[-1].split(",")[1]) == ("id,prediction,confidence,label_given", str(second))


@pytest.mark.parametrize("kind", [pa.int8(), pa.float32(), pa.bool_(), pa.decimal128(22, 2)])
def test_labels_come_back_in_their_own_type(kind):
    columns = two_groups(0, 1)
    columns["kind"] = pa.array(columns["kind"]).cast(kind)
    assert label(columns).rows["prediction"].combine_chunks() == pa.array([0] * 20 + [1] * 20).cast(kind)


def test_minus_one_on_most_rows_is_questioned_only_beside_two_other_classes():
    with pytest.raises(InputError, match="--unlabeled -1"):
        label(two_groups(1, 2, blank=-1))
    assert predictions(two_groups(1, 2, blank=-1), unlabeled=-1) == [1] * 20 + [2] * 20
    assert label(two_groups(1, 2, blank=-1), unlabeled="").model.describe()["classes"] == [-1, 1, 2]
    assert label(two_groups(1, 1, blank=-1)).model.describe()["classes"] == [-1, 1]


def test_labels_that_differ_in_case_need_a_decision_and_spaces_do_not():
    columns = two_groups("spam", "ham")
    columns["kind"][1:3], columns["kind"][21] = ["spam", "Spam"], "ham "
    with pytest.raises(InputError, match=r"'spam', 'Spam'.*--label-case"):
        label(columns)
    assert predictions(columns, label_case="fold") == ["spam"] * 20 + ["ham"] * 20
    assert label(columns, label_case="keep").model.describe()["classes"] == ["Spam", "ham", "spam"]


@pytest.mark.parametrize(("second", "message"), [(None, "no row has a label"), ("a", "the only class is 'a'")])
def test_too_few_classes_get_a_message(second, message):
    with pytest.raises(InputError, match=message):
        label(two_groups(second, second))


def test_a_given_label_stays_amid_others():
    columns = two_groups("b", "c")
    columns["kind"][:12] = ["b"] * 11 + ["a"]
    row = label(columns, probabilities=True).rows.to_pylist()[11]
    assert (row["prediction"], row["confidence"], row["probability_a"], row["probability_b"]) == ("a", 1, 1, 0)


@pytest.mark.usefixtures("hostile_commands")
@pytest.mark.parametrize("ids", [[f"r{n * 7 % 40}" for n in range(40)], [2**53 + 99 - n for n in range(40)]])
@pytest.mark.parametrize("partitions", [1, 7])
def test_ids_and_partitions_change_nothing(tmp_path, ids, partitions):
    folder = write_parts(pa.table({"id": ids, **two_groups()}), tmp_path / "in", 3)
    rows = label(folder, partitions=partitions, out=tmp_path / "out").rows.to_table()
    assert (rows["id"].to_pylist(), rows["prediction"].to_pylist()) == (ids, ["a"] * 20 + ["b"] * 20)


@pytest.mark.parametrize(("last", "message"), [(3, "the id 3 is on more than one row"), (None, "has no id")])
@pytest.mark.parametrize("files", [3, 6])
def test_a_column_with_a_repeat_or_a_gap_is_no_id_and_is_refused_if_named(tmp_path, last, message, files):
    folder = write_parts(pa.table({"id": [*range(39), last], **two_groups()}), tmp_path / "in", files)
    for naming in ({"id": "id"}, {"labels": {"id": [3], "kind": ["a"]}}):
        with pytest.raises(InputError, match=message):
            label(folder, **naming)
    result = label(folder)
    assert result.rows.to_table()["fewlabel_id"].to_pylist() == list(range(40))
    assert (result.model.encoding.columns, list(result.report["left_out"])) == (["x", "y"], ["id"])
    assert result.model.predict(folder).rows.to_table()["id"][39].as_py() == last


def test_input_columns_are_never_replaced():
    result = label({**two_groups(), "Prediction": [7] * 40, "nothing": [None] * 40})
    assert result.rows["Prediction"].to_pylist() == [7] * 40
    assert result.rows["fewlabel_prediction"][39].as_py() == "b"
    assert "fewlabel_prediction" in result.summary
    assert "nothing (empty)" in result.summary


def test_further_labels_join_on_the_id_and_conflicts_are_named(tmp_path):
    columns = two_groups(second=None)
    more = write_csv(tmp_path / "more.csv", {"id": [0, 5, 25], "kind": ["a", None, "b"]})
    result = label(columns, labels=[more, more])
    assert result.rows["prediction"].to_pylist() == ["a"] * 20 + ["b"] * 20
    assert result.rows["kind"].null_count == 39
    assert predictions({"x": columns["x"]}, labels=more) == ["a"] * 20 + ["b"] * 20
    for other, message in [
        ({"id": [25], "kind": ["c"]}, "The id 25 is labelled 'b' in .*more.csv and 'c'"),
        ({"id": [99], "kind": ["b"]}, "1 of the ids"),
    ]:
        with pytest.raises(InputError, match=message):
            label(columns, labels=[more, other])
    with pytest.raises(InputError, match="the label is 'a', but the table gives 'b'"):
        label(columns, labels={"id": [0], "kind": ["b"]})


@pytest.mark.usefixtures("hostile_commands")
@pytest.mark.parametrize("ids", [[1, 2, 3, 4, 5], ["e", "d", "a", "c", "b"]])
def test_the_users_own_graph_leaves_unreached_rows_null(tmp_path, ids):
    nodes = write_parts(pa.table({"id": ids, "kind": ["a", None, "b", None, None]}), tmp_path / "in", 2)
    edges = {"src": [ids[0], ids[1], ids[3]], "dst": [ids[1], ids[2], ids[4]], "weight": [1, 5, 1]}
    rows = label(nodes, edges=write_csv(tmp_path / "edges.csv", edges), out=tmp_path / "out").rows.to_table()
    assert rows["prediction"].to_pylist() == ["a", "b", "b", None, None]
    assert rows["confidence"].to_pylist()[3:] == [0, 0]
    with pytest.raises(InputError, match="is not an id"):
        label(nodes, edges={"src": [ids[0]], "dst": [ids[0] * 9]})


def test_predict_finds_columns_by_name_and_never_reads_the_label(run, tmp_path):
    label(two_groups(), out=tmp_path / "fit")
    new = write_csv(tmp_path / "new.csv", {"kind": ["b", "a", "a"], "Y": [0, 30, 1e6], "x": [0, 30, 1e6]})
    assert run("predict", tmp_path / "fit/model", new, "--out", tmp_path / "out")[0] == 0
    rows = rows_of(tmp_path / "out")
    assert rows["prediction"].to_pylist()[:2] == ["a", "b"]
    assert np.isfinite(rows["confidence"]).all()
    with pytest.raises(InputError, match="no column 'y', which the model names"):
        fewlabel.predict(tmp_path / "fit", {"x": [1]})


def test_show_prints_a_model_for_people_and_as_json(run, tmp_path):
    label(two_groups(3, 12), out=tmp_path)
    shown = json.loads(run("show", tmp_path / "model", "--json")[1])
    assert (shown["method"], shown["rows_seen"], shown["classes"]) == ("propagation", 40, [3, 12])
    assert "classes: 3, 12" in run("show", tmp_path)[1]
