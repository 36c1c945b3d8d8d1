import pytest

import fewlabel


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "in"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def stream(folder, out):
    """Takes what is waiting in `folder`, without Spark."""
    return lambda **options: fewlabel.stream(folder, **{"out": out, "once": True, "engine": "local", **options})
