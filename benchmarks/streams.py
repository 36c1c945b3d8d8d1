"""Streams: accuracy on four drifting ones, speed against River, drift, and the cost of a microbatch on Spark."""

import os
import resource
import statistics
import tempfile
import time
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import fewlabel
from benchmarks.harness import Settings, Timing, blobs, report, spark_session, table, timed
from fewlabel.blocks import Dataset, LocalEngine
from fewlabel.blocks.threads import single_threaded_blas
from fewlabel.commands.stream_model import method_named, trainer_for
from fewlabel.streaming.replay import as_dataset, batches, replayed

STREAMS = ("elec2", "weather", "insects_gradual", "rialto")
BATCH_ROWS = 200
RIVER_ROWS = {"logistic": 3000, "adaptive-forest": 3000, "hoeffding": 18_000}
"""River is timed on so many of the first rows, and its time scaled to all. Its trees only slow down as they grow."""


def bench_stream_accuracy(settings: Settings) -> None:
    methods = "auto,logistic,mixture,knn,hoeffding,adaptive-forest"
    for name in STREAMS:
        path = settings.data / f"{name}.parquet"
        found = fewlabel.compare(path, label="label", time="t", resampling="prequential", methods=methods).report
        scores = {entry["method"]: entry["score"] for entry in found["table"]}
        cells = [scores[method] for method in methods.split(",")]
        cells += [found["prequential"][f"{guess}_accuracy"] for guess in ("majority", "last_value")]
        print(f"| {name} | " + " | ".join(f"{100 * cell:.1f}" for cell in cells) + " |", flush=True)


def _river_model(method: str) -> Any:
    from river import forest, linear_model, preprocessing, tree

    if method == "logistic":
        return preprocessing.StandardScaler() | linear_model.SoftmaxRegression()
    return tree.HoeffdingTreeClassifier() if method == "hoeffding" else forest.ARFClassifier(seed=0)


def _river(method: str, rows: list[dict[int, float]], labels: list[int]) -> float:
    model, right = _river_model(method), 0
    for start in range(0, len(rows), BATCH_ROWS):
        batch = list(zip(rows[start : start + BATCH_ROWS], labels[start : start + BATCH_ROWS], strict=True))
        right += sum(model.predict_one(row) == label for row, label in batch)
        for row, label in batch:
            model.learn_one(row, label)
    return right / (len(rows) - BATCH_ROWS)


def _whole_loop(method: str, data: Dataset) -> np.ndarray:
    trainer = trainer_for("label", method_named("label", method, False), {}, "auto", False)
    return replayed(trainer, data, batches(data, np.arange(data.rows), BATCH_ROWS)).values


def _learner_alone(method: str, data: Dataset) -> None:
    """What River's side does: no measures, and no watch for drift."""
    learner = trainer_for("label", method_named("label", method, False), {}, "none", False).learner
    model: Any = None
    with single_threaded_blas():
        for rows in batches(data, np.arange(data.rows), BATCH_ROWS):
            if model is not None:
                model.predict_rows(rows.features).values.argmax(axis=1)
            batch = as_dataset(rows, data)
            model = (learner.fit(batch) if model is None else learner.update(model, batch)).model


def _against_river(settings: Settings, method: str) -> None:
    for name in STREAMS:
        rows = pq.read_table(settings.data / f"{name}.parquet").sort_by("t")
        features = rows["features"].combine_chunks().flatten().to_numpy().reshape(len(rows), -1)
        labels, count = np.unique(rows["label"].to_numpy(), return_inverse=True)[1], RIVER_ROWS[method]
        data = Dataset.from_arrays(LocalEngine(), features, labels)
        ours = timed(partial(_whole_loop, method, data), settings.repeats)
        alone = timed(partial(_learner_alone, method, data), settings.repeats)
        first = [dict(enumerate(row)) for row in features[:count].tolist()], labels[:count].tolist()
        peer = timed(partial(_river, method, *first), settings.repeats, partial(_river_model, method))
        peer = Timing(peer.cold, peer.warm * len(rows) / count, peer.result)
        right = (ours.result.argmax(axis=1) == labels)[BATCH_ROWS:count].mean()
        quality = (
            f"{right:.1%} against {peer.result:.1%} on River's {count:,} rows; "
            f"{peer.warm / alone.warm:.1f}x without measures and drift"
        )
        report(f"predict, score, learn: {method}, {name}", ours, "River", peer, quality)


def bench_stream_logistic(settings: Settings) -> None:
    _against_river(settings, "logistic")


def bench_stream_forest(settings: Settings) -> None:
    _against_river(settings, "adaptive-forest")


def bench_stream_hoeffding(settings: Settings) -> None:
    _against_river(settings, "hoeffding")


def bench_stream_drift(settings: Settings) -> None:
    """`auto` on blobs of 8 features: a steady stream of 500 batches, then the two classes swapped."""
    steady, after = 500, 15
    features, kind, _ = blobs((steady + after) * BATCH_ROWS, width=8)
    kind[steady * BATCH_ROWS :] ^= 1
    result = fewlabel.compare(table(features, kind=kind), label="kind", resampling="prequential", methods="auto")
    right = (result.rows["prediction"].fill_null(-1).to_numpy() == kind).reshape(-1, BATCH_ROWS).mean(axis=1)
    print(f"classes swapped in batch {steady}; alarms in batches {result.report['drifts']}")
    print(f"{right[steady - 50 : steady].mean():.1%} right before; from then on {np.round(100 * right[steady:], 1)}")


def bench_stream_length(settings: Settings) -> None:
    """`auto` over 200 files of 200 rows, in process: what a batch costs early and late."""
    features, kind, _ = blobs(200 * BATCH_ROWS, width=8)
    with tempfile.TemporaryDirectory() as name:
        (source := Path(name, "in")).mkdir()
        for first in range(0, 200, 50):
            for number in range(first, first + 50):
                at, file = slice(number * BATCH_ROWS, (number + 1) * BATCH_ROWS), source / f"part-{number}.parquet"
                pq.write_table(table(features[at], kind=pa.array(kind[at])), file)
                os.utime(file, (time.time() - 1000 + number,) * 2)
            started = time.process_time()
            fewlabel.stream(source, label="kind", out=f"{name}/out", once=True, engine="local")
            seconds, peak = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            sizes = [file.stat().st_size for file in Path(name, "out/model").rglob("*.*")]
            print(
                f"batches {first} to {first + 49}: {seconds / 50 * 1000:.0f} CPU ms each, peak memory {peak >> 10} MB, "
                f"{len(sizes)} files of {sum(sizes) / 1e6:.1f} MB in model/"
            )


def _between_batches(rows_folder: Path, pattern: str) -> Timing:
    """From the times at which batches' last files were written. The first batches warm Spark up."""
    ends: dict[str, float] = {}
    for file in rows_folder.glob(pattern):
        batch = file.relative_to(rows_folder).as_posix()[: len("batch-00000000")]
        ends[batch] = max(ends.get(batch, 0), file.stat().st_mtime)
    seconds = [later - earlier for earlier, later in pairwise(sorted(ends.values()))]
    return Timing(seconds[0], statistics.median(seconds[3:]), None)


def bench_stream_microbatch(settings: Settings) -> None:
    count, size = 6 + settings.repeats, 100_000
    features, kind, _ = blobs(count * size)
    spark = spark_session()
    with tempfile.TemporaryDirectory() as name:
        (source := Path(name, "in")).mkdir()
        for number in range(count):
            at, file = slice(number * size, (number + 1) * size), source / f"part-{number}.parquet"
            pq.write_table(table(features[at], kind=pa.array(kind[at])), file, row_group_size=size // 2)
            os.utime(file, (time.time() - 100 + number,) * 2)
        rows = spark.readStream.schema(spark.read.parquet(str(source)).schema).option("maxFilesPerTrigger", 1)
        copier = rows.parquet(str(source)).writeStream.foreachBatch(
            lambda batch, number: batch.write.parquet(f"{name}/copy/batch-{number:08}")
        )
        copier.option("checkpointLocation", f"{name}/checkpoint").trigger(availableNow=True).start().awaitTermination()
        result = fewlabel.stream(source, label="kind", method="logistic", out=f"{name}/out", once=True)
        ours, peer = _between_batches(Path(name, "out/rows"), "*"), _between_batches(Path(name, "copy"), "*/part-*")
    quality = f"{result.report['prequential']['accuracy']:.1%} right; {ours.warm / peer.warm:.2f} times the copy's time"
    report("a microbatch of 100,000 blobs rows, logistic, Spark", ours, "copying it to Parquet", peer, quality)
