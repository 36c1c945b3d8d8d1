"""Finding the rows of a batch whose values cannot be computed with, and going on without them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fewlabel.blocks import Blocks
from fewlabel.blocks.collection import Mergeable
from fewlabel.errors import InputError, RowError
from fewlabel.tables.part import Part
from fewlabel.tables.rejects import Reject, RejectFiles
from fewlabel.tables.table import Table

Profile = Callable[[Part], Mapping[Any, Mergeable]]


@dataclass(frozen=True)
class _Verdict:
    """On one block."""

    rejected: tuple[int, ...]
    rows: int
    profile: Mapping[Any, Mergeable]


@dataclass(frozen=True)
class Screen:
    check_for: Callable[[Part], Callable[[Part], object]]
    """From a block, a function that raises an `InputError` for any of its rows that is bad."""
    rejects: RejectFiles

    def survey(self, table: Table, profile: Profile) -> tuple[Table | None, dict[Any, Any], int]:
        """One job: the table of good rows, if there are any, their merged `profile`, and how many were set aside."""
        with table.parts.engine.during("prepare"):
            found = table.parts.keyed().collect("screen the rows", lambda pair: self._verdict(*pair, profile))
        totals = [Reject(file, "the last row", "it holds the totals of the others") for file in table.totalled]
        rejected = sum(len(verdict.rejected) for verdict in found) + self.rejects.write("totals", totals)
        kept = [(key, verdict) for key, verdict in zip(table.parts.keys, found, strict=True) if verdict.rows]
        if not kept:
            return None, {}, rejected
        merged: dict[Any, Any] = {}
        for _, verdict in kept:
            merged |= {k: merged[k].merge(v) if k in merged else v for k, v in verdict.profile.items()}
        if rejected:
            starts, open_part = np.cumsum([0, *(verdict.rows for _, verdict in kept)]), table.parts.open
            plans = [(key, verdict.rejected) for key, verdict in kept]

            def screened(at: int) -> Part:
                key, positions = plans[at]
                return replace(_without(open_part(key), positions), start=int(starts[at]))

            parts = Blocks(table.parts.engine, range(len(kept)), screened)
            table = replace(table, parts=parts, starts=starts[:-1], rows=int(starts[-1]))
        return table, merged, rejected

    def _verdict(self, key: int, part: Part, profile: Profile) -> _Verdict:
        faults = _faults(part, self.check_for(part))
        rejected = sorted(faults)
        contents = part.table.take(rejected).to_pylist() if rejected else []
        self.rejects.write(
            f"{key:05}", [reject_of(part, at, faults[at], row) for at, row in zip(rejected, contents, strict=True)]
        )
        good = _without(part, rejected)
        return _Verdict(tuple(rejected), len(good), profile(good) if len(good) else {})


def reject_of(part: Part, position: int, reason: str, content: object) -> Reject:
    origin, place = part.locate(position)
    return Reject(origin, place or "a row", reason, content)


def _without(part: Part, positions: Sequence[int]) -> Part:
    return part.take(np.delete(np.arange(len(part)), list(positions))) if positions else part


def _faults(part: Part, check: Callable[[Part], object]) -> dict[int, str]:
    """Each bad row's position and reason. Halving finds them without a loop over the good ones."""
    faults, pending = {}, [(0, len(part))]
    while pending:
        start, count = pending.pop()
        rows = replace(part, table=part.table.slice(start, count), first_row=None, id_column=None, later_files=())
        try:
            check(rows)
        except InputError as error:
            if count == 1:
                faults[start] = error.reason if isinstance(error, RowError) else str(error)
            else:
                pending += [(start, count // 2), (start + count // 2, count - count // 2)]
    return faults
