import gzip
import re

import pytest

from fewlabel.blocks import LocalEngine
from fewlabel.errors import InputError
from fewlabel.storage import Location
from fewlabel.tables.files import input_files
from fewlabel.tables.options import ReadOptions
from fewlabel.tables.reading import Typing, read_files
from support.cells import cells_at, saved

HEADER = "shop,x,n,kind\n"
BODY = "north,0.5,7,a\nsouth,1.5,,b\nnorth,NA,9,\nwest,2,10,a\n"
CELLS = {
    "shop": ["north", "south", "north", "west"],
    "x": ["0.5", "1.5", "NA", "2"],
    "n": ["7", None, "9", "10"],
    "kind": ["a", "b", None, "a"],
}
CSV = HEADER + BODY


@pytest.mark.parametrize(
    "content",
    [
        "Sales\n" + CSV,
        "Sales, March, by shop\n" + CSV,
        "Sales, March, by shop\n\n" + CSV.replace(",", ";"),
        "# made by a, b, c, d, e and f\n# on 2024-03-01\n# a, b\n" + CSV,
        "From,2024-01-01\nTo,2024-02-01\nUser,me\n" + CSV,
        "Sales,,,\nFrom,2024-01-01,,\n,,,\n" + CSV,
        "Place,Counts,,Label\n" + CSV,
        HEADER + ",(kg),pieces,\n" + BODY,
        HEADER + BODY.replace("\n", ",\n"),
        HEADER.replace("\n", ",\n") + BODY,
        CSV.replace("\n", ",,\n"),
        "".join(f",{line}\n" for line in CSV.splitlines()),
        CSV.replace("\n", "\r\r\n"),
        CSV.replace("\n", "\r"),
        CSV.replace(",", "|"),
        CSV.replace(",", ", ").replace("north", '"north"').replace(" a", ' "a"'),
        CSV.replace("west", "\ufeff" + HEADER + "west"),
        CSV + "\nPrepared by the office\nAll rights reserved\n",
        CSV + "Source: the tills,,,\n",
        CSV + "(4 rows)\n\n",
        "```csv\n" + CSV + "```\n",
        '"sep=;"\n' + CSV.replace(",", ";"),
    ],
    ids=repr,
)
def test_each_layout_gives_the_same_cells(tmp_path, content):
    assert cells_at(saved(tmp_path, content)) == CELLS


@pytest.mark.parametrize(
    ("content", "cells"),
    [
        ('"x","k"\n"1",NA,"a"\n"2",3,"b"\n', {"1": ["1", "2"], "x": ["NA", "3"], "k": ["a", "b"]}),
        ('"x","k"\n"1",0.5,\n"2",3,\n', {"1": ["1", "2"], "x": ["0.5", "3"], "k": [None, None]}),
        ('"n","x"\n"1","0.5",\n"2","3",\n', {"n": ["1", "2"], "x": ["0.5", "3"]}),
        ('"x" "k"\n"p q" 1 "a"\n"r" 3 "b"\n', {"1": ["p q", "r"], "x": ["1", "3"], "k": ["a", "b"]}),
        ("x\tk\ngene1\t1\ta\ngene2\t3\tb\n", {"1": ["gene1", "gene2"], "x": ["1", "3"], "k": ["a", "b"]}),
        (",x,k\n\n0,1,a\n1,3,b\n", {"1": ["0", "1"], "x": ["1", "3"], "k": ["a", "b"]}),
        ("x,x,x_2\n1,2,3\n", {"x": ["1"], "x_3": ["2"], "x_2": ["3"]}),
        (
            ",May,,June,\nid,a,b,a,b\n1,2,3,4,5\n",
            {"id": ["1"], "May a": ["2"], "May b": ["3"], "June a": ["4"], "June b": ["5"]},
        ),
        (
            "Source,Bank,\n\nland,2019,2020,2021\nAB,1,2,3\n",
            {"land": ["AB"], "2019": ["1"], "2020": ["2"], "2021": ["3"]},
        ),
        ("0.5,1.5,2.5\n7,8,9\n", {"0.5": ["7"], "1.5": ["8"], "2.5": ["9"]}),
        ("5.1,3.5,rose\n4.9,3,iris\n", {"1": ["5.1", "4.9"], "2": ["3.5", "3"], "3": ["rose", "iris"]}),
        (
            "5.1,3.5,1.4,a\n4.9,3,1.3,a\n",
            {"1": ["5.1", "4.9"], "2": ["3.5", "3"], "3": ["1.4", "1.3"], "4": ["a", "a"]},
        ),
        ("34,7\n20,9\n51,2\n", {"1": ["34", "20", "51"], "2": ["7", "9", "2"]}),
        ("304,101\n2,5\n1,3\n", {"304": ["2", "1"], "101": ["5", "3"]}),
        ("shop,2024\na,1500\nb,2500\n", {"shop": ["a", "b"], "2024": ["1500", "2500"]}),
        ("0,1\n1,1\n0,1\n0,0\n", {"0": ["1", "0", "0"], "1": ["1", "1", "0"]}),
        ("tags,n\na;b,1\nc;d,2\n", {"tags": ["a;b", "c;d"], "n": ["1", "2"]}),
        ('a,b\n\\N,"C:\\x \\\\n \\"hi\\", then"\n', {"a": ["\\N"], "b": ['C:\\x \\n "hi", then']}),
        ('a,b\n"Big" Joe,5" nail\n"x"  ,"p\nq"', {"a": ["Big Joe", "x  "], "b": ['5" nail', "p\nq"]}),
        ("price\n1,5\n2,25\n", {"price": ["1,5", "2,25"]}),
        ("word\nword\nSource: me\n", {"word": ["word", "Source: me"]}),
        ("Price, EUR;n\n1,5;2\n2,5;3\n", {"Price, EUR": ["1,5", "2,5"], "n": ["2", "3"]}),
        ("a,b,tags\n1,2,x|y\n3,4,z|w\n", {"a": ["1", "3"], "b": ["2", "4"], "tags": ["x|y", "z|w"]}),
        ("text,k\nfine,a\n\nNo label yet,\n", {"text": ["fine", "No label yet"], "k": ["a", None]}),
        ("text,k\nfine,a\nNote: call back,\n", {"text": ["fine", "Note: call back"], "k": ["a", None]}),
        ('a,b,c\n1,2,"one\n\nand two"\n', {"a": ["1"], "b": ["2"], "c": ["one\n\nand two"]}),
        ('a,b\n1,"say \\"hi\\", then"\n', {"a": ["1"], "b": ['say "hi", then']}),
        ('a,b\n1,"C:\\dir\\"\n', {"a": ["1"], "b": ["C:\\dir\\"]}),
        ('a\tb\n1\t"Hi" she said\n2\t"open\n', {"a": ["1", "2"], "b": ['"Hi" she said', '"open']}),
        ("a,b\nNA,NA\n1,2\n3,4\n5,6\n", {"a": ["NA", "1", "3", "5"], "b": ["NA", "2", "4", "6"]}),
        ('a,b\n1,"' + "x" * 140_000 + '"\n', {"a": ["1"], "b": ["x" * 140_000]}),
    ],
    ids=lambda value: repr(value)[:40] if isinstance(value, str) else "",
)
def test_names_and_rows_that_look_like_something_else_are_kept(tmp_path, content, cells):
    assert cells_at(saved(tmp_path, content)) == cells


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,price\n1,12,5\n2,13,5\n", "line 2: 3 cells, where the table has 2"),
        ("a,b\n1,2,3,4\n5,6,7,8\n", "line 2: 4 cells"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8,9\n" + "1,2,3,4,5\n" * 9, "line 5: 5 cells"),
        ("x;k\n" + "".join(f"{n};0,5;\n" for n in range(99)) + "99;0,5;a\n", "one cell more in its rows"),
        ('a,b,c\n1,"Big,x\n2,fine,y\n3,"Bad,z\n', "line 2: a quote .* is never closed"),
        ("a\tb\n" + '1\t"fine"\n' * 9 + '2\t"cut sho', "line 11: a quote"),
        ("Sales, March\nnorth;1,5\nsouth;2,25\nwest;3,5\n", "two ways, since its commas may be decimal.*sep=;"),
        (CSV + "sou", "line 6: 1 cells"),
        ("AB,1,1\nCD,2,3\n", "two columns called .1.. Rename one, or give --no-header"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_odd_rows_are_refused_rather_than_skipped(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        cells_at(saved(tmp_path, content))


@pytest.mark.parametrize("title", ["Sales, March\n", "Sales,2024\n\n", "Sales, March\nby shop, net\n", "Sales\n", ""])
@pytest.mark.parametrize("name", ["price", "price, EUR", "price,EUR"])
@pytest.mark.parametrize("separator", ";\t|")
def test_commas_in_titles_names_and_numbers_do_not_outvote_the_separator(tmp_path, title, name, separator):
    content = title + f"shop;{name}\nnorth;1,5\nsouth;2,25\nwest;3,5\n".replace(";", separator)
    assert cells_at(saved(tmp_path, content)) == {"shop": ["north", "south", "west"], name: ["1,5", "2,25", "3,5"]}


@pytest.mark.parametrize(
    ("separator", "typed", "cells"),
    [
        ("\t", ['"Hi', "lost", 'so "so" then'], ['"Hi', "lost", 'so "so" then']),
        ("\t", ['"one\ntwo"', '"say ""hi"""'], ["one\ntwo", 'say "hi"']),
        (",", ['"say \\"hi\\""', '"a, \\"b\\", c"'], ['say "hi"', 'a, "b", c']),
    ],
)
def test_quotes_that_first_appear_far_down_are_read_as_they_would_be_at_the_top(tmp_path, separator, typed, cells):
    lines = [f"n{separator}say", *(f"1{separator}{cell}" for cell in ["fine"] * 12_000 + typed)]
    assert cells_at(saved(tmp_path, "\n".join(lines)))["say"][12_000:] == cells


def notes_on(path):
    files = input_files(Location.of(path), None)
    return " ".join(read_files(LocalEngine(), "t", files, ReadOptions(), Typing()).notes)


@pytest.mark.parametrize(("name", "pack"), [("t.csv", bytes), ("t.csv.gz", gzip.compress)])
def test_the_summary_counts_skipped_lines_in_a_long_file_too(tmp_path, name, pack):
    file = saved(tmp_path, pack(("Sales\n\n" + HEADER + BODY * 1500 + "\nSource: the tills\n").encode()), name)
    assert re.search(r"Skipped 2 line.s. above .* Skipped 1 line.s. below", notes_on(file))
    assert len(cells_at(file)["x"]) == 6000


def test_the_summary_names_a_doubtful_header_and_counts_the_notes_that_it_leaves_out(tmp_path):
    assert "--no-header" in notes_on(saved(tmp_path, "0,1\n1,2\n0,0\n"))
    assert "one name too few" in notes_on(saved(tmp_path, "x;k\n5;1;a\n6;3;b\n"))
    for number in range(7):
        saved(tmp_path, "Sales\n" + CSV, f"many/{number}.csv")
    assert "3 more such notes" in notes_on(tmp_path / "many")


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("T.CSV.GZ", gzip.compress(CSV.encode()), {}),
        ("part-0.gz", gzip.compress(CSV.encode()), {}),
        ("unicode.txt", CSV.replace(",", "\t").encode("utf-16"), {"encoding": "utf-16"}),
    ],
    ids=["capitals", "no extension", "Excel's Unicode text"],
)
def test_names_and_encodings(tmp_path, name, content, options):
    assert cells_at(saved(tmp_path, content, name), **options) == CELLS
