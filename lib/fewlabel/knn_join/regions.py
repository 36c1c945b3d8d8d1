"""Which group a row belongs to, when groups hold close rows: a tree learned from a sample."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fewlabel.blocks import Array, grouped
from fewlabel.blocks.randomness import generator, hashes
from fewlabel.knn_join.groups import Join
from fewlabel.knn_join.scan import Side
from fewlabel.knn_join.space import Projection, Space
from fewlabel.knn_join.tree import Tree, depth_for
from fewlabel.knn_join.twins import distinct_rows

_AXES = 16
_LEAST_ROWS = 1024
_SAMPLE_ROWS = 4096
_SAMPLE_ROWS_PER_REGION = 32


def group_rows(join: Join) -> float:
    """From the sizes alone, never from the number of cores, so that an approximate answer is the same everywhere.

    Larger groups send fewer queries to one another, and smaller ones keep more cores busy.
    """
    balanced = max(64 * math.sqrt(max(join.reference.rows, join.queries.rows)), _LEAST_ROWS, 8 * join.scanner.k)
    return min(balanced, join.rows_per_task / 2)


def sample_rows(join: Join) -> int:
    """How many rows of each side `Regions.learn` wants."""
    return max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_REGION << depth_for(join.reference.rows, group_rows(join)))


@dataclass(frozen=True)
class Regions:
    """Each region has an equal share of the reference rows, and as many groups as its share of the queries needs."""

    projection: Projection
    tree: Tree
    first_group: Array
    """For each region, and then the number of groups."""

    @staticmethod
    def learn(join: Join, space: Space, reference: Side, queries: Side | None, principal: bool) -> "Regions":
        """From samples. Without `queries`, the reference rows are the queries, and so are as evenly spread."""
        random, size = generator(join.reference.seed, "regions"), group_rows(join)
        distinct = reference.take(distinct_rows(reference.features)[0])
        projection = Projection.learn(space, distinct, _AXES, random, principal)
        depth = min(depth_for(join.reference.rows, size), depth_for(len(distinct), 1))
        tree = Tree.learn(projection.points(distinct, False), depth, random)
        groups = np.ones(len(tree), np.int64)
        if queries is not None:
            shares = np.bincount(tree.own(projection.points(queries, True)), minlength=len(tree)) / len(queries)
            groups += (shares * join.queries.rows / (2 * size)).astype(np.int64)
        return Regions(projection, tree, np.append(0, np.cumsum(groups)))

    def region_of(self, group: int) -> int:
        return int(np.searchsorted(self.first_group, group, side="right")) - 1

    def route(self, rows: Side, as_queries: bool) -> Iterator[tuple[int, Array]]:
        """A query goes to one of its region's groups, and a reference row to all of them."""
        region = self.tree.own(self.projection.points(rows, as_queries))
        if as_queries:
            yield from grouped(self._one_group(region, rows.address))
        else:
            for key, positions in grouped(region):
                yield from ((group, positions) for group in range(*self.first_group[key : key + 2]))

    def visits(self, group: int, queries: Side, radius: Array) -> Iterator[tuple[int, Array]]:
        """For the queries of one group, a group of each other region within their radius."""
        for row, region, _ in self.tree.near(self.projection.points(queries, True), radius):
            away = region != self.region_of(group)
            row = row[away]
            for key, positions in grouped(self._one_group(region[away], queries.address[row])):
                yield key, row[positions]

    def _one_group(self, region: Array, address: Array) -> Array:
        luck = (hashes(address, 0, "group") >> np.uint64(1)).astype(np.int64)
        group: Array = self.first_group[region] + luck % np.diff(self.first_group)[region]
        return group
