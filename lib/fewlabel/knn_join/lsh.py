"""`lsh`: locality-sensitive hashing (Indyk and Motwani, 1998), with multi-probe (Lv and others, 2007).

Close rows tend to get the same hash, so the rows in a query's bucket of each hash table are its first candidates.
Rather than keep many tables, the query then probes the buckets next to those.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from fewlabel.blocks import Array
from fewlabel.knn_join.groups import Join
from fewlabel.knn_join.index import BucketTable, Index
from fewlabel.knn_join.kd_tree import KdTree
from fewlabel.knn_join.neighbors import NO_NEIGHBOR, Joined, Neighbors
from fewlabel.knn_join.probing import index_groups, merge, multi_probe
from fewlabel.knn_join.regions import JoinSample, Regions
from fewlabel.knn_join.scan import RowsByBucket, Scanner, Vectors
from fewlabel.knn_join.space import EuclideanSpace, random_projection

_HASH_TABLES = 2
_DIRECTIONS = 32
_NEIGHBORS_TO_REFINE = 15


def lsh_join(join: Join, recall: float) -> Joined:
    """Hash the rows to groups and there into tables, probe the nearby buckets, and merge each query's candidates."""
    sample = JoinSample.of(join)
    regions = Regions.learn(join, sample, random_projection)
    groups = index_groups(join, regions, hash_tables, sample.test_queries, scan_bucket_mates=_collide_and_refine)
    candidates = multi_probe(groups, groups.reach_for(recall))
    return merge(join, candidates, "lsh")


def hash_tables(scanner: Scanner, rows: Vectors, space: EuclideanSpace, random: np.random.Generator) -> Index:
    """One group's rows in independent hash tables, with as many bits as bring a bucket down to this size."""
    bucket_rows = 256 if sparse.issparse(rows.features) else 128
    return Index.build(scanner, rows, [hash_table] * _HASH_TABLES, bucket_rows, space, random)


def hash_table(rows: Vectors, bits: int, space: EuclideanSpace, random: np.random.Generator) -> BucketTable:
    """Each bit of the hash function says on which side of a hyperplane a row lies.

    The hyperplane's normal is the one of the random directions along which the rows that share the earlier bits are
    most spread. It passes through their median, so all buckets are equally full and no bucket width needs tuning.
    """
    directions = random_projection(space, rows, _DIRECTIONS, random)
    points = directions.points(rows, as_queries=False)
    hash_function = KdTree.learn(points, bits, random)
    return BucketTable.of(directions, hash_function, points)


def _collide_and_refine(index: Index, found: Neighbors) -> None:
    """A self-join's first candidates: the rows that share a bucket in any table, then the neighbours of those."""
    # Ranks break ties as addresses do, and lead to a row's position without a search.
    position = np.argsort(index.rows.address)
    ranked = Vectors(np.argsort(position), index.rows.features)
    replace(index, rows=ranked).scan_bucket_mates(found)
    if len(index.tables) > 1:
        probes, members = _neighbors_of_neighbors(found.neighbor[:, :_NEIGHBORS_TO_REFINE], position)
        index.scanner.scan(ranked, probes, found, ranked, members)
    known = found.neighbor != NO_NEIGHBOR
    found.neighbor[known] = index.rows.address[position][found.neighbor[known]]


def _neighbors_of_neighbors(ranks: Array, position: Array) -> tuple[RowsByBucket, RowsByBucket]:
    """A row with its list is a bucket, probed by the rows that it names or that name it."""
    known, count = ranks != NO_NEIGHBOR, len(ranks)
    targets, starts = position[ranks[known]], np.append(0, np.cumsum(known.sum(axis=1)))
    graph = sparse.csr_array((np.ones(len(targets), bool), targets, starts), shape=(count, count))
    links = graph + graph.T, graph + sparse.eye_array(count, dtype=bool, format="csr")
    probes, members = (RowsByBucket.of_sizes(matrix.indices, np.diff(matrix.indptr)) for matrix in links)
    return probes, members
