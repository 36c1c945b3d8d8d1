"""Least-squares problems, and fits in a form that can be compared."""

import numpy as np

from fewlabel.blocks import Dataset
from fewlabel.learners.linear import LeastSquares


def noisy(rows, width, seed=0):
    random = np.random.default_rng(seed)
    features = random.standard_normal((rows, width))
    return features, features @ random.standard_normal(width) + 2 + 0.1 * random.standard_normal(rows)


def conditioned(rows, width, condition):
    """A matrix whose condition no scaling of its columns cures, and coefficients for it."""
    random = np.random.default_rng(0)
    left, right = (np.linalg.qr(random.standard_normal((size, width)))[0] for size in (rows, width))
    return left * np.geomspace(1, 1 / condition, width) @ right, random.standard_normal(width)


def fitted(engine, features, target, weight=None, block_rows=30, **options):
    return LeastSquares(**options).fit(Dataset.from_arrays(engine, features, target, weight, block_rows=block_rows))


def parameters(fit):
    return np.append(fit.model.coefficients, fit.model.intercept)


def reference(estimator):
    """The parameters of a fitted scikit-learn model."""
    return np.append(estimator.coef_, estimator.intercept_)
