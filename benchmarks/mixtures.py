"""Mixtures: one EM step against scikit-learn and MLlib, and the accuracy of the semi-supervised methods."""

import statistics
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import special, stats

import fewlabel
from benchmarks.harness import Settings, Timing, blobs, cached_frame, report, spark_session, table, timed
from fewlabel.blocks import Dataset, LocalEngine
from fewlabel.learners.mixture import GaussianMixture, em

_WORK = "one EM step, 1M x 32, 10 full covariances"
_MORE_STEPS = 4


def bench_em_step(settings: Settings) -> None:
    """Both sides take the same step, from the same parameters."""
    from sklearn import mixture

    features = blobs()[0]
    data = Dataset.from_arrays(LocalEngine(), features)
    start = GaussianMixture(k="10", covariance="full", max_iter=1).fit(data).model.run
    ours = timed(lambda: em.maximize(data.blocks, [start], max_iter=1, tol=0)[0][0], settings.repeats)

    def peer_step() -> Any:
        # `fit` would add an initialisation and a last E step to the one step that is compared.
        peer = mixture.GaussianMixture(10)
        peer.weights_, peer.means_ = start.mixture.weights, start.mixture.components.means
        peer.precisions_cholesky_ = np.linalg.cholesky(np.linalg.inv(start.mixture.components.covariances()))
        peer._m_step(features, peer._e_step(features)[1])
        return peer.covariances_

    theirs = timed(peer_step, settings.repeats)
    gap = np.abs(ours.result.mixture.components.covariances() - theirs.result).max()
    report(f"{_WORK}, in process", ours, "scikit-learn", theirs, f"covariances differ by at most {gap:.0e}")


def _log_likelihood(features: np.ndarray, weights: Any, means: Any, covariances: Any) -> float:
    """Computed alike for both sides: MLlib's own figure adds machine epsilon to every density."""
    densities = [stats.multivariate_normal(*pair).logpdf(features) for pair in zip(means, covariances, strict=True)]
    return float(special.logsumexp(densities, b=np.array(weights)[:, None], axis=0).mean())


def bench_em_step_spark(settings: Settings) -> None:
    """Our step is the median of its jobs. MLlib's is what each further step adds to a fit of one step."""
    from pyspark.ml import clustering

    import fewlabel_spark

    features, spark = blobs()[0], spark_session()
    estimator = fewlabel_spark.GaussianMixture(k=10, covariance="full", restarts=1, maxIter=1 + _MORE_STEPS, tol=0)
    with tempfile.TemporaryDirectory() as folder:
        frame = cached_frame(spark, table(features), Path(folder))
        whole = timed(lambda: estimator.fit(frame), settings.repeats)
        short, long = (
            timed(partial(clustering.GaussianMixture(k=10, maxIter=steps, tol=0, seed=0).fit, frame), settings.repeats)
            for steps in (1, 1 + _MORE_STEPS)
        )
    ours = statistics.median(job["seconds"] for job in whole.result.report["jobs"] if job["name"] == "EM step")
    theirs = (long.warm - short.warm) / (long.result.summary.numIter - short.result.summary.numIter)
    shown, gaussians = whole.result.trained.describe(), long.result.gaussians
    fits = (
        (shown["weights"], shown["means"], shown["covariances"]),
        (long.result.weights, [g.mean.toArray() for g in gaussians], [g.cov.toArray() for g in gaussians]),
    )
    quality = "mean log-likelihood {:.2f} against {:.2f}".format(
        *(_log_likelihood(features[:20_000], *f) for f in fits)
    )
    report(f"{_WORK}, Spark", Timing(np.nan, ours, None), "MLlib", Timing(np.nan, theirs, None), quality)
    steps = f"{whole.result.report['iterations']} steps against {long.result.summary.numIter}"
    report("the whole of that fit, Spark", whole, "MLlib", long, steps)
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
