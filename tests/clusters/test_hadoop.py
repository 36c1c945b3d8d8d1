"""`-r hadoop` on the trial cluster, from HDFS to HDFS. Its containers' Python lacks the project and its packages."""

import getpass
import json
import logging
import operator
import os
import re
import signal
import subprocess
import sys
import time
import uuid

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from mrjob.compat import jobconf_from_env

from fewlabel import InputError
from fewlabel.blocks import Blocks
from fewlabel.blocks.engine import TASK_BYTES
from fewlabel.blocks.sealing import Seal
from fewlabel.blocks.serialization import dumps
from fewlabel.errors import JobFailed
from fewlabel.storage import Location
from fewlabel_mr.emr import killing_script
from fewlabel_mr.engine import MRJobEngine
from fewlabel_mr.job import BlockJob
from support.cluster import remote_rows, wait_for
from support.tables import SAMPLES, rows_of, write_parts

long_cluster = pytest.mark.long_cluster

DIGITS = SAMPLES / "digits.csv"
PREPARED_PYTHON = ["--python-bin", sys.executable]
NAMED_JOBS = {
    "gmm_em": ("label --method mixture", "--label digit --max-iter 2"),
    "s3vm": ("label --method s3vm", "--label digit"),
    "knn_join": ("neighbors", "--ignore digit -k 5"),
    "label_propagation": ("label --method propagation", "--label digit"),
    "lsqr": ("regress --method lsqr", "--target digit"),
}
SLEEPING_STEP = """
import sys, time
from fewlabel.blocks import Blocks
from fewlabel.storage import Location
from fewlabel_mr.engine import MRJobEngine

with MRJobEngine(Location(sys.argv[1]), 1, sys.argv[3:]) as engine:
    Blocks.of(engine, [int(sys.argv[2])]).aggregate("sleep", time.sleep, max)
"""


class Hadoop:
    """One test's share of the cluster: a folder on HDFS, and the applications that bear its tag."""

    def __init__(self, cluster):
        self.cluster, self.folder, self.tag = cluster, cluster.new_folder(), uuid.uuid4().hex
        self.arguments = [
            "-r",
            "hadoop",
            "--hadoop-tmp-dir",
            f"{self.folder}/tmp",
            "-D",
            f"mapreduce.job.tags={self.tag}",
        ]

    def engine(self, partitions, *arguments):
        return MRJobEngine(self.folder / "scratch", partitions, [*self.arguments, *arguments])

    def sleeping_step(self, seconds):
        """A launcher's command line."""
        program = [sys.executable, "-c", SLEEPING_STEP, f"{self.folder}/scratch", str(seconds)]
        return [*program, *self.arguments, *PREPARED_PYTHON]

    def applications(self):
        return (self.cluster.ask_yarn(f"apps?applicationTags={self.tag}")["apps"] or {}).get("app", [])

    def endings(self):
        return [application["finalStatus"] for application in self.applications()]

    def memory_kills(self):
        numbers = [application["id"].removeprefix("application") for application in self.applications()]
        return [line for line in self.cluster.memory_kills() if any(number in line for number in numbers)]

    def left_behind(self):
        return (self.folder / "tmp").names()


@pytest.fixture
def hadoop(cluster):
    yield (hadoop := Hadoop(cluster))
    hadoop.folder.remove()


@pytest.fixture
def said():
    """mrjob's whole log, which holds all that Hadoop prints."""
    lines, logger, handler = [], logging.getLogger("mrjob"), logging.Handler()
    handler.emit = lambda record: lines.append(record.getMessage())
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    yield lines
    logger.setLevel(logging.NOTSET)
    logger.removeHandler(handler)


def counter(said, name):
    return int(re.findall(rf"{name}=(\d+)", "\n".join(said))[-1])


def assert_same_rows(rows, expected):
    assert rows.schema == expected.schema
    for name in rows.column_names:
        if "double" in str(rows[name].type) or "float" in str(rows[name].type):
            values = (np.array(table[name].to_pylist(), float) for table in (rows, expected))
            np.testing.assert_allclose(*values, atol=1e-6, err_msg=name)
        else:
            assert rows[name] == expected[name], name


def test_a_shuffle_reaches_the_reducers_evenly_and_in_order(hadoop, said):
    def send(sender):
        return [(key, order, (order, sender, bytes(20_000))) for key in range(14, 20) for order in (10, -3, 2)]

    def receive(key, messages):
        import fewlabel
        from fewlabel.knn_join.kernels import scan_dense

        files = fewlabel.__file__, np.__file__, scan_dense.__wrapped__.__code__.co_filename
        return [message[:2] for message in messages], jobconf_from_env("mapreduce.task.partition", ""), *files

    with hadoop.engine(3) as engine:
        received = Blocks.of(engine, "ab").shuffle("deal", send, receive)
        folder = subprocess.check_output(["hadoop", "fs", "-ls", f"{hadoop.folder}/tmp"], text=True).splitlines()[-1]
    inboxes, reducers, code, packages, kernels = zip(*map(received.open, received.keys), strict=True)
    assert list(inboxes) == [[(order, sender) for order in (-3, 2, 10) for sender in "ab"]] * 6
    assert sorted(reducers) == list("001122")
    assert all("/fewlabel.zip/" in file for file in code)
    assert all("/fewlabel-environment-" in file for file in packages)
    assert all(file.startswith("/tmp/fewlabel-kernels-") for file in kernels), "they outlast the container"
    assert folder.split()[:3] == ["drwx------", "-", getpass.getuser()], "it holds the run's key"
    assert counter(said, "Map output bytes") == pytest.approx(engine.jobs[0].shuffled_bytes * 4 / 3, rel=0.02)
    assert not hadoop.left_behind()


def test_a_whole_command_starts_one_jvm_for_each_step(run, hadoop, tmp_path):
    (program := tmp_path / "hadoop").write_text('#!/bin/sh\necho "$1" >>"$0.calls"\nexec hadoop "$@"\n')
    program.chmod(0o755)
    options, out = ["--label", "digit", "--method", "propagation"], hadoop.folder / "out"
    assert run("label", DIGITS, *options, "--out", tmp_path / "local")[0] == 0
    options += ["--out", out, "--engine", "mrjob", "--", *hadoop.arguments, "--hadoop-bin", program]
    status, _, errors = run("label", hadoop.cluster.put(DIGITS), *options)
    assert status == 0, errors
    assert_same_rows(remote_rows(out), rows_of(tmp_path / "local"))
    steps = len(json.loads((out / "report.json").read())["jobs"])
    assert (tmp_path / "hadoop.calls").read_text().split() == ["version", "fs", *["jar"] * steps]
    assert hadoop.endings() == ["SUCCEEDED"] * steps
    assert not hadoop.left_behind()
    assert not (out / "_work").exists()


@long_cluster
def test_the_main_job_gives_the_in_process_answer(run, hadoop, tmp_path):
    assert run("label", DIGITS, "--label", "digit", "--out", tmp_path)[0] == 0
    command = ["label", hadoop.cluster.put(DIGITS), "--label", "digit", "--out", hadoop.folder / "out"]
    status, _, errors = run(*command, "--engine", "mrjob", "--", *hadoop.arguments)
    assert status == 0, errors
    assert_same_rows(remote_rows(hadoop.folder / "out"), rows_of(tmp_path))
    assert not hadoop.memory_kills()


@long_cluster
@pytest.mark.parametrize("name", NAMED_JOBS)
def test_a_named_job_gives_the_in_process_answer(name, run, hadoop, tmp_path):
    command, options = map(str.split, NAMED_JOBS[name])
    rows = write_parts(pyarrow.csv.read_csv(DIGITS), tmp_path / "in", 2)
    options += ["--partitions", "2"]
    assert run(command[0], rows, *command[1:], *options, "--out", tmp_path / "out")[0] == 0
    job = [sys.executable, "-m", f"fewlabel_mr.{name}", hadoop.cluster.put(rows).uri, *options, *hadoop.arguments]
    subprocess.run([*job, "--out", f"{hadoop.folder}/out"], check=True)
    assert_same_rows(remote_rows(hadoop.folder / "out"), rows_of(tmp_path / "out"))
    assert not hadoop.memory_kills()


@long_cluster
def test_a_task_may_use_all_the_memory_that_it_plans_on(hadoop):
    def fill(_):
        import fewlabel.methods  # noqa: F401

        held = [np.ones(TASK_BYTES // 8), pa.allocate_buffer(1 << 20)]
        time.sleep(8)  # YARN looks every 3 s
        return held[0].nbytes

    with hadoop.engine(1) as engine:
        assert Blocks.of(engine, [0]).aggregate("fill", fill, max) == TASK_BYTES
    assert hadoop.endings() == ["SUCCEEDED"]
    assert not hadoop.memory_kills()


@long_cluster
def test_a_lone_task_that_dies_in_the_master_is_run_again(hadoop):
    def die_at_first(marker):
        if not marker.exists():
            marker.write(b"")
            os.kill(os.getpid(), signal.SIGKILL)
        return "alive"

    with hadoop.engine(1) as engine:
        assert Blocks.of(engine, [hadoop.folder / "died"]).aggregate("die", die_at_first, max) == "alive"
    assert sorted(hadoop.endings()) == ["FAILED", "SUCCEEDED"]


@long_cluster
def test_a_speculative_attempt_overtakes_a_slow_one_and_the_loser_harms_nothing(hadoop, said):
    def receive(key, messages):
        if key == 0 and jobconf_from_env("mapreduce.task.attempt.id", "").endswith("_0"):
            time.sleep(900)
        return sum(map(len, messages))

    def send(size):
        return [(key, 0, bytes(size)) for key in (0, 1) for _ in range(20)]

    with hadoop.engine(2) as engine:
        received = Blocks.of(engine, [200_000]).shuffle("race", send, receive)
    assert [received.open(key) for key in received.keys] == [4_000_000] * 2
    assert counter(said, "Killed reduce tasks") >= 1


@long_cluster
def test_the_cause_of_a_failed_task_reaches_the_launcher(hadoop):
    cause = r"(?s)'divide' failed.*ZeroDivisionError.*yarn logs -applicationId"
    with hadoop.engine(2, "-D", "mapreduce.map.maxattempts=1") as engine, pytest.raises(JobFailed, match=cause):
        Blocks.of(engine, [0, 1]).aggregate("divide", lambda block: 1 / block, max)
    assert not hadoop.left_behind()


@long_cluster
@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (["mapreduce.job.queuename=none"], "unknown queue: none"),
        (["mapreduce.map.memory.mb=1024", "mapreduce.map.maxattempts=2"], "beyond the 'VIRTUAL' memory limit"),
    ],
)
def test_so_does_the_reason_why_yarn_refuses_or_kills(hadoop, settings, cause):
    arguments = [f"--jobconf={setting}" for setting in settings]
    with hadoop.engine(2, *arguments) as engine, pytest.raises(JobFailed, match=cause):
        Blocks.of(engine, [60, 60]).aggregate("sleep", time.sleep, operator.eq)


@long_cluster
def test_files_beyond_hdfs_go_through_hadoop_itself(hadoop, tmp_path):
    arguments = ["--hadoop-tmp-dir", tmp_path.as_uri(), "-D", "mapreduce.output.fileoutputformat.compress=true"]
    with hadoop.engine(1, *arguments, *PREPARED_PYTHON) as engine:
        assert Blocks.of(engine, [-3, 2]).aggregate("add", abs, operator.add) == 5
    assert not list(tmp_path.iterdir())


@long_cluster
def test_a_user_who_is_not_the_superuser_needs_only_a_folder_of_their_own(hadoop, monkeypatch):
    hadoop.folder.make_folder()
    subprocess.run(["hadoop", "fs", "-chown", "analyst", hadoop.folder.uri], check=True)
    monkeypatch.setenv("HADOOP_USER_NAME", "analyst")
    staging = f"--jobconf=yarn.app.mapreduce.am.staging-dir={hadoop.folder.resolve()[1]}/staging"
    subprocess.run([*hadoop.sleeping_step(0), staging], check=True)
    assert [(each["user"], each["finalStatus"]) for each in hadoop.applications()] == [("analyst", "SUCCEEDED")]


def endless_step(hadoop, until):
    launcher = subprocess.Popen(hadoop.sleeping_step(900), start_new_session=True)
    wait_for(lambda: [each for each in hadoop.applications() if until in (None, each["state"])])
    return launcher


@long_cluster
@pytest.mark.parametrize(
    ("ending", "state"), [(signal.SIGINT, None), (signal.SIGTERM, None), (signal.SIGINT, "RUNNING")]
)
def test_a_stopped_launcher_leaves_no_application_even_just_after_submission(hadoop, ending, state):
    with endless_step(hadoop, state) as launcher:
        # A terminal signals all of the command's processes, and a scheduler only the first.
        (os.killpg if ending == signal.SIGINT else os.kill)(launcher.pid, ending)
    assert hadoop.endings() == ["KILLED"]
    assert not hadoop.left_behind()


@long_cluster
def test_the_step_that_kills_a_job_on_emr_does_so_on_yarn_and_the_launcher_does_not_try_again(hadoop):
    with endless_step(hadoop, "RUNNING") as launcher:
        subprocess.run(["bash", "-c", killing_script(hadoop.tag)], check=True)
    assert (launcher.returncode, hadoop.endings()) == (1, ["KILLED"])


def test_a_launcher_without_hadoop_is_told_so(tmp_path):
    engine = MRJobEngine(Location.of(tmp_path), 1, ["-r", "hadoop", "--hadoop-bin", str(tmp_path / "none")])
    with engine, pytest.raises(InputError, match="set HADOOP_HOME or give --hadoop-bin"):
        Blocks.of(engine, [0]).aggregate("count", abs, max)


def test_a_node_that_cannot_see_scratch_at_a_later_step_fails_its_attempt_and_not_the_input(tmp_path):
    (tmp_path / "keys").write_bytes(dumps((Seal.random(), Location.of(tmp_path))))
    arguments = ["--keys-file", str(tmp_path / "keys"), "--block-job", str(tmp_path / "job"), "--reached-before"]
    with pytest.raises(OSError, match="cannot see"):
        BlockJob(["--mapper", *arguments]).sandbox(stdin=[b"0\t0 4\n"]).execute()


@long_cluster
def test_the_statistics_of_many_mappers_reach_the_reducers_evenly(hadoop, monkeypatch):
    def merge(a, b):
        return a | b | set(re.findall(r"_r_(\d+)", jobconf_from_env("mapreduce.task.attempt.id", "")))

    monkeypatch.setattr("fewlabel_mr.engine.MOST_MERGED_AT_DRIVER", 3)
    with hadoop.engine(4) as engine:  # four mappers, whose first keys are all even, and two reducers
        assert Blocks.of(engine, range(8)).aggregate("meet", lambda _: set(), merge) == {"000000", "000001"}
