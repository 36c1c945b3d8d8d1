import collections
import dataclasses
import datetime
import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc

import fewlabel
from fewlabel.errors import InputError
from fewlabel.tables import parquet, pieces
from fewlabel.tables.in_memory import arrow_table
from support.cells import cells_at, cells_of, pieces_at, saved

DAY, NOON = datetime.date(2024, 3, 1), datetime.datetime(2024, 3, 2, 12)
MIDNIGHT = datetime.datetime(2024, 3, 1)


def workbook(path, hidden=(), merged=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save(path)
    return path


def test_a_sheet_keeps_its_types_and_mixed_columns_become_text(tmp_path):
    rows = [
        [],
        [None, "Sales in March"],
        [],
        [None, "code", "n", 2024, None, "when", "ok", "mixed", "n"],
        [None, "007", 1, 0.5, None, DAY, True, 46, datetime.time(8, 30)],
        [],
        [None, "12", 2, "#DIV/0!", None, NOON, None, DAY, None],
        [],
        [None, "Source: the tills"],
    ]
    assert cells_at(workbook(tmp_path / "t.XLSX", Sales=rows)) == {
        "code": ["007", "12"],
        "n": [1, 2],
        "2024": ["0.5", "#DIV/0!"],
        "when": [MIDNIGHT, NOON],
        "ok": [True, None],
        "mixed": ["46", "2024-03-01"],
        "n_2": [datetime.time(8, 30), None],
    }


def test_a_cell_that_spans_rows_stands_in_each(tmp_path):
    rows = [[], [None, "shop", "n"], [None, "north", 1], [None, None, 2], [None, None, 3]]
    assert cells_at(workbook(tmp_path / "t.xlsx", merged=["B3:B4"], t=rows))["shop"] == ["north", "north", None]


def test_in_opendocument_too_a_cell_that_spans_rows_stands_in_each(tmp_path):
    def cell(text, more=""):
        return f'<table:table-cell office:value-type="string" {more}><text:p>{text}</text:p></table:table-cell>'

    def row(*cells, times=1):
        margin = '<table:table-cell table:number-columns-repeated="2"/>'
        return f'<table:table-row table:number-rows-repeated="{times}">{margin}{"".join(cells)}</table:table-row>'

    rows = [
        row(times=3),
        row(cell("shop"), cell("n")),
        row(cell("north", 'table:number-rows-spanned="3"'), cell("a")),
        row("<table:covered-table-cell/>", cell("b"), times=2),
        row("<table:table-cell/>", cell("c")),
        row(cell("west", 'table:number-rows-spanned="2" table:number-columns-spanned="0"'), cell("d")),
        row(cell("east"), cell("e")),
    ]
    spaces = [
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    ]
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        sheet = f'<table:table table:name="t">{"".join(rows)}</table:table>'
        book.writestr("content.xml", f"<office:document-content {' '.join(spaces)}>{sheet}</office:document-content>")
    assert cells_at(tmp_path / "t.ods") == {"shop": ["north"] * 3 + [None, "west", "east"], "n": list("abbcde")}


def test_several_tables_need_a_sheet_but_notes_and_hidden_sheets_are_only_named(tmp_path):
    may, june = [["a", "b"], [1, 2]], [["a", "b"], [3, 4]]
    file = workbook(tmp_path / "t.xlsx", May=may, June=june, Empty=[])
    with pytest.raises(InputError, match=r"several sheets: 'May', 'June'. Name one with --sheet"):
        cells_at(file)
    with pytest.raises(InputError, match=r"no sheet 'Jume'. Did you mean 'June'"):
        cells_at(file, sheet="Jume")
    assert cells_at(file, sheet="june") == {"a": [3], "b": [4]}
    assert cells_at(file, sheet="May", header=False) == {"1": ["a", "1"], "2": ["b", "2"]}
    file = workbook(file, hidden=["June"], About=[["Made by us"]], May=may, June=june)
    assert cells_at(file) == {"a": [1], "b": [2]}
    assert "and not 'About', 'June'" in pieces_at(file)[0].notes[0]


def test_a_folder_of_workbooks_is_a_table_but_one_beside_other_data_is_not_read_twice(tmp_path):
    for number in (1, 2):
        workbook(tmp_path / f"{number}.xlsx", t=[["a", "b"], [number, 0]])
    assert cells_at(tmp_path)["a"] == [1, 2]
    saved(tmp_path, "a,b\n1,0\n", "1.csv")
    assert cells_at(tmp_path)["a"] == ["1"]


def test_each_stripe_of_an_orc_file_is_read_once(tmp_path, monkeypatch):
    table = pa.table({"n": range(5000), "x": np.random.default_rng(0).random(5000)})
    orc.write_table(table, tmp_path / "000000_0", stripe_size=1024)
    monkeypatch.setattr("fewlabel.tables.orc.CHUNK_BYTES", 6000)
    assert sum(len(cells_of([piece])) > 0 for piece in pieces_at(tmp_path)) == 3
    assert cells_of(pieces_at(tmp_path)) == table


RECORDS = [{"n": n, "say": ']}\\"[' * 40, "s": {"day": "2024-03-01", "v": [n, None]}} for n in range(30)]


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("chunk_bytes", [50, 1 << 20])
def test_a_json_array_gives_the_rows_of_json_lines(tmp_path, monkeypatch, indent, chunk_bytes):
    monkeypatch.setattr(pieces, "CHUNK_BYTES", chunk_bytes)
    array = saved(tmp_path, "\n" + json.dumps(RECORDS, indent=indent), "t.json")
    lines = saved(tmp_path, "\n".join(map(json.dumps, RECORDS)), "t.jsonl")
    assert cells_of(pieces_at(array, split=True)).to_pylist() == cells_of(pieces_at(lines)).to_pylist() == RECORDS


@pytest.mark.parametrize(
    ("values", "cells"),
    [
        ([1, "n/a", 2.5, None, True], ["1", "n/a", "2.5", None, "true"]),
        ([{"v": 1}, {"v": "x"}, None], [{"v": "1"}, {"v": "x"}, None]),
        ([[1], "none"], ["[1]", "none"]),
        ([2**64 + 1, 2], [str(2**64 + 1), "2"]),
        ([[None], [None, 1]], [[None], [None, 1]]),
        (["cut \ud83d"], ["cut ?"]),
    ],
    ids=ascii,
)
def test_json_values_that_share_no_type_are_text(tmp_path, values, cells):
    file = saved(tmp_path, "".join(json.dumps({"a": value, "n": 1}) + "\n" for value in values), "t.jsonl")
    assert cells_at(file) == {"a": cells, "n": [1] * len(cells)}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a":1}\n{"a":' + "[" * 100_000 + "]" * 100_000 + "}", "line 2: the JSON is nested more than 32 deep"),
        ("[" + '{"]":' * 100_000, "line 1: the JSON is nested"),
        ('[{"a":1},\n{"a":2},\n', "never closed"),
        ('[{"a":1},\n{"a":}]', "line 2: .* is not a JSON object"),
        ('[{"a":1}]\n[{"a":2}]', "more follows the end"),
        ("[1, 2]", "line 1: .* is not a JSON object"),
        ("null\n", "line 1: .* is not a JSON object"),
        ('{"a":1}\nnull\n', "line 2: .* is not a JSON object"),
        ('{"a":1,"a":2}', "'a' comes twice"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_json_is_named_by_its_line(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        cells_at(saved(tmp_path, content, "t.json"))


@pytest.mark.parametrize(
    ("index", "column"),
    [(pd.RangeIndex(6, name="id"), "id"), (pd.RangeIndex(100, 88, -2), "__index_level_0__"), (pd.RangeIndex(6), None)],
)
def test_a_pandas_range_index_survives_in_parquet_as_in_memory(tmp_path, monkeypatch, index, column):
    frame = pd.DataFrame({"x": np.arange(6.0)}, index)
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=4)
    monkeypatch.setattr(parquet, "_PIECE_BYTES", 1)
    for table in (cells_of(pieces_at(tmp_path / "t.parquet")), arrow_table(frame)):
        assert table.to_pydict() == {"x": list(range(6))} | ({column: list(index)} if column else {})
        assert not column or table.schema.pandas_metadata["index_columns"] == [column]
        pd.testing.assert_frame_equal(table.to_pandas(), frame, check_index_type=False)


def test_an_index_that_no_longer_describes_the_rows_is_not_used(tmp_path):
    frame = pd.DataFrame({"x": range(6)})
    pq.write_table(pa.Table.from_pandas(frame.rename_axis("id"))[3:], tmp_path / "0.parquet")
    frame[3:].to_parquet(tmp_path / "1.parquet")
    assert cells_at(tmp_path) == {"x": [3, 4, 5] * 2}


def test_declared_categories_stay_so_in_parquet(tmp_path):
    pd.DataFrame({"shop": pd.Categorical([101, None, 7]), "n": [1, 2, 3]}).to_parquet(tmp_path / "t.parquet")
    table = cells_of(pieces_at(tmp_path))
    assert [pa.types.is_dictionary(kind) for kind in table.schema.types] == [True, False]
    assert table["shop"].to_pylist() == [101, None, 7]


@pytest.mark.parametrize(
    ("values", "cells"),
    [
        (["idle", 46, np.nan, 2.0, None], ["idle", "46", None, "2", None]),
        ([1.5, True], ["1.5", "true"]),
        ([NOON, 5], ["2024-03-02 12:00:00", "5"]),
        ([DAY, NOON, pd.NaT], [MIDNIGHT, NOON, None]),
        ([1, 2.5, pd.NA], [1, 2.5, None]),
        ([2**70, 1], [str(2**70), "1"]),
        ([np.ones(2), np.nan, [3, 4]], [[1, 1], None, [3, 4]]),
    ],
    ids=str,
)
def test_mixed_python_values_are_read_alike_in_every_container(values, cells):
    frame = pd.DataFrame({"a": pd.Series(values, dtype=object)})
    for given in (frame, {"a": values}, {"a": frame["a"]}, [{"a": value} for value in values]):
        assert arrow_table(given).to_pydict() == {"a": cells}
    assert frame["a"][0] is values[0]


def test_odd_pandas_columns_and_indexes():
    columns = {"a": pd.Categorical(["x", 1, None]), "b": pd.arrays.SparseArray([0, 1, 0]), "c": [1, 2, 3]}
    table = arrow_table(pd.DataFrame(columns, pd.Index([1, "two", 3], name="id")).set_axis(["a", "b", "b"], axis=1))
    assert table.to_pydict() == {"a": ["x", "1", None], "b": [0, 1, 0], "b_2": [1, 2, 3], "id": ["1", "two", "3"]}
    assert pa.types.is_dictionary(table["a"].type)


def test_records_of_any_kind_with_keys_that_come_late():
    Pair, Point = collections.namedtuple("Pair", "x y"), dataclasses.make_dataclass("Point", ["x"])
    assert arrow_table([{"x": 1}, Pair(2, "b"), Point(3)]).to_pydict() == {"x": [1, 2, 3], "y": [None, "b", None]}
    records = [{"x": 0.0}, {"x": 9.0}, {"x": 0.5, "k": "low"}, {"x": 9.5, "k": "high"}]
    assert fewlabel.label(records, label="k", method="logistic").rows["prediction"].to_pylist() == ["low", "high"] * 2
    with pytest.raises(InputError, match="is not a record"):
        arrow_table([[1, 2]])
    (endless := []).append(endless)
    with pytest.raises(InputError, match="nested more than"):
        arrow_table([{"x": endless}])


def rows_after_reading(path):
    return fewlabel.cluster(path, k=2, features=["x"], quiet=True).rows.to_table()


def test_a_column_that_is_all_null_in_one_part_may_have_any_type_there(tmp_path):
    for number, note in enumerate([pa.nulls(2, pa.float64()), pa.array(["a", "b"]), pa.nulls(2, pa.date32())]):
        pq.write_table(pa.table({"x": [0.5, 9.5], "note": note}), tmp_path / f"{number}.parquet")
    assert rows_after_reading(tmp_path)["note"].to_pylist() == [None, None, "a", "b", None, None]


def test_numbers_and_text_may_also_meet_across_chunks_and_workbooks(tmp_path, monkeypatch):
    states = [46, 47, "idle", "busy"]
    lines = "".join(json.dumps({"x": x + 0.5, "state": state}) + "\n" for x, state in enumerate(states))
    for x, state in enumerate(states):
        workbook(tmp_path / f"{x}.xlsx", t=[["x", "state"], [x + 0.5, state]])
    assert rows_after_reading(tmp_path)["state"].to_pylist() == ["46", "47", "idle", "busy"]
    monkeypatch.setattr(pieces, "CHUNK_BYTES", 30)
    assert rows_after_reading(saved(tmp_path, lines, "t.jsonl"))["state"].to_pylist() == ["46", "47", "idle", "busy"]
