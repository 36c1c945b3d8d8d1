"""A worker's copies of remote blocks, on its own disk."""

import mmap
import os
import shutil
import tempfile
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO

import pyarrow as pa

from fewlabel.storage import Location

_FREE_SHARE_OF_DISK = 0.2
_BYTES_PER_FILE = 1 << 30
_MOST_FILES = 256
_MOST_RUNS = 4
_LEAST_BYTES_MAPPED = 1 << 20  # a mapping takes a file descriptor for as long as it lives

_Key = tuple[str, Location]


@dataclass(eq=False)
class _File:
    """Copies, end to end. It has no name, so nothing is left behind when a cluster kills the process."""

    opened: IO[bytes]
    end: int = 0
    places: dict[_Key, tuple[int, int]] = field(default_factory=dict)

    def add(self, key: _Key, content: bytes) -> None:
        start = self.end + -self.end % mmap.ALLOCATIONGRANULARITY
        if os.pwrite(self.opened.fileno(), content, start) == len(content):
            self.places[key], self.end = (start, len(content)), start + len(content)

    def content(self, key: _Key) -> pa.Buffer:
        start, size = self.places[key]
        if size < _LEAST_BYTES_MAPPED:
            return pa.py_buffer(os.pread(self.opened.fileno(), size, start))
        return pa.py_buffer(mmap.mmap(self.opened.fileno(), size, access=mmap.ACCESS_READ, offset=start))


class LocalCopies:
    """A copy is mapped only while it is in use, since YARN counts mapped pages as memory. The oldest go first."""

    def __init__(self) -> None:
        self._files: deque[_File] = deque()
        self._recent_runs: deque[str] = deque(maxlen=_MOST_RUNS)
        self._lock = threading.Lock()

    def content(self, run: str, file: Location) -> pa.Buffer:
        key = run, file
        with self._lock, suppress(OSError):  # A copy only saves time.
            if holder := next((each for each in self._files if key in each.places), None):
                return holder.content(key)
        content = file.read()
        with self._lock, suppress(OSError):
            if run not in self._recent_runs:  # Nobody tells a worker that a run has ended.
                self._recent_runs.append(run)
                self._keep(self._recent_runs.__contains__)
            if holder := self._file_with_room():
                holder.add(key, content)
        return pa.py_buffer(content)

    def forget(self, run: str) -> None:
        with self._lock:
            self._keep(lambda other: other != run)

    def _keep(self, is_live: Callable[[str], bool]) -> None:
        for file in list(self._files):
            file.places = {key: place for key, place in file.places.items() if is_live(key[0])}
            if not file.places:
                self._files.remove(file)
                file.opened.close()

    def _file_with_room(self) -> _File | None:
        # YARN and Spark name their data disks, which are larger than the one of /tmp.
        named = (os.environ.get("LOCAL_DIRS") or os.environ.get("SPARK_LOCAL_DIRS") or "").split(",")[0]
        folder = named or tempfile.gettempdir()
        while (disk := shutil.disk_usage(folder)).free <= _FREE_SHARE_OF_DISK * disk.total:
            if not self._files:
                return None
            self._files.popleft().opened.close()
        if not self._files or self._files[-1].end >= _BYTES_PER_FILE:
            if len(self._files) == _MOST_FILES:
                self._files.popleft().opened.close()
            self._files.append(_File(tempfile.TemporaryFile(prefix="fewlabel-blocks-", dir=folder)))  # noqa: SIM115
        return self._files[-1]


copies = LocalCopies()
