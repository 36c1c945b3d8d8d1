"""Least squares: digits against QR, a wide sparse fit against SciPy, and whole fits on Spark against MLlib."""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from scipy import io, sparse
from scipy.sparse.linalg import lsqr

from benchmarks.harness import Settings, blobs, cached_frame, report, spark_session, table, timed
from fewlabel.blocks import Dataset, LocalEngine
from fewlabel.learners.base import Fit
from fewlabel.learners.linear import LeastSquares


def _fit(features: Any, target: np.ndarray, **options: Any) -> tuple[Fit, int]:
    """The fit, and how many jobs it took."""
    engine = LocalEngine()
    return LeastSquares(**options).fit(Dataset.from_arrays(engine, features, target)), len(engine.jobs)


def _by_qr(features: np.ndarray, target: np.ndarray) -> np.ndarray:
    orthonormal, upper = np.linalg.qr(features)
    return np.linalg.solve(upper, orthonormal.T @ target)


def _ill_conditioned(rows: int, width: int, condition: float) -> tuple[np.ndarray, np.ndarray]:
    """Normal rows whose singular values fall geometrically along random axes, and standard-normal coefficients."""
    random = np.random.default_rng(0)
    axes = np.linalg.qr(random.standard_normal((width, width)))[0]
    mixing = np.geomspace(1, 1 / condition, width)[:, None] * axes
    return random.standard_normal((rows, width)) @ mixing, random.standard_normal(width)


def bench_lsqr_accuracy(settings: Settings) -> None:
    for name, answer in json.loads((settings.data / "nist" / "certified.json").read_text()).items():
        columns = pq.read_table(settings.data / "nist" / f"{name}.parquet").to_pydict()
        features, target = np.array(columns["features"]), np.array(columns["target"], float)
        model = _fit(features, target)[0].model
        found = [np.append(model.intercept, model.coefficients), _by_qr(np.insert(features, 0, 1, axis=1), target)]
        errors = abs(np.array(found) / [answer["intercept"], *answer["coefficients"]] - 1).max(axis=1)
        print("{}: {:.1f} digits; QR {:.1f}".format(name, *-np.log10(np.maximum(errors, 1e-15))))

    for name in ("illc1033", "well1033", "illc1850", "well1850"):
        features, target = (io.mmread(settings.data / "lsq" / f"{name}{part}.mtx.gz") for part in ("", "_rhs1"))
        for precondition in (True, False):
            fit, jobs = _fit(features, target[:, 0], intercept=False, precondition=precondition, max_iter=10_000)
            residual_norm = np.linalg.norm(features @ fit.model.coefficients - target[:, 0])
            print(f"{name}, precondition={precondition}: residual norm {residual_norm:.8f} in {jobs} jobs")

    features, truth = _ill_conditioned(100_000, 50, 1e7)
    target = features @ truth
    fit, jobs = _fit(features, target, intercept=False)
    normal = np.linalg.solve(features.T @ features, features.T @ target)
    errors = np.linalg.norm([fit.model.coefficients, _by_qr(features, target), normal] - truth, axis=1)
    line = "condition 1e7 in {} jobs: relative error {:.1e}; QR {:.1e}; normal equations {:.1e}"
    print(line.format(jobs, *errors / np.linalg.norm(truth)))


def bench_lsqr_sparse(settings: Settings) -> None:
    rows, width, per_row = 1_000_000, 100_000, 20
    random = np.random.default_rng(0)
    # Like words: the commonest column has some 6,500 times the entries of the rarest.
    columns = (width * random.random(rows * per_row) ** 3).astype(np.int32)
    starts = np.arange(0, len(columns) + 1, per_row, dtype=np.int32)
    features = sparse.csr_array((random.random(len(columns)), columns, starts), shape=(rows, width))
    features.sum_duplicates()
    target = features @ random.standard_normal(width) + random.standard_normal(rows)

    def with_scipy() -> tuple[np.ndarray, int]:
        scale = 1 / sparse.linalg.norm(features, axis=0)
        x, _, steps, *_ = lsqr(features @ sparse.diags_array(scale), target, atol=1e-10, btol=1e-10)
        return x * scale, steps

    ours, peer = (
        timed(lambda: _fit(features, target, intercept=False)[0], settings.repeats),
        timed(with_scipy, settings.repeats),
    )
    gap = np.linalg.norm(ours.result.model.coefficients - peer.result[0]) / np.linalg.norm(peer.result[0])
    quality = f"{ours.result.iterations} steps against {peer.result[1]}; coefficients differ by {gap:.0e}"
    report("`lsqr`, 1M sparse rows by 100,000, in process", ours, "SciPy `lsqr`, columns scaled", peer, quality)


def _against_mllib(settings: Settings, work: str, features: np.ndarray, target: np.ndarray) -> None:
    from pyspark.ml.regression import LinearRegression

    from fewlabel_spark import LSQR

    def rmse(model: Any) -> str:
        residual = features @ np.asarray(model.coefficients) + model.intercept - target
        return f"{np.sqrt(np.mean(residual**2)):.7g}"

    spark = spark_session()
    with tempfile.TemporaryDirectory() as folder:
        frame = cached_frame(spark, table(features, label=target), Path(folder))
        ours = timed(lambda: LSQR().fit(frame), settings.repeats)
        for name, solver in (("L-BFGS", "l-bfgs"), ("normal equations", "normal")):
            peer = timed(lambda solver=solver: LinearRegression(solver=solver).fit(frame), settings.repeats)
            quality = f"RMSE {rmse(ours.result.trained.parameters)} against {rmse(peer.result)}"
            report(f"`lsqr`, {work}, Spark", ours, f"MLlib `LinearRegression`, {name}", peer, quality)
    spark.stop()


def bench_lsqr_blobs(settings: Settings) -> None:
    features, _, target = blobs()
    _against_mllib(settings, "blobs", features, target)


def bench_lsqr_ill_conditioned(settings: Settings, rows: int = 200_000) -> None:
    features, truth = _ill_conditioned(rows, 1000, 1e6)
    target = features @ truth + 1e-3 * np.random.default_rng(1).standard_normal(rows)
    _against_mllib(settings, f"{rows:,} x 1,000 of condition 1e6", features, target)
