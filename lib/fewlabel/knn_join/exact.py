"""The block nested loop, in two jobs: rows go to groups, then every pair of groups is scanned and the lists merged."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from fewlabel.blocks import Array, Blocks, grouped
from fewlabel.blocks.randomness import generator
from fewlabel.knn_join.found import Joined, Neighbors
from fewlabel.knn_join.groups import Group, Join
from fewlabel.knn_join.index import Index, Recipe
from fewlabel.knn_join.scan import Scanner, Side
from fewlabel.knn_join.space import Space
from fewlabel.knn_join.twins import row_hashes

_LEAST_GROUP_ROWS = 1024
_JOB = "compare groups"


def exact_join(join: Join) -> Joined:
    return Joined(_self_join(join) if join.scanner.skip_self else _two_tables(join), "exact")


def _tiled(scanner: Scanner, rows: Side) -> Index:
    """Tiles of close rows rule nothing out here, but they make the float32 filter tight from the start."""
    space = Space("euclidean" if scanner.metric == "euclidean" else "cosine")
    return Index.build(scanner, rows, Recipe.of("exact", rows), space, generator(0, "tiles"))


def _spread(rows: Side, count: int, first_key: int = 0) -> Iterable[tuple[int, Array]]:
    """Evenly over `count` groups, with twins together so that the spare ones can be dropped."""
    return grouped(first_key + (row_hashes(rows.features) % np.uint64(count)).astype(np.int64))


def _group_count(join: Join, rows: int, side_by_side: int) -> int:
    """As few as fit in memory and keep the cores evenly busy, since each further group reads the other side again."""
    side_by_side = max(min(side_by_side, rows // _LEAST_GROUP_ROWS), 1)
    return side_by_side * max(math.ceil(rows / join.rows_per_task / side_by_side), 1)


def _self_join(join: Join) -> Blocks[Neighbors]:
    """Each pair of rows is compared once, for both of their lists."""
    scanner, count = join.scanner, _group_count(join, join.reference.rows, join.reference.engine.partitions)

    def within_group(key: int, rows: Side, spare: Side) -> tuple[Group, None]:
        group = Group.of(index := _tiled(scanner, rows), spare, shared=True)
        index.scan_ranges(index.rows, group.found, np.zeros(len(index.tiles), np.int64), index.tiles[:, 0], group.found)
        index.scan_all(spare, group.found.part(slice(len(rows), None)))
        return group, None

    def across_groups(key: int) -> Iterator[Neighbors]:
        group = groups.open(key)
        index, found, spare = group.index, group.found.copy(), slice(len(group.index.rows), None)
        for other_key in range(count):
            if other_key != key:
                other = groups.open(other_key)
                theirs = other.index.rows
                back = Neighbors.blank(theirs.address, scanner.k, other.found.ceiling[: len(theirs)])
                # Cut both groups in two. The lower key pairs like halves, and the higher key unlike ones.
                middle = other.index.tiles[len(other.index.tiles) // 2, 0]
                second = (np.arange(len(index.tiles)) >= len(index.tiles) // 2) ^ (key > other_key)
                index.scan_ranges(
                    theirs, back, np.where(second, middle, 0), np.where(second, len(theirs), middle), found
                )
                other.index.scan_all(group.queries.take(spare), found.part(spare))
                yield back.entries()
        yield found

    groups, _ = join.gather(count, lambda rows, _: _spread(rows, count), within_group, lambda a, b: None, shared=True)
    blocks, _ = join.deliver(_JOB, Blocks(groups.engine, groups.keys, across_groups))
    groups.release()
    return blocks


def _two_tables(join: Join) -> Blocks[Neighbors]:
    scanner, cores = join.scanner, join.reference.engine.partitions
    more_queries = join.queries.rows >= join.reference.rows
    references = _group_count(join, join.reference.rows, 1 if more_queries else cores)
    askers = _group_count(join, join.queries.rows, cores if more_queries else 1)

    def route(rows: Side, as_queries: bool) -> Iterable[tuple[int, Array]]:
        return _spread(rows, askers, references) if as_queries else _spread(rows, references)

    def build(key: int, rows: Side, queries: Side) -> tuple[tuple[Index, Side], None]:
        return (_tiled(scanner, rows), queries), None

    def compare(pair: int) -> list[Neighbors]:
        asker, reference = divmod(pair, references)
        return [groups.open(reference)[0].exhaust(groups.open(references + asker)[1])]

    groups, _ = join.gather(references + askers, route, build, lambda a, b: None, shared=False)
    blocks, _ = join.deliver(_JOB, Blocks(groups.engine, range(references * askers), compare))
    groups.release()
    return blocks
