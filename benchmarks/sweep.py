"""Every method from file to file, beside the time to read and write the same table, and as its rows grow tenfold."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv as csv
import pyarrow.parquet as pq

import fewlabel
from benchmarks.harness import Settings, table, timed
from fewlabel.validation.registry import methods_of

ROWS = tuple(map(int, os.environ.get("SWEEP_ROWS", "2000,200000,2000000").split(",")))
SHAPES = {"narrow": (16, 4), "wide": (256, 4), "many classes": (16, 50)}


def _write(folder: Path, rows: int, shape: str, format: str) -> Path:
    """Curved groups of 8 latent dimensions, 400 labels, and a target on every row."""
    (width, classes), random = SHAPES[shape], np.random.default_rng(11)
    kind = random.integers(classes, size=rows)
    latent = 2 * random.standard_normal((classes, 8))[kind] + random.standard_normal((rows, 8))
    features = (1 + np.tanh(latent @ random.standard_normal((8, width)) / 6)).astype(np.float32)
    answers = {"kind": pa.array(kind, mask=np.arange(rows) >= 400), "target": latent[:, 0]}
    path = folder / f"rows.{format}"
    if format == "csv":
        csv.write_csv(pa.table({f"x{n}": column for n, column in enumerate(features.T)} | answers), path)
    else:
        pq.write_table(table(features, **answers), path, row_group_size=100_000)
    return path


def _work() -> dict[str, tuple[str, dict]]:
    options = {
        "label": {"label": "kind", "ignore": "target"},
        "cluster": {"k": 4, "ignore": "kind,target"},
        "regress": {"target": "target", "ignore": "kind"},
    }
    work = {
        f"{task} {method}": (task, {"method": method, **options[task]})
        for task in options
        for method in methods_of(task)
    }
    return work | {"neighbors": ("neighbors", {"ignore": "kind,target"})}


def _sweep(shape: str, format: str, sizes: tuple[int, ...]) -> None:
    seconds: dict[str, list[float]] = {}
    for rows in sizes:
        with tempfile.TemporaryDirectory() as folder:
            path = _write(Path(folder), rows, shape, format)
            read = csv.read_csv if format == "csv" else pq.read_table
            copy = timed(lambda read=read, path=path: pq.write_table(read(path), path.with_name("copy")), 1)
            seconds.setdefault("read and write", []).append(copy.warm)
            for name, (command, options) in _work().items():
                started = time.perf_counter()
                fewlabel.run(command, path, out=Path(folder, "out"), overwrite=True, **options)
                seconds.setdefault(name, []).append(time.perf_counter() - started)
                print(
                    f"{shape} {format}, {rows:,} rows, {name}: {seconds[name][-1]:.2f} s", file=sys.stderr, flush=True
                )
    print(f"| {shape}, {format} | " + " | ".join(f"{rows:,} rows" for rows in sizes) + " |")
    for name, each in seconds.items():
        print(f"| {name} | " + " | ".join(f"{value:.2f}" for value in each) + " |", flush=True)


def bench_sweep(settings: Settings) -> None:
    _sweep("narrow", "parquet", ROWS)


def bench_sweep_shapes(settings: Settings) -> None:
    for shape, format in (("narrow", "csv"), ("wide", "parquet"), ("many classes", "parquet")):
        _sweep(shape, format, ROWS[:2])


def bench_start_up(settings: Settings) -> None:
    command, digits = Path(sys.executable).with_name("fewlabel"), Path(__file__).parents[1] / "data" / "digits.csv"
    with tempfile.TemporaryDirectory() as out:
        label = ["label", digits, "--label", "digit", "--out", out, "--overwrite"]
        for name, arguments in (("--help", ["--help"]), ("label data/digits.csv", label)):
            took = timed(
                lambda a=arguments: subprocess.run([command, *a], capture_output=True, check=True), settings.repeats
            )
            print(f"| fewlabel {name} | {took.warm:.2f} |", flush=True)
