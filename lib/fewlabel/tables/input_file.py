"""One file of a table, as listing finds it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from fewlabel.storage import Location
from fewlabel.tables.pieces import Piece

COMPRESSIONS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd", "lz4": "lz4"}


@dataclass(frozen=True)
class Snapshot:
    """One version of a Delta or Iceberg table."""

    kind: str
    table: Location
    version: int
    """Delta's version, or Iceberg's snapshot id."""


@dataclass(frozen=True)
class LiveRows:
    """The rows of a data file that a snapshot holds, under the snapshot's columns."""

    snapshot: Snapshot
    pieces: Callable[["InputFile"], list[Piece]] = field(compare=False, repr=False)
    written: int
    """When the data file was written, in nanoseconds."""


@dataclass(frozen=True)
class InputFile:
    location: Location
    format: str
    size: int
    modified: int | None
    """In nanoseconds. In a lake table it is the last commit's time, since any commit may change the file's rows."""
    partition: dict[str, str | None]
    """The columns that Hive-style folders such as `year=2024` give to every row of the file."""
    note: str | None = None
    """What the summary should say of the folder that holds it."""
    lake: LiveRows | None = None

    @property
    def extension(self) -> str:
        return suffixes(self.location.name)[0]

    @property
    def is_compressed(self) -> bool:
        return suffixes(self.location.name)[1] is not None

    @property
    def has_lines(self) -> bool:
        """Whether its rows are lines of text, which can be read without each other."""
        return self.format in ("csv", "jsonl", "libsvm")


def suffixes(name: str) -> tuple[str, str | None]:
    """The extension, and Arrow's name for the compression.

    >>> suffixes("2024.v1/SALES.CSV.GZ"), suffixes("part-0.gz"), suffixes("a.b.tsv")
    (('csv', 'gzip'), ('', 'gzip'), ('tsv', None))
    """
    _, *endings = name.rpartition("/")[2].lower().split(".")
    compression = COMPRESSIONS[endings.pop()] if endings and endings[-1] in COMPRESSIONS else None
    return endings[-1] if endings else "", compression


def natural_order(name: str) -> tuple[str, str]:
    """Puts part-2 before part-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name
