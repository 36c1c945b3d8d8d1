"""HDFS as an Arrow file system, through a client that needs no JVM."""

import io
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn
from xml.etree import ElementTree

import hdfs_native
import pyarrow as pa
from pyarrow import fs

from fewlabel.storage.faults import Unreachable
from fewlabel.storage.remote_file import RemoteFile

# Left alone, the client would try a wrong address for minutes. `patiently` does the waiting.
_SETTINGS = {"dfs.client.failover.max.attempts": "4", "dfs.client.failover.sleep.base.millis": "100"}
_CHUNK_BYTES = 512


def _settings_folder() -> Path | None:
    """Where the `hadoop` program would look."""
    program = shutil.which("hadoop")
    homes = [os.environ.get("HADOOP_HOME"), program and Path(program).resolve().parents[1]]
    named = [os.environ.get(name) for name in ("HADOOP_CONF_DIR", "YARN_CONF_DIR")]
    folders = [*named, *(Path(home, "etc/hadoop") for home in homes if home), "/etc/hadoop/conf"]
    return next((Path(folder) for folder in folders if folder and Path(folder, "core-site.xml").is_file()), None)


def _umask(folder: Path | None) -> int:
    """The client ignores this setting, and would let all read a result that Hadoop's own tools keep private."""
    stated = "022"
    for file in (folder / name for name in ("core-site.xml", "hdfs-site.xml") if folder):
        with suppress(FileNotFoundError):
            for setting in ElementTree.parse(file).iter("property"):
                if (setting.findtext("name") or "").strip() == "fs.permissions.umask-mode":
                    stated = (setting.findtext("value") or "").strip()
    return int(stated, 8) if re.fullmatch("[0-7]+", stated) else 0o077


@contextmanager
def _as_os_errors() -> Iterator[None]:
    """The client raises a server's refusal as a RuntimeError, and adds Java's stack to every message."""
    try:
        yield
    except (RuntimeError, OSError) as error:
        words = re.split(r"\\n\\tat |\n\tat ", str(error))[0].removeprefix("RPCError(").replace('", "', ": ")
        raise (type(error) if isinstance(error, OSError) else OSError)(words.replace('\\"', "'").strip('"')) from None


def _info(status: hdfs_native.FileStatus) -> fs.FileInfo:
    kind, size = (fs.FileType.Directory, None) if status.isdir else (fs.FileType.File, status.length)
    return fs.FileInfo(status.path, kind, mtime_ns=status.modification_time * 10**6, size=size)


class Hdfs(fs.FileSystemHandler):  # type: ignore[misc]
    """Without an authority, as in `hdfs:///path`, Hadoop's own settings name the server."""

    def __init__(self, scheme: str, authority: str) -> None:
        self._address, folder = (scheme, authority), _settings_folder()
        self._umask = _umask(folder)
        with _as_os_errors():
            self._client = hdfs_native.Client(f"{scheme}://{authority}", _SETTINGS, str(folder) if folder else None)

    def __reduce__(self) -> tuple[Any, ...]:
        return Hdfs, self._address

    def get_type_name(self) -> str:
        return "hdfs"

    def normalize_path(self, path: str) -> str:
        return path

    def get_file_info(self, paths: list[str]) -> list[fs.FileInfo]:
        return [self._info(path) for path in paths]

    @_as_os_errors()
    def _info(self, path: str) -> fs.FileInfo:
        try:
            return _info(self._client.get_file_info(path))
        except FileNotFoundError:
            return fs.FileInfo(path, fs.FileType.NotFound)

    @_as_os_errors()
    def get_file_info_selector(self, selector: fs.FileSelector) -> list[fs.FileInfo]:
        found, folders = [], [selector.base_dir]
        for folder in folders:
            # The client's own recursion would fail as a whole when one folder goes away under it.
            with suppress(FileNotFoundError):
                listed = list(self._client.list_status(folder))
                found += [_info(status) for status in listed if status.path != folder]
                folders += [status.path for status in listed if status.isdir and selector.recursive]
        return found

    @_as_os_errors()
    def is_being_written(self, path: str) -> bool:
        """The NameNode charges an open file for the whole of its last block. It shows no other sign to this client."""
        status, usage = self._client.get_file_info(path), self._client.get_content_summary(path)
        excess = usage.space_consumed - usage.length * (status.replication or 1)
        last_blocks = (status.blocksize or 0) * (status.replication or 1)
        # An erasure-coded file has an excess too: its parity, which is larger than that or is in no whole blocks.
        return 0 < excess <= last_blocks and usage.space_consumed % last_blocks == 0

    @_as_os_errors()
    def open_input_file(self, path: str) -> pa.NativeFile:
        reader = self._client.read(path)
        # Of an open file the client sees the finished blocks alone, whose length is a round one.
        if len(reader) % _CHUNK_BYTES == 0 and self.is_being_written(path):
            raise Unreachable(f"{path} on HDFS is still open for writing. Wait until its writer has closed it.")
        return pa.PythonFile(RemoteFile(len(reader), _as_os_errors()(reader.read_range)), "r")

    open_input_stream = open_input_file

    @_as_os_errors()
    def open_output_stream(self, path: str, metadata: object) -> pa.NativeFile:
        options = hdfs_native.WriteOptions(permission=0o666 & ~self._umask, overwrite=True, create_parent=False)
        return pa.PythonFile(_Writer(self._client.create(path, options)), "w")

    @_as_os_errors()
    def create_dir(self, path: str, recursive: bool) -> None:
        self._client.mkdirs(path, 0o777 & ~self._umask, create_parent=True)

    @_as_os_errors()
    def move(self, source: str, destination: str) -> None:
        """In one step, so that a task's second attempt never leaves a moment without the file."""
        self._client.rename(source, destination, overwrite=True)

    @_as_os_errors()
    def move_if_absent(self, source: str, destination: str) -> None:
        try:
            self._client.rename(source, destination)
        except FileExistsError:
            self._client.delete(source)

    @_as_os_errors()
    def delete_dir(self, path: str) -> None:
        self._client.delete(path, recursive=True)

    delete_file = delete_dir

    def copy_file(self, *arguments: object) -> NoReturn:
        raise NotImplementedError

    delete_dir_contents = delete_root_dir_contents = open_append_stream = copy_file


class _Writer(io.BufferedIOBase):
    def __init__(self, file: hdfs_native.FileWriter) -> None:
        self._file = file

    def writable(self) -> bool:
        return True

    @_as_os_errors()
    def write(self, content: Any) -> int:
        return self._file.write(bytes(content))

    @_as_os_errors()
    def close(self) -> None:
        if not self.closed:
            super().close()
            self._file.inner.close()
