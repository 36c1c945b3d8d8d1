"""Where a run keeps its blocks and side data, so that any task can open them by name."""

import atexit
import hashlib
import shutil
import tempfile
import uuid
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import pyarrow as pa

from fewlabel.blocks import serialization
from fewlabel.storage import Location

_FREE_DISK_FOR_COPIES = 0.2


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


@dataclass(frozen=True)
class FolderScratch(Scratch):
    """A folder that every task reaches. Values are memory-mapped: remote ones from a copy on the worker's disk."""

    folder: Location
    # A long-lived worker must not take an earlier run's copy for this run's value.
    run: str = field(default_factory=lambda: uuid.uuid4().hex)

    def _file(self, group: str, key: int) -> Location:
        return self.folder / group / str(key)

    def put(self, group: str, key: int, value: Any) -> None:
        with self._file(group, key).create() as file:
            for piece in serialization.pieces(value):
                file.write(piece)

    def get(self, group: str, key: int) -> Any:
        file = self._file(group, key)
        with pa.memory_map((file if file.is_local else self._local_copy(file)).uri) as mapped:
            return serialization.loads(mapped.read_buffer())

    def has(self, group: str, key: int) -> bool:
        return self._file(group, key).exists()

    def drop(self, group: str) -> None:
        (self.folder / group).remove()

    def _local_copy(self, file: Location) -> Location:
        copies = _folder_for_copies()
        copy = copies / hashlib.sha256(f"{self.run} {file.uri}".encode()).hexdigest()
        if not copy.exists():
            disk = shutil.disk_usage(copies.uri)
            if disk.free < _FREE_DISK_FOR_COPIES * disk.total:
                for name in copies.files():
                    (copies / name).remove()
            copy.write(file.read())
        return copy


@cache
def _folder_for_copies() -> Location:
    folder = Location.of(tempfile.mkdtemp(prefix="fewlabel-blocks-"))
    atexit.register(folder.remove)
    return folder
