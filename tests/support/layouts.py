"""Random tables, saved in random formats and layouts."""

import csv
import io
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import orc

WORDS = ["red", "c, d", "x;y", "p|q", 'say "hi"', "two\nlines", "tab\there", "é脖", "C:\\dir", "'", "#1", "[{", "007 a"]
NAMES = ["id", "Unit price", "größe", "a, b", "kind", "note", "x", "Total (net)", "y"]


def random_table(random):
    """Cells of text, with gaps. The first column numbers the rows, so that none is blank."""
    count, makers = (
        random.randint(4, 40),
        [
            lambda: random.choice(WORDS),
            lambda: " ".join(random.choices(WORDS, k=3)),
            lambda: str(random.randint(-5, 5000)),
            lambda: f"{random.gauss(0, 9):.2f}",
            lambda: f"{random.gauss(0, 9):.2f}".replace(".", ","),
            lambda: f"2024-03-{random.randint(10, 28)}",
        ],
    )
    first, *others = random.sample(NAMES, random.randint(2, len(NAMES)))
    table = {first: [str(number) for number in range(count)]}
    for name, make in zip(others, random.choices(makers, k=len(others)), strict=True):
        table[name] = [None if random.random() < 0.15 else make() for _ in range(count)]
    return table


def laid_out(random, table):
    names, rows = list(table), [[cell or "" for cell in row] for row in zip(*table.values(), strict=True)]
    for extra in random.sample([[], [], names], random.randint(0, 2)):
        rows.insert(random.randint(2, len(rows)), extra)
    above = [[], [], [["Sales in March"]], [["Sales, by shop"], []], [[], ["Report"], ["of 2024"], []]]
    above += [[["From", "2024-01-01"], ["User", "me"], []]] * (len(names) > 3)
    return [*random.choice(above), names, *rows, *random.choice([[], [], [[], []], [[], ["Source: the tills"]]])]


def _delimited(random, table):
    rows, text = laid_out(random, table), io.StringIO(newline="")
    if random.random() < 0.5:
        width = len(table) + random.choice([0, 0, 1, 2])
        rows = [row + [""] * (width - len(row)) for row in rows]
    quoting = random.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    ending = random.choice(["\n", "\r\n"])
    csv.writer(text, delimiter=random.choice(",;\t|"), quoting=quoting, lineterminator=ending).writerows(rows)
    return random.choice(["csv", "CSV", "txt"]), text.getvalue()


def _json(random, table):
    rows = [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]
    rows[1:] = [{key: cell for key, cell in row.items() if cell or random.random() < 0.5} for row in rows[1:]]
    if random.random() < 0.5:
        return "json", json.dumps(rows, indent=random.choice([None, 2]), ensure_ascii=False)
    return "jsonl", random.choice(["\n", "\r\n", "\n\n"]).join(map(json.dumps, rows))


def _workbook(random, table):
    book, content, margin = openpyxl.Workbook(), io.BytesIO(), [None] * random.randint(0, 2)
    for row in laid_out(random, table):
        book.active.append(margin + [cell or None for cell in row])
    book.save(content)
    return "xlsx", content.getvalue()


def _columnar(random, table):
    extension, write = random.choice([("parquet", pq.write_table), ("orc", orc.write_table)])
    write(pa.table(table, pa.schema(dict.fromkeys(table, pa.string()))), content := io.BytesIO())
    return extension, content.getvalue()


def random_file(random, table):
    """A name, the content, and the encoding to name."""
    extension, content = random.choices([_delimited, _json, _workbook, _columnar], [12, 3, 2, 1])[0](random, table)
    if isinstance(content, bytes):
        return f"t.{extension}", content, "utf-8"
    encoding = random.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16"])
    content, encoding = content.encode(encoding), encoding.removesuffix("-sig")
    if random.random() < 0.2:
        return f"t.{extension}.gz", pa.compress(content, "gzip", asbytes=True), encoding
    return f"t.{extension}", content, encoding


def damaged(random, content):
    content = bytearray(content)
    for _ in range(random.randint(1, 4)):
        at = random.randrange(len(content) + 1)
        marks = [
            b"",
            b'"',
            b"\n",
            b"\r",
            b",",
            b";",
            b"\t",
            b"\\",
            b"\0",
            b"\xff",
            b"[",
            b"]",
            b"{",
            b"}",
            b" ",
            b"null",
        ]
        content[at : at + random.choice([0, 0, 1, 1, 30, len(content)])] = random.choice(marks) * random.choice(
            [1, 1, 3]
        )
    return bytes(content)
