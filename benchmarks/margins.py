"""The SVMs, logistic regression and the MLP: accuracy from few labels, updates, and speed against MLlib."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import fewlabel
from benchmarks.harness import Settings, blobs, cached_frame, report, spark_session, table, timed
from fewlabel.blocks import Dataset, LocalEngine
from fewlabel.learners.margin import S3VM, SVM, Logistic, MLPClassifier

_CHECKED_ROWS = 100_000


def bench_margin_accuracy(settings: Settings) -> None:
    """Per cent of unlabelled rows right, and their mean confidence, over the book's 12 splits of 100 labels."""
    splits = pq.read_table(settings.data / "ssl_splits.parquet").to_pylist()
    for name in ("ssl_g241c", "ssl_text", "ssl_digit1", "ssl_coil"):
        rows, cells = pq.read_table(settings.data / f"{name}.parquet"), []
        if parts := [part for part in ("size", "indices", "values") if part in rows.column_names]:
            rows = rows.drop_columns(parts).append_column("features", rows.select(parts).to_struct_array())
        truth = rows["label"].to_numpy()
        for method in ("s3vm", "svm", "logistic", "mlp"):
            scores = []
            for split in (split for split in splits if (split["dataset"], split["labels"]) == (name, 100)):
                hidden = ~np.isin(np.arange(len(rows)), split["labelled_ids"])
                given = rows.drop_columns("label").append_column("label", pa.array(truth, mask=hidden))
                found = fewlabel.label(given, label="label", method=method, quiet=True).rows.sort_by("id")
                right = found["prediction"].to_numpy() == truth
                scores.append((right[hidden].mean(), found["confidence"].to_numpy()[hidden].mean()))
            cells.append("{:.1f} ({:.0f})".format(*100 * np.mean(scores, axis=0)))
        print(f"| `{name}` | " + " | ".join(cells) + " |", flush=True)


def bench_s3vm_many_unlabeled(settings: Settings) -> None:
    """Blobs with 30 labels: more unlabelled rows, or rows sorted by class, must do no harm."""
    features, truth, _ = blobs(1_000_000 + _CHECKED_ROWS)
    for learner, count, in_order in (
        (SVM(), 10_000, False),
        (S3VM(), 10_000, False),
        (S3VM(), 1_000_000, False),
        (S3VM(), 1_000_000, True),
    ):
        scores, order = [], np.argsort(truth[:count], kind="stable") if in_order else np.arange(count)
        for draw in range(5):
            target = np.where(np.arange(count) // 30 == draw, truth[:count], -1)
            model = learner.fit(Dataset.from_arrays(engine := LocalEngine(), features[order], target[order])).model
            scores.append(
                (model.predict_rows(features[-_CHECKED_ROWS:]).values.argmax(axis=1) == truth[-_CHECKED_ROWS:]).mean()
            )
        shuffled = max(job.shuffled_bytes for job in engine.jobs) / 1e6
        name = f"{type(learner).__name__}, {count:,} rows{', sorted' * in_order}"
        print(f"{name}: {np.mean(scores):.1%} right; {len(engine.jobs)} jobs, {shuffled:.0f} MB shuffled", flush=True)


def bench_margin_updates(settings: Settings) -> None:
    """Predict 200 rows, then learn them, along each stream."""
    for name in ("elec2", "weather", "insects_gradual", "rialto"):
        rows, cells = pq.read_table(settings.data / f"{name}.parquet").sort_by("t"), []
        features = rows["features"].combine_chunks().flatten().to_numpy().reshape(len(rows), -1)
        names, truth = np.unique(rows["label"].to_numpy(), return_inverse=True)
        for learner in (Logistic(), Logistic(half_life=200), SVM(), MLPClassifier()):
            model, right, started = None, 0, time.perf_counter()
            for start in range(0, len(rows), 200):
                batch = features[start : start + 200], truth[start : start + 200]
                data = replace(Dataset.from_arrays(LocalEngine(), *batch), classes=tuple(map(str, names)))
                if model:
                    right += (model.predict_rows(batch[0]).values.argmax(axis=1) == batch[1]).sum()
                model = (learner.update(model, data) if model else learner.fit(data)).model
            cells.append(
                f"{right / (len(rows) - 200):.1%} at {len(rows) / (time.perf_counter() - started):,.0f} rows/s"
            )
        print(f"| `{name}` | " + " | ".join(cells) + " |", flush=True)


@contextmanager
def _blobs_on_spark() -> Iterator[Any]:
    """`label` is known for every row, and `few` for 1,000."""
    features, truth, _ = blobs()
    few = pa.array(truth, mask=np.arange(len(truth)) >= 1000)
    with tempfile.TemporaryDirectory() as folder:
        frame = cached_frame(spark_session(), table(features, label=truth, few=few), Path(folder))
        yield frame
        frame.unpersist()


def _compare(settings: Settings, frame: Any, peer: Any, works: dict[str, Any]) -> None:
    def right(model: Any) -> float:
        return model.transform(checked).where("prediction = label").count() / _CHECKED_ROWS

    checked = frame.limit(_CHECKED_ROWS)
    theirs = timed(lambda: peer.fit(frame), settings.repeats)
    for work, estimator in works.items():
        ours = timed(lambda estimator=estimator: estimator.fit(frame), settings.repeats)
        quality = f"{right(ours.result):.2%} right against {right(theirs.result):.2%}"
        report(work, ours, f"MLlib `{type(peer).__name__}`", theirs, quality)


def bench_svm_spark(settings: Settings) -> None:
    from pyspark.ml.classification import LinearSVC

    import fewlabel_spark

    with _blobs_on_spark() as frame:
        works = {
            "`svm`, blobs, Spark": fewlabel_spark.SVM(),
            "`s3vm`, 16 runs, blobs with 1,000 labels, Spark": fewlabel_spark.S3VM(labelCol="few", runs=16),
        }
        _compare(settings, frame, LinearSVC(), works)


def bench_logistic_spark(settings: Settings) -> None:
    from pyspark.ml.classification import LogisticRegression

    import fewlabel_spark

    with _blobs_on_spark() as frame:
        _compare(
            settings, frame, LogisticRegression(), {"`logistic`, blobs, Spark": fewlabel_spark.LogisticRegression()}
        )
