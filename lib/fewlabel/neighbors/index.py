"""One task's reference rows in buckets. The methods differ only in how they make those buckets."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fewlabel.blocks import Array
from fewlabel.neighbors.cells import Cells
from fewlabel.neighbors.found import NOBODY, Neighbors
from fewlabel.neighbors.scan import Runs, Scanner, Side
from fewlabel.neighbors.space import Projection, Space
from fewlabel.neighbors.tree import OWN, Tree, depth_for

_NEIGHBORS_TO_REFINE = 15


@dataclass(frozen=True)
class Recipe:
    """How a method makes buckets."""

    bucket_rows: int
    """A bucket holds from this many rows to twice as many."""
    axes: int = 16
    principal: bool = True
    shape: type[Tree] | type[Cells] = Tree
    tables: int = 1
    refine: bool = False

    @staticmethod
    def of(method: str, like: Side) -> "Recipe":
        """Narrow rows get small buckets, which rule out more. Wide ones get those that repay the cost of a probe."""
        width, is_sparse = like.features.shape[1], sparse.issparse(like.features)
        if method == "exact":
            return Recipe(2048 if is_sparse else int(np.clip(2**16 // width, 64, 1024)), axes=4)
        if method == "spatial":
            return Recipe(1024 if is_sparse else max(3 << min(width, 6), 24))
        if method == "cells":
            return Recipe(256 if is_sparse else 128, axes=32 if width <= 128 else 64, shape=Cells)
        return Recipe(256 if is_sparse else 96, principal=False, tables=3, refine=True)


@dataclass(frozen=True)
class Table:
    projection: Projection
    buckets: Tree | Cells
    members: Runs

    def bucket_of_rows(self) -> Array:
        bucket = np.empty(len(self.members.positions), np.int64)
        bucket[self.members.positions] = np.repeat(np.arange(len(self.buckets)), self.members.sizes)
        return bucket


def gap_matrix(buckets: Tree | Cells, points: Array) -> Array:
    """Points by buckets, with 0 for a point's own."""
    gaps = np.empty((len(points), len(buckets)))
    for row, bucket, gap in buckets.near(points, np.full(len(points), np.inf)):
        gaps[row, bucket] = np.maximum(gap, 0)
    return gaps


@dataclass(frozen=True)
class Index:
    scanner: Scanner
    rows: Side
    """In the order of the first table's buckets."""
    tables: tuple[Table, ...]

    @staticmethod
    def build(scanner: Scanner, rows: Side, recipe: Recipe, space: Space, random: np.random.Generator) -> "Index":
        depth = depth_for(len(rows), max(recipe.bucket_rows, 2 * scanner.k + 2))
        tables: list[Table] = []
        for _ in range(recipe.tables if depth else 1):
            projection = Projection.learn(space, rows, recipe.axes if depth else 1, random, recipe.principal)
            points = projection.points(rows, False)
            buckets = (recipe.shape if depth else Tree).learn(points, depth, random)
            members = Runs.of(buckets.own(points), len(buckets))
            if not tables:
                rows, members = rows.take(members.positions), Runs(np.arange(len(rows)), members.bounds)
            tables.append(Table(projection, buckets, members))
        return Index(scanner, rows, tuple(tables))

    @property
    def tiles(self) -> Array:
        """The start and the end in `rows` of each of the first table's buckets."""
        return self.tables[0].members.bounds

    def scan_bucket_mates(self, found: Neighbors) -> None:
        """The rows themselves are the queries, each in its own buckets."""
        for table in self.tables:
            self.scanner.scan(self.rows, table.members, found, self.rows, table.members)

    def refine(self, found: Neighbors) -> None:
        """Neighbours of neighbours: each row, with its list, is a bucket for those that it names or that name it."""
        listed = found.neighbor[:, :_NEIGHBORS_TO_REFINE]
        known = listed != NOBODY
        targets, starts = self.rows.positions_of(listed[known]), np.append(0, np.cumsum(known.sum(axis=1)))
        graph = sparse.csr_array((np.ones(len(targets), bool), targets, starts), shape=(len(listed), len(listed)))
        links = graph + sparse.eye_array(len(listed), dtype=bool, format="csr"), graph + graph.T
        members, probes = (Runs.of_sizes(matrix.indices, np.diff(matrix.indptr)) for matrix in links)
        self.scanner.scan(self.rows, probes, found, self.rows, members)

    def scan_own(self, queries: Side, found: Neighbors) -> None:
        """The bucket of each query in each table."""
        for table in self.tables:
            probes = Runs.of(table.buckets.own(table.projection.points(queries, True)), len(table.buckets))
            self.scanner.scan(queries, probes, found, self.rows, table.members)

    def scan_near(self, queries: Side, found: Neighbors, radius: Array, *, own: bool) -> None:
        """The other buckets within each query's radius; with `own`, its own too."""
        for table in self.tables:
            for row, bucket, gap in table.buckets.near(table.projection.points(queries, True), radius):
                wanted = slice(None) if own else np.flatnonzero(gap != OWN)
                probes = Runs.of(bucket[wanted], len(table.buckets))
                probes = Runs(row[wanted][probes.positions], probes.bounds)
                self.scanner.scan(queries, probes, found, self.rows, table.members)

    def scan_ranges(
        self, queries: Side, found: Neighbors, starts: Array, ends: Array, back: Neighbors | None = None
    ) -> None:
        """Each tile against its own range of the queries."""
        self.scanner.scan(queries, Runs.ranges(starts, ends), found, self.rows, self.tables[0].members, back)

    def scan_all(self, queries: Side, found: Neighbors) -> None:
        self.scan_ranges(queries, found, np.zeros(len(self.tiles), np.int64), np.full(len(self.tiles), len(queries)))

    def exhaust(self, queries: Side) -> Neighbors:
        """The exact lists. A query's own bucket comes first, after which few rows get past the filter."""
        found = Neighbors.blank(queries.address, self.scanner.k)
        if len(self.tiles) > 1:
            self.scan_own(queries, found)
        self.scan_all(queries, found)
        return found
