"""Local files, and HDFS as far as it goes without a cluster. tests/clusters/test_s3.py has S3."""

import os
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import fs

import fewlabel
from fewlabel import InputError
from fewlabel.storage import Location, hdfs, location
from support.tables import rows_of, two_groups, write_csv


@pytest.fixture
def hadoop_home(tmp_path, monkeypatch):
    """An installation of Hadoop in name only. Gives what libhdfs is started with; files go to `tmp_path / "hdfs"`."""
    home = tmp_path / "hadoop"
    for name in ("bin/hadoop", "lib/native/libhdfs.so", "jars/hadoop-common.jar", "jars/hadoop-hdfs-client.jar"):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).touch(0o755)
    (home / "bin/hadoop").write_text(f"#!/bin/sh\necho '{home}/conf:{home}/jars/*'\n")
    monkeypatch.setattr(os, "environ", {"HADOOP_HOME": str(home), "PATH": ""})
    (tmp_path / "hdfs").mkdir()
    started = {}

    def connect(*arguments, **options):
        started.update(os.environ, arguments=arguments, **options)
        return fs.PyFileSystem(Rooted(tmp_path / "hdfs"))

    monkeypatch.setattr(fs, "HadoopFileSystem", connect)
    yield started
    location._file_system.cache_clear()
    location._has_worked.clear()


class Rooted:
    """A folder that takes absolute paths, as HDFS does."""

    def __init__(self, folder):
        self.inner = fs.SubTreeFileSystem(str(folder), fs.LocalFileSystem())

    def get_type_name(self):
        return "hdfs"

    def normalize_path(self, path):
        return path

    def get_file_info(self, paths):
        return [self._absolute(info) for info in self.inner.get_file_info([path[1:] for path in paths])]

    def get_file_info_selector(self, asked):
        selector = fs.FileSelector(asked.base_dir[1:], asked.allow_not_found, asked.recursive)
        return [self._absolute(info) for info in self.inner.get_file_info(selector)]

    def _absolute(self, info):
        return fs.FileInfo("/" + info.path, info.type, mtime_ns=info.mtime_ns, size=info.size)

    def create_dir(self, path, recursive):
        self.inner.create_dir(path[1:])

    def move(self, source, destination):
        self.inner.move(source[1:], destination[1:])

    def __getattr__(self, name):
        return lambda path, *options: getattr(self.inner, name)(path[1:])


fs.FileSystemHandler.register(Rooted)


@pytest.mark.parametrize(
    ("given", "uri"),
    [
        ("a/../b.csv", "{here}/b.csv"),
        ("file:///data/a%20b", "/data/a b"),
        ("file:/data/a", "/data/a"),
        ("hdfs:/user/me/", "hdfs:///user/me"),
        ("s3a://bucket/a b%20/", "s3a://bucket/a b%20"),
    ],
)
def test_each_way_to_write_a_place_is_understood(given, uri):
    assert Location.of(given).uri == uri.format(here=Path.cwd())


@pytest.mark.parametrize("root", ["/", "hdfs:///", "hdfs://server:9/", "s3://bucket/"])
def test_a_root_is_its_own_parent_and_that_of_its_files(root):
    top = Location.of(root)
    assert (top / "a", (top / "a").parent, top.parent) == (Location(f"{root}a"), top, top)


def test_a_write_that_fails_leaves_the_earlier_file_and_no_draft(tmp_path):
    file = Location.of(tmp_path / "file")
    file.write(b"earlier")

    def write_half():
        with file.create() as stream:
            stream.write(b"half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert (file.read(), os.listdir(tmp_path)) == (b"earlier", ["file"])


@pytest.mark.parametrize(
    ("uri", "arguments"),
    [("hdfs:///a", ("default", 0)), ("hdfs://service/a", ("hdfs://service", 0)), ("viewfs://n:9/a", ("viewfs://n", 9))],
)
def test_libhdfs_gets_hadoops_class_path_and_the_clusters_own_defaults(hadoop_home, tmp_path, uri, arguments):
    assert Location.of(uri).resolve()[1] == "/a"
    home = tmp_path / "hadoop"
    assert hadoop_home["CLASSPATH"] == f"{home}/conf:{home}/jars/hadoop-common.jar:{home}/jars/hadoop-hdfs-client.jar"
    assert hadoop_home["ARROW_LIBHDFS_DIR"] == f"{home}/lib/native"
    assert (hadoop_home["arguments"], hadoop_home["replication"]) == (arguments, 0)


def test_in_a_container_libhdfs_gets_yarns_class_path_without_wildcards(hadoop_home, tmp_path):
    (tmp_path / "hadoop/bin/hadoop").unlink()
    os.environ["CLASSPATH"] = inherited = f"/container:{tmp_path}/hadoop/jars/*"
    hdfs.connect("hdfs", "")
    assert [Path(entry).name for entry in hadoop_home["CLASSPATH"].split(":")] == [
        "container",
        "hadoop-common.jar",
        "hadoop-hdfs-client.jar",
    ]
    assert os.environ["CLASSPATH"] == inherited


def test_input_result_and_model_may_lie_on_hdfs(hadoop_home, tmp_path):
    write_csv(tmp_path / "hdfs/t.csv", two_groups())
    for _ in range(2):
        fewlabel.label("hdfs:///t.csv", label="kind", method="propagation", out="hdfs:///out", overwrite=True)
    expected = ["a"] * 20 + ["b"] * 20
    assert rows_of(tmp_path / "hdfs/out")["prediction"].to_pylist() == expected
    assert fewlabel.predict("hdfs:///out", pa.table(two_groups())).rows["prediction"].to_pylist() == expected


def test_a_missing_hadoop_client_and_an_unknown_scheme_get_a_message(hadoop_home, tmp_path, monkeypatch):
    monkeypatch.setattr(hdfs, "_hadoop_homes", lambda: [tmp_path])
    with pytest.raises(InputError, match=r"Cannot open hdfs://: no `hadoop` program.*set HADOOP_HOME"):
        Location.of("hdfs:///a").exists()
    with pytest.raises(InputError, match="Use a local path, or a URI on HDFS"):
        Location.of("nonsense://a/b").exists()
