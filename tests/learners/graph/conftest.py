import numpy as np
import pytest

from fewlabel.blocks import Dataset, LocalEngine
from fewlabel.learners.graph import Propagation


def _gathered(predictions):
    return np.concatenate([predictions.open(key).values for key in predictions.keys])


@pytest.fixture
def gathered():
    return _gathered


@pytest.fixture
def propagate():
    """Probabilities for all rows, and the fit. `labels` maps positions to classes."""

    def run(features, labels, engine=None, block_rows=400, **options):
        target = np.full(features.shape[0], -1)
        target[list(labels)] = list(labels.values())
        data = Dataset.from_arrays(engine or LocalEngine(), features, target, block_rows=block_rows)
        fit = Propagation(**options).fit(data)
        return _gathered(fit.predictions), fit

    return run


@pytest.fixture
def groups():
    """Three touching groups of 200 rows, their classes, and four labels in each."""
    truth = np.arange(600) % 3
    features = np.random.default_rng(0).standard_normal((600, 4)) + 3 * np.eye(3, 4)[truth]
    return features, truth, dict(enumerate(truth[:12]))
