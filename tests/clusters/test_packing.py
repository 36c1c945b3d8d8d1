import os
import re
import shutil
import subprocess
import sys
import tarfile
from importlib import metadata

import pytest

from fewlabel import packing

KERNEL = """
from fewlabel.blocks.compiled import kernel

@kernel()
def twice(number):
    return 2 * number
"""


@pytest.fixture
def unpacked(tmp_path, monkeypatch):
    """Unpacks an environment of one small package, and runs Python code in it."""
    monkeypatch.setattr(packing, "needed_packages", lambda *engines: [metadata.distribution("cloudpickle")])

    def unpacked(code, **environment):
        with tarfile.open(packing.environment_archive()) as archive:
            archive.extractall(tmp_path / packing.ENVIRONMENT, filter="data")
        command = [packing.PACKED_PYTHON, "-c", code]
        return subprocess.run(command, cwd=tmp_path, env=os.environ | environment, capture_output=True, text=True)

    return unpacked


def test_tasks_get_the_requirements_of_requirements_and_no_other_package():
    names = {package.name.lower() for package in packing.needed_packages("hadoop")}
    assert {"numba", "llvmlite", "mrjob", "pyyaml"} <= names
    assert not names & {"fewlabel", "pyspark", "pytest", "boto3"}


def test_the_nodes_own_python_runs_with_the_packed_packages(unpacked, tmp_path):
    done = unpacked("import cloudpickle, sys; print(cloudpickle.__file__, sys.prefix)")
    assert done.stdout.split() == [
        f"{tmp_path}/fewlabel-environment/lib/{packing.PYTHON}/site-packages/cloudpickle/__init__.py",
        sys.base_prefix,
    ]


def test_a_node_without_that_python_or_of_another_kind_says_so(unpacked, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/nowhere/python")
    monkeypatch.setattr(packing, "PYTHON", "python3.99")
    assert "has no python3.99" in unpacked("").stderr
    monkeypatch.setattr(os, "uname", lambda: os.uname_result(("Plan9", "", "", "", "mips")))
    assert "packed on Plan9 mips" in unpacked("").stderr


def test_a_task_without_a_home_finds_the_kernels_that_an_earlier_one_compiled(tmp_path):
    (tmp_path / "extra").mkdir()
    (tmp_path / "extra/__init__.py").write_text(KERNEL)
    archive, kernels = packing.code_archive(tmp_path / "extra"), tmp_path / f"fewlabel-kernels-{os.getuid()}"

    def task(container):
        code = shutil.copy(archive, tmp_path / f"{container}.zip")
        environment = {"PYTHONPATH": code, "HOME": os.devnull, "TMPDIR": tmp_path, "NUMBA_DEBUG_CACHE": "1"}
        command = [sys.executable, "-P", "-c", "import extra; print(extra.twice(21))"]
        return subprocess.check_output(command, env=environment, text=True)

    assert "data saved" in task("first")
    assert re.fullmatch(r"(?s).*data loaded.*\n42\n", task("second"))
    kernels.chmod(0o777)
    assert task("third") == "42\n", "code that others could have written is not loaded"
