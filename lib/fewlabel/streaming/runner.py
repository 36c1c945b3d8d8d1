"""Batches from a source, through a `Consumer`, into the journal. What is learned is the consumer's business."""

import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Protocol

from fewlabel.blocks import Engine, LocalEngine
from fewlabel.blocks.threads import single_threaded_blas
from fewlabel.errors import InputError
from fewlabel.report.page import page
from fewlabel.report.summary import counted, printable, some_of
from fewlabel.storable import storable
from fewlabel.storage import Location
from fewlabel.store.versions import batch_name
from fewlabel.store.written import json_text
from fewlabel.streaming.folder import Ledger, WatchedFolder, failure_mark
from fewlabel.streaming.journal import Journal
from fewlabel.streaming.rejects import RejectFiles
from fewlabel.streaming.salvage import Arrival, BatchReader
from fewlabel.tables.files import InputFile
from fewlabel.tables.options import ReadOptions
from fewlabel.tables.reading import MOST_BLOCK_BYTES, Typing
from fewlabel.tables.table import Table
from fewlabel.tables.writing import file_content
from fewlabel.version import __version__

DRIVER_BYTES = MOST_BLOCK_BYTES
"""A batch that one task could hold is done on the driver, sooner than a cluster could start its jobs."""

StartEngine = Callable[[Location], Engine]
"""From a scratch folder."""


@dataclass(frozen=True)
class Batch:
    number: int
    table: Table | None
    is_text: bool
    """Whether its types were found from its own cells."""
    staging: Location
    rejects: RejectFiles

    def row_writer(self, format: str) -> Callable[..., None]:
        """For tasks: it takes a block's key, its rows, and the readings of any cells."""
        folder, name = self.staging / "rows", batch_name(self.number)
        return lambda key, rows, *readings: (folder / f"{name}-{key:05}.{format}").write(
            file_content(rows, format, *readings)
        )


@dataclass(frozen=True)
class Taken:
    model: Any
    memory: Any
    rejected_rows: int = 0


class Consumer(Protocol):
    """`model` and `memory` are storable values, and None before the first batch. It keeps no state of its own."""

    def columns(self, model: Any, memory: Any) -> tuple[Typing, Sequence[str]]:
        """How to read a batch, and the columns that it must have."""

    def take(self, batch: Batch, model: Any, memory: Any) -> Taken:
        """Run a batch's jobs, and write its output files below `batch.staging`."""

    def report(self, model: Any, memory: Any) -> tuple[str, dict[str, Any]]:
        """The headline, and facts that include `notes`."""

    def progress(self, memory: Any) -> str:
        """A few words on the batch just taken."""


@storable("stream.state")
@dataclass(frozen=True, kw_only=True)
class State:
    settings: dict[str, Any]
    """The options that the stream runs with."""
    memory: Any = None
    files: Ledger = field(default_factory=Ledger)
    query: str | None = None
    query_batch: int = -1
    """For a source other than a watched folder: Spark's ids of the query and of the last batch taken."""
    has_rows: bool = False
    rejected_rows: int = 0
    rejected_files: int = 0


@dataclass
class Stream:
    journal: Journal
    consumer: Consumer
    settings: dict[str, Any]
    reading: ReadOptions
    folder: WatchedFolder | None
    quiet: bool
    facts: dict[str, Any]
    """For the report, beside the consumer's."""
    _jobs: list[dict[str, Any]] = field(default_factory=list)
    _started: float = field(default_factory=time.perf_counter)

    @property
    def state(self) -> State:
        return replace(self.journal.state or State(settings={}), settings=self.settings)

    def take_waiting_files(self, start: StartEngine, until: int | None = None) -> None:
        """Those in the watched folder, or those of them last written by the time `until`, in nanoseconds."""
        assert self.folder is not None
        for files in self.folder.batches(self.state.files, until):
            self.take_files(start, files)

    def has_taken(self, query: str | None, query_batch: int) -> bool:
        """Whether Spark is repeating a batch. Without its checkpoint it would repeat unknown rows: a refusal."""
        state = self.state
        if state.query not in (None, query):
            raise InputError(
                f"The checkpoint in {self.journal.checkpoint} is gone or another query's, and this source cannot tell "
                f"which rows were learned. Start it at the first new row, with another --out and "
                f"--from {self.journal.root}."
            )
        return query_batch <= state.query_batch

    def take_files(self, start: StartEngine, files: Sequence[InputFile], **position: Any) -> None:
        journal, state = self.journal, self.state
        typing, required = self.consumer.columns(journal.model, state.memory)
        reader = BatchReader(self.reading, typing, required, self._rejects, journal.scratch, not state.has_rows)
        with LocalEngine() if sum(file.size for file in files) <= DRIVER_BYTES else start(journal.scratch) as engine:
            engine.phase = "read"
            arrival = reader.read(engine, files)
            if self.folder is not None:
                sizes = {self.folder.key(f): failure_mark(f) if f in arrival.unreadable else f.size for f in files}
                position["files"] = state.files.including(sizes)
            self.take(engine, arrival, any(file.format != "parquet" for file in files), **position)

    def take(self, engine: Engine, arrival: Arrival, is_text: bool = False, **position: Any) -> None:
        """`position` holds the fields of `State` that say how far the source has been read with this batch."""
        journal, state = self.journal, self.state
        batch = Batch(journal.batches, arrival.table, is_text, journal.staging, self._rejects)
        with single_threaded_blas():
            taken = self.consumer.take(batch, journal.model, state.memory)
        rejected = arrival.rejected_rows + taken.rejected_rows
        state = replace(
            state,
            memory=taken.memory,
            has_rows=state.has_rows or arrival.table is not None,
            rejected_rows=state.rejected_rows + rejected,
            rejected_files=state.rejected_files + len(arrival.unreadable),
            **position,
        )
        engine.phase = "write"
        journal.commit(taken.model, state, engine)
        self._jobs = [asdict(job) for job in engine.jobs]
        self.publish_report()
        if not self.quiet:
            aside = f"; set aside {_counts(rejected, len(arrival.unreadable))}" * bool(rejected or arrival.unreadable)
            line = f"batch {batch.number}: {self.consumer.progress(taken.memory)}{aside}"
            print(printable(line), file=sys.stderr, flush=True)

    @property
    def _rejects(self) -> RejectFiles:
        return RejectFiles(self.journal.staging / "rejected", batch_name(self.journal.batches))

    def publish_report(self) -> tuple[str, dict[str, Any]]:
        """It follows from the committed state, so a start writes it again. `jobs` are the last batch's."""
        state, root = self.state, self.journal.root
        headline, facts = self.consumer.report(self.journal.model, state.memory)
        report = {"command": "stream", "iterations": self.journal.batches, "converged": True, **facts, **self.facts}
        report |= {"rejected_rows": state.rejected_rows, "rejected_files": state.rejected_files}
        if state.rejected_rows or state.rejected_files:
            aside = _counts(state.rejected_rows, state.rejected_files)
            report["notes"].append(f"Set aside {aside}; the reasons are in {root / 'rejected'}.")
        if self.folder is not None and self.folder.changed:
            report["notes"].append(
                f"Changed after being learned, and not read again: {some_of(self.folder.changed)}. "
                "Put new rows in new files."
            )
        report |= {"version": __version__, "seconds": time.perf_counter() - self._started, "jobs": self._jobs}
        (root / "report.json").write(json_text(report).encode())
        (root / "report.html").write(page(headline, report).encode())
        return headline, report


def _counts(rows: int, files: int) -> str:
    named = (rows, "malformed row"), (files, "unreadable file")
    return " and ".join(counted(count, noun) for count, noun in named if count)
