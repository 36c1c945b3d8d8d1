import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import fewlabel
from fewlabel.errors import InputError
from fewlabel.learners.online.methods import STREAM_METHODS
from support.streams import arrive, arrive_all, points, with_column
from support.tables import rows_of, vectors

NULL_VECTORS = pytest.mark.skipif(pa.__version__ < "26", reason="this Arrow cannot read a null list of fixed size")


def batch(number, rows=500, **late):
    """`x` and `y` say nothing. Each late column is made from the rows' classes, as 0 and 1."""
    table = points(number, rows, gap=0)
    truth = np.asarray(pc.equal(table["kind"], "b")).astype(int)
    for name, make in late.items():
        table = with_column(table, name, make(truth))
    return table


def sensor(truth):
    return 1000 + 8 * truth + np.random.default_rng(len(truth)).uniform(size=len(truth))


def noise(truth):
    return np.random.default_rng(truth.sum()).normal(size=len(truth))


def prose(truth):
    return [f"the {('cat', 'dog')[each]} ran down street no{row} again" for row, each in enumerate(truth)]


def with_late(**late):
    """The warm-up, the challenger's, its trial, and a batch for the winner."""
    return [batch(0), batch(1, **late), batch(2, 100, **late), batch(3, 60, **late)]


def last_batch(out):
    rows = rows_of(out)
    return rows.filter(pc.field("batch") == pc.max(rows["batch"])).to_pandas()


def right(out):
    rows = last_batch(out)
    return np.mean(rows.prediction == rows.kind)


@pytest.mark.parametrize("method", STREAM_METHODS["label"])
def test_every_classifier_comes_to_use_a_late_column(method, stream, folder, out):
    arrive_all(folder, with_late(late=sensor))
    assert stream(label="kind", method=method).report["late_columns"] == {"late": 3}
    assert right(out) > 0.95


@pytest.mark.parametrize("method", STREAM_METHODS["regress"])
def test_every_regression_comes_to_use_a_late_column(method, stream, folder, out):
    tables = with_late(late=sensor)
    arrive_all(folder, [with_column(t, "kind", np.asarray(pc.equal(t["kind"], "b")) * 10.0) for t in tables])
    stream(target="kind", method=method)
    assert np.std(last_batch(out).eval("prediction - kind")) < 1.5


def test_clusters_are_found_anew_with_a_late_column(stream, folder, out):
    arrive_all(folder, with_late(late=sensor)[:3])
    assert "numbered anew" in stream(k=2, ignore="kind").summary
    assert len(last_batch(out).groupby(["cluster", "kind"])) == 2


@pytest.mark.parametrize("late", [sensor, prose])
def test_a_window_keeps_its_older_rows(late, stream, folder, out):
    arrive_all(folder, with_late(late=late)[:3])
    model = stream(label="kind", method="logistic", cost=1, window=900).model
    assert (model.describe()["window_rows"], right(out)) == (900, 1)


@pytest.mark.parametrize(
    ("extension", "late"),
    [
        ("csv", lambda truth: [f"${x:,.2f}" for x in sensor(truth)]),
        ("csv", lambda truth: np.array(["north", "south"])[truth]),
        ("jsonl", sensor),
        ("parquet", prose),
        pytest.param("parquet", lambda truth: vectors(np.eye(2)[truth]), marks=NULL_VECTORS),
    ],
    ids=["money", "category", "json", "prose", "vector"],
)
def test_the_last_of_many_late_columns_is_used_and_kept_and_may_be_missing_again(extension, late, stream, folder, out):
    tables = [*with_late(**dict.fromkeys("abcde", noise), late=late), batch(4, 120)]
    for number, table in enumerate(tables):
        content = "\n".join(map(json.dumps, table.to_pylist())) + "\n" if extension == "jsonl" else table
        arrive(folder, number, content, extension)
    result = stream(label="kind", method="logistic")
    rows = result.rows.to_table().to_pydict()
    assert (result.report["rows"], result.report["left_out"]) == (1280, {})
    assert rows["prediction"][1100:1160] == rows["kind"][1100:1160]
    assert rows["late"] == [None] * 500 + [x for t in tables[1:4] for x in t["late"].to_pylist()] + [None] * 120


def test_a_restart_after_every_batch_changes_nothing(stream, folder, out, tmp_path):
    empty = {"late": lambda truth: pa.nulls(len(truth), pa.float64())}
    tables = [batch(0, **empty), *(batch(n, rows, late=sensor) for n, rows in enumerate([250, 250, 4, 90, 30], 1))]
    reasons = []
    for number, table in enumerate(tables):
        arrive(folder, number, table)
        reasons.append(stream(label="kind", method="logistic").report["left_out"].get("late", "")[:13])
    assert reasons == ["empty", *["it began late"] * 3, "", ""]
    assert stream(label="kind", method="logistic", out=tmp_path / "unbroken").model.rows_seen == 1124
    assert rows_of(out)["confidence"] == rows_of(tmp_path / "unbroken")["confidence"]


def test_a_late_column_of_noise_costs_no_history_and_keeps_no_later_one_out(stream, folder, out):
    def measured(table):
        truth = np.asarray(pc.equal(table["kind"], "b"))
        return with_column(table, "kind", table["x"].to_numpy() + 10.0 * truth)

    tables = [measured(each) for each in (batch(0, 2000), batch(1, a=noise), batch(2, 1000, a=noise))]
    arrive_all(folder, tables)
    models = stream(target="kind").model, fewlabel.regress(folder, target="kind", ignore="a").model
    np.testing.assert_allclose(*(model.predict(tables[0]).rows["prediction"] for model in models), 1e-9)
    arrive_all(folder, [measured(batch(n, rows, a=noise, b=sensor)) for n, rows in ((3, 500), (4, 100))], first=3)
    assert stream().report["late_columns"] == {"a": 5, "b": 5}


def test_the_trial_of_a_column_of_noise_ends_once_little_history_is_at_stake(stream, folder):
    arrive_all(folder, [batch(0), *(batch(number, 1000, late=noise) for number in range(1, 6))])
    assert stream(label="kind", method="naive-bayes").report["late_columns"]["late"] >= 4


def test_late_columns_that_are_no_features_are_named_and_keep_no_other_out(stream, folder, out):
    arrive_all(folder, with_late(ticket=lambda truth: [f"t{n}x" for n in range(len(truth))], note=prose, late=sensor))
    left_out = stream(label="kind", method="hoeffding").report["left_out"]
    assert (sorted(left_out), "4,096" in left_out["note"], right(out)) == (["note", "ticket"], True, 1)


def test_a_continued_model_takes_up_late_columns_but_none_that_it_passed_over(stream, folder, tmp_path):
    model = fewlabel.label(batch(9, old=sensor), label="kind", method="logistic", ignore="old").model
    tables = with_late(late=sensor, unwanted=sensor)
    arrive_all(folder, [with_column(table, "old", table["kind"]) for table in tables])
    with pytest.raises(InputError, match="uses 'x'"):
        stream(from_=model, ignore="x")
    assert stream(from_=model, ignore="unwanted").model.encoding.columns == ["x", "y", "late"]


@pytest.mark.parametrize("late", [sensor, prose, lambda truth: np.array(["red", "blue"])[truth]])
def test_a_named_feature_that_is_empty_at_first_is_read_for_what_it_later_holds(late, stream, folder, out):
    first, *others = with_late(late=late)
    for number, table in enumerate([with_column(first, "late", pa.nulls(len(first), pa.string())), *others]):
        arrive(folder, number, table, "csv")
    stream(label="kind", method="logistic", features="x,late")
    assert right(out) > 0.95
