"""Ordinary files of awkward shapes: very many, and very wide."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import fewlabel
from benchmarks.harness import Row, Settings, blobs, timed, versus


def _rows(count: int, width: int, labels: int) -> tuple[pa.Table, np.ndarray]:
    features, kind, _ = blobs(count, width)
    columns = {f"x{number}": column.round(4) for number, column in enumerate(features.T)}
    return pa.table({**columns, "kind": pa.array(kind, mask=np.arange(count) >= labels)}), kind


def _right(out: Path, truth: np.ndarray) -> str:
    return f"{np.mean(pq.read_table(out, columns=['prediction'])['prediction'].to_numpy() == truth):.1%}"


def bench_reading(settings: Settings) -> Iterator[Row]:
    """`label --method logistic` on blobs with 200 labels, from files to Parquet. For many files of 10 columns, the
    peer is the least that they could cost: Arrow's reading of them, plus our own run on the same rows in one file.
    For the wide file, it is pandas' `read_csv`, scikit-learn's scaler and logistic regression, and `to_parquet`.
    """
    import pandas
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def label(source: str, out: str) -> None:
            fewlabel.label(folder / source, label="kind", method="logistic", out=folder / out, overwrite=True)

        rows, truth = _rows(20_000, 10, 200)
        pq.write_table(rows, folder / "one.parquet")
        (folder / "many").mkdir()
        for number in range(500):
            pq.write_table(rows.slice(40 * number, 40), folder / f"many/part-{number:03}.parquet")
        ours = timed(lambda: label("many", "ours"), settings.repeats)
        peer = timed(lambda: (pq.read_table(folder / "many"), label("one.parquet", "peer")), settings.repeats)
        quality = f"{_right(folder / 'ours/rows', truth)} right against {_right(folder / 'peer/rows', truth)}"
        yield versus("500 Parquet files of 40 rows", ours, "Arrow, and our run on one file", peer, quality)

        def with_pandas() -> None:
            frame = pandas.read_csv(folder / "wide.csv")
            features, known = frame.drop(columns="kind").to_numpy(), frame["kind"].notna().to_numpy()
            model = make_pipeline(StandardScaler(), LogisticRegression()).fit(features[known], frame["kind"][known])
            chances = model.predict_proba(features)
            answers = pandas.DataFrame({"prediction": model.classes_[chances.argmax(1)], "confidence": chances.max(1)})
            pandas.concat([frame, answers], axis=1).to_parquet(folder / "peer.parquet")

        rows, truth = _rows(500, 2000, 200)
        rows.to_pandas().to_csv(folder / "wide.csv", index=False)
        ours, peer = timed(lambda: label("wide.csv", "ours"), settings.repeats), timed(with_pandas, settings.repeats)
        quality = f"{_right(folder / 'ours/rows', truth)} right against {_right(folder / 'peer.parquet', truth)}"
        yield versus("a CSV of 500 rows by 2,000 columns", ours, "pandas and scikit-learn", peer, quality)
