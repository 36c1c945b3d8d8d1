"""Finding the rows of a batch whose values cannot be computed with, and going on without them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from fewlabel.blocks import Array, Blocks
from fewlabel.errors import InputError
from fewlabel.features.encoder import Mergeable
from fewlabel.features.part import Part, plain_type
from fewlabel.streaming.rejects import Reject, RejectFiles
from fewlabel.tables import cells
from fewlabel.tables.table import Table

_CELLS_TRIED = 24


def readings_for(kind: pa.DataType | None, conventions: Mapping[str, str]) -> tuple[str, ...]:
    """How cells of text may be read for a column of this type, or of numbers, dates or booleans if it is unknown."""
    by_mark = {"point": ("number", "point"), "comma": ("comma",), None: ("number", "point", "comma")}
    numbers = by_mark[conventions.get("decimal")]
    dates = ("date", "time", "zoned time", "clear date", *filter(None, [conventions.get("date_order")]))
    if kind is None or pa.types.is_null(kind) or pa.types.is_string(kind):
        return (*numbers, "boolean", *dates)
    if pa.types.is_nested(kind):
        return ("vector",)
    return dates if pa.types.is_temporal(kind) else ("boolean",) if pa.types.is_boolean(kind) else numbers


@dataclass(frozen=True)
class _Verdict:
    """On one block."""

    rejected: tuple[int, ...]
    readings: dict[str, str]
    rows: int
    schema: pa.Schema
    profile: Mapping[Any, Mergeable] | None


@dataclass(frozen=True)
class Screen:
    readings: dict[str, tuple[str, ...]]
    """For columns that must be computed with: how to read them, if a stray cell has left them as text."""
    check_for: Callable[[Part], Callable[[Part], object]]
    """From a block, a function that raises an `InputError` for any of its rows that is bad."""
    rejects: RejectFiles

    def survey(
        self, table: Table, profile: Callable[[Part], Mapping[Any, Mergeable]]
    ) -> tuple[Table | None, dict[Any, Any], int]:
        """One job: the table of good rows, if there are any, their merged `profile`, and how many were set aside."""
        found = table.parts.keyed().collect("screen the rows", lambda pair: self._verdict(*pair, profile))
        rejected = sum(len(verdict.rejected) for verdict in found)
        kept = [(key, verdict) for key, verdict in zip(table.parts.keys, found, strict=True) if verdict.rows]
        if not kept:
            return None, {}, rejected
        merged: dict[Any, Any] = {}
        for _, verdict in kept:
            merged |= {k: merged[k].merge(v) if k in merged else v for k, v in (verdict.profile or {}).items()}
        if rejected or kept[0][1].readings:
            starts, open_part = np.cumsum([0, *(verdict.rows for _, verdict in kept)]), table.parts.open
            plans, spelled = [(key, verdict.rejected, verdict.readings) for key, verdict in kept], table.spellings

            def screened(at: int) -> Part:
                key, positions, readings = plans[at]
                return replace(_converted(_without(open_part(key), positions), readings), start=int(starts[at]))

            def spellings(at: int) -> dict[str, pa.Array]:
                key, positions, _ = plans[at]
                return {name: text.take(_others(len(text), positions)) for name, text in spelled(key).items()}

            table = replace(
                table,
                spellings=spellings,
                parts=Blocks(table.parts.engine, range(len(kept)), screened),
                schema=kept[0][1].schema,
                starts=starts[:-1],
                rows=int(starts[-1]),
                doubts={name: doubt for name, doubt in table.doubts.items() if name not in self.readings},
            )
        return table, merged, rejected

    def _verdict(self, key: int, part: Part, profile: Callable[[Part], Mapping[Any, Mergeable]]) -> _Verdict:
        readings = {
            name: _likeliest(part.column(name), choices)
            for name, choices in self.readings.items()
            if pa.types.is_string(plain_type(part.table.schema.field(name).type))
        }
        faults = _faults(part, lambda rows: _converted(rows, readings))
        if len(faults) < len(part):
            readable = _converted(_without(part, list(faults)), readings)
            positions = _others(len(part), list(faults))
            faults |= {int(positions[at]): why for at, why in _faults(readable, self.check_for(readable)).items()}
        rejected = sorted(faults)
        contents = part.table.take(rejected).to_pylist() if rejected else []
        self.rejects.write(
            f"{key:05}",
            [
                Reject(part.origin, part.place(at).removeprefix(part.origin).lstrip(", ") or "a row", faults[at], row)
                for at, row in zip(rejected, contents, strict=True)
            ],
        )
        good = _converted(_without(part, rejected), readings)
        return _Verdict(tuple(rejected), readings, len(good), good.table.schema, profile(good) if len(good) else None)


def _likeliest(values: pa.Array, readings: Sequence[str]) -> str:
    sample = values.drop_null().unique()[:_CELLS_TRIED]
    return max(
        readings, key=lambda name: sum(_read(sample[at : at + 1], name) is not None for at in range(len(sample)))
    )


def _read(values: pa.Array, reading: str) -> pa.Array | None:
    try:
        return cells.converted(values, reading)
    except (cells.Misfit, pa.ArrowInvalid):
        return None


def _converted(part: Part, readings: Mapping[str, str]) -> Part:
    table = part.table
    for name, reading in readings.items():
        if (values := _read(part.column(name), reading)) is None:
            kind = "number" if reading in ("point", "comma") else "date" if reading in ("dmy", "mdy") else reading
            raise part.error(0, name, f"{part.column(name)[0].as_py()!r:.60} is not a {kind.split()[-1]}.")
        table = table.set_column(table.column_names.index(name), name, values)
    return replace(part, table=table)


def _others(count: int, positions: Sequence[int]) -> Array:
    return np.delete(np.arange(count), list(positions))


def _without(part: Part, positions: Sequence[int]) -> Part:
    if not positions:
        return part
    return replace(part, table=part.table.take(_others(len(part), positions)), first_row=None)


def _faults(part: Part, check: Callable[[Part], object]) -> dict[int, str]:
    """Each bad row's position and reason. Halving finds them without a loop over the good ones."""
    faults, pending = {}, [(0, len(part))]
    while pending:
        start, count = pending.pop()
        rows = replace(part, table=part.table.slice(start, count), first_row=None, id_column=None)
        try:
            check(rows)
        except InputError as error:
            if count == 1:
                faults[start] = str(error).removeprefix(f"{part.origin}, ")
            else:
                pending += [(start, count // 2), (start + count // 2, count - count // 2)]
    return faults
