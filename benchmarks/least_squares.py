"""Least squares: digits against QR, a wide sparse fit against SciPy, and the intervals of held-out errors."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv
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


def _coverage_tables(settings: Settings) -> Iterator[tuple[str, pa.Table, np.ndarray, list[tuple[str, int]]]]:
    """Each with its name, its target, and the methods and numbers of targets to try."""
    random = np.random.default_rng(0)
    features, noise = random.standard_normal((8000, 4)), random.standard_normal(8000)
    signal, sizes = features.sum(axis=1) / 2, [("lsqr", 30), ("lsqr", 300), ("lsqr", 2000)]
    for name, target in {
        "normal": signal + noise,
        "lognormal": np.exp(signal + noise),
        "Student's t, 3 degrees": signal + random.standard_t(3, 8000),
        "zero-inflated": (signal + noise > 1.2) * random.lognormal(size=8000),
    }.items():
        yield name, pa.table(dict(zip("abcd", features.T, strict=True))), target, sizes
    few = [("lsqr", 50), ("lsqr", 300), ("tree", 300)]
    for file, column, cases in (
        ("housing.csv", "median_house_value", sizes),
        ("titanic.csv", "Fare", few[:2]),
        ("fraud.parquet", "Age", few[2:]),
        ("mammography.parquet", "x0", few),
        ("trec.parquet", "label", few[1:2]),
    ):
        rows = (csv.read_csv if file.endswith(".csv") else pq.read_table)(settings.data / file)
        rows = rows.take(random.permutation(len(rows)))
        target = rows[column].to_numpy()
        target = (target == target[0] if column == "label" else target).astype(float)
        yield f"`{file.split('.')[0]}`, `{column}`", rows.drop_columns(column), target, cases


def bench_held_out_coverage(settings: Settings, draws: int = 40) -> Iterator[Row]:
    """`regress` on up to 3,000 rows, or four for each target, of which a random few keep their target; 40 draws of
    each. The true errors are those of the other rows. An interval holds if the ends that it gives do. Its upper end is
    the median over the draws that give one, as a multiple of the true error. A text's target is 1 in one class, and
    else 0. The intervals' constants were chosen on such tables, and on these draws of `fraud` and `mammography`, but
    not on `titanic` or `trec`.
    """
    for name, table, target, cases in _coverage_tables(settings):
        for method, known in cases:
            size = max(3000, 4 * known)
            rows, truth, held = table[:size], target[:size], []
            ends: dict[str, list[float]] = {"rmse": [], "mae": []}
            options = {"text": "text"} if "text" in rows.column_names else {}
            for draw in range(draws):
                hidden = np.random.default_rng(draw).permutation(len(truth)) >= known
                given = rows.append_column("y", pa.array(truth, mask=hidden))
                result = fewlabel.regress(given, target="y", method=method, **options)
                errors, found = (result.rows["prediction"].to_numpy() - truth)[hidden], result.report["held_out"]
                squared = np.mean(errors**2)
                true = {"rmse": squared**0.5, "mae": np.mean(abs(errors)), "r2": 1 - squared / truth[hidden].var()}
                held.append([_holds(found[f"{key}_low"], true[key], found[f"{key}_high"]) for key in true])
                for key, ratios in ends.items():
                    if found[f"{key}_high"] is not None:
                        ratios.append(found[f"{key}_high"] / true[key])
            row = {"target": name, "method": f"`{method}`", "targets": f"{known:,}"}
            shares = (f"{share:.0%}" for share in np.mean(held, axis=0))
            row |= zip(("interval holds RMSE", "MAE", "R²"), shares, strict=True)
            row["RMSE has an upper end"] = f"{len(ends['rmse']) / draws:.0%}"
            yield row | {f"{key.upper()}'s upper end": f"{np.median(of):.2f}" if of else "" for key, of in ends.items()}


def _holds(low: float | None, value: float, high: float | None) -> bool:
    return (low is None or low <= value) and (high is None or value <= high)
