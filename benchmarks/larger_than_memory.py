"""Fits on 6 GB of features, in process, under a cap of 2 GB. It needs about 20 GB of temporary disk."""

import os
import resource
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from subprocess import DEVNULL, Popen

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import Settings, table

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


def write_blobs(folder: Path, files: int) -> None:
    """The blobs of the other benchmarks, a file at a time."""
    random = np.random.default_rng(0)
    centres, coefficients = random.standard_normal((10, WIDTH)), random.standard_normal(WIDTH)
    folder.mkdir()
    for number in range(files):
        centre = random.integers(10, size=FILE_ROWS)
        features = centres[centre] + random.standard_normal((FILE_ROWS, WIDTH))
        label = pa.array(centre % 2, mask=np.arange(FILE_ROWS) >= LABELS_IN_A_FILE)
        target = features @ coefficients + random.standard_normal(FILE_ROWS)
        rows = table(features, label=label, truth=centre % 2, target=target)
        pq.write_table(rows, folder / f"part-{number}.parquet", compression="none", use_dictionary=False)


def fit_under_cap(name: str, blobs: Path) -> None:
    """The cap is on all that the process allocates. The peak also counts the pages of files that it has mapped."""
    command, *options = FITS[name]
    with tempfile.TemporaryDirectory(dir=blobs.parent) as out:
        started = time.perf_counter()
        arguments = [command, blobs, *options, "--features", "features", "--keep", "truth,target", "--out", out]
        cap = partial(resource.setrlimit, resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
        fit = Popen([sys.executable, "-m", "fewlabel", *arguments, "--quiet"], stdout=DEVNULL, preexec_fn=cap)
        _, status, usage = os.wait4(fit.pid, 0)
        seconds, peak = time.perf_counter() - started, usage.ru_maxrss * 1024
        if status or peak > CAP_BYTES:
            raise SystemExit(f"{name} ended with status {status}, at a peak of {peak / 1e9:.2f} GB")
        rows = pq.read_table(Path(out, "rows"), columns=["prediction", "truth", "target"])
    prediction, truth, target = (column.to_numpy() for column in rows.columns)
    if command == "label":
        quality = f"{np.mean(prediction == truth):.1%} right"
    else:
        quality = f"RMSE {np.sqrt(np.mean((prediction - target) ** 2)):.4f}, with noise of 1"
    size = f"{len(rows):,} rows, {len(rows) * WIDTH * 8 / 1e9:.1f} GB"
    cpu = usage.ru_utime + usage.ru_stime
    print(f"| {name} | {size} | {peak / 1e9:.2f} GB | {seconds:.0f} s, {cpu:.0f} s of CPU | {quality} |", flush=True)


def bench_larger_than_memory(settings: Settings) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_blobs(Path(folder, "blobs"), FILES)
        for name in FITS:
            fit_under_cap(name, Path(folder, "blobs"))
