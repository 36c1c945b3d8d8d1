import json

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.io import mmread

from support.least_squares import fitted, parameters


def correct_digits(found, certified):
    return -np.log10(max(np.max(abs(found - certified) / abs(certified)), 1e-12))


@pytest.mark.parametrize("block_rows", [5, 1000])
@pytest.mark.parametrize("name", ["Norris", "Longley", "Wampler1", "Wampler5"])
def test_nist_digits_are_those_of_qr(hostile, public_data, name, block_rows):
    table = pq.read_table(public_data / "nist" / f"{name}.parquet").to_pydict()
    features, target = np.array(table["features"]), np.array(table["target"], float)
    answer = json.loads((public_data / "nist" / "certified.json").read_text())[name]
    certified = np.append(answer["coefficients"], answer["intercept"])
    orthonormal, upper = np.linalg.qr(np.column_stack([features, np.ones(len(target))]))
    by_qr = correct_digits(np.linalg.solve(upper, orthonormal.T @ target), certified)
    ours = correct_digits(parameters(fitted(hostile, features, target, block_rows=block_rows)), certified)
    assert ours >= by_qr - 1.5


@pytest.mark.parametrize(
    ("name", "published"),
    [("illc1033", 0.75215787), ("well1033", 0.75215787), ("illc1850", 1.27813935), ("well1850", 1.27813935)],
)
def test_harwell_boeing_problems_reach_their_published_residuals(engine, public_data, name, published):
    features = mmread(public_data / "lsq" / f"{name}.mtx.gz").tocsr()
    target = mmread(public_data / "lsq" / f"{name}_rhs1.mtx.gz").ravel()
    fit = fitted(engine, features, target, block_rows=500, intercept=False)
    assert fit.converged
    assert np.linalg.norm(features @ fit.model.coefficients - target) == pytest.approx(published, abs=1e-8)
    assert fit.details["residual_norm"] == pytest.approx(published, abs=1e-8)
