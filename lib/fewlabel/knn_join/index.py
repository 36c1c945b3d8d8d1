"""One task's reference rows in buckets. The methods differ only in how they make those buckets."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fewlabel.blocks import Array
from fewlabel.knn_join.cells import Cells
from fewlabel.knn_join.found import NOBODY, Neighbors
from fewlabel.knn_join.scan import Runs, Scanner, Side
from fewlabel.knn_join.space import Projection, Space
from fewlabel.knn_join.tree import OWN, Tree, depth_for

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

    @staticmethod
    def of(method: str, like: Side) -> "Recipe":
        """Narrow rows get small buckets, which rule out more. Wide ones get those that repay the cost of a probe."""
        width, is_sparse = like.features.shape[1], sparse.issparse(like.features)
        if method == "exact":
            return Recipe(2048 if is_sparse else int(np.clip(2**16 // width, 64, 1024)), axes=4)
        if method == "spatial":
            return Recipe(1024 if is_sparse else max(3 << min(width, 6), 48))
        if method == "cells":
            return Recipe(256 if is_sparse else 192, axes=32 if width <= 128 else 64, shape=Cells)
        return Recipe(256 if is_sparse else 128, axes=32, principal=False, tables=2)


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
        depth = depth_for(len(rows), max(recipe.bucket_rows, 4 * scanner.k))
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
        """The rows themselves are the queries, each in its own buckets. Several tables' lists are then refined."""
        if len(self.tables) == 1:
            self.scanner.scan(self.rows, self.tables[0].members, found, self.rows, self.tables[0].members)
            return
        # Ranks break ties as addresses do, and lead to a row's position without a search.
        position = np.argsort(self.rows.address)
        ranked = Side(np.argsort(position), self.rows.features)
        for table in self.tables:
            self.scanner.scan(ranked, table.members, found, ranked, table.members)
        probes, members = _neighborhoods(found.neighbor[:, :_NEIGHBORS_TO_REFINE], position)
        self.scanner.scan(ranked, probes, found, ranked, members)
        known = found.neighbor != NOBODY
        found.neighbor[known] = self.rows.address[position][found.neighbor[known]]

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


def _neighborhoods(ranks: Array, position: Array) -> tuple[Runs, Runs]:
    """Neighbours of neighbours: a row with its list is a bucket, probed by the rows that it names or that name it."""
    known, count = ranks != NOBODY, len(ranks)
    targets, starts = position[ranks[known]], np.append(0, np.cumsum(known.sum(axis=1)))
    graph = sparse.csr_array((np.ones(len(targets), bool), targets, starts), shape=(count, count))
    links = graph + graph.T, graph + sparse.eye_array(count, dtype=bool, format="csr")
    probes, members = (Runs.of_sizes(matrix.indices, np.diff(matrix.indptr)) for matrix in links)
    return probes, members
