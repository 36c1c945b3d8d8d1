from dataclasses import replace

import numpy as np
import pytest

from fewlabel.blocks import Dataset, LocalEngine, Units
from fewlabel.learners.margin import examples, s3vm


@pytest.fixture
def by_jobs(monkeypatch):
    """A few hundred rows count as too many to gather."""
    monkeypatch.setattr(examples, "MOST_GATHERED_ROWS", 400)
    monkeypatch.setattr(s3vm, "SAMPLE_ROWS", 400)


@pytest.fixture
def dataset():
    def make(features, target, weight=None, *, engine=None, classes=None, **options):
        data = Dataset.from_arrays(engine or LocalEngine(), features, target, weight, **options)
        if classes is None:
            return data
        counts = np.bincount(target[target >= 0], minlength=classes)
        return replace(data, classes=tuple(map(str, range(classes))), class_counts=tuple(counts))

    return make


@pytest.fixture
def groups():
    """Unit noise around one centre for each class; any two centres are `apart` from each other."""

    def make(rows, width=5, classes=2, apart=3.0, seed=0, shares=None):
        random = np.random.default_rng(seed)
        truth = random.choice(classes, rows, p=shares)
        return random.standard_normal((rows, width)) + apart / np.sqrt(2) * np.eye(width)[truth], truth

    return make


@pytest.fixture
def line():
    """A linear model's coefficients and intercept, as `show` gives them."""

    def read(model, units=None):
        shown = model.describe((), units or Units.unchanged(len(model.center)))
        return np.array(shown["coefficients"]), np.array(shown["intercept"])

    return read
