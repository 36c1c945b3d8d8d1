"""`cells`: an inverted file (Jégou, Douze and Schmid, 2011), whose lists are the rows of k-means cells.

A query scans the cell of its nearest centre, and then probes the cells whose borders are close to it.
"""

import numpy as np
from scipy import sparse

from fewlabel.knn_join.groups import Join
from fewlabel.knn_join.index import BucketTable, Index
from fewlabel.knn_join.neighbors import Joined
from fewlabel.knn_join.probing import index_groups, merge, multi_probe
from fewlabel.knn_join.regions import JoinSample, Regions
from fewlabel.knn_join.scan import Scanner, Vectors
from fewlabel.knn_join.space import EuclideanSpace, principal_projection
from fewlabel.knn_join.voronoi import VoronoiCells


def cells_join(join: Join, recall: float, most_rows_scanned: float) -> Joined | None:
    """None, before any probing, if an average query would have to scan more than `most_rows_scanned`."""
    sample = JoinSample.of(join)
    regions = Regions.learn(join, sample, principal_projection)
    groups = index_groups(join, regions, inverted_file, sample.test_queries)
    reach = groups.reach_for(recall)
    if reach.rows_scanned > most_rows_scanned:
        groups.release()
        return None
    candidates = multi_probe(groups, reach)
    return merge(join, candidates, "cells")


def inverted_file(scanner: Scanner, rows: Vectors, space: EuclideanSpace, random: np.random.Generator) -> Index:
    """One group's rows, in cells large enough to repay the cost of a probe."""
    cell_rows = 256 if sparse.issparse(rows.features) else 192
    return Index.build(scanner, rows, [_inverted_lists], cell_rows, space, random)


def _inverted_lists(rows: Vectors, depth: int, space: EuclideanSpace, random: np.random.Generator) -> BucketTable:
    axes = principal_projection(space, rows, 32 if rows.width <= 128 else 64, random)
    points = axes.points(rows, as_queries=False)
    coarse_quantizer = VoronoiCells.learn(points, depth, random)
    return BucketTable.of(axes, coarse_quantizer, points)
