import json

import pyarrow as pa
import pytest

import fewlabel
from support.streams import arrive, points, with_column
from support.tables import rows_of

CSV = "id,x,y,kind\n" + "".join(f"{n},{n % 2 * 9}.5,{n % 7},{'ab'[n % 2]}\n" for n in range(20))
JSONL = "".join(json.dumps({"x": n % 2 * 9.5, "v": [1.0, n], "kind": "ab"[n % 2]}) + "\n" for n in range(20))
LIBSVM = "".join(f"{n % 2} 1:{n % 2 * 9} 2:{n}\n" for n in range(20))


def rejects(out):
    return [json.loads(line) for path in sorted((out / "rejected").iterdir()) for line in path.read_text().splitlines()]


@pytest.mark.parametrize(
    ("good", "extension", "bad", "reason"),
    [
        (CSV, "csv", b"99,1.5", "2 cells, where the table has 4"),
        (CSV, "csv", b"99,1.5,2,a,surplus", "5 cells"),
        (CSV, "csv", b'99,"1.5,2,a', "quote"),
        (CSV, "csv", b"99,1.5,2,\xff\xfe", "not text"),
        (CSV, "csv", b"99,oops,2,a", "column 'x': 'oops' is not a number"),
        (CSV, "csv", b"99,1e200,2,a", "too large"),
        (JSONL, "jsonl", b'{"x": 1.5, "v"', "not a JSON object"),
        (JSONL, "jsonl", b'{"x": "oops", "v": [1, 2], "kind": "a"}', "'x' is text"),
        (JSONL, "jsonl", b'{"x": 1.5, "v": [1, 2, 3], "kind": "a"}', "3 values, where 2 are expected"),
        (LIBSVM, "libsvm", b"1 one:2", "INDEX:VALUE"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_row_is_set_aside_with_its_reason_in_the_first_file_and_in_later_ones(
    good, extension, bad, reason, stream, folder, out
):
    lines = good.encode().splitlines()
    for number, line in enumerate([12, 1]):
        arrive(folder, number, b"\n".join([*lines[:line], bad, *lines[line:]]), extension)
    result = stream(label="label" if extension == "libsvm" else "kind", method="knn")
    assert (result.report["rows"], result.report["rejected_rows"], len(rows_of(out))) == (40, 2, 40)
    assert result.report["prequential"]["accuracy"] == 1
    assert [(reason in each["reason"], each["source"]) for each in rejects(out)] == [
        (True, str(folder / f"part-{number}.{extension}")) for number in range(2)
    ]
    assert "Set aside 2 malformed rows" in result.summary


def test_an_unreadable_file_is_set_aside_and_learned_once_it_is_corrected(stream, folder, out):
    arrive(folder, 0, points(0))
    arrive(folder, 1, arrive(folder, 1, points(1)).read_bytes()[:500])
    arrive(folder, 2, points(2).drop_columns("x"))
    arrive(folder, 3, points(3))
    report = stream(label="kind", method="knn").report
    assert (report["rows"], report["rejected_files"]) == (400, 2)
    assert "no column 'x'" in rejects(out)[1]["reason"]
    assert stream().report["batches"] == 4
    arrive(folder, 1, points(1))
    assert stream().report["rows"] == 600


def test_an_unreadable_first_file_stops_the_stream_since_the_options_may_be_wrong(stream, folder):
    arrive(folder, 0, CSV.encode("utf-16"), "csv")
    with pytest.raises(fewlabel.InputError, match="--encoding"):
        stream(label="kind")
    assert stream(label="kind", method="knn", encoding="utf-16").report["rows"] == 20


def test_a_file_whose_every_row_is_bad_or_that_has_only_a_header_is_a_batch_without_rows(stream, folder):
    for number, text in enumerate(["id,x,y,kind\n", CSV, "id,x,y,kind\n1,oops,2,a\n", "id,x,y,kind\n1,2\n", CSV]):
        arrive(folder, number, text, "csv")
    report = stream(label="kind", method="knn").report
    assert (report["batches"], report["rows"], report["rejected_rows"], report["rejected_files"]) == (5, 40, 2, 0)


def test_rows_stay_one_table_when_types_show_only_in_later_files(stream, folder, out):
    arrive(folder, 0, "x,y,note,kind\n1,,,\n2,,,\n", "csv")
    arrive(folder, 1, "x,y,note,kind\n1.5,0.5,late,0\n9.5,7.5,,1\n", "csv")
    arrive(folder, 2, "kind,x,y,note\n,9,7,\n", "csv")
    result = stream(label="kind", method="knn", ignore="note", probabilities=True)
    assert rows_of(out)["x"].to_pylist() == [1, 2, 1.5, 9.5, 9]
    rows = result.rows.to_table()
    assert rows["prediction"].to_pylist() == [None, None, None, None, 1]
    assert rows["probability_1"][4].as_py() > 0.5
    assert result.model.encoding.columns == ["x", "y"]


def test_categories_past_the_spare_features_are_still_learned(stream, folder):
    def batch(number, rows, shops):
        table = with_column(points(number, rows, gap=0), "shop", [shops[n % len(shops)] for n in range(rows)])
        return with_column(
            table, "kind", pa.array(["b" if shop == "last" else "a" for shop in table["shop"].to_pylist()])
        )

    arrive(folder, 0, batch(0, 500, ["first", "second"]).set_column(4, "kind", pa.array(["a", "c"] * 250)))
    arrive(folder, 1, batch(1, 100, [f"shop {n}" for n in range(12)]))
    arrive(folder, 2, batch(2, 200, ["last", "first"]))
    result = stream(label="kind", method="logistic")
    assert result.model.predict(batch(3, 2, ["last", "first"])).rows["prediction"].to_pylist() == ["b", "a"]
    assert "the later ones share features" in result.summary
