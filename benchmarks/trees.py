"""The accuracy of trees and ensembles on the census table."""

from collections.abc import Iterator

import fewlabel
from benchmarks.harness import Row, Settings


def bench_trees_accuracy(settings: Settings) -> Iterator[Row]:
    """`compare` on all 48,842 rows of `adult`, in five folds. The ensembles' members are `logistic,tree,boosting`."""
    members = "logistic,tree,boosting"
    methods = f"{members},forest,vote,stacking"
    found = fewlabel.compare(settings.data / "adult.parquet", label="label", methods=methods, members=members)
    for entry in found.report["table"]:
        yield {
            "method": f"`{entry['method']}`",
            "right": f"{entry['score']:.1%}",
            "95% interval": f"{entry['low']:.1%} to {entry['high']:.1%}",
            "against the best, by a paired test": entry["versus_best"]
            or ("" if entry["method"] == "baseline" else "the best"),
        }
