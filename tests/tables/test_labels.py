from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

import fewlabel
from fewlabel import InputError
from fewlabel.blocks import LocalEngine
from fewlabel.features.targets import LabelOptions
from fewlabel.tables.labels import Classes
from fewlabel.tables.options import ReadOptions
from fewlabel.tables.reading import Typing, read_memory
from support.streams import arrive
from support.tables import write_csv

MARKERS = ["#N/A", "#REF!", "#DIV/0!", "#NV", "\\N", "NULL", "<NA>", "(null)", " #N/A\u00a0"]


def table(*labels):
    """Each label with how many rows have it. Even rows lie in one group and odd rows in another."""
    kinds = [name for name, count in labels for _ in range(count)]
    rows = np.arange(len(kinds))
    return {"id": rows, "x": 9.0 * (rows % 2) + np.sin(rows), "kind": kinds}


def few(rest, first="a", second="b"):
    return table(*[(first, 1), (second, 1)] * 5, (rest, 90))


def label(data, **options):
    return fewlabel.label(data, **{"label": "kind", "method": "logistic", **options})


def stream(folder):
    return lambda **options: fewlabel.stream(
        folder / "in", label="kind", method="logistic", out=folder / "out", once=True, engine="local", **options
    )


@pytest.mark.parametrize(
    ("usual", "other"),
    [
        ("caf\u00e9", "cafe\u0301"),
        ("cafe\u0301", "caf\u00e9"),
        ("\ud55c", "\u1112\u1161\u11ab"),
        ("on hold", "on\u00a0hold"),
        ("on\u202fhold", "on  hold"),
        ("on hold", "\ufeffon\thold\u200b"),
        ("refund", "re\u00adfund\u200e"),
        ("won't fix", "won\u2019t \ufb01x"),
        ("1-5", "1\u20135"),
        ("A1", "\uff21\uff11"),
        ("\u2764\ufe0f", "\u2764"),
    ],
)
def test_spellings_that_read_alike_are_one_class_in_the_commonest_of_them(usual, other):
    columns = few(None, usual)
    columns["kind"][0], columns["kind"][50] = other, "\u200b"
    result = label(columns)
    assert result.report["labels"] == {usual: 5, "b": 5}
    assert result.rows["prediction"].to_pylist() == [usual, "b"] * 50
    assert result.model.update(few(None, other)).report["labels"] == {usual: 5, "b": 5}


@pytest.mark.parametrize(("first", "second"), [("x\u00b2", "x2"), ("\u211d", "R"), ("ano", "a\u00f1o"), ("a b", "ab")])
def test_spellings_that_read_differently_stay_apart(first, second):
    assert label(few(None, first, second)).report["labels"] == {first: 5, second: 5}


def test_case_and_unlabeled_and_further_labels_see_through_spellings():
    columns = few("a\u0300 voir", "\u00e9t\u00e9")
    columns["kind"][0] = "E\u0301te\u0301"
    with pytest.raises(InputError, match="--label-case"):
        label(columns, unlabeled="\u00e0 voir")
    further = {"id": [2, 20], "kind": ["e\u0301te\u0301"] * 2}
    result = label(columns, unlabeled="\u00e0 voir", label_case="fold", labels=further)
    assert result.report["labels"] == {"\u00e9t\u00e9": 6, "b": 5}


@pytest.mark.parametrize("names", [("cafe\u0301", "caf\u00e9"), ("#N/A", "NULL"), ("a b", "a  b")])
def test_a_model_keeps_classes_that_a_new_fit_would_not_have(names):
    model = replace(label(few(None)).model, classes=Classes.of(names, pa.string()))
    updated = model.update(few(None, *names))
    assert updated.report["labels"] == dict.fromkeys(names, 5)
    assert updated.rows["prediction"].to_pylist() == list(names) * 50


@pytest.mark.parametrize("marker", MARKERS)
def test_a_null_marker_is_no_label(tmp_path, marker):
    columns = few(marker)
    columns["kind"][-20:] = [None] * 20
    result = label(write_csv(tmp_path / "t.csv", columns))
    rows = result.rows.to_table()
    assert result.report["labels"] == {"a": 5, "b": 5}
    assert rows["prediction"].to_pylist() == ["a", "b"] * 50
    assert rows["label_given"].to_pylist() == [True] * 10 + [False] * 90
    with pytest.raises(InputError, match=r"only class is 'a'.*are no labels"):
        label(few(marker, "a", "a"))


def test_null_markers_are_no_labels_in_any_command(tmp_path):
    expected = {"a": 5, "b": 5}
    assert fewlabel.compare(few("\\N"), label="kind", methods="logistic").report["labels"] == expected
    assert label(few(None)).model.update(few("#VALUE!")).report["labels"] == expected
    further = {"id": [0, 10, 11, 999], "kind": ["#N/A", "a", "NULL", "#REF!"]}
    assert label(few("#N/A"), labels=further).report["labels"] == {"a": 6, "b": 5}
    for number, columns in enumerate([table(("NULL", 30)), few("<NA>")]):
        arrive(tmp_path / "in", number, pa.table(columns), "csv")
    stream(tmp_path)()
    assert fewlabel.load(tmp_path / "out").classes.names == ("a", "b")


def test_null_markers_are_counted_and_named_in_the_table_and_in_further_labels():
    def notes(labels, further=(), **options):
        typing = Typing(["kind"])
        main, *others = (read_memory(LocalEngine(), pa.table(t), typing, ReadOptions()) for t in (labels, *further))
        targets = LabelOptions(label="kind", **options).targets(main := main.with_ids(None), others)
        return targets.settled(*main.parts.collect("count", targets.profile), main, False).notes

    labels = table(("a", 5), ("b", 5), ("NULL", 3), ("nan", 2), ("#N/A", 1), (None, 9), ("NA", 1))
    (note,) = notes(labels, [{"id": [20], "kind": ["NULL"]}])
    assert note.startswith("7 cells of kind stood for no label: 'NULL' (4), 'nan' (2), '#N/A' (1).")
    assert notes(labels, unlabeled="") == ["2 cells of kind stood for no label: 'nan' (2)."]
    assert "'NULL' (3)" in str(label(labels).report["notes"])
    assert notes(few(None)) == notes(few(np.nan, 1.0, 2.0)) == []


def test_a_null_marker_can_be_declared_a_class():
    assert label(few("NULL"), unlabeled="").report["labels"] == {"NULL": 90, "a": 5, "b": 5}


@pytest.mark.parametrize(
    "labels",
    [
        [("null", 40), ("a", 30), ("b", 30)],
        [("N/A", 12), ("a", 5), (None, 200)],
        [("?", 90), ("a", 10)],
        [("NA", 90), ("a", 10)],
        [("None", 90), ("a", 5), (None, 5)],
        [("-1", 60), ("a", 5), ("b", 5), (None, 30)],
        [("NA", 45), ("a", 3), ("b", 3), (None, 49)],
    ],
)
def test_a_label_that_may_mean_none_is_questioned_and_either_answer_is_taken(labels):
    name, count = labels[0]
    with pytest.raises(InputError, match=f"{count} of .* labels are .*--unlabeled"):
        label(table(*labels))
    assert label(table(*labels), unlabeled="").report["labels"][name] == count
    assert name not in label(table(*labels, ("c", 2)), unlabeled=name).report["labels"]


@pytest.mark.parametrize(
    "labels",
    [
        [("NA", 60), ("EU", 40)],
        [("NA", 30), ("EU", 10), ("APAC", 10), (None, 200)],
        [("-1", 95), ("1", 5)],
        [("-1", 12), ("0", 4), ("1", 4), (None, 80)],
        [("-", 90), ("+", 10)],
        [("0", 90), ("1", 5), ("2", 5)],
        [("none", 45), ("mild", 3), ("severe", 2), (None, 950)],
    ],
)
def test_plain_classes_are_not_questioned(labels):
    assert label(table(*labels)).report["labels"] == {name: count for name, count in labels if name}


def test_every_command_asks_the_question(tmp_path):
    model = label(few(None)).model
    with pytest.raises(InputError, match="--unlabeled NA"):
        model.update(few("NA"))
    assert model.update(few("NA"), unlabeled="NA").report["labels"] == {"a": 5, "b": 5}
    with pytest.raises(InputError, match="--unlabeled NA"):
        fewlabel.compare(few("NA"), label="kind")
    with pytest.raises(InputError, match=r"--unlabeled '\?'"):
        label(table((None, 1000)), labels=pa.table(few("?")).drop_columns("x"))
    with pytest.raises(InputError, match="--unlabeled NA"):
        label(few("NA"), labels={"id": [20], "kind": ["a"]})
    for number, columns in enumerate([few(None), few("-1")]):
        arrive(tmp_path / "in", number, pa.table(columns))
    with pytest.raises(InputError, match="--unlabeled -1"):
        stream(tmp_path)()
    stream(tmp_path)(unlabeled="-1")
    assert fewlabel.load(tmp_path / "out").classes.names == ("a", "b")


def test_a_stream_that_begins_with_minus_ones_asks_once_it_has_two_other_classes(tmp_path):
    for number, columns in enumerate([table(("-1", 40)), few("-1")]):
        arrive(tmp_path / "in", number, pa.table(columns))
    with pytest.raises(InputError, match="--unlabeled -1"):
        stream(tmp_path)()
    stream(tmp_path)(unlabeled="-1")
    assert fewlabel.load(tmp_path / "out").predict(few(None)).rows["prediction"].to_pylist() == ["a", "b"] * 50
