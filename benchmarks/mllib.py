"""Whole fits on Spark against MLlib's."""

import statistics
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import special, stats

from benchmarks.harness import Row, Settings, Timing, blobs, on_spark, table, timed, versus
from benchmarks.least_squares import ill_conditioned

_MORE_STEPS = 4


def _peer(settings: Settings, estimator: Any, frame: Any) -> Timing:
    return timed(partial(estimator.fit, frame), settings.repeats, partial(estimator.fit, frame.sample(0.02, seed=0)))


def _classifiers(settings: Settings, frame: Any) -> Iterator[Row]:
    from pyspark.ml.classification import GBTClassifier, LinearSVC, LogisticRegression

    import fewlabel_spark as ours

    def right(model: Any) -> float:
        return model.transform(checked).where("prediction = label").count() / checked.count()

    checked = frame.sample(0.1, seed=1).cache()
    s3vm, boosting = ours.S3VM(labelCol="few", runs=16), ours.BoostingClassifier(trees=10, depth=5, learningRate=0.3)
    for peer, works in (
        (LinearSVC(), {"`svm`, blobs": ours.SVM(), "`s3vm`, 16 runs, blobs with 1,000 labels": s3vm}),
        (LogisticRegression(), {"`logistic`, blobs": ours.LogisticRegression()}),
        (GBTClassifier(maxIter=10, maxDepth=5), {"`boosting`, 10 trees of depth 5, blobs": boosting}),
    ):
        fits = {work: timed(partial(estimator.fit, frame), settings.repeats) for work, estimator in works.items()}
        theirs = _peer(settings, peer, frame)
        for work, fit in fits.items():
            quality = f"{right(fit.result):.2%} right against {right(theirs.result):.2%}"
            yield versus(work, fit, f"MLlib `{type(peer).__name__}`", theirs, quality)


def _least_squares(
    settings: Settings, frame: Any, work: str, features: np.ndarray, target: np.ndarray
) -> Iterator[Row]:
    from pyspark.ml.regression import LinearRegression

    from fewlabel_spark import LSQR

    def rmse(model: Any) -> str:
        residual = features @ np.asarray(model.coefficients) + model.intercept - target
        return f"{np.sqrt(np.mean(residual**2)):.6g}"

    ours = timed(lambda: LSQR(labelCol="target").fit(frame), settings.repeats)
    for name, solver in (("L-BFGS", "l-bfgs"), ("normal equations", "normal")):
        peer = _peer(settings, LinearRegression(labelCol="target", solver=solver), frame)
        quality = f"RMSE {rmse(ours.result.trained.parameters)} against {rmse(peer.result)}"
        yield versus(f"`lsqr`, {work}", ours, f"MLlib `LinearRegression`, {name}", peer, quality)


def _log_likelihood(features: np.ndarray, weights: Any, means: Any, covariances: Any) -> float:
    """Computed alike for both sides: MLlib's own figure adds machine epsilon to every density."""
    densities = [stats.multivariate_normal(*pair).logpdf(features) for pair in zip(means, covariances, strict=True)]
    return float(special.logsumexp(densities, b=np.array(weights)[:, None], axis=0).mean())


def _mixtures(settings: Settings, frame: Any, checked: np.ndarray) -> Iterator[Row]:
    from pyspark.ml import clustering

    from fewlabel_spark import GaussianMixture

    estimator = GaussianMixture(k=10, covariance="full", restarts=1, maxIter=1 + _MORE_STEPS, tol=0)
    whole = timed(lambda: estimator.fit(frame), settings.repeats)
    long, short = (
        _peer(settings, clustering.GaussianMixture(k=10, maxIter=steps, tol=0, seed=0), frame)
        for steps in (1 + _MORE_STEPS, 1)
    )
    step = statistics.median(job["seconds"] for job in whole.result.report["jobs"] if job["name"] == "EM step")
    peer_step = (long.warm - short.warm) / (long.result.summary.numIter - short.result.summary.numIter)
    shown, gaussians = whole.result.trained.describe(), long.result.gaussians
    fits = (
        (shown["weights"], shown["means"], shown["covariances"]),
        (long.result.weights, [g.mean.toArray() for g in gaussians], [g.cov.toArray() for g in gaussians]),
    )
    quality = "mean log-likelihood {:.2f} against {:.2f}".format(*(_log_likelihood(checked, *fit) for fit in fits))
    ours, peer = Timing(np.nan, step, None), Timing(np.nan, peer_step, None)
    yield versus("an EM step, blobs, 10 full covariances", ours, "MLlib `GaussianMixture`, a step", peer, quality)
    steps = f"{whole.result.report['iterations']} steps against {long.result.summary.numIter}"
    yield versus("the whole of that fit", whole, "MLlib `GaussianMixture`", long, steps)


def bench_spark_blobs(settings: Settings) -> Iterator[Row]:
    """All fits share one session, so only the first row's first call starts Python's workers. Options are the defaults,
    and accuracy is on a tenth of the training rows. `LinearSVC` has every label, also against `s3vm`. `boosting` has a
    learning rate of 0.3 and MLlib its own 0.1, which goes further than ours would: its loss has a factor of 2, and its
    first tree is not shrunk. Our EM step is the median of a fit's five; MLlib's is what each further step adds to a fit
    of one.
    """
    features, kind, target = blobs()
    few = pa.array(kind, mask=np.arange(len(kind)) >= 1000)
    with on_spark(table(features, label=kind, few=few, target=target)) as frame:
        yield from _classifiers(settings, frame)
        yield from _least_squares(settings, frame, "blobs", features, target)
        yield from _mixtures(settings, frame, features[:20_000])


def bench_lsqr_ill_conditioned(settings: Settings, rows: int = 200_000) -> Iterator[Row]:
    """Normal rows whose singular values fall geometrically along random axes. The target's noise is 0.001."""
    features, truth = ill_conditioned(rows, 1000, 1e6)
    target = features @ truth + 1e-3 * np.random.default_rng(1).standard_normal(rows)
    with on_spark(table(features, target=target)) as frame:
        yield from _least_squares(settings, frame, f"{rows:,} x 1,000 of condition 1e6", features, target)
