"""Where a run keeps its blocks and side data, so that any task can open them by name."""

import uuid
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pyarrow as pa

from fewlabel.blocks import local_copies, side_data
from fewlabel.blocks.sealing import DamagedScratch, Seal
from fewlabel.storage import Location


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
            return file.mapped() if file.is_local else local_copies.copies.content(self.run, file)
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
        local_copies.copies.forget(self.run)

    def within_reach(self, file: Location) -> Location:
        if self.folder.is_local or not file.is_local:
            return file
        copy = self.folder / f"inputs{file.uri}"
        if copy.info().size != file.info().size:
            copy.copy_from(file)
        return copy
