import pytest

import fewlabel
from support.tables import rows_of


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


@pytest.fixture
def learned(stream, out, monkeypatch):
    """Takes what is waiting, however fresh, and gives one column of all rows so far, sorted."""
    monkeypatch.setattr("fewlabel.streaming.folder.SETTLING_SECONDS", 0)

    def learned(column="id", **options):
        stream(label="kind", method="naive-bayes", features="x", **options)
        return sorted(rows_of(out)[column].to_pylist()) if (out / "rows").exists() else []

    return learned
