"""One task's reference rows in buckets, and the ways to scan them. Each method brings its own kind of table."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from fewlabel.blocks import Array
from fewlabel.knn_join.kd_tree import INSIDE, KdTree, depth_for
from fewlabel.knn_join.neighbors import Neighbors
from fewlabel.knn_join.scan import RowsByBucket, Scanner, Vectors
from fewlabel.knn_join.space import EuclideanSpace, Projection, random_projection


class Buckets(Protocol):
    """A division of space. No point of a bucket is nearer to another point than their *gap*, the papers' MINDIST."""

    def __len__(self) -> int: ...

    def bucket_of(self, points: Array) -> Array: ...

    def buckets_within(self, points: Array, radius: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Batches of (point, bucket, gap), for gaps within each point's radius. That to its own bucket is `INSIDE`."""


def gap_matrix(buckets: Buckets, points: Array) -> Array:
    """Points by buckets, with 0 for a point's own."""
    gaps = np.empty((len(points), len(buckets)))
    for row, bucket, gap in buckets.buckets_within(points, np.full(len(points), np.inf)):
        gaps[row, bucket] = np.maximum(gap, 0)
    return gaps


@dataclass(frozen=True)
class BucketTable:
    """A hash table, an inverted file or a tree's leaves: how rows become points, and the rows in each bucket."""

    projection: Projection
    buckets: Buckets
    members: RowsByBucket

    @staticmethod
    def of(projection: Projection, buckets: Buckets, points: Array) -> "BucketTable":
        return BucketTable(projection, buckets, RowsByBucket.of(buckets.bucket_of(points), len(buckets)))

    def bucket_of_rows(self) -> Array:
        bucket = np.empty(len(self.members.positions), np.int64)
        bucket[self.members.positions] = np.repeat(np.arange(len(self.buckets)), self.members.sizes)
        return bucket


LearnTable = Callable[[Vectors, int, EuclideanSpace, np.random.Generator], BucketTable]
"""Given rows and a depth, puts them in up to 2^depth buckets."""


def _single_bucket(rows: Vectors, depth: int, space: EuclideanSpace, random: np.random.Generator) -> BucketTable:
    projection = random_projection(space, rows, 1, random)
    points = projection.points(rows, as_queries=False)
    return BucketTable.of(projection, KdTree.learn(points, 0, random), points)


@dataclass(frozen=True)
class Index:
    """Each scan improves the lists in `found`, which has one for each query."""

    scanner: Scanner
    rows: Vectors
    """In the order of the first table's buckets."""
    tables: tuple[BucketTable, ...]

    @staticmethod
    def build(
        scanner: Scanner,
        rows: Vectors,
        tables: Sequence[LearnTable],
        bucket_rows: int,
        space: EuclideanSpace,
        random: np.random.Generator,
    ) -> "Index":
        """A bucket holds from `bucket_rows` to twice as many, or more for a large k. Too few rows to halve get one."""
        depth = depth_for(len(rows), max(bucket_rows, 4 * scanner.k))
        learn_first, *learn_others = tables if depth else [_single_bucket]
        first = learn_first(rows, depth, space, random)
        rows = rows.take(first.members.positions)
        first = replace(first, members=RowsByBucket(np.arange(len(rows)), first.members.bounds))
        return Index(scanner, rows, (first, *(learn(rows, depth, space, random) for learn in learn_others)))

    @property
    def tiles(self) -> Array:
        """The start and the end in `rows` of each of the first table's buckets."""
        return self.tables[0].members.bounds

    def scan_bucket_mates(self, found: Neighbors) -> None:
        """The rows themselves are the queries, each in its own buckets."""
        for table in self.tables:
            self.scanner.scan(self.rows, table.members, found, self.rows, table.members)

    def scan_own_buckets(self, queries: Vectors, found: Neighbors) -> None:
        """The bucket of each query in each table."""
        for table in self.tables:
            bucket = table.buckets.bucket_of(table.projection.points(queries, as_queries=True))
            self.scanner.scan(queries, RowsByBucket.of(bucket, len(table.buckets)), found, self.rows, table.members)

    def probe(self, queries: Vectors, found: Neighbors, radius: Array, *, own_too: bool) -> None:
        """The other buckets within each query's radius, in each table."""
        for table in self.tables:
            points = table.projection.points(queries, as_queries=True)
            for query, bucket, gap in table.buckets.buckets_within(points, radius):
                wanted = slice(None) if own_too else np.flatnonzero(gap != INSIDE)
                pairs = RowsByBucket.of(bucket[wanted], len(table.buckets))
                probes = RowsByBucket(query[wanted][pairs.positions], pairs.bounds)
                self.scanner.scan(queries, probes, found, self.rows, table.members)

    def scan_ranges(
        self, queries: Vectors, found: Neighbors, starts: Array, ends: Array, back: Neighbors | None = None
    ) -> None:
        """Each tile against its own range of the queries. The same distances improve the rows' lists in `back`."""
        self.scanner.scan(queries, RowsByBucket.ranges(starts, ends), found, self.rows, self.tables[0].members, back)

    def scan_all(self, queries: Vectors, found: Neighbors) -> None:
        self.scan_ranges(queries, found, np.zeros(len(self.tiles), np.int64), np.full(len(self.tiles), len(queries)))

    def brute_force(self, queries: Vectors) -> Neighbors:
        """The exact lists. A query's own bucket comes first, after which few rows get past the filter."""
        found = Neighbors.blank(queries.address, self.scanner.k)
        if len(self.tiles) > 1:
            self.scan_own_buckets(queries, found)
        self.scan_all(queries, found)
        return found
