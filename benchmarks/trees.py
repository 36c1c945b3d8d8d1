"""Trees and ensembles: accuracy on the census table, and boosting on Spark against MLlib."""

import tempfile
from pathlib import Path

import fewlabel
from benchmarks.harness import Settings, blobs, cached_frame, report, spark_session, table, timed


def bench_boosting_spark(settings: Settings) -> None:
    from pyspark.ml.classification import GBTClassifier

    from fewlabel_spark import BoostingClassifier

    features, kind, _ = blobs()
    with tempfile.TemporaryDirectory() as folder:
        frame = cached_frame(spark_session(), table(features, label=kind), Path(folder))
        few = frame.sample(0.02, seed=0).cache()
        theirs = GBTClassifier(maxIter=10, maxDepth=5)
        # MLlib's loss has a factor of 2 and its first tree is not shrunk, so its default step of 0.1 goes further.
        ours = timed(lambda: BoostingClassifier(trees=10, depth=5, learningRate=0.3).fit(frame), settings.repeats)
        peer = timed(lambda: theirs.fit(frame), settings.repeats, lambda: theirs.fit(few))
        right = [each.result.transform(few).filter("prediction = label").count() / few.count() for each in (ours, peer)]
    quality = "accuracy {:.2%} against {:.2%}".format(*right)
    report("`boosting`, 10 trees of depth 5, blobs, Spark", ours, "MLlib `GBTClassifier`", peer, quality)


def bench_trees_accuracy(settings: Settings) -> None:
    print(fewlabel.compare(settings.data / "adult.parquet", label="label", methods="logistic,tree,forest,boosting"))


def bench_stacking_accuracy(settings: Settings) -> None:
    members = "logistic,tree,boosting"
    result = fewlabel.compare(
        settings.data / "adult.parquet", label="label", methods=f"{members},vote,stacking", members=members
    )
    print(result, *result.report["comparisons"], sep="\n")
