"""Fits on 6 GB of features, in process, under a cap of 2 GB."""

import os
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from subprocess import DEVNULL, Popen

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow.dataset import dataset

from benchmarks.harness import Row, Settings, table

CAP_BYTES = 2 * 10**9
WIDTH = 32
FILE_ROWS = 250_000
FILES = 94
LABELS_IN_A_FILE = 10

FITS = {
    "mixture": ["label", "--label", "label", "--method", "mixture"],
    "s3vm": ["label", "--label", "label", "--method", "s3vm"],
    "lsqr": ["regress", "--target", "target", "--method", "lsqr"],
}


def write_blobs(folder: Path, files: int) -> Iterator[Path]:
    """The blobs of the other benchmarks, a file at a time."""
    random = np.random.default_rng(0)
    centres, coefficients = random.standard_normal((10, WIDTH)), random.standard_normal(WIDTH)
    folder.mkdir(exist_ok=True)
    for number in range(files):
        centre = random.integers(10, size=FILE_ROWS)
        features = centres[centre] + random.standard_normal((FILE_ROWS, WIDTH))
        label = pa.array(centre % 2, mask=np.arange(FILE_ROWS) >= LABELS_IN_A_FILE)
        target = features @ coefficients + random.standard_normal(FILE_ROWS)
        rows = table(features, label=label, truth=centre % 2, target=target)
        pq.write_table(rows, file := folder / f"part-{number}.parquet", compression="none", use_dictionary=False)
        yield file


def _tally(prediction: np.ndarray, truth: np.ndarray, target: np.ndarray) -> tuple[float, float, float]:
    return len(truth), np.sum(prediction == truth), np.sum((prediction - target) ** 2)


def fit_under_cap(name: str, blobs: Path) -> Row:
    command, *options = FITS[name]
    with tempfile.TemporaryDirectory(dir=blobs.parent) as out:
        started = time.perf_counter()
        arguments = [command, blobs, *options, "--features", "features", "--keep", "truth,target", "--out", out]
        cap = partial(resource.setrlimit, resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
        fit = Popen([sys.executable, "-m", "fewlabel", *arguments, "--quiet"], stdout=DEVNULL, preexec_fn=cap)
        _, status, usage = os.wait4(fit.pid, 0)
        seconds, peak = time.perf_counter() - started, usage.ru_maxrss * 1024
        if status or peak > CAP_BYTES:
            raise RuntimeError(f"{name} ended with status {status}, at a peak of {peak / 1e9:.2f} GB")
        # Batch by batch, since the next fit's peak starts from the size of this process.
        batches = dataset(Path(out, "rows")).to_batches(columns=["prediction", "truth", "target"], use_threads=False)
        rows, right, squares = np.sum([_tally(*(each.to_numpy() for each in batch.columns)) for batch in batches], 0)
    quality = f"{right / rows:.1%} right" if command == "label" else f"RMSE {np.sqrt(squares / rows):.4f}; noise 1"
    size = f"{rows:,.0f} rows, {rows * WIDTH * 8 / 1e9:.1f} GB"
    cells = f"`{name}`", size, f"{peak / 1e9:.2f} GB", f"{seconds:.0f}", quality
    return dict(zip(("method", "features", "peak memory", "seconds", "quality"), cells, strict=True))


def bench_larger_than_memory(settings: Settings) -> Iterator[Row]:
    """One run of the command, from file to file, in a process that may allocate 2 GB. The rows are like blobs, and one
    in 25,000 has a label. The peak also counts the pages of mapped files. It needs about 20 GB of temporary disk.
    """
    with tempfile.TemporaryDirectory() as folder:
        list(write_blobs(Path(folder, "blobs"), FILES))
        for name in FITS:
            yield fit_under_cap(name, Path(folder, "blobs"))
