"""`-r hadoop` on Hadoop's own local runner, with its input format, partitioner, sort and distributed cache."""

import os
import re
import sys

import numpy as np
import pytest

from fewlabel import InputError
from fewlabel.blocks import Blocks
from fewlabel.errors import JobFailed
from fewlabel.storage import Location
from fewlabel_mr.engine import MRJobEngine
from support.tables import rows_of

PREPARED_PYTHON = ["--python-bin", sys.executable]
ENDED_IN_MID_JOB = """#!/bin/sh
echo "$*" >>"$0.calls"
case $1 in
  version) echo Hadoop 3.5.0 ;;
  jar)
    echo "2024-05-06 07:08:09,123 INFO mapreduce.Job: Running job: job_1_0007"
    echo "2024-05-06 07:08:10,123 INFO mapreduce.Job:  map 0% reduce 0%"
    sleep 0.5; kill $PPID; sleep 9 ;;
esac
"""


@pytest.mark.jvm
def test_tasks_without_the_project_shuffle_in_order_to_several_reducers(hadoop, tmp_path):
    def send(sender):
        return [(key, order, (order, sender)) for key in range(7) for order in (10, -3, 2)]

    def receive(key, messages):
        import numba

        import fewlabel

        return list(messages), os.environ["mapreduce_task_partition"], fewlabel.__file__, numba.__file__  # noqa: SIM112

    with MRJobEngine(Location.of(tmp_path / "scratch"), 3, hadoop) as engine:
        received = Blocks.of(engine, "ab").shuffle("deal", send, receive)
    inboxes, reducers, code, packages = zip(*map(received.open, received.keys), strict=True)
    assert list(inboxes) == [[(order, sender) for order in (-3, 2, 10) for sender in "ab"]] * 7
    assert set(reducers) == {"0", "1", "2"}
    assert all("/fewlabel.zip/" in file for file in code)
    assert all("/fewlabel-environment-" in file for file in packages)


@pytest.mark.jvm
def test_a_whole_fit_uploads_the_code_once_and_leaves_no_temporary_files(run, hadoop, plane, tmp_path):
    rows, y = plane
    command = ["regress", rows, "--target", "y", "--out", tmp_path / "out", "--engine", "mrjob", "--partitions", 2]
    assert run(*command, "--", *hadoop, *PREPARED_PYTHON)[0] == 0
    np.testing.assert_allclose(rows_of(tmp_path / "out")["prediction"], y, atol=1e-9)
    calls = (tmp_path / "calls").read_text().splitlines()
    assert sum(call.startswith("jar") for call in calls) > 2
    assert calls.count("version") == 1
    assert sum(call.startswith("fs -put") and "fewlabel-code" in call for call in calls) == 1
    assert sum("umask-mode=077 -put" in call and "fewlabel.keys" in call for call in calls) == 1
    assert not list((tmp_path / "hadoop-tmp").iterdir())
    assert not (tmp_path / "out/_work").exists()


@pytest.mark.jvm
def test_the_cause_of_a_failed_task_reaches_the_launcher(hadoop, tmp_path):
    engine = MRJobEngine(Location.of(tmp_path / "scratch"), 1, [*hadoop, *PREPARED_PYTHON])
    with (
        engine,
        pytest.raises(JobFailed, match=r"(?s)'divide' failed.*ZeroDivisionError.*yarn logs -applicationId"),
    ):
        Blocks.of(engine, [0]).aggregate("divide", lambda block: 1 / block, max)
    assert not list((tmp_path / "hadoop-tmp").iterdir())


def test_sigterm_kills_the_running_job(tmp_path):
    (tmp_path / "hadoop").write_text(ENDED_IN_MID_JOB)
    (tmp_path / "hadoop").chmod(0o755)
    arguments = ["-r", "hadoop", "--hadoop-bin", str(tmp_path / "hadoop"), "--hadoop-streaming-jar", "streaming.jar"]
    engine = MRJobEngine(Location.of(tmp_path / "scratch"), 1, [*arguments, *PREPARED_PYTHON])
    with pytest.raises(KeyboardInterrupt), engine:
        Blocks.of(engine, [0]).aggregate("count", abs, max)
    assert "job -kill job_1_0007" in (tmp_path / "hadoop.calls").read_text()


def test_a_launcher_without_hadoop_is_told_so(tmp_path):
    engine = MRJobEngine(Location.of(tmp_path), 1, ["-r", "hadoop", "--hadoop-bin", str(tmp_path / "none")])
    with engine, pytest.raises(InputError, match="set HADOOP_HOME or give --hadoop-bin"):
        Blocks.of(engine, [0]).aggregate("count", abs, max)


@pytest.mark.jvm
def test_hadoops_own_counter_shows_the_counted_bytes_in_base64(hadoop, tmp_path, monkeypatch):
    said = []
    monkeypatch.setattr("fewlabel_mr.runners.StepLog.emit", lambda log, record: said.append(record.getMessage()))
    with MRJobEngine(Location.of(tmp_path / "scratch"), 1, [*hadoop, *PREPARED_PYTHON]) as engine:
        Blocks.of(engine, [np.ones(100_000)]).shuffle("send", lambda block: [(0, 0, block)], lambda key, _: key)
    written = re.findall(r"Map output bytes=(\d+)", "\n".join(said))[-1]
    assert int(written) == pytest.approx(engine.jobs[0].shuffled_bytes * 4 / 3, rel=0.01)
