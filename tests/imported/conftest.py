import os

import numpy as np
import pytest

# The tests call ONNX Runtime themselves too, and it must not report to its maker.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(scope="session")
def sample():
    """Features, a class of three, and a quantity."""
    random = np.random.default_rng(0)
    features = random.normal(size=(150, 3)).astype(np.float32)
    quantity = features @ [2.0, -1, 0.5] + random.normal(0, 0.5, 150)
    return features, np.digitize(quantity, [-1, 1]), quantity
