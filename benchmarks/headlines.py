"""Copies a few rows of the benchmark pages into the README's slot."""

from benchmarks import page
from benchmarks.page import Run

HEADLINES = (
    ("auto_speed", "LabelSpreading", "`label` on 70,000 images, from 100 labels"),
    ("neighbors_exact", "faiss", "their exact 10 nearest neighbours"),
    ("neighbors_spark_exact", "nearestByJoin", "the same for 10,000 of them, on Spark"),
    ("spark_blobs", "GaussianMixture`, a step", "an EM step on 1M rows, on Spark"),
    ("spark_blobs", "L-BFGS", "least squares on 1M rows, on Spark"),
    ("spark_blobs", "normal equations", "the same"),
)
"""The benchmark, words that tell the row's peer from its others, and the work as the README puts it."""


def written(readme: str, runs: dict[str, Run]) -> str:
    rows = []
    for name, peer, work in HEADLINES:
        if name in runs and runs[name].is_whole:
            (row,) = (row for row in runs[name].rows if peer in row["peer"])
            rows.append({"work": work, "against": row["peer"], "speed": row["ratio"], "quality": row["quality"]})
    return page.filled(readme, lambda *_: page.tables(rows))
