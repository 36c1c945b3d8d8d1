"""The first and the last job of every method: rows go to task-sized groups, and their lists come home."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from fewlabel.blocks import TASK_BYTES, Array, Blocks, Dataset, Rows, grouped, home_blocks
from fewlabel.knn_join.found import Neighbors
from fewlabel.knn_join.index import Index
from fewlabel.knn_join.kernels import merge_lists
from fewlabel.knn_join.scan import Scanner, Side, common_form
from fewlabel.knn_join.twins import stand_ins

G = TypeVar("G")
S = TypeVar("S")

Route = Callable[[Side, bool], Iterable[tuple[int, Array]]]
"""Given rows, and whether they are queries: each group, with the positions of the rows that go to it."""


@dataclass(frozen=True)
class Group:
    index: Index
    queries: Side
    """Where reference rows are queries too, they come first, in the index's order."""
    found: Neighbors

    @staticmethod
    def of(index: Index, others: Side, shared: bool) -> "Group":
        """With each query's own buckets scanned. With `shared`, the index's rows are queries beside the `others`."""
        queries = Side.concatenate([index.rows, others]) if shared else others
        found = Neighbors.blank(queries.address, index.scanner.k)
        if shared:
            index.scan_bucket_mates(found)
        index.scan_own(others, found.part(slice(len(queries) - len(others), None)))
        return Group(index, queries, found)


@dataclass(frozen=True)
class Join:
    """The two sides of a join, as the driver knows them."""

    reference: Dataset
    queries: Dataset
    scanner: Scanner

    @cached_property
    def no_rows(self) -> Side:
        both = self.queries, self.reference
        like = common_form([d.width for d in both], [d.dtype for d in both], any(d.is_sparse for d in both))
        return Side(np.empty(0, np.int64), like)

    @property
    def rows_per_task(self) -> int:
        """A task holds a few copies of its rows, of their lists and of their points."""
        row_bytes = max(self.reference.row_bytes, self.queries.row_bytes)
        return max(int(TASK_BYTES / (4 * row_bytes + 64 * self.scanner.k + 512)), 2 * self.scanner.k + 2)

    def gather(
        self,
        count: int,
        route: Route,
        build: Callable[[int, Side, Side], tuple[G, S]],
        merge: Callable[[S, S], S],
        shared: bool,
        watched: Array | None = None,
    ) -> tuple[Blocks[G], S]:
        """One job that calls `build(key, reference rows, other queries)` for each of `count` groups.

        With `shared`, each row travels once, as a reference row that is also a query. Only the first k + 1 of a set of
        twins can be anyone's neighbour, so a group drops the rest from its reference rows. A block does not even send
        them, unless they are `watched`: at home they take the list of a twin.
        """
        reference, queries, no_rows, copies = (
            self.reference.blocks,
            self.queries.blocks,
            self.no_rows,
            self.scanner.k + 1,
        )
        sources = [(False, key) for key in reference.keys] + [(True, key) for key in queries.keys if not shared]
        always = no_rows.address if watched is None else watched

        def send(source: tuple[bool, int]) -> Iterator[tuple[int, int, tuple[bool, Side]]]:
            rows = (queries if source[0] else reference).open(source[1])
            side = Side.checked(rows.address, rows.features, no_rows.features)
            needed, spare = _without_spare_twins(side, copies)
            parts = [(source[0], needed)]
            if len(spare) and (shared or source[0]):
                parts.append((True, spare.take(np.flatnonzero(np.isin(spare.address, always)))))
            for as_queries, part in parts:
                for key, positions in route(part, as_queries):
                    yield key, 0, (as_queries, part.take(positions))

        def receive(key: int, messages: Iterator[tuple[bool, Side]]) -> tuple[G, S]:
            sides = {False: [no_rows], True: [no_rows]}
            for as_queries, side in messages:
                sides[as_queries].append(side)
            needed, spare = _without_spare_twins(Side.concatenate(sides.pop(False)), copies)
            return build(key, needed, Side.concatenate([*sides.pop(True), spare if shared else no_rows]))

        blocks = Blocks(reference.engine, range(len(sources)), sources.__getitem__)
        return blocks.shuffle_and_aggregate("group rows", send, receive, merge, range(count))

    def deliver(
        self, name: str, lists: Blocks[Iterable[Neighbors]], truth: Neighbors | None = None
    ) -> tuple[Blocks[Neighbors], int]:
        """One job that merges each query's lists in its home block, and counts how many of the `truth` they hold."""
        blocks, starts, k = self.queries.blocks, self.queries.starts, self.scanner.k

        def send(parts: Iterable[Neighbors]) -> Iterator[tuple[int, int, Neighbors]]:
            for part in parts:
                for key, positions in grouped(home_blocks(starts, part.address)):
                    # Whole lists go first, since copying them is quicker than merging.
                    yield key, -part.neighbor.shape[1], part.take(positions)

        def receive(key: int, parts: Iterator[Neighbors]) -> tuple[Neighbors, int]:
            rows: Rows = blocks.open(key)
            found = Neighbors.blank(np.array(rows.address), k)
            for part in parts:
                merge_lists(found.neighbor, found.distance, part.address - starts[key], part.neighbor, part.distance)
            if k and len(unsent := np.flatnonzero(found.ceiling == np.inf)):
                twin = stand_ins(rows.features, k + 1)[unsent]
                found.neighbor[unsent], found.distance[unsent] = found.neighbor[twin], found.distance[twin]
            if truth is None:
                return found, 0
            here = truth.take(np.flatnonzero(home_blocks(starts, truth.address) == key))
            return found, int(listed_in(here.neighbor, found.neighbor[here.address - starts[key]]).sum())

        return lists.shuffle_and_aggregate(name, send, receive, int.__add__, blocks.keys)


def listed_in(wanted: Array, lists: Array) -> Array:
    """Which of the addresses in each row of `wanted` are in the same row of `lists`."""
    listed = np.zeros(wanted.shape, bool)
    for column in lists.T:
        listed |= wanted == column[:, None]
    return listed


def _without_spare_twins(rows: Side, copies: int) -> tuple[Side, Side]:
    spare = stand_ins(rows.features, copies) != np.arange(len(rows))
    return rows.take(np.flatnonzero(~spare)) if spare.any() else rows, rows.take(np.flatnonzero(spare))
