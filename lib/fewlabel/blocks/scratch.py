"""Where a run keeps its blocks and side data, so that any task can open them by name."""

import os
import shutil
import tempfile
import threading
import uuid
from abc import ABC, abstractmethod
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pyarrow as pa

from fewlabel.blocks import side_data
from fewlabel.blocks.sealing import DamagedScratch, Seal
from fewlabel.storage import Location

_UPLOAD_BYTES = 8 << 20
_FREE_DISK_FOR_COPIES = 0.2
_MOST_COPIES = 20_000  # Linux gives a process 65,530 mappings.


class Scratch(ABC):
    """Immutable values, each under a group's name and a key."""

    @abstractmethod
    def put(self, group: str, key: int, value: Any) -> None: ...

    @abstractmethod
    def get(self, group: str, key: int) -> Any: ...

    @abstractmethod
    def has(self, group: str, key: int) -> bool: ...

    @abstractmethod
    def drop(self, group: str) -> None: ...

    def shared(self, group: str) -> Any:
        """A group's only value, which a process fetches once for all its tasks."""
        return self.get(group, 0)

    def close(self) -> None:  # noqa: B027
        """Free what this process has fetched. The values stay."""

    def within_reach(self, file: Location) -> Location:
        """An input file, or a copy of it, where tasks can read it."""
        return file


class MemoryScratch(Scratch):
    """For tasks that share one process, on data that are in memory already."""

    def __init__(self) -> None:
        self._groups: dict[str, dict[int, Any]] = {}

    def put(self, group: str, key: int, value: Any) -> None:
        self._groups.setdefault(group, {})[key] = value

    def get(self, group: str, key: int) -> Any:
        return self._groups[group][key]

    def has(self, group: str, key: int) -> bool:
        return key in self._groups.get(group, ())

    def drop(self, group: str) -> None:
        self._groups.pop(group, None)


@dataclass(eq=False)
class FolderScratch(Scratch):
    """A folder that every task reaches. Values are memory-mapped: remote ones from a copy on the worker's disk."""

    folder: Location
    seal: Seal = field(default_factory=Seal.random)
    is_resumed: bool = False
    keeps_all: bool = False
    """Whether released values stay, for jobs that a resumed run would repeat."""
    # A long-lived worker must not take an earlier run's copy for this run's value.
    run: str = field(default_factory=lambda: uuid.uuid4().hex)

    def _file(self, group: str, key: int) -> Location:
        return self.folder / group / str(key)

    def put(self, group: str, key: int, value: Any) -> None:
        with self._file(group, key).create() as file:
            for piece in self.seal.pieces(f"{group}/{key}", value):
                file.write(piece)

    def get(self, group: str, key: int) -> Any:
        return self.seal.loads(f"{group}/{key}", self._content(self._file(group, key)))

    def check(self, group: str, key: int) -> None:
        """Raise `DamagedScratch` unless the value is as it was put. No copy is kept, since it may be put again."""
        file = self._file(group, key)
        self.seal.check(f"{group}/{key}", file.mapped() if file.is_local else file.read())

    def shared(self, group: str) -> Any:
        file = self._file(group, 0)
        return side_data.cache.value(
            self.run, file, lambda: self._content(file), partial(self.seal.loads, f"{group}/0")
        )

    def _content(self, file: Location) -> pa.Buffer:
        try:
            return file.mapped() if file.is_local else _copies.content(self.run, file)
        except FileNotFoundError:
            # A task that sees no folder at all is on the wrong disk, which is no reason to give up the work.
            if self.is_resumed and self.folder.exists():
                raise DamagedScratch(f"{file} is missing") from None
            raise

    def has(self, group: str, key: int) -> bool:
        return self._file(group, key).exists()

    def drop(self, group: str) -> None:
        side_data.cache.forget(self.run, self._file(group, 0))
        if not self.keeps_all:
            (self.folder / group).remove()

    def close(self) -> None:
        side_data.cache.forget(self.run)

    def within_reach(self, file: Location) -> Location:
        if self.folder.is_local or not file.is_local:
            return file
        copy = self.folder / f"inputs{file.uri}"
        if copy.info().size != file.info().size:
            copy.parent.make_folder()
            system, path = copy.resolve()
            with file.open() as source, system.open_output_stream(path, compression=None) as target:
                shutil.copyfileobj(source, target, _UPLOAD_BYTES)
        return copy


class _Copies:
    """This process's copies of remote files, of which the longest unused go when the disk gets full.

    Each is mapped and then deleted, so that nothing is left behind when a cluster kills the process.
    """

    def __init__(self) -> None:
        self._kept: OrderedDict[tuple[str, Location], pa.Buffer] = OrderedDict()
        self._lock = threading.Lock()

    def content(self, run: str, file: Location) -> pa.Buffer:
        with self._lock:
            if (run, file) in self._kept:
                self._kept.move_to_end((run, file))
                return self._kept[run, file]
        content = pa.py_buffer(file.read())
        # YARN and Spark name their data disks, which are larger than the one of /tmp.
        folder = (os.environ.get("LOCAL_DIRS") or os.environ.get("SPARK_LOCAL_DIRS") or "").split(",")[0]
        with suppress(OSError):  # A copy only saves time.
            if self._make_room(folder or tempfile.gettempdir()):
                with tempfile.NamedTemporaryFile(prefix="fewlabel-block-", dir=folder or None) as copy:
                    copy.write(content)
                    copy.flush()
                    content = Location(copy.name).mapped()
                with self._lock:
                    self._kept[run, file] = content
        return content

    def _make_room(self, folder: str) -> bool:
        with self._lock:
            while True:
                disk = shutil.disk_usage(folder)
                has_room = disk.free > _FREE_DISK_FOR_COPIES * disk.total and len(self._kept) < _MOST_COPIES
                if has_room or not self._kept:
                    return has_room
                self._kept.popitem(last=False)


_copies = _Copies()
