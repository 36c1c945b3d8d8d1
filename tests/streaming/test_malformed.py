import datetime
import json

import pyarrow as pa
import pytest

import fewlabel
from fewlabel.storage import Location
from fewlabel.tables.files import input_files
from fewlabel.tables.options import ReadOptions
from fewlabel.tables.reading import Typing
from fewlabel.tables.rejects import RejectFiles
from fewlabel.tables.salvage import BatchReader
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
        (CSV, "csv", b"99,1e200,2,a", "too large"),
        (JSONL, "jsonl", b'{"x": 1.5, "v"', "not a JSON object"),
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


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_only_the_lines_at_fault_are_set_aside_among_cells_of_several_lines(end, engine, folder, out):
    lines = ["x,note", '1,"a', 'b"', '2,"stray', "3,c", "", '4,"d', '\udcffe"', "5", '6,5" nail', "5", '7,"f,g"']
    arrive(folder, 0, end.join(lines).encode(errors="surrogateescape"), "csv")
    aside = RejectFiles(Location.of(out / "rejected"), "batch")
    reader = BatchReader(ReadOptions(), Typing(), ["x"], aside, Location.of(out / "scratch"), is_first=False)
    table = reader.read(engine, input_files(Location.of(folder), "csv")).table
    assert table.parts.open(0).column("x").to_pylist() == [1, 3, 6, 7]
    assert [(each["place"], each["content"]) for each in rejects(out)] == [
        ("line 4", '2,"stray'),
        ("line 7", f'4,"d{end}\udcffe"'),
        ("line 9", "5"),
        ("line 11", "5"),
    ]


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


@pytest.mark.parametrize("title", ["sep=,\n", "Sales, March\n\n", "Sales,,,\n", "\n"])
def test_a_title_above_the_header_costs_no_row(title, stream, folder):
    for number in range(2):
        arrive(folder, number, title + CSV, "csv")
    report = stream(label="kind", method="knn").report
    assert (report["rows"], report["rejected_rows"], report["rejected_files"]) == (40, 0, 0)


def test_a_readme_in_the_folder_does_not_send_good_files_to_be_mended(stream, folder):
    arrive(folder, 0, CSV, "csv")
    arrive(folder, 1, "About these files", "md")
    assert "set bad lines aside" not in [job["name"] for job in stream(label="kind", method="knn").report["jobs"]]


def test_files_that_leave_the_decimal_mark_and_date_order_open_are_read_as_the_first_was(stream, folder, out):
    head = "day;x;kind\n"
    arrive(folder, 0, head + "25.03.2024;0,5;a\n26.03.2024;1.500,5;b\n", "csv")
    arrive(folder, 1, head + "01.04.2024;1.234;b\n02.04.2024;1.250;b\n", "csv")
    arrive(folder, 2, head + "03.04.2024;1.300;b\n04.04.2024;1.400;b\nsoon;1;a\n05.04.2024;oops;a\n", "csv")
    result = stream(label="kind", method="knn")
    assert rows_of(out)["x"].to_pylist() == [0.5, 1500.5, 1234, 1250, 1300, 1400, 1, None]
    assert rows_of(out)["day"].to_pylist()[2:] == [
        day and datetime.datetime(2024, 4, day) for day in (1, 2, 3, 4, None, 5)
    ]
    assert [each["content"] for each in rejects(out)] == [{"day": "soon"}, {"x": "oops"}]
    assert (result.report["rejected_rows"], result.report["words_for_values"]) == (0, {"day": 1, "x": 1})
    assert fewlabel.predict(out, folder / "part-1.csv").rows.to_table()["x"].to_pylist() == [1234, 1250]


def test_a_file_that_shows_another_decimal_mark_settles_the_later_ones(stream, folder, out):
    arrive(folder, 0, "x;kind\n1,5;a\n2,5;b\n", "csv")
    arrive(folder, 1, "x,kind\n1.25,a\n2.75,b\n", "csv")
    arrive(folder, 2, "x,kind\n1.500,a\n2.125,b\n", "csv")
    stream(label="kind", method="knn")
    assert rows_of(out)["x"].to_pylist() == [1.5, 2.5, 1.25, 2.75, 1.5, 2.125]


def test_many_json_rows_that_all_lack_a_feature_are_set_aside(stream, folder):
    arrive(folder, 0, JSONL, "jsonl")
    arrive(folder, 1, JSONL.replace('"x"', '"renamed"') * 6, "jsonl")
    report = stream(label="kind", method="knn").report
    assert (report["rows"], report["rejected_files"]) == (20, 1)


def test_a_number_that_only_the_other_decimal_mark_fits_is_read_by_it(stream, folder, out):
    arrive(folder, 0, CSV, "csv")
    arrive(folder, 1, CSV + '99,"1,5",2,a\n', "csv")
    assert stream(label="kind", method="knn").report["rows"] == 41
    assert rows_of(out)["x"][40].as_py() == 1.5


def test_a_column_of_text_stays_text_in_a_file_where_it_looks_like_numbers(stream, folder, out):
    arrive(folder, 0, "x,version,kind\n0.5,beta,a\n9.5,gamma,b\n", "csv")
    arrive(folder, 1, "x,version,kind\n0.5,1.10,a\n9.5,1.20,b\n", "csv")
    stream(label="kind", method="knn", ignore="version")
    assert rows_of(out)["version"].to_pylist() == ["beta", "gamma", "1.10", "1.20"]


@pytest.mark.parametrize("line", ['{"x": 9.5, "kind": "b"}', '{"v": [1.0, 3], "kind": "b"}'])
def test_a_key_that_all_of_a_json_files_rows_lack_is_a_gap(line, stream, folder):
    arrive(folder, 0, JSONL, "jsonl")
    arrive(folder, 1, line, "jsonl")
    arrive(folder, 2, '{"other": 1}', "jsonl")
    report = stream(label="kind", method="knn").report
    assert (report["rows"], report["rejected_rows"], report["rejected_files"]) == (21, 0, 1)


def test_a_late_category_is_learned_under_the_spelling_by_which_it_is_looked_up(stream, folder):
    def batch(number, rows, kinds):
        return pa.table(
            {
                "x": points(number, rows, gap=0)["x"],
                "shop": [*kinds] * (rows // 2),
                "kind": [*kinds.values()] * (rows // 2),
            }
        )

    arrive(folder, 0, batch(0, 500, {"north": "a", "south": "b"}))
    arrive(folder, 1, batch(1, 400, {"4.0": "a", "True": "b"}))
    model = stream(label="kind", method="logistic").model
    assert model.predict({"x": [0.0] * 2, "shop": ["4.0", "True"]}).rows["prediction"].to_pylist() == ["a", "b"]


def test_a_file_that_lacks_a_feature_is_set_aside_even_in_a_batch_with_one_that_has_it(stream, folder):
    for number in range(4):
        arrive(folder, number, points(number).drop_columns(["x"] * (number == 3)))
    report = stream(label="kind", method="knn", files_per_batch=2).report
    assert (report["rows"], report["rejected_files"]) == (600, 1)


@pytest.mark.parametrize(
    ("parts", "rows", "content"),
    [([JSONL, '{"x": [1.5]}\n'], 20, '{"x": [1.5]}'), (['{"other": 1}\n'], 0, '{"other": 1}\n')],
    ids=["wrong type", "other keys"],
)
def test_messages_that_cannot_be_used_are_kept_and_do_not_stop_the_stream(parts, rows, content, engine, folder, out):
    for number, text in enumerate(parts):
        arrive(folder / "messages", number, text, "txt")
    scratch, aside = Location.of(folder), RejectFiles(Location.of(out / "rejected"), "batch")
    reader = BatchReader(ReadOptions(), Typing(), ["x"], aside, scratch, is_first=False)
    table = reader.read(engine, input_files(scratch / "messages", "jsonl")).table
    assert (table.rows if table else 0, [each["content"] for each in rejects(out)]) == (rows, [content])
