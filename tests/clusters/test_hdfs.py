"""Storage on a real HDFS."""

import gzip
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import hdfs_native
import pytest

import fewlabel
from fewlabel import InputError
from fewlabel.storage import Location, location
from support.tables import SAMPLES


@pytest.fixture(autouse=True)
def new_connections():
    location._file_system.cache_clear()
    yield
    location._file_system.cache_clear()


def test_a_compressed_input_a_result_and_a_model_lie_there_under_odd_names(cluster):
    folder = cluster.new_folder() / "a b#?%20é"
    (folder / "rows.csv.gz").write(gzip.compress((SAMPLES / "booksellers.csv").read_bytes()))
    options = {"label": "rating", "method": "logistic"}
    expected = fewlabel.label(SAMPLES / "booksellers.csv", **options).rows.to_table()
    for _ in range(2):
        result = fewlabel.label(folder.uri + "/rows.csv.gz", out=folder.uri + "/out", overwrite=True, **options)
    assert result.rows.to_table() == expected
    again = fewlabel.predict(folder.uri + "/out", SAMPLES / "booksellers.csv").rows.to_table()
    assert again["confidence"][-5:] == expected["confidence"][-5:]


def test_a_file_that_two_attempts_write_is_never_missing_or_partial(cluster):
    file, content, done = cluster.new_folder() / "block", b"x" * 100_000, threading.Event()
    file.write(content)
    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(lambda: [file.write(content) for _ in range(15)]) for _ in range(2)]
        writers[0].add_done_callback(lambda _: done.set())
        while not done.is_set():
            assert file.read() == content
    assert all(writer.result() for writer in writers)
    assert file.parent.names() == ["block"]


def test_the_sites_umask_holds_and_a_denied_permission_says_so(cluster, monkeypatch, tmp_path):
    shutil.copytree(cluster.variables["HADOOP_CONF_DIR"], tmp_path / "conf")
    umask = "<property><name>fs.permissions.umask-mode</name><value>077</value></property></configuration>"
    (site := tmp_path / "conf/core-site.xml").write_text(site.read_text().replace("</configuration>", umask))
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path / "conf"))
    (file := cluster.new_folder() / "rows.csv").write(b"a,b\n1,2\n")
    assert hdfs_native.Client().get_file_info(file.resolve()[1]).permission == 0o600

    location._file_system.cache_clear()
    monkeypatch.setenv("HADOOP_USER_NAME", "another")
    with pytest.raises(InputError, match="Permission denied: user=another"):
        fewlabel.cluster(file.uri)


@pytest.mark.parametrize("lines", [10, 2**18 + 10])
def test_a_file_that_is_still_open_is_not_read_in_part(cluster, lines):
    file = cluster.new_folder() / "rows.csv"
    with hdfs_native.Client().create(file.resolve()[1], hdfs_native.WriteOptions(block_size=2**20)) as writer:
        writer.write(b"a,b\n" + b"1,2\n" * lines)
        writer.hsync()
        with pytest.raises(InputError, match="still open for writing"):
            fewlabel.cluster(file.uri)
    assert not file.is_open_on_hdfs()
    assert len(file.read()) == 4 + 4 * lines


@pytest.mark.long_cluster
@pytest.mark.parametrize("server", ["namenode", "datanode"])
def test_a_server_that_restarts_is_waited_for(cluster, server):
    (file := cluster.new_folder() / "before").write(b"kept")
    cluster.kill(server)
    restart = threading.Timer(5, cluster.start)
    restart.start()
    assert file.read() == b"kept"
    (file.parent / "after").write(b"new")
    restart.join()
    assert Location(file.parent.uri + "/after").read() == b"new"


def test_a_program_may_end_on_a_glance_at_its_result(cluster, plane):
    program = "import fewlabel as f, sys; print(len(f.regress(sys.argv[1], target='y', out=sys.argv[2]).rows.head(3)))"
    command = [sys.executable, "-c", program, plane[0], cluster.new_folder().uri]
    assert subprocess.check_output(command, text=True) == "3\n"


def test_an_archive_that_another_launcher_has_just_uploaded_stays(cluster):
    (file := cluster.new_folder() / "archive").write(b"first")
    file.copy_from(Location.of(SAMPLES / "digits.csv"), replaces=False)
    assert (file.read(), file.parent.names()) == (b"first", ["archive"])
