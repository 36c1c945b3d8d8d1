"""`spatial`: the exact search of a k-d tree (Friedman, Bentley and Finkel, 1977), on the rows' principal axes.

A query scans its own leaf, and then every leaf whose box is no farther from it than its k-th neighbour so far. The
regions are the top of the tree, and each group holds a subtree.
"""

import numpy as np
from scipy import sparse

from fewlabel.knn_join.groups import Join
from fewlabel.knn_join.index import BucketTable, Index
from fewlabel.knn_join.kd_tree import KdTree
from fewlabel.knn_join.neighbors import Joined
from fewlabel.knn_join.probing import index_groups, merge, multi_probe
from fewlabel.knn_join.recall import FULL_REACH
from fewlabel.knn_join.regions import JoinSample, Regions
from fewlabel.knn_join.scan import Scanner, Vectors
from fewlabel.knn_join.space import EuclideanSpace, principal_projection


def spatial_join(join: Join) -> Joined:
    """Probing at full reach misses nothing, so there is no recall to calibrate."""
    regions = Regions.learn(join, JoinSample.of(join), principal_projection)
    groups = index_groups(join, regions, kd_tree, test_queries=join.no_rows)
    candidates = multi_probe(groups, FULL_REACH)
    return merge(join, candidates, "spatial")


def kd_tree(scanner: Scanner, rows: Vectors, space: EuclideanSpace, random: np.random.Generator) -> Index:
    """Narrow rows get small leaves, which rule out more. Wide ones get those that repay the cost of a probe."""
    leaf_rows = 1024 if sparse.issparse(rows.features) else max(3 << min(rows.width, 6), 48)
    return Index.build(scanner, rows, [kd_tree_table], leaf_rows, space, random)


def kd_tree_table(
    rows: Vectors, depth: int, space: EuclideanSpace, random: np.random.Generator, axes: int = 16
) -> BucketTable:
    projection = principal_projection(space, rows, axes, random)
    points = projection.points(rows, as_queries=False)
    return BucketTable.of(projection, KdTree.learn(points, depth, random), points)
