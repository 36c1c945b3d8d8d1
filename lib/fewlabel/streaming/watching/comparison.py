"""A file's rows against those that have been taken: which are old, and which content holds them from now on."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from fewlabel.blocks import Array
from fewlabel.streaming.row_hashes import NO_HASHES, among, carried_over, chance_of_holding, in_common
from fewlabel.streaming.watching.ledger import (
    HEAD_ROWS,
    NOBODY,
    UNKNOWN_ENDING,
    Amendment,
    Content,
    Ending,
    Ledger,
    SeenFolder,
    head_of,
)

_CHANCE, _CHANCE_FOR_A_REST = 1e-6, 0.1
"""Rows in another order are old if they are less likely than this to have come again. A rest is expected to come."""


@dataclass
class Comparison:
    """Old rows come from the file's earlier version, or from files that are gone, whether joined, split or sorted."""

    ledger: Ledger
    seen: SeenFolder
    owner: int
    hashes: Array
    begins_with: Callable[[int, Ending], bool] = lambda row, ending: False
    """Whether a row is a longer form of one that had no line break."""
    is_new: Array = field(init=False)
    grown: list[int] = field(default_factory=list)
    """The rows that were taken when they were shorter."""
    has_original: bool = False
    """Whether it begins like another file, which is still there."""
    _left_out: dict[Content, Array] = field(default_factory=dict)
    """For each source of old rows, those that the file lacks."""

    def __post_init__(self) -> None:
        self.is_new, self._own = np.ones(len(self.hashes), bool), self.ledger.owned_by(self.owner)

    def match_in_order(self, is_in_place: Callable[[Content], bool]) -> None:
        """With its earlier version, and with contents that begin as its other rows do."""
        if self._own and self._carry_over(self._own, is_own=True):
            for rest in self.ledger.rests_of(self.owner):
                self._carry_over(rest, is_own=True)
        tried = {self._own, *self._left_out}
        while alike := [each for each in self.ledger.beginning_like(self.hashes[self.is_new]) if each not in tried]:
            for content in alike:
                tried.add(content)
                if is_in_place(content):
                    self.has_original = True
                elif self._carry_over(content):
                    break

    def match_in_any_order(self, owners: list[int], other_arrivals: Callable[[], Array]) -> None:
        """With files that are gone. Sharing some rows is not enough, as in a spool: all of theirs must be back."""
        if self._own in self._left_out or not self.is_new.any():
            return
        gone = [each for each in self.ledger.gone(owners, self.hashes) if each not in self._left_out]
        earlier = {content: self._earlier(content) for content in gone}

        @cache
        def arrivals() -> Array:
            """Other files are read only if this one has nothing but rows of those that are gone."""
            rows = self.hashes[self.is_new]
            is_part = among(rows, np.concatenate([hashes for hashes, _ in earlier.values()])).all()
            return np.concatenate([rows, other_arrivals()]) if is_part else rows

        for content, (hashes, grown) in earlier.items():
            rows, limit = self.hashes[self.is_new], _CHANCE_FOR_A_REST if content.rest_of else _CHANCE
            if not (is_old := among(rows, hashes)).any():
                continue
            if (
                chance_of_holding(rows, hashes) < limit
                or (content.rest_of and chance_of_holding(hashes, rows) < limit)
                or chance_of_holding(arrivals(), hashes) < limit
            ):
                self._take(content, hashes, is_old, grown)

    def amendment(self, ending: Ending | None) -> Amendment:
        """The file's content comes first. `ending` is None while the file's last row waits."""
        if not len(self.hashes):
            return Amendment(None)
        sources, own, (head, head_rows) = list(self._left_out), self._own, head_of(self.hashes)
        ending = ending or (sources[0].ending if sources else UNKNOWN_ENDING)
        others = [replace(own, owner=NOBODY, left=self.ledger.next_id)] if own and own not in sources else []
        rests = [rows for source, rows in self._left_out.items() if source != own and len(rows)]
        is_same = len(sources) == 1 and not (self.is_new.any() or self.grown or rests)
        if is_same and (ending.open_bytes <= 0 or ending == sources[0].ending):
            moved = replace(sources[0], owner=self.owner, head=head, head_rows=head_rows, left=0, rest_of=0)
            return Amendment(None, (replace(moved, **ending._asdict()), *others))
        # Rows that a file has dropped stay its own, in case it gets them back.
        everything = np.concatenate([self.hashes, self._left_out.get(own, NO_HASHES) if own else NO_HASHES])
        made = [Content.of(self.ledger.next_id, self.owner, everything, ending)]
        made[0] = replace(made[0], head=head, head_rows=head_rows)
        for source, rows in self._left_out.items():
            if source != own and len(rows):
                rest = Content.of(made[-1].id + 1, NOBODY, rows, source.ending)
                made.append(replace(rest, left=rest.id, rest_of=self.owner))
        hashes = {content.file_names[0]: rows for content, rows in zip(made, [everything, *rests], strict=True)}
        return Amendment(None, (*made, *others), tuple(sources), hashes)

    @property
    def holds_all(self) -> bool:
        """Whether the file lacks no row of its sources, so that whatever is appended to it is new."""
        is_owed = any(rest not in self._left_out for rest in self.ledger.rests_of(self.owner))
        return len(self.hashes) > 0 and not is_owed and not any(map(len, self._left_out.values()))

    def _earlier(self, content: Content) -> tuple[Array, list[int]]:
        """Its hashes, in which a last row that has grown has the longer one's; and that row."""
        earlier, at = self.seen.hashes(content), np.flatnonzero(self.is_new)
        same = in_common(self.hashes[at], earlier) if content.open_bytes > 0 else len(at)
        parts_at_open_row = same < min(len(at), len(earlier)) and earlier.view(np.int64)[same] == content.open_hash
        if parts_at_open_row and self.begins_with(at[same], content.ending):
            earlier[same] = self.hashes[at[same]]
            return earlier, [int(at[same])]
        return earlier, []

    def _carry_over(self, content: Content, is_own: bool = False) -> bool:
        (earlier, grown), rows = self._earlier(content), self.hashes[self.is_new]
        # Where rows repeat, any file may happen to begin with the few of another.
        if not is_own and len(earlier) < min(HEAD_ROWS, len(rows)) and len(np.unique(rows)) < len(rows):
            return False
        return self._take(content, earlier, carried_over(rows, earlier), grown)

    def _take(self, content: Content, earlier: Array, is_old: Array, grown: list[int]) -> bool:
        """`is_old` is about the rows that have counted as new so far."""
        if len(old := np.flatnonzero(self.is_new)[is_old]):
            self.is_new[old] = False
            self.grown += grown
            self._left_out[content] = earlier[~among(earlier, self.hashes[old])]
        return len(old) > 0
