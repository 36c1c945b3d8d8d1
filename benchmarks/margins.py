"""The accuracy of the SVMs, logistic regression and the MLP from few labels."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.few_labels import label, share_right
from benchmarks.harness import Row, Settings


def bench_margin_accuracy(settings: Settings) -> Iterator[Row]:
    """The share of unlabelled rows that are right, with their mean confidence in brackets, over the 12 official splits
    of 100 labels. The defaults were chosen with these sets in view.
    """
    splits = pq.read_table(settings.data / "ssl_splits.parquet").to_pylist()
    for name in ("ssl_g241c", "ssl_text", "ssl_digit1", "ssl_coil"):
        rows, row = pq.read_table(settings.data / f"{name}.parquet"), {"set": f"`{name}`"}
        if parts := [part for part in ("size", "indices", "values") if part in rows.column_names]:
            rows = rows.drop_columns(parts).append_column("features", rows.select(parts).to_struct_array())
        truth = np.unique(rows["label"].to_numpy(), return_inverse=True)[1]
        for method in ("s3vm", "svm", "logistic", "mlp"):
            scores = []
            for split in (split for split in splits if (split["dataset"], split["labels"]) == (name, 100)):
                hidden = ~np.isin(np.arange(len(rows)), split["labelled_ids"])
                given = rows.drop_columns("label").append_column("label", pa.array(truth, mask=hidden))
                result = label(given, method=method)
                scores.append((share_right(result, truth), result.rows["confidence"].to_numpy()[hidden].mean()))
            row[f"`{method}`"] = "{:.1%} ({:.0%})".format(*np.mean(scores, axis=0))
        yield row
