"""A failure of storage is never taken for a fault of the input, wherever in a file it strikes."""

import gzip
import io
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import fs, orc

from fewlabel.blocks import LocalEngine
from fewlabel.errors import InputError
from fewlabel.storage import Location, StorageFault, Unreachable
from fewlabel.tables import delta
from fewlabel.tables.files import input_files
from fewlabel.tables.options import ReadOptions
from fewlabel.tables.reading import Typing, read_files
from fewlabel.tables.rejects import RejectFiles
from fewlabel.tables.salvage import BatchReader
from support.lakes import add_delete_file, iceberg_table

ROWS = pd.DataFrame({"n": range(12), "x": [n / 2 for n in range(12)]})
WRITERS = {
    "t.csv": lambda path: ROWS.to_csv(path, index=False),
    "t.csv.gz": lambda path: path.write_bytes(gzip.compress(ROWS.to_csv(index=False).encode())),
    "t.jsonl": lambda path: ROWS.to_json(path, orient="records", lines=True),
    "t.json.gz": lambda path: ROWS.to_json(path, orient="records"),
    "t.libsvm": lambda path: path.write_text("1 1:2\n" * 12),
    "t.xlsx": lambda path: ROWS.to_excel(path, index=False),
    "t.orc": lambda path: orc.write_table(pa.table(ROWS), path),
    "t.parquet": lambda path: pq.write_table(pa.table(ROWS), path, row_group_size=5),
    "000000_0": lambda path: pq.write_table(pa.table(ROWS), path),
}
FAILURES = {"HTTP status 503": StorageFault, "ACCESS_DENIED": Unreachable}


class Server:
    """The local disk as a remote file system, whose request of a given number fails."""

    def __init__(self):
        self.requests, self.fails_at, self.cause = 0, None, "HTTP status 503"

    def request(self):
        self.requests += 1
        if self.requests == self.fails_at:
            raise OSError(self.cause)

    def get_file_info(self, paths):
        self.request()
        return fs.LocalFileSystem().get_file_info(paths)

    get_file_info_selector = get_file_info

    def open_input_file(self, path):
        self.request()
        request = self.request

        class File(io.FileIO):
            def read(self, size):
                request()
                return super().read(size)

        return pa.PythonFile(File(path), "r")

    def get_type_name(self):
        return "server"


@pytest.fixture
def server(monkeypatch):
    fs.FileSystemHandler.register(Server)
    system = fs.PyFileSystem(server := Server())
    monkeypatch.setattr("fewlabel.storage.location._file_system", lambda *address: (system, ""))
    monkeypatch.setattr("fewlabel.storage.faults.PATIENCE_SECONDS", 0)
    monkeypatch.setattr("fewlabel.tables.parquet._BUFFER_BYTES", 64)
    return server


def files_at(path):
    return input_files(Location.of(f"mock://server{path}"), None)


def rows_at(path):
    return read_files(LocalEngine(), "t", files_at(path), ReadOptions(), Typing()).rows


def outcomes(server, work):
    """What the work gives, or the type that it raises, as each of its requests fails in turn."""
    found, server.fails_at = set(), 0
    while server.requests >= server.fails_at:
        server.requests, server.fails_at = 0, server.fails_at + 1
        try:
            found.add(work())
        except (OSError, InputError) as error:
            found.add(type(error))
    return found


@pytest.mark.parametrize("cause", FAILURES)
@pytest.mark.parametrize("name", WRITERS)
def test_every_reader_lets_a_failure_through(server, tmp_path, name, cause):
    WRITERS[name](tmp_path / name)
    server.cause = cause
    assert outcomes(server, lambda: rows_at(tmp_path)) == {FAILURES[cause], 12}


@pytest.mark.parametrize("name", [name for name in WRITERS if name.endswith(("gz", "xlsx", "orc", "parquet"))])
def test_damaged_content_is_still_the_inputs_fault(server, tmp_path, name):
    WRITERS[name](file := tmp_path / name)
    file.write_bytes(file.read_bytes()[:20] + bytes(60))
    with pytest.raises(InputError, match=f"{name} cannot be read"):
        rows_at(tmp_path)


def test_a_failure_neither_blames_a_lake_table_nor_hides_its_deletes(server, tmp_path):
    (table := iceberg_table(tmp_path, pa.table(ROWS).schema.remove_metadata())).append(pa.table(ROWS))
    table.delete("n < 2")
    add_delete_file(table, next(iter(table.scan().plan_files())).file.file_path, [0])
    assert outcomes(server, lambda: rows_at(tmp_path / "db/t/data")) == {StorageFault, 9}


@pytest.mark.parametrize(("status", "failure"), [(503, StorageFault), (403, Unreachable), (404, InputError)])
def test_a_failure_in_reading_a_delta_log_is_told_from_a_missing_log(monkeypatch, status, failure):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(status)

    with HTTPServer(("127.0.0.1", 0), Handler) as store:
        Thread(target=store.serve_forever, args=[0.01], daemon=True).start()
        options = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{store.server_port}", "AWS_ALLOW_HTTP": "true"}
        options |= dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION"], "dummy")
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setattr(delta, "_storage_options", lambda folder: options | {"max_retries": "0"})
        with pytest.raises(failure) as raised:
            delta.live_files(Location.of("s3://bucket/t"))
        store.shutdown()
    assert raised.type is failure


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl", "t.orc"])
def test_a_stream_does_not_reject_a_good_file(server, tmp_path, name):
    (tmp_path / "in").mkdir()
    WRITERS[name](tmp_path / "in" / name)
    (tmp_path / "in/bad.csv").write_text("n,x\n1,2\n3\n4,5\n")
    files, here = files_at(tmp_path / "in"), Location.of(tmp_path)
    reader = BatchReader(ReadOptions(), Typing(), ["x"], RejectFiles(here / "rejected", "0"), here / "scratch", False)

    def arrival():
        found = reader.read(LocalEngine(), files)
        return found.table.rows, found.rejected_rows, len(found.unreadable)

    assert outcomes(server, arrival) == {StorageFault, (14, 1, 0)}
