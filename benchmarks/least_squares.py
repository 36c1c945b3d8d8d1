"""Least squares: digits against QR, a wide sparse fit against SciPy, and the intervals of held-out errors."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import io, sparse
from scipy.sparse.linalg import lsqr

import fewlabel
from benchmarks.harness import Row, Settings, timed, versus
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


def ill_conditioned(rows: int, width: int, condition: float) -> tuple[np.ndarray, np.ndarray]:
    """Normal rows whose singular values fall geometrically along random axes, and standard-normal coefficients."""
    random = np.random.default_rng(0)
    axes = np.linalg.qr(random.standard_normal((width, width)))[0]
    mixing = np.geomspace(1, 1 / condition, width)[:, None] * axes
    return random.standard_normal((rows, width)) @ mixing, random.standard_normal(width)


def bench_lsqr_accuracy(settings: Settings) -> Iterator[Row]:
    """The correct digits of the worst parameter on NIST's certified sets, beside `numpy.linalg.qr`. Then Saunders'
    sparse problems, without an intercept. Last, the coefficients' relative error on 100,000 x 50 random rows with an
    exact target.
    """
    for name, answer in json.loads((settings.data / "nist" / "certified.json").read_text()).items():
        columns = pq.read_table(settings.data / "nist" / f"{name}.parquet").to_pydict()
        features, target = np.array(columns["features"]), np.array(columns["target"], float)
        model = _fit(features, target)[0].model
        found = [np.append(model.intercept, model.coefficients), _by_qr(np.insert(features, 0, 1, axis=1), target)]
        errors = abs(np.array(found) / [answer["intercept"], *answer["coefficients"]] - 1).max(axis=1)
        ours, qr = -np.log10(np.maximum(errors, 1e-15))
        yield {"set": name, "digits of `lsqr`": f"{ours:.1f}", "digits of QR": f"{qr:.1f}"}

    for name in ("illc1033", "well1033", "illc1850", "well1850"):
        features, target = (io.mmread(settings.data / "lsq" / f"{name}{part}.mtx.gz") for part in ("", "_rhs1"))
        row = {"problem": name}
        for precondition, headings in (
            (True, ("residual norm", "jobs")),
            (False, ("with `--no-precondition`", "its jobs")),
        ):
            fit, jobs = _fit(features, target[:, 0], intercept=False, precondition=precondition, max_iter=10_000)
            residual_norm = np.linalg.norm(features @ fit.model.coefficients - target[:, 0])
            row |= zip(headings, (f"{residual_norm:.8f}", f"{jobs:,}"), strict=True)
        yield row

    features, truth = ill_conditioned(100_000, 50, 1e7)
    target = features @ truth
    fit, jobs = _fit(features, target, intercept=False)
    normal = np.linalg.solve(features.T @ features, features.T @ target)
    errors = np.linalg.norm([fit.model.coefficients, _by_qr(features, target), normal] - truth, axis=1)
    cells = zip(("error of `lsqr`", "of QR", "of the normal equations"), errors / np.linalg.norm(truth), strict=True)
    yield {"condition": "1e7", "jobs": str(jobs)} | {heading: f"{error:.0e}" for heading, error in cells}


def bench_lsqr_sparse(settings: Settings, rows: int = 1_000_000) -> Iterator[Row]:
    """20 entries a row, in columns as unevenly used as words. Both sides stop at a tolerance of 1e-10."""
    width, per_row = rows // 10, 20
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
        timed(lambda: _fit(features, target, intercept=False, damp=0)[0], settings.repeats),
        timed(with_scipy, settings.repeats),
    )
    gap = np.linalg.norm(ours.result.model.coefficients - peer.result[0]) / np.linalg.norm(peer.result[0])
    quality = f"{ours.result.iterations} steps against {peer.result[1]}; coefficients differ by {gap:.0e}"
    yield versus(f"`lsqr`, sparse, {rows:,} x {width:,}", ours, "SciPy `lsqr`, columns scaled", peer, quality)


def bench_held_out_coverage(settings: Settings, draws: int = 20) -> Iterator[Row]:
    """`regress` on the first 3,000 rows of a table, of which a random 50 or 300 keep their target; 20 draws of each.
    The true errors are those of the other rows. A text's target is 1 in one class, and else 0. The intervals' constants
    were chosen on other sets.
    """
    for name, target in (("fraud", "Age"), ("mammography", "x0"), ("trec", "label")):
        rows = pq.read_table(settings.data / f"{name}.parquet")[:3000]
        truth = rows[target].to_numpy()
        truth = (truth == truth[0] if target == "label" else truth).astype(float)
        options = {"text": "text"} if target == "label" else {}
        for method, known in (("lsqr", 50), ("lsqr", 300), ("tree", 300)):
            held, explained = [], []
            for draw in range(draws):
                hidden = np.random.default_rng(draw).permutation(len(truth)) >= known
                given = rows.drop_columns(target).append_column("y", pa.array(truth, mask=hidden))
                result = fewlabel.regress(given, target="y", method=method, **options)
                errors, found = (result.rows["prediction"].to_numpy() - truth)[hidden], result.report["held_out"]
                explained.append(1 - np.mean(errors**2) / truth[hidden].var())
                true = {"rmse": np.mean(errors**2) ** 0.5, "mae": np.mean(abs(errors)), "r2": explained[-1]}
                held.append([found[f"{key}_low"] <= value <= found[f"{key}_high"] for key, value in true.items()])
            shares = (f"{share:.0%}" for share in np.mean(held, axis=0))
            row = {"set": f"`{name}`", "target": f"`{target}`", "method": f"`{method}`", "targets": str(known)}
            row["mean true R²"] = f"{np.mean(explained):.2f}"
            yield row | dict(zip(("interval holds RMSE", "MAE", "R²"), shares, strict=True))
