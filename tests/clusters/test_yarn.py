"""What spark-submit.sh gives to spark-submit, and what Spark's own YARN client then asks of YARN."""

import os
import shlex
import subprocess
import sys
import zipfile
from collections import defaultdict
from pathlib import Path

import pytest

from fewlabel import InputError, packing
from fewlabel.storage import Location
from fewlabel_spark import launch, paths, settings
from support.tables import ROOT

COMMAND = ["label", "hdfs:///rows.csv", "--label", "kind", "--out", "hdfs:///out"]
PROGRAM = str(ROOT / "spark_jobs/fewlabel_spark/submit.py")
ENVIRONMENT = "file:///cache/packages.tar.gz#fewlabel-environment"


@pytest.fixture
def submitted(monkeypatch, tmp_path):
    """The options that spark-submit gets for those of the user."""
    monkeypatch.setattr(os, "environ", {"SPARK_HOME": str(tmp_path), "JAVA_HOME": "java", "USER": "me"})
    monkeypatch.setattr(packing, "environment_archive", lambda extra: Path("/cache/packages.tar.gz"))
    monkeypatch.setattr(settings, "code_archive", lambda: Path("/cache/code.zip"))

    def submitted(options, command=COMMAND):
        program = launch._program([*options.split(), *command])
        assert program[0] == str(tmp_path / "bin/spark-submit")
        assert program[-len(command) - 1 :] == [PROGRAM, *command]
        return " ".join(program[1 : -len(command) - 1])

    return submitted


def test_client_mode_ships_code_and_packages_and_keeps_the_driver_here(submitted):
    assert submitted("--master yarn --executor-cores 4") == (
        f"--master yarn --executor-cores 4 --py-files /cache/code.zip --archives {ENVIRONMENT} "
        "--conf spark.pyspark.python=./fewlabel-environment/bin/python --conf spark.executorEnv.HADOOP_USER_NAME=me "
        f"--conf spark.executor.memoryOverhead=6144m --conf spark.pyspark.driver.python={sys.executable}"
    )


def test_cluster_mode_gives_the_driver_the_same(submitted):
    assert submitted("--master=yarn --deploy-mode cluster") == (
        f"--master yarn --deploy-mode cluster --py-files /cache/code.zip --archives {ENVIRONMENT} "
        "--conf spark.pyspark.python=./fewlabel-environment/bin/python --conf spark.executorEnv.HADOOP_USER_NAME=me "
        "--conf spark.yarn.appMasterEnv.HADOOP_USER_NAME=me "
        "--conf spark.executor.memoryOverhead=1536m --conf spark.driver.memoryOverhead=1536m"
    )


def test_the_users_own_settings_and_files_are_kept(submitted, tmp_path):
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf/spark-defaults.conf").write_text("spark.master  yarn\nspark.executor.memoryOverhead = 9g\n")
    options = submitted("--archives a.zip --conf spark.submit.pyFiles=b.py")
    assert f"--py-files b.py,/cache/code.zip --archives a.zip,{ENVIRONMENT} " in options
    assert "memoryOverhead" not in options
    assert "environment" not in submitted("--conf spark.pyspark.python=/opt/python")
    assert "environment" not in submitted("--master local[2]")


@pytest.mark.parametrize(
    ("options", "command", "message"),
    [
        ("--master spark://127.0.0.1:9 --deploy-mode cluster", COMMAND, "needs --master yarn"),
        ("--master yarn --deploy-mode cluster", [*COMMAND, "--lable", "x"], "Unrecognized arguments: --lable"),
        ("--master", [], "needs a value"),
    ],
)
def test_mistakes_are_refused_before_spark_starts(submitted, options, command, message):
    with pytest.raises(InputError, match=message):
        submitted(options, command)


def test_paths_without_a_scheme_lie_on_the_default_file_system(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    given = "label ../in/*.csv --label out --quiet --labels=/more.csv --labels s3://b/l.csv --out out"
    assert " ".join(paths.on_default_file_system(given.split(), "hdfs://nn:8020/user/me")) == (
        "label hdfs://nn:8020/user/in/*.csv --label=out --quiet --labels=hdfs://nn:8020/more.csv "
        "--labels=s3://b/l.csv --out=hdfs://nn:8020/user/me/out"
    )
    assert paths.on_default_file_system(["stream", "topic", "--source-format", "kafka"], "hdfs://nn/")[1] == "topic"
    (tmp_path / "rows.csv").touch()
    monkeypatch.setattr(Location, "exists", lambda location: False)
    with pytest.raises(InputError, match=r"means hdfs://nn/user/me/rows\.csv.*hadoop fs -put"):
        paths.on_default_file_system(["label", "rows.csv"], "hdfs://nn/user/me")
    with pytest.raises(InputError, match="container's own folder"):
        paths.refuse_relative_paths(["label", "/shared/rows.csv", "--out", "out"])


@pytest.mark.jvm
@pytest.mark.parametrize("mode", ["client", "cluster"])
def test_yarn_is_asked_for_containers_that_hold_all_they_need(mode, plane, stand_in_classes, tmp_path, monkeypatch):
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path / "conf"))
    (tmp_path / "conf").mkdir()
    simulated = {
        "spark.hadoop.yarn.ipc.rpc.class": "ResourceManager",
        "spark.hadoop.yarn.resourcemanager.address": "127.0.0.1:9",
        "spark.hadoop.standin.record": tmp_path / "record",
        "spark.yarn.stagingDir": tmp_path / "staging",
        "spark.yarn.jars": "local:/spark/jars/*",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.local.dir": tmp_path / "disk",
    }
    monkeypatch.setenv("SPARK_DIST_CLASSPATH", str(stand_in_classes))
    spark = ["--master", "yarn", "--deploy-mode", mode, *(f"--conf={name}={to}" for name, to in simulated.items())]
    command = ["regress", str(plane[0]), "--target", "y", "--out", str(tmp_path / "out")]
    subprocess.run([ROOT / "spark-submit.sh", *spark, *command], check=True, capture_output=True, timeout=200)

    asked = defaultdict(dict)
    for kind, name, value in (line.split("\t") for line in (tmp_path / "record").read_text().splitlines()):
        asked[kind][name] = value
    properties = zipfile.ZipFile(asked["ARCHIVE"]["__spark_conf__"]).read("__spark_conf__.properties").decode()
    cache = zipfile.ZipFile(asked["ARCHIVE"]["__spark_conf__"]).read("__spark_dist_cache__.properties").decode()
    (code,) = (name for name in asked["FILE"] if name.startswith("fewlabel-code-"))
    assert "spark.pyspark.python=./fewlabel-environment/bin/python\n" in properties
    assert ".tar.gz\\#fewlabel-environment" in cache, "executors get the packages"
    assert code in cache
    assert f"{{{{PWD}}}}/{code}" in asked["environment"]["PYTHONPATH"]
    assert "testing" not in properties + str(asked["environment"]), "credentials stay with the launcher"
    if mode == "cluster":
        assert Path(asked["ARCHIVE"]["fewlabel-environment"]).name == packing.environment_archive("spark").name
        assert {"submit.py", code} <= asked["FILE"].keys()
        words = shlex.split(asked["command"]["line"])
        assert [words[at + 1] for at, word in enumerate(words) if word == "--arg"] == command
        assert "spark.pyspark.driver.python" not in properties
