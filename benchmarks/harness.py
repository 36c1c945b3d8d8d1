"""Times the product and a peer side by side, and holds the workloads that several benchmarks share."""

import gzip
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

Row = dict[str, str]
"""What a benchmark yields: a row of a table, from column heading to cell."""


@dataclass(frozen=True)
class Settings:
    data: Path
    """The folder of public data sets."""
    fashion: Path
    """The folder of Fashion-MNIST's four files."""
    repeats: int


@dataclass(frozen=True)
class Timing:
    cold: float
    warm: float
    result: Any


def timed(work: Callable[[], Any], repeats: int, warm_up: Callable[[], Any] | None = None) -> Timing:
    """One cold call, of `warm_up` if the work itself is too long to spare, then the median of `repeats` calls."""
    seconds = []
    for call in [warm_up or work] + [work] * repeats:
        started = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - started)
    return Timing(float("nan") if warm_up else seconds[0], statistics.median(seconds[1:]), result)


def figure(value: float) -> str:
    """Three significant digits, without an exponent."""
    return np.format_float_positional(value, 3, fractional=False, trim="-")


def versus(work: str, ours: Timing, peer_name: str, peer: Timing, quality: str) -> Row:
    """A row of the tables that set the product against a peer."""

    def seconds(timing: Timing) -> str:
        return figure(timing.warm) + ("" if np.isnan(timing.cold) else f" ({figure(timing.cold)})")

    ratio = peer.warm / ours.warm
    return {
        "work": work,
        "fewlabel": seconds(ours),
        "peer": peer_name,
        "peer's time": seconds(peer),
        "ratio": f"{ratio:.{2 if ratio < 1 else 1}f}x",
        "quality": quality,
    }


def fashion(settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """All 70,000 Fashion-MNIST images on their first 64 principal axes, and their classes."""

    def read(kind: str, header: int) -> np.ndarray:
        files = [settings.fashion / f"{part}-{kind}-ubyte.gz" for part in ("train", "t10k")]
        return np.concatenate([np.frombuffer(gzip.decompress(f.read_bytes()), np.uint8, offset=header) for f in files])

    pixels = read("images-idx3", 16).reshape(-1, 784) / 255
    pixels -= pixels.mean(axis=0)
    axes = np.linalg.eigh(pixels.T @ pixels)[1][:, :-65:-1]
    return (pixels @ axes).astype(np.float32), read("labels-idx1", 8).astype(np.int64)


def blobs(rows: int = 1_000_000, width: int = 32, seed: int = 0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Unit noise around ten standard-normal centres: the features, a class (centre mod 2) and a linear target."""
    random = np.random.default_rng(seed)
    centre = random.integers(10, size=rows)
    features = random.standard_normal((10, width))[centre] + random.standard_normal((rows, width))
    return features, centre % 2, features @ random.standard_normal(width) + random.standard_normal(rows)


def table(features: np.ndarray, **columns: Any) -> pa.Table:
    """An Arrow table with the vector column `features`."""
    offsets = pa.array(np.arange(0, features.size + 1, features.shape[1]), pa.int32())
    return pa.table({"features": pa.ListArray.from_arrays(offsets, features.ravel()), **columns})


def spark_session() -> Any:
    from fewlabel_spark.session import quiet_builder

    os.environ.setdefault("PYSPARK_SUBMIT_ARGS", "--driver-memory 8g pyspark-shell")
    builder = quiet_builder().master("local[2]")
    return builder.config("spark.driver.host", "127.0.0.1").config("spark.sql.shuffle.partitions", 2).getOrCreate()


def cached_frame(spark: Any, rows: pa.Table, folder: Path) -> Any:
    """The table as a cached DataFrame of two partitions, with `features` as Spark vectors."""
    import pyarrow.parquet as pq
    from pyspark.ml.functions import array_to_vector

    pq.write_table(rows, folder / "frame.parquet", row_group_size=50_000)
    frame = spark.read.parquet(str(folder / "frame.parquet")).repartition(2)
    frame = frame.withColumn("features", array_to_vector("features")).cache()
    frame.count()
    return frame


@contextmanager
def on_spark(rows: pa.Table) -> Iterator[Any]:
    """The table's cached frame, in a session that ends with the block."""
    with spark_session() as spark, tempfile.TemporaryDirectory() as folder:
        yield cached_frame(spark, rows, Path(folder))
