"""A watched folder, and the ledger of the files that a stream has taken from it."""

import hashlib
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fewlabel.blocks import Array
from fewlabel.errors import InputError, NoRows
from fewlabel.storable import storable
from fewlabel.storage import Location
from fewlabel.tables.files import InputFile, glob_root, input_files

SETTLING_SECONDS = 1.0
"""A file that was written to more recently than this may still be growing."""


@storable("stream.ledger")
@dataclass(frozen=True)
class Ledger:
    entries: Array = field(default_factory=lambda: np.empty((0, 2), np.int64))
    """For each file: a hash of its name, and its size or, if it could not be read, its `failure_mark`."""

    def including(self, sizes: dict[int, int]) -> "Ledger":
        kept = self.entries[~np.isin(self.entries[:, 0], list(sizes))]
        return Ledger(np.concatenate([kept, np.array(list(sizes.items()), np.int64).reshape(-1, 2)]))


def failure_mark(file: InputFile) -> int:
    """Negative, and another once the file is corrected or touched."""
    return -file.size - (file.modified or 0)


class WatchedFolder:
    """Files are known by their path below the folder, so that it can be moved."""

    def __init__(self, source: Location, format: str | None, out: Location, files_per_batch: int) -> None:
        self.source, self._format, self._out, self._files_per_batch = source, format, out, files_per_batch
        self.root, _ = glob_root(source)
        if not self.root.exists():
            raise InputError(f"{source} does not exist. Check the path, or make the folder.")
        if not self.root.is_folder():
            raise InputError(
                f"{source} is a file, but a stream watches a folder. To replay one table, use "
                "`compare --resampling prequential`."
            )
        if self.root == source and f"{out.canonical().uri}/".startswith(f"{source.canonical().uri}/"):
            raise InputError(f"--out {out} is inside the watched folder. Choose one outside it.")
        self._queue: list[InputFile] = []
        self.changed: list[str] = []
        """Files that have another size than when they were learned."""

    def key(self, file: InputFile) -> int:
        name = file.location.uri.removeprefix(self.root.uri).encode(errors="surrogateescape")
        return int.from_bytes(hashlib.sha256(name).digest()[:8], "little", signed=True)

    def waiting(self, ledger: Ledger) -> list[InputFile]:
        """The files that are new, oldest first, then by name. One that could not be read is new once it changes."""
        try:
            files = input_files(self.source, self._format, self._out)
        except NoRows:
            if not self.root.exists():
                raise
            files = []
        taken = dict(ledger.entries.tolist())
        sizes = [(file, taken.get(self.key(file))) for file in files]
        self.changed = [str(file.location) for file, size in sizes if size is not None and 0 < size != file.size]
        new = [file for file, size in sizes if size is None or 0 > size != failure_mark(file)]
        return sorted(new, key=lambda file: file.modified or 0)

    def batches(self, ledger: Ledger, until: int | None = None) -> Iterator[Sequence[InputFile]]:
        """The files that are waiting now, or those last written by the time `until`, each once it stops growing."""
        # One listing serves a whole backlog.
        if until is None or not self._queue or until > (self._queue[-1].modified or 0):
            self._queue = self.waiting(ledger)
        while files := [f for f in self._queue[: self._files_per_batch] if until is None or (f.modified or 0) <= until]:
            del self._queue[: len(files)]
            if settled := list(_settled(files)):
                yield settled


def _settled(files: Iterable[InputFile]) -> Iterator[InputFile]:
    """As each file is once its writer pauses. Files that have gone are passed over."""
    for file in files:
        while (info := file.location.info()).is_file:
            pause = min(SETTLING_SECONDS - (time.time() - (info.mtime_ns or 0) / 1e9), SETTLING_SECONDS)
            if pause > 0:
                time.sleep(pause)
            if pause <= 0 or (file.location.info().size, file.location.info().mtime_ns) == (info.size, info.mtime_ns):
                yield replace(file, size=info.size, modified=info.mtime_ns)
                break
