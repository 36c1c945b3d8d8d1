import os
from pathlib import Path

import pytest
from hypothesis import settings

from fewlabel.blocks import LocalEngine
from fewlabel.commands.cli import main
from fewlabel.storage import Location
from support.hostile import HostileEngine

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

# Spark's workers and mrjob's tasks unpickle functions that refer to the test support.
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
os.environ.update(
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    AWS_EC2_METADATA_DISABLED="true",
)


@pytest.fixture
def engine():
    return LocalEngine()


@pytest.fixture
def hostile(tmp_path):
    return HostileEngine(Location.of(tmp_path / "scratch"))


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets: `FEWLABEL_DATA`, or `shared/data` beside the checkout."""
    folder = Path(os.environ.get("FEWLABEL_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("set FEWLABEL_DATA to the folder of public data sets")
    return folder


@pytest.fixture(scope="session")
def spark():
    from fewlabel_spark.session import quiet_builder

    session = quiet_builder().master("local[2]").config("spark.sql.shuffle.partitions", 2).getOrCreate()
    yield session
    session.stop()


@pytest.fixture
def run(capsys):
    """Runs the command line in this process, and gives its exit status, output and errors."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def hostile_commands(monkeypatch):
    """Makes commands that have an `out` run on the hostile engine."""
    monkeypatch.setattr("fewlabel.pipeline.engines.LocalEngine", HostileEngine)


def pytest_collection_modifyitems(items):
    for item in items:
        if "spark" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.jvm)
