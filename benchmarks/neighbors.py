"""The kNN join against faiss, pynndescent, Spark and its own nested loop, and its recall on public data."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

import fewlabel
from benchmarks.harness import Settings, blobs, cached_frame, fashion, report, spark_session, table, timed

K = 10


def _lists(result: Any) -> np.ndarray:
    return result.rows["neighbor"].to_numpy().reshape(-1, K)


def _recall(found: np.ndarray, truth: np.ndarray) -> float:
    return float((truth[:, :, None] == found[:, None, :]).any(axis=2).mean())


def _join(rows: pa.Table, method: str, **options: Any) -> Callable[[], Any]:
    return lambda: fewlabel.neighbors(rows, k=K, method=method, **options)


def bench_neighbors_exact(settings: Settings) -> None:
    import faiss

    features = fashion(settings)[0]

    def flat(rows: np.ndarray) -> np.ndarray:
        index = faiss.IndexFlatL2(rows.shape[1])
        index.add(rows)
        return index.search(rows, K + 1)[1]

    ours = timed(_join(table(features), "exact"), settings.repeats)
    peer = timed(lambda: flat(features), settings.repeats, lambda: flat(features[:2000]))
    quality = f"faiss finds {_recall(peer.result, _lists(ours.result)):.5f} of our pairs"
    report("exact 10-NN self-join, fashion", ours, "faiss IndexFlatL2", peer, quality)


def _approximate(settings: Settings, name: str, make_peer: Callable[..., Callable[[], np.ndarray]]) -> None:
    features = fashion(settings)[0]
    ours = timed(_join(table(features), "cells"), settings.repeats)
    truth = _lists(_join(table(features), "exact")())
    peer = timed(make_peer(features, truth), settings.repeats)
    quality = f"recall {_recall(_lists(ours.result), truth):.3f} against {_recall(peer.result, truth):.3f}"
    report("approximate 10-NN self-join, fashion", ours, name, peer, quality)


def bench_neighbors_cells(settings: Settings) -> None:
    import faiss

    def fewest_probes(features: np.ndarray, truth: np.ndarray) -> Callable[[], np.ndarray]:
        def search(probes: int) -> np.ndarray:
            index = faiss.index_factory(features.shape[1], "IVF256,Flat")
            index.train(features)
            index.add(features)
            index.nprobe = probes
            return index.search(features, K + 1)[1]

        probes = next(probes for probes in range(1, 257) if _recall(search(probes), truth) >= 0.95)
        return lambda: search(probes)

    _approximate(settings, "faiss IVF256", fewest_probes)


def bench_neighbors_descent(settings: Settings) -> None:
    """Apart from faiss, since pynndescent first compiles for about a minute."""
    from pynndescent import NNDescent

    def descent(features: np.ndarray, truth: np.ndarray) -> Callable[[], np.ndarray]:
        return lambda: NNDescent(features, n_neighbors=K + 5, n_jobs=-1).neighbor_graph[0][:, : K + 1]

    _approximate(settings, "pynndescent", descent)


def bench_neighbors_lsh(settings: Settings) -> None:
    features = blobs(width=8)[0] @ np.random.default_rng(1).standard_normal((8, 32))
    rows, every = table(features), 40
    ours = timed(_join(rows, "lsh"), settings.repeats, _join(rows[:5000], "lsh"))

    def exact(queries: np.ndarray) -> Callable[[], Any]:
        return lambda: fewlabel.neighbors(rows, queries=table(queries), k=K + 1, method="exact")

    # Grouping the reference rows is paid once, however many queries there are, so it is not multiplied.
    fixed = timed(exact(features[:1]), 1, lambda: None).warm
    share = timed(exact(features[::every].copy()), settings.repeats, lambda: None)
    peer = replace(share, warm=fixed + (share.warm - fixed) * every)
    truth = share.result.rows["neighbor"].to_numpy().reshape(-1, K + 1)[:, 1:]
    quality = f"recall {_recall(_lists(ours.result)[::every], truth):.3f}; an exact self-join needs half the pairs"
    report("lsh, 1M x 32 from 8 latent dimensions", ours, f"our exact, from 1 query in {every}", peer, quality)


def bench_neighbors_spatial(settings: Settings) -> None:
    rows = table(blobs(width=3)[0])
    ours = timed(_join(rows, "spatial"), settings.repeats)
    peer = timed(_join(rows, "exact"), settings.repeats, _join(rows[:5000], "exact"))
    quality = "the same rows" if ours.result.rows.equals(peer.result.rows) else "DIFFERENT ROWS"
    report("spatial, 1M x 3", ours, "our exact", peer, quality)


def _on_spark(settings: Settings, count: int, method: str, name: str, peer_join: Callable[[Any], Any]) -> None:
    """Both sides start from a cached DataFrame, and end with their pairs on the driver."""
    from fewlabel_spark import knn_join

    spark, rows = spark_session(), table(fashion(settings)[0][:count], id=np.arange(count))
    exact = _join(rows, "exact")().rows
    truth = exact["id"].to_numpy() * count + exact["neighbor"].to_numpy()

    def pairs(frame: Any) -> np.ndarray:
        found = frame.select("id", "neighbor").toArrow()
        return found["id"].to_numpy() * count + found["neighbor"].to_numpy()

    with tempfile.TemporaryDirectory() as folder:
        frame = cached_frame(spark, rows, Path(folder))
        ours = timed(lambda: pairs(knn_join(frame, k=K, method=method)), settings.repeats)
        few = frame.where("id < 500")
        peer = timed(lambda: pairs(peer_join(frame)), settings.repeats, lambda: pairs(peer_join(few)))
    spark.stop()
    quality = "recall {:.3f} against {:.3f}".format(*(np.isin(truth, side.result).mean() for side in (ours, peer)))
    report(f"{method} 10-NN self-join, {count:,} fashion rows, Spark", ours, name, peer, quality)


def bench_neighbors_spark_exact(settings: Settings, count: int = 10_000) -> None:
    from pyspark.ml.functions import vector_to_array
    from pyspark.sql import functions as sf

    def nearest_by(frame: Any) -> Any:
        left = frame.select("id", vector_to_array("features", "float32").alias("x"))
        right = left.toDF("neighbor", "y")
        return left.nearestByJoin(right, sf.vector_l2_distance("x", "y"), K + 1, "exact", "distance")

    _on_spark(settings, count, "exact", "nearestByJoin", nearest_by)


def bench_neighbors_spark_lsh(settings: Settings, count: int = 10_000) -> None:
    from pyspark.ml.feature import BucketedRandomProjectionLSH
    from pyspark.sql import Window
    from pyspark.sql import functions as sf

    def similarity_join(frame: Any) -> Any:
        # These buckets favour MLlib: they are too narrow for our recall, and wider ones only make it slower.
        hashing = BucketedRandomProjectionLSH(inputCol="features", bucketLength=0.1, numHashTables=3, seed=0)
        close = hashing.fit(frame).approxSimilarityJoin(frame, frame, threshold=7.0)
        close = close.select("datasetA.id", sf.col("datasetB.id").alias("neighbor"), "distCol")
        return close.withColumn("rank", sf.row_number().over(Window.partitionBy("id").orderBy("distCol"))).where(
            f"rank <= {K + 1}"
        )

    _on_spark(settings, count, "lsh", "MLlib's LSH similarity join", similarity_join)


def _public_sets(folder: Path) -> Iterator[tuple[str, pa.Table, dict[str, Any]]]:
    for file in sorted(folder.glob("*.parquet")):
        names = pq.read_schema(file).names
        if "features" in names:
            yield file.stem, pq.read_table(file, columns=["features"]), {}
        elif "text" in names:
            yield file.stem, pq.read_table(file, columns=["text"]), {"text": "text", "metric": "cosine"}
    yield "adult", pq.read_table(folder / "adult.parquet"), {"ignore": "label", "scale": "standard"}
    for name in ("housing", "titanic"):
        yield name, csv.read_csv(folder / f"{name}.csv"), {}


def bench_neighbors_recall(settings: Settings) -> None:
    """True recall, with the reported one in brackets."""
    runs = [(method, asked) for method in ("cells", "lsh") for asked in (0.8, 0.95, 0.99)]
    print("| set | " + " | ".join(f"{method} {asked}" for method, asked in runs) + " |")
    shortfall, error = -1.0, 0.0
    for name, rows, options in _public_sets(settings.data):
        truth, cells = _lists(_join(rows, "exact", **options)()), [name]
        for method, asked in runs:
            result = _join(rows, method, recall=asked, **options)()
            true, reported = _recall(_lists(result), truth), result.report["recall"]
            shortfall, error = max(shortfall, asked - true), max(error, abs(reported - true))
            cells.append(f"{true:.3f} ({reported:.3f})")
        print("| " + " | ".join(cells) + " |", flush=True)
    print(f"largest shortfall from the recall asked: {shortfall:.4f}; largest error of the report: {error:.4f}")
