"""Reading a batch's files. Where the usual reader refuses one, its bad lines are set aside and the rest are read."""

import csv
import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from fewlabel.blocks import Array, Blocks, Engine, LocalEngine
from fewlabel.errors import InputError, NoRows
from fewlabel.storage import Location, Unreachable
from fewlabel.streaming.watching.text_rows import MOST_LINES_IN_A_ROW
from fewlabel.tables import libsvm
from fewlabel.tables.csv_layout import Layout, layout_of
from fewlabel.tables.files import InputFile
from fewlabel.tables.formats import reading_from
from fewlabel.tables.options import ReadOptions
from fewlabel.tables.part import Part
from fewlabel.tables.python_values import MOST_DEPTH
from fewlabel.tables.reading import Typing, read_files
from fewlabel.tables.rejects import Reject, RejectFiles
from fewlabel.tables.table import Table, find_column
from fewlabel.tables.text_files import Stretch

_NOT_TEXT = "it holds bytes that are not text in the encoding given"
_UNDECODED = re.compile("[\udc80-\udcff]")

Fault = tuple[int, int, str]
"""The first line of a row, the line after its last, and what is wrong."""

_MOST_ROWS_THAT_MAY_LACK_A_KEY = 100


@dataclass(frozen=True)
class Arrival:
    table: Table | None
    """None if no row could be read."""
    rejected_rows: int = 0
    unreadable: tuple[InputFile, ...] = ()


@dataclass(frozen=True)
class BatchReader:
    options: ReadOptions
    typing: Typing
    required: Sequence[str]
    """Columns that every file must have."""
    rejects: RejectFiles
    scratch: Location
    is_first: bool
    """Until a row has been read, a file that cannot be read points to wrong options, and stops the stream."""
    excerpts: Mapping[Location, tuple[Location, Array]] = field(default_factory=dict)
    """For files that are copies of some of another's rows: that file, and its number for each of their lines."""

    def read(self, engine: Engine, files: Sequence[InputFile]) -> Arrival:
        with suppress(InputError):
            table = self._table(engine, [replace(file, note=None) for file in files])
            # A ragged row near the top can pass for a title above the table, with all that comes before it.
            # And one file's columns can hide that another lacks a feature.
            if not table.notes and not (table.is_uneven and files[0].format != "jsonl"):
                return Arrival(self._renamed(table, [(file, file) for file in files]))
        if self._holds_messages(files[0]):
            files = [self._joined(files)]
        mended = Blocks(engine, range(len(files)), lambda at: (at, files[at])).collect(
            "set bad lines aside", self._mend
        )
        unreadable = tuple(file for (_, count), file in zip(mended, files, strict=True) if count is None)
        rejected = sum(count or 0 for _, count in mended)
        if not (usable := [(copy, file) for (copy, _), file in zip(mended, files, strict=True) if copy]):
            return Arrival(None, rejected, unreadable)
        table = self._table(engine, [copy for copy, _ in usable])
        return Arrival(self._renamed(table, usable), rejected, unreadable)

    def _origin(self, file: InputFile) -> str:
        return str(self.excerpts[file.location][0] if file.location in self.excerpts else file.location)

    @contextmanager
    def naming_origins(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            error.args = (self._with_origins(str(error)),)
            raise

    def _with_origins(self, message: str) -> str:
        for copy, (original, _) in self.excerpts.items():
            message = message.replace(str(copy), f"the new rows of {original}")
        return message

    def _renamed(self, table: Table, copies: Sequence[tuple[InputFile, InputFile]]) -> Table:
        names = {str(copy.location): self._origin(file) for copy, file in copies}
        if not (origins := {copy: origin for copy, origin in names.items() if copy != origin}):
            return table

        def renamed(part: Part) -> Part:
            later = tuple((start, origins.get(name, name)) for start, name in part.later_files)
            if part.origin not in origins and later == part.later_files:
                return part
            return replace(part, origin=origins.get(part.origin, part.origin), first_row=None, later_files=later)

        totalled = tuple(origins.get(name, name) for name in table.totalled)
        return replace(
            table, name=origins.get(table.name, table.name), totalled=totalled, parts=table.parts.map(renamed)
        )

    def _table(self, engine: Engine, files: Sequence[InputFile]) -> Table:
        name = str(files[0].location) if len(files) == 1 else f"{files[0].location} and {len(files) - 1:,} more"
        table = read_files(engine, name, files, self.options, self.typing)
        # JSON leaves out a key whose value is a gap, and a few rows may all lack it.
        may_be_gaps = files[0].format == "jsonl" and table.rows <= _MOST_ROWS_THAT_MAY_LACK_A_KEY
        if may_be_gaps and any(find_column(table.schema.names, name) for name in self.required):
            return table.with_columns(self.required)
        for column in self.required:
            table.column(column, "the stream")
        return table

    def _mend(self, numbered: tuple[int, InputFile]) -> tuple[InputFile | None, int | None]:
        """A file of the rows that can be read, if any; and how many were set aside, or None for the whole file."""
        number, file = numbered
        rejects: list[Reject] = []
        try:
            copy = self._without_bad_lines(number, file, rejects) if file.has_lines else file
            self._table(LocalEngine(partitions=1), [copy])
        except NoRows:
            return None, self.rejects.write(f"file-{number:05}", rejects)
        except Unreachable:
            raise
        except InputError as error:
            reason = self._with_origins(str(error).replace(str(self._copy(number, file)), str(file.location)))
            if self.is_first:
                raise InputError(reason) from None
            content = file.location.read().decode(errors="replace") if self._holds_messages(file) else None
            self.rejects.write(f"file-{number:05}", [Reject(self._origin(file), None, reason, content)])
            return None, None
        return copy, self.rejects.write(f"file-{number:05}", rejects)

    def _holds_messages(self, file: InputFile) -> bool:
        """They pass through files in scratch, which nobody can correct later."""
        return file.location.uri.startswith(self.scratch.uri)

    def _joined(self, files: Sequence[InputFile]) -> InputFile:
        """A message of the wrong type looks right in a file of its own."""
        with (joined := self.scratch / "messages.jsonl").create() as sink:
            for file in files:
                sink.write(file.location.read())
        return replace(files[0], location=joined, size=sum(file.size for file in files))

    def _copy(self, number: int, file: InputFile) -> Location:
        return self.scratch / f"mended-{number}.{file.extension or file.format}"

    def _without_bad_lines(self, number: int, file: InputFile, rejects: list[Reject]) -> InputFile:
        whole = Stretch(file, self.options.encoding)
        with reading_from(str(file.location)), whole.open() as text:
            text.reconfigure(errors="surrogateescape")
            lines = text.readlines()
        copy = replace(file, location=self._copy(number, file))

        def stored(lines: Sequence[str]) -> InputFile:
            copy.location.write(content := "".join(lines).encode(self.options.encoding, "replace"))
            return replace(copy, size=len(content))

        if file.format == "csv":
            faults = self._csv_faults(
                lines, lambda some: layout_of(Stretch(stored(some), whole.encoding), self.options.header)
            )
        else:
            faults = list((_json_faults if file.format == "jsonl" else _libsvm_faults)(lines))
        for start, end, reason in faults:
            content = "".join(lines[start:end]).rstrip("\r\n")
            excerpt = self.excerpts.get(file.location)
            line = excerpt[1].take(start, mode="clip") if excerpt else start + 1
            rejects.append(Reject(self._origin(file), f"line {line}", reason, content))
            lines[start:end] = [""] * (end - start)
        return stored(lines) if faults else file

    def _csv_faults(self, lines: Sequence[str], layout_in: Callable[[Sequence[str]], Layout]) -> list[Fault]:
        """Under the header that the sniffer finds or, if ragged rows have misled it, under the first line."""
        sniffed = layout_in(lines)
        faults = list(_odd_rows(lines, sniffed))
        with suppress(NoRows):
            first = layout_in(lines[:1])
            is_header = len(first.names) > 1 and all(find_column(first.names, name) for name in self.required)
            if is_header and (sniffed.lines_above or sniffed.names != first.names):
                others = list(_odd_rows(lines, first))
                # Before any columns are known, a title too may look like a header.
                if self.required or len(others) <= len(faults) + sniffed.lines_above:
                    return others
        return faults


def _odd_rows(lines: Sequence[str], layout: Layout) -> Iterator[Fault]:
    start = layout.lines_above + layout.header_lines
    dialect: dict[str, Any] = {"delimiter": layout.separator, "escapechar": "\\" if layout.backslash_escapes else None}
    dialect |= {"quoting": csv.QUOTE_MINIMAL if layout.quoted else csv.QUOTE_NONE, "skipinitialspace": layout.is_spaced}
    while start < len(lines):
        following = (lines[at] for at in range(start, min(start + MOST_LINES_IN_A_ROW, len(lines))))
        reader = csv.reader(following, strict=True, **dialect)
        try:
            cells, end = next(reader), start + reader.line_num
        except csv.Error:
            cells, end = next(csv.reader([lines[start][: csv.field_size_limit()]], **dialect)), start + 1
            if lines[start].count('"') % 2:
                yield start, end, 'a quote (") is never closed'
                cells = []
        if any(cell.strip() for cell in cells) and len(cells) != len(layout.names):
            # A stray quote may have swallowed good lines, so only the first is given up.
            yield start, (end := start + 1), f"{len(cells)} cells, where the table has {len(layout.names)}"
        elif any(map(_UNDECODED.search, cells)):
            yield start, end, _NOT_TEXT
        start = end


def _kind(value: object) -> str:
    if isinstance(value, list):
        return "a list of " + " and ".join(sorted({_kind(item) for item in value if item is not None}) or ["a number"])
    return {bool: "true or false", str: "text", dict: "an object"}.get(type(value), "a number")


def _is_too_deep(row: Any) -> bool:
    level = [row]
    for _ in range(MOST_DEPTH):
        inner = (item for value in level for item in (value.values() if isinstance(value, dict) else value))
        level = [item for item in inner if isinstance(item, dict | list)]
    return bool(level)


def _json_faults(lines: Sequence[str]) -> Iterator[Fault]:
    rows: dict[int, dict[str, str]] = {}
    usual: dict[str, Counter[str]] = defaultdict(Counter)
    for number, line in enumerate(lines):
        try:
            row = json.loads(line.strip() or "{}", parse_constant={"NaN": None}.__getitem__)
        except (ValueError, KeyError, RecursionError):
            row = None
        if _UNDECODED.search(line):
            yield number, number + 1, _NOT_TEXT
        elif not isinstance(row, dict):
            yield number, number + 1, "it is not a JSON object"
        elif _is_too_deep(row):
            yield number, number + 1, f"it is nested more than {MOST_DEPTH} deep"
        else:
            rows[number] = {name: _kind(value) for name, value in row.items() if value is not None}
            for name, kind in rows[number].items():
                usual[name][kind] += 1
    commonest = {name: kinds.most_common(1)[0][0] for name, kinds in usual.items()}
    for number, kinds in rows.items():
        if odd := [name for name, kind in kinds.items() if kind != commonest[name]]:
            yield number, number + 1, f"{odd[0]!r} is {kinds[odd[0]]}, where other rows have {commonest[odd[0]]}"


def _libsvm_faults(lines: Sequence[str]) -> Iterator[Fault]:
    for number, line in enumerate(lines):
        if _UNDECODED.search(line) or not re.match(libsvm.LINE, line.partition("#")[0].strip()):
            yield number, number + 1, "it is not a label followed by INDEX:VALUE pairs"
