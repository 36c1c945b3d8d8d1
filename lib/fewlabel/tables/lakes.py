"""Folders in which a log, and not the listing, says which rows there are."""

import re
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module

from fewlabel.errors import InputError
from fewlabel.extras import require
from fewlabel.storage import Location, Unreachable
from fewlabel.tables.input_file import InputFile

UNREADABLE = "Check that it is whole, or export it as Parquet."
# A table that keeps several logs is read by the first.
_MARKS = {
    "Delta": r"_delta_log/[^/]+",
    "Iceberg": r"metadata/(?:v\d+|[\da-f-]{36,})(?:\.gz)?\.metadata\.json(?:\.gz)?",
    "Hudi": r"\.hoodie(?:/.+|_partition_metadata[^/]*)",
    "Hive ACID": r"(?:delete_delta|delta|base)_\d{7}[_\dv]*/(?:bucket_[_\d]+|_orc_acid_version)",
    "Paimon": r"snapshot/snapshot-\d+",
}
_MARK = re.compile(rf"((?:[^/]*/)*?)(?:{'|'.join(f'({mark})' for mark in _MARKS.values())})", re.DOTALL)
_LOG_FOLDERS = ("_delta_log", "metadata")
_READERS = {"Delta": ("deltalake", "fewlabel.tables.delta"), "Iceberg": ("pyiceberg", "fewlabel.tables.iceberg")}


def tables_among(names: Iterable[str]) -> dict[str, str]:
    """The kind of each lake table in a listing, by the start that its files' names share.

    >>> tables_among(["a/_delta_log/0.json", "a/metadata/v1.metadata.json", "b/.hoodie/x", "c/part-0.parquet"])
    {'a/': 'Delta', 'b/': 'Hudi'}
    """
    marks = {(found[1], found.lastindex or 0) for found in map(_MARK.fullmatch, names) if found}
    tables: dict[str, str] = {}
    for start, group in sorted(marks):
        tables.setdefault(start, list(_MARKS)[group - 2])
    return tables


def table_around(folder: Location) -> tuple[Location, str] | None:
    """The lake table of which this is a partition or the data folder, and its kind."""
    # A user may be allowed to read a folder, and not the one above it.
    with suppress(PermissionError, Unreachable):
        while ("=" in folder.name or folder.name == "data") and folder != folder.parent:
            folder = folder.parent
            logs = (log for log in _LOG_FOLDERS if (folder / log).is_folder())
            names = (f"{log}/{name}" for log in logs for name in (folder / log).files(recursive=False))
            if kind := tables_among(names).get(""):
                return folder, kind
    return None


def live_files(table: Location, kind: str) -> list[InputFile]:
    """The data files of the table's present snapshot, oldest first."""
    if kind not in _READERS:
        raise InputError(
            f"{table} belongs to a {kind} table, which fewlabel does not read: its files also hold rows that were "
            "deleted or replaced. Export it as Parquet, Delta or Iceberg."
        )
    package, reader = _READERS[kind]
    require(package, "lake", f"{table} is a table in {kind} format, which")
    files: list[InputFile] = import_module(reader).live_files(table)
    return files
