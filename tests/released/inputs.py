"""Small tables for the released code to learn from. Both versions import this, so it uses neither."""

import csv
import datetime as dt
import os
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

KINDS = np.array(["fern", "moss", "réed"])
_WORDS = ["frond spore shade curl", "damp stone soft carpet", "marsh tall stem river"]


def _with_gaps(values, random, share=0.1):
    return [None if random.random() < share else value for value in values]


def _plants(first, count):
    """Three classes that overlap a little, and a quantity. Later rows have a category that earlier ones lack."""
    random = np.random.default_rng(first)
    kind = np.arange(count) % 3
    width, height = 4 + 2.5 * np.array([kind == 1, kind == 2]) + random.normal(0, 0.7, (2, count))
    return (
        random,
        kind,
        {
            "id": list(range(first, first + count)),
            "width": width.round(3).tolist(),
            "height": height.round(3).tolist(),
            "soil": random.choice(["clay", "loam", "sand", *(["peat"] if first else [])], count).tolist(),
            "kind": [name if row % 4 == 0 else None for row, name in enumerate(KINDS[kind].tolist())],
            "mass": _with_gaps((3 * width - 2 * height + random.normal(0, 0.3, count)).round(3).tolist(), random),
        },
    )


def plain(first, count):
    return _plants(first, count)[2]


def mixed(first, count):
    """Cells as a spreadsheet saves them. However later versions read such columns, a stored model keeps its reading."""
    random, kind, columns = _plants(first, count)
    days = [dt.date(2024, 1, 1) + dt.timedelta(int(day)) for day in 100 * kind + random.integers(150, size=count)]
    return columns | {
        "height": _with_gaps(columns["height"], random),
        "soil": _with_gaps(columns["soil"], random),
        "sown": _with_gaps([day.isoformat() for day in days], random),
        "seen": [f"{day:%d/%m/%Y} {random.integers(24):02}:30" for day in days],
        "potted": _with_gaps(np.where(random.random(count) < 0.2 + 0.3 * kind, "true", "false").tolist(), random),
        "ticked": [1 if random.random() < 0.2 + 0.3 * each else None for each in kind],
        "bed": [f"{each + random.integers(2):03}" for each in kind],
        "zone": (kind + random.integers(3, size=count)).tolist(),
        "shade": [f"{10 * (each + random.integers(1, 3))}%" for each in kind],
        "price": [f"${5 + each + random.integers(2)}.50" for each in kind],
        "month": [f"{day:%Y-%m}" for day in days],
        "watered": [f"{8 + each + random.integers(2):02}:15" for each in kind],
    }


def typed(first, count):
    random, kind, columns = _plants(first, count)
    centres = np.random.default_rng(0).normal(size=(3, 80))
    vectors = (centres[kind] + random.normal(0, 1.5, (count, 80))).astype(np.float32)
    seconds = 1_700_000_000 + 86_400 * (30 * kind + random.integers(60, size=count))
    return columns | {
        "soil": pa.array(columns["soil"]).dictionary_encode(),
        "zone": pa.array(kind + random.integers(3, size=count)).dictionary_encode(),
        "shade": [f"{each + random.integers(3)}" for each in kind],
        "potted": _with_gaps((random.random(count) < 0.2 + 0.3 * kind).tolist(), random),
        "seen": pa.array(seconds, pa.timestamp("s", "Europe/Paris")),
        "embedding": pa.array(list(vectors), pa.list_(pa.float32())),
    }


def texts(first, count):
    random, kind, columns = _plants(first, count)
    common = " ".join([*_WORDS, "the a grows here Green"]).split()
    notes = [" ".join([*random.choice(_WORDS[each].split(), 3), *random.choice(common, 5)]) for each in kind]
    return {name: columns[name] for name in ("id", "kind", "mass")} | {"note": notes}


def events(first, count):
    random = np.random.default_rng(first)
    reader = random.integers(20, size=count)
    book = reader % 2 * 15 + random.integers(15, size=count)
    return {"reader": [f"r{each}" for each in reader], "book": book.tolist(), "day": list(range(first, first + count))}


TABLES = {
    "plain.parquet": plain,
    "mixed.csv": mixed,
    "semicolons.csv": plain,
    "typed.parquet": typed,
    "texts.csv": texts,
    "events.parquet": events,
    "events.csv": events,
}


def write(table, path, first, count):
    """The file is dated back, in the order of its rows, so that no stream waits for it to settle."""
    columns, path = TABLES[table](first, count), Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if table.endswith(".parquet"):
        pq.write_table(pa.table(columns), path)
    else:
        rows, delimiter = [list(columns), *zip(*columns.values(), strict=True)], ","
        if table == "semicolons.csv":
            rows, delimiter = (
                [["" if cell is None else str(cell).replace(".", ",") for cell in row] for row in rows],
                ";",
            )
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter=delimiter).writerows(rows)
    os.utime(path, (written := time.time() - 10_000 + first, written))
