"""Mixtures: one EM step against scikit-learn and MLlib, and the accuracy of the semi-supervised methods."""

import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import fewlabel
from benchmarks.harness import Settings, Timing, blobs, cached_frame, report, spark_session, table, timed
from fewlabel.blocks import Dataset, LocalEngine
from fewlabel.learners.mixture import GaussianMixture, em

_WORK = "one EM step, 1M x 32, 10 full covariances"
_MORE_STEPS = 4


def bench_em_step(settings: Settings) -> None:
    """Both sides take the same step, from the same parameters."""
    from sklearn import exceptions, mixture

    features = blobs()[0]
    data = Dataset.from_arrays(LocalEngine(), features)
    start = GaussianMixture(k="10", covariance="full", max_iter=1).fit(data).model.run
    ours = timed(lambda: em.maximize(data.blocks, [start], max_iter=1, tol=0)[0][0], settings.repeats)

    peer = mixture.GaussianMixture(
        10,
        max_iter=0,
        init_params="random_from_data",
        weights_init=start.mixture.weights,
        means_init=start.mixture.components.means,
        precisions_init=np.linalg.inv(start.mixture.components.covariances()),
    )

    def peer_step() -> Any:
        # `fit` would add an initialisation and a last E step to the one step that is compared.
        with warnings.catch_warnings(category=exceptions.ConvergenceWarning, action="ignore"):
            peer.fit(features[:1000])
        peer._m_step(features, peer._e_step(features)[1])
        return peer.covariances_

    theirs = timed(peer_step, settings.repeats)
    gap = np.abs(ours.result.mixture.components.covariances() - theirs.result).max()
    report(f"{_WORK}, in process", ours, "scikit-learn", theirs, f"covariances differ by at most {gap:.0e}")


def _per_step(fit: Callable[[int], tuple[int, float]], repeats: int) -> Timing:
    """What a longer fit takes beyond a fit of one step, for each further step: reading and starting cancel."""
    short, long = (timed(lambda steps=steps: fit(steps), repeats) for steps in (1, 1 + _MORE_STEPS))
    return Timing(float("nan"), (long.warm - short.warm) / (long.result[0] - short.result[0]), long.result[1])


def bench_em_step_spark(settings: Settings) -> None:
    from pyspark.ml import clustering

    import fewlabel_spark

    features, spark = blobs()[0], spark_session()

    def our_fit(steps: int) -> tuple[int, float]:
        estimator = fewlabel_spark.GaussianMixture(k=10, covariance="full", restarts=1, maxIter=steps, tol=0)
        found = estimator.fit(frame).report
        return found["iterations"], found["log_likelihood"]

    def their_fit(steps: int) -> tuple[int, float]:
        summary = clustering.GaussianMixture(k=10, maxIter=steps, tol=0, seed=0).fit(frame).summary
        return summary.numIter, summary.logLikelihood / len(features)

    with tempfile.TemporaryDirectory() as folder:
        frame = cached_frame(spark, table(features), Path(folder))
        ours, theirs = _per_step(our_fit, settings.repeats), _per_step(their_fit, settings.repeats)
    quality = f"mean log-likelihood {ours.result:.2f} against {theirs.result:.2f}"
    report(f"{_WORK}, Spark", ours, "MLlib", theirs, quality)
    spark.stop()


def _accuracy(settings: Settings, name: str, **options: Any) -> float:
    """Per cent of the unlabelled rows that are right, over the draws; an abstention is wrong."""
    rows, scores = pq.read_table(settings.data / f"{name}.parquet"), []
    truth = rows["label"].to_numpy()
    for draw in pq.read_table(settings.data / "draws.parquet").to_pylist():
        if draw["dataset"] == name:
            hidden = ~np.isin(rows["id"], draw["labelled_ids"])
            given = rows.drop_columns("label").append_column("label", pa.array(truth, mask=hidden))
            predicted = fewlabel.label(given, label="label", **options).rows["prediction"].to_numpy()
            scores.append(np.mean(predicted[hidden] == truth[hidden]))
    return 100 * float(np.mean(scores))


def bench_mixture_accuracy(settings: Settings) -> None:
    methods = ("logistic", "mixture", "cluster-vote", "self-training")
    print("| set | " + " | ".join(methods) + " |")
    for name in ("ssl_g241c", "ssl_digit1", "ssl_coil", "pendigits", "satimage"):
        print(f"| {name} | " + " | ".join(f"{_accuracy(settings, name, method=m):.1f}" for m in methods) + " |")
    for options in ({}, {"counts": True}, {"unlabeled_weight": 0}):
        score = _accuracy(settings, "ag_news", method="naive-bayes", text="text", **options)
        print(f"ag_news, naive-bayes {options}: {score:.1f}")
