"""The `--out` folder: where a run works, and how its result replaces an earlier one without losing anything."""

import fcntl
import hashlib
import itertools
import json
import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from typing import Any

from pyarrow.fs import FileInfo

from fewlabel.errors import InputError
from fewlabel.storage import Location
from fewlabel.store.written import Written, json_text

_MANIFEST_VERSION = 1
_RESULT_NAMES = re.compile(r"rows/part-.*|model/(model\.json|arrays\.npz|blocks-.*)|report\.(json|html)")


@dataclass(frozen=True)
class ResultFolder:
    """Spark, Hive and Arrow pass over the two names that begin with an underscore."""

    root: Location

    @property
    def work(self) -> Location:
        return self.root / "_work"

    @property
    def staging(self) -> Location:
        """Where the new result is put together."""
        return self.work / "result"

    @property
    def manifest(self) -> Location:
        return self.root / "_manifest.json"

    def make(self) -> bool:
        """See that the folder exists, and say whether it is new."""
        is_new = not self.root.exists()
        if not is_new and not self.root.is_folder():
            raise InputError(f"--out {self.root} is a file. Name a folder.")
        for part in re.finditer(r"/(rows|model)(?=/|$)", self.root.uri):
            if (outer := ResultFolder(Location(self.root.uri[: part.start()]))).manifest.exists():
                raise InputError(f"--out {self.root} is inside the result in {outer.root}. Choose another folder.")
        try:
            self.root.make_folder()
        except OSError as error:
            raise InputError(f"--out {self.root} cannot be made: {error}") from None
        return is_new

    @contextmanager
    def claimed(self, overwrite: bool, inputs: Collection[Location], fingerprint: str | None) -> Iterator[None]:
        """Hold the folder for one run. Work that a run of the same `fingerprint` left unfinished is kept."""
        is_new = self.make()
        with self.locked():
            if self._read_manifest()["complete"] and not overwrite:
                raise InputError(f"{self.root} holds a finished result. Give --overwrite, or another --out.")
            self._replaceable(inputs)
            is_resumed = self._start(fingerprint)
            try:
                yield
            except InputError:
                # Other failures leave the work for a second try; this one needs other input or options.
                # An earlier run's work stays, since the mistake may be in how the cluster was named this time.
                if not is_resumed:
                    self.work.remove()
                if is_new and not self.root.files():
                    self.root.remove()
                raise
            self.work.remove()

    def publish(self, files: Sequence[Written], inputs: Collection[Location] = ()) -> None:
        """Move the staged files into place, then write the manifest. A second call finishes an interrupted one."""
        new = {file.name: asdict(file) for file in files}
        old = self._replaceable(inputs, new)
        staged = self.staging.files()
        self._write_manifest(False, [*old, *new.values()])
        for name in {entry["name"] for entry in old}:
            if name in staged or name not in new:
                (self.root / name).remove()
        for folder in sorted({(self.root / entry["name"]).parent for entry in old} - {self.root}, reverse=True):
            if not folder.files():
                folder.remove()
        for name in new.keys() & staged.keys():
            (self.root / name).parent.make_folder()
            (self.staging / name).move_to(self.root / name)
        present = self._files()
        self._write_manifest(True, [entry | {"modified": present[name].mtime_ns} for name, entry in new.items()])

    def free_name(self, name: str, inputs: Collection[Location]) -> str:
        """`name`, or a numbered form of it if that file is one that must stay."""
        stem, _, extension = name.rpartition(".")
        replaceable = {entry["name"] for entry in self._replaceable(inputs)}
        names = itertools.chain([name], (f"{stem}-{number}.{extension}" for number in itertools.count(2)))
        return next(name for name in names if name in replaceable or not (self.root / name).exists())

    def _start(self, fingerprint: str | None) -> bool:
        """Whether there is work to resume."""
        marker = self.work / "fingerprint"
        if not marker.exists() and any(not name.startswith(".") for name in self.work.files()):
            raise InputError(f"{self.work} was not written by fewlabel. Move it, or choose another --out.")
        if fingerprint and marker.exists() and marker.read() == fingerprint.encode():
            return True
        self.work.remove()
        marker.write((fingerprint or "").encode())
        return False

    def _files(self) -> dict[str, FileInfo]:
        found = self.root.files(recursive=False)
        for name in ("rows", "model"):
            if (self.root / name).is_folder():
                found |= {f"{name}/{path}": info for path, info in (self.root / name).files().items()}
        return found

    def _replaceable(self, inputs: Collection[Location], new_names: Collection[str] = ()) -> list[dict[str, Any]]:
        """The manifest's entries for the files that a new result may remove; an error if it would harm any other."""
        entries: dict[str, list[dict[str, Any]]] = {}
        for entry in self._read_manifest()["files"]:
            entries.setdefault(entry["name"], []).append(entry)
        replaceable, read = [], {file.canonical() for file in inputs}
        for name, info in self._files().items():
            file = self.root / name
            unchanged = [entry for entry in entries.get(name, ()) if _is_unchanged(file, info, entry)]
            is_input = file.canonical() in read
            if unchanged and not is_input:
                replaceable.append(unchanged[0])
            elif _RESULT_NAMES.fullmatch(name) or name in new_names:
                cause = "has been edited" if name in entries else "was not written by fewlabel"
                cause = "is an input of this run" if is_input else cause
                raise InputError(f"{file} {cause}, and would be replaced. Move it, or choose another --out.")
        return replaceable

    def _read_manifest(self) -> dict[str, Any]:
        if not self.manifest.exists():
            return {"complete": False, "files": []}
        with suppress(ValueError, KeyError, TypeError):
            manifest: dict[str, Any] = json.loads(self.manifest.read())
            if manifest["version"] <= _MANIFEST_VERSION and {"complete", "files"} <= manifest.keys():
                return manifest
        raise InputError(f"{self.manifest} is damaged, or from a newer fewlabel. Choose another --out.")

    def _write_manifest(self, complete: bool, files: list[dict[str, Any]]) -> None:
        self.manifest.write(json_text({"version": _MANIFEST_VERSION, "complete": complete, "files": files}).encode())

    @contextmanager
    def locked(self) -> Iterator[None]:
        if not self.root.is_local:
            yield
            return
        descriptor = os.open(self.root.uri, os.O_RDONLY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"Another run is writing to {self.root}. Wait, or choose another --out.") from None
            except OSError:
                pass  # Some network file systems cannot lock a folder.
            yield
        finally:
            os.close(descriptor)


def _is_unchanged(file: Location, info: FileInfo, entry: dict[str, Any]) -> bool:
    if info.size != entry["size"]:
        return False
    # A copied folder has new times, and only then is the content read.
    return bool(info.mtime_ns == entry.get("modified") or hashlib.sha256(file.read()).hexdigest() == entry["sha256"])
