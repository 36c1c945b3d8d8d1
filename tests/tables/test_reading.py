import csv
import datetime
import gzip
import json
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fewlabel.blocks import LocalEngine
from fewlabel.errors import InputError
from fewlabel.storage import Location
from fewlabel.tables import pieces, reading
from fewlabel.tables.files import input_files
from fewlabel.tables.options import ReadOptions
from fewlabel.tables.reading import Typing, read_files
from fewlabel.tables.writing import with_values

CLEAN = {"n": [1, 2, 3], "x": [0.5, None, 1234.25], "note": ["a, b", "two\nlines", None]}
CSV = 'n,x,note\n1,0.5,"a, b"\n2,,"two\nlines"\n3,1234.25,\n'


def table_at(path, exact=(), **options):
    files = input_files(Location.of(path), None)
    return read_files(LocalEngine(), "t", files, ReadOptions(**options), Typing(exact))


def read(path, **options):
    return pa.concat_tables(
        table_at(path, **options).parts.collect("fetch", lambda part: with_values(part.table, part.readings))
    ).to_pydict()


def saved(folder, content, name="t.csv"):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", CSV),
        ("t.csv.gz", gzip.compress(CSV.encode(), mtime=0)),
        ("bom.csv", "\ufeff" + CSV),
        ("title.csv", "Sales in March\n\n" + CSV),
        ("padded.csv", "Sales,,\n,,\n" + CSV + ",,\n\n"),
        ("spaces.csv", CSV.replace("n,x,note", " n, x , note").replace("2,,", "2, NA ,")),
        ("thousands.csv", CSV.replace("1234.25", '"1,234.25"')),
        ("german.csv", 'sep=;\nn;x;note\n1;0,5;a, b\n2;;"two\nlines"\n3;1.234,25;\n'),
        (
            "text.jsonl",
            '{"n":"1","x":"0.5","note":"a, b"}\n{"n":"2","x":NaN,"note":"two\\nlines"}\n{"n":"3","x":"1234.25"}',
        ),
        ("t.tsv", 'n\tx\tnote\n1\t0.5\ta, b\n2\t\t"two\nlines"\n3\t1234.25\t\n'),
        ("t.jsonl", '{"n":1,"x":0.5,"note":"a, b"}\n\n{"n":2,"note":"two\\nlines"}\n{"x":1234.25,"n":3}'),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_each_form_of_a_file_gives_the_clean_table(tmp_path, name, content):
    assert read(saved(tmp_path, content, name)) == CLEAN


def test_a_type_is_judged_on_all_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_LEAST_BLOCK_BYTES", 1)
    table = read(saved(tmp_path, "late,code,empty\n" + "1,7,\n" * 20 + "0.5,007,\n"))
    assert (table["late"][0], table["code"][0], table["code"][-1], table["empty"][0]) == (1.0, "7", "007", None)


def test_ids_and_labels_get_a_type_only_if_their_spelling_survives(tmp_path):
    file = saved(tmp_path, "a,b,c,d\n1,+1,1.10,9007199254740993\n2,2,NA,18446744073709551617\n")
    expected = {"a": [1, 2], "b": ["+1", "2"], "c": ["1.10", "NA"], "d": ["9007199254740993", "18446744073709551617"]}
    assert read(file, exact="abcd") == expected


def test_dates_in_several_spellings(tmp_path):
    table = read(saved(tmp_path, 'a,b,c,d\n2024-03-25,25/03/2024,3/25/24,"Mar 25, 2024"\n'))
    assert {str(values[0])[:10] for values in table.values()} == {"2024-03-25"}


@pytest.mark.parametrize(
    ("cells", "message", "option", "value"),
    [
        (["1,234", "5,678"], "row 1, column 'v': '1,234' can be read in two ways", {"decimal": "comma"}, 1.234),
        (["01/02/2024"], "--date-order", {"date_order": "dmy"}, datetime.datetime(2024, 2, 1)),
    ],
)
def test_an_ambiguous_column_asks_for_the_option_that_settles_it(tmp_path, cells, message, option, value):
    file = saved(tmp_path, "n\tv\n" + "".join(f"1\t{cell}\n" for cell in cells), "t.tsv")
    with pytest.raises(InputError, match=message):
        table_at(file).trusted("v")
    assert read(file, **option)["v"][0] == value


def test_folders_as_spark_and_hive_leave_them(tmp_path):
    for name, n in (("year=2024/part-10.parquet", 2), ("year=2024/part-9.parquet", 1), ("year=2025/000000_0", 3.5)):
        pq.write_table(pa.table({"n": [n]}), saved(tmp_path, "", name))
    for name in ("_SUCCESS", "year=2024/.part-9.parquet.crc", "_temporary/0.parquet", "README.md"):
        saved(tmp_path, "junk", name)
    assert read(tmp_path) == {"n": [1, 2, 3.5], "year": [2024, 2024, 2025]}
    assert read(tmp_path / "*4" / "*.parquet")["n"] == [1, 2]
    assert read((tmp_path / "year=2025").as_uri()) == {"n": [3.5]}


@pytest.mark.parametrize(("name", "content"), [("info.json", '{"title": "Sales"}'), ("LICENSE", "Free\nfor all\n")])
def test_a_file_that_shares_no_column_with_the_others_adds_no_rows_to_them(tmp_path, name, content):
    saved(tmp_path, CSV)
    saved(tmp_path, content, name)
    with pytest.raises(InputError, match=f"none of the columns of .*{name}"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("values", "kinds"),
    [
        ([datetime.datetime(2024, 3, 1), datetime.datetime(9999, 12, 31)], [pa.timestamp("ns"), pa.timestamp("us")]),
        ([Decimal("1.25"), 10**18], [pa.decimal128(3, 2), pa.int64()]),
        ([2**63 - 1, -1], [pa.uint64(), pa.int64()]),
    ],
)
def test_values_survive_where_files_give_a_column_different_types(tmp_path, values, kinds):
    for number, (value, kind) in enumerate(zip(values, kinds, strict=True)):
        pq.write_table(pa.table({"v": pa.array([value], kind)}), tmp_path / f"{number}.parquet")
    assert read(tmp_path) == {"v": values}


def test_a_value_that_the_shared_type_cannot_hold_is_refused(tmp_path):
    pq.write_table(pa.table({"v": pa.array([2**63], pa.uint64())}), tmp_path / "0.parquet")
    pq.write_table(pa.table({"v": [-1]}), tmp_path / "1.parquet")
    with pytest.raises(InputError, match="'v' is signed in some files"):
        read(tmp_path)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_libsvm_rows_are_sparse_vectors(tmp_path, ending):
    content = ending.join(["+1 1:0.5 7:2 # note", "", "-1 qid:3 2:1e1", ""])
    table = read(saved(tmp_path, content, "t.libsvm"), exact=["label"])
    assert table["label"] == [1, -1]
    assert table["features"] == [{"indices": [1, 7], "values": [0.5, 2]}, {"indices": [2], "values": [10]}]


def test_no_header_numbers_the_columns_and_another_encoding_can_be_named(tmp_path):
    file = saved(tmp_path, "1,é\n2,ü\n".encode("cp1252"))
    assert read(file, header=False, encoding="cp1252") == {"1": [1, 2], "2": ["é", "ü"]}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "is empty"),
        ("t.csv", "a,b\n", "has no rows"),
        ("t.csv", "a,b,c\n1,2,3\n4,5\n6,7,8\n", "line 3: 2 cells, where the table has 3"),
        ("t.csv", 'a,b\n1,x\n2,"open\n3,y\n4,z\n', "line 3: a quote"),
        ("t.csv", 'a,b\n1,x\n"2,open\n3,y\n', "line 3: a quote"),
        ("t.jsonl", '{"a":1}\n{"a":Infinity}\n', "line 2: Infinity"),
        ("t.csv", "a,b\n1,é\n".encode("cp1252"), "--encoding"),
        ("t.csv", "a,b\n1,2\n".encode("utf-16"), "--encoding"),
        ("t.csv.gz", gzip.compress(CSV.encode(), mtime=0)[:-12], "cannot be read"),
        ("t.parquet", "PAR1 cut short", "cannot be read"),
        ("t.jsonl", '{"a":1}\n{"a":\n', "line 2"),
        ("t.libsvm", "1 1:2\n1 two\n", "line 2"),
        ("t.docx", b"PK\3\4\0", "not a kind of file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_a_message_that_names_the_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read(saved(tmp_path, content, name))


def test_one_clear_column_settles_the_decimal_mark_of_the_others(tmp_path):
    assert read(saved(tmp_path, "price;count\n0,5;987\n1,5;1.234\n")) == {"price": [0.5, 1.5], "count": [987, 1234]}


def test_json_ids_stay_text_and_dates_are_judged_like_those_of_csv(tmp_path):
    file = saved(tmp_path, '{"id":"12","label":"2024-01-02","day":"25.03.2024","say":"NaN!"}', "t.jsonl")
    expected = {"id": ["12"], "label": ["2024-01-02"], "day": [datetime.datetime(2024, 3, 25)], "say": ["NaN!"]}
    assert read(file, exact=["id", "label"]) == expected


@given(st.lists(st.text('ab,"\n', max_size=12), min_size=30, max_size=30), st.integers(40, 200), st.booleans())
def test_a_file_read_in_parallel_gives_its_rows_wherever_it_is_cut(tmp_path_factory, notes, chunk_bytes, as_json):
    expected = {"n": list(range(30)), "note": [f"x{note}x" for note in notes]}
    rows = list(zip(*expected.values(), strict=True))
    path = tmp_path_factory.mktemp("cut") / ("t.jsonl" if as_json else "t.csv")
    with open(path, "w", newline="") as file:
        if as_json:
            file.writelines(json.dumps({"n": n, "note": note}) + "\n" for n, note in rows)
        else:
            csv.writer(file).writerows([expected, *rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pieces, "CHUNK_BYTES", chunk_bytes)
        assert read(path) == expected


def test_a_large_file_is_read_by_several_tasks_and_a_fault_still_has_its_line(tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "CHUNK_BYTES", 100)
    content = "n,v\n" + '1,"two\nlines"\n' * 50
    table = table_at(saved(tmp_path, content))
    assert (table.rows, len(table.starts), len(table.parts.engine.jobs)) == (50, 7, 1)
    with pytest.raises(InputError, match="line 102: 1 cells"):
        table_at(saved(tmp_path, content + "1\n"))
