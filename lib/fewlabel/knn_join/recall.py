"""Recall calibration: how far to probe, worked out from the exact neighbours of some test queries.

A query probes the regions, and in them the buckets, whose gap is within a share, the reach, of the radius that its own
buckets gave it. So each true neighbour has a reach from which on it is found, and the answer is a quantile of those.
"""

from dataclasses import dataclass

import numpy as np

from fewlabel.blocks import Array
from fewlabel.knn_join.groups import Group
from fewlabel.knn_join.index import gap_matrix
from fewlabel.knn_join.neighbors import NO_NEIGHBOR, Neighbors, listed_in
from fewlabel.knn_join.regions import Regions
from fewlabel.knn_join.scan import Vectors

_REACHES = np.geomspace(1e-4, 1, 97)
_MISSES_LEFT_TO_REGIONS = 0.25
# Probing this far costs little beside the rest of the join, so it is done even where less would meet the recall.
_CHEAP_ROWS_PER_OWN_ROW = 2.0
_CHEAP_VISITS = 0.1


@dataclass(frozen=True)
class ProbeReach:
    """The shares of its radius within which a query probes other regions, and buckets."""

    regions: float
    buckets: float
    rows_scanned: float = 0.0
    """For an average query, about how many reference rows that takes, if it was measured."""


FULL_REACH = ProbeReach(1.0, 1.0)
"""Misses no neighbour."""


@dataclass(frozen=True)
class RecallTest:
    """What the groups know of the test queries."""

    truth: Neighbors
    gap: Array
    """To the nearest of each true neighbour's buckets."""
    region: Array
    """Of each true neighbour."""
    first: Array
    """The lists before any probing."""
    radius: Array
    """Which those lists give each query."""
    rows_within: Array
    """For each of `_REACHES`, how many rows the queries would scan in their own groups."""

    @staticmethod
    def of(group: Group, key: int, regions: Regions, sample: Vectors) -> "RecallTest":
        index, space, region = group.index, regions.space, regions.region_of(key)
        # The groups of a region hold the same reference rows, so only the first searches them.
        is_first = key == regions.first_group[region]
        truth = index.brute_force(sample) if is_first else Neighbors.blank(sample.address, index.scanner.k)
        positions = np.flatnonzero(np.isin(group.queries.address, sample.address))
        here = sample.positions_of(group.queries.address[positions])
        first, radius = np.full(truth.neighbor.shape, -1), np.zeros(len(sample))
        first[here] = group.found.neighbor[positions]
        radius[here] = space.radius(sample.take(here), group.found.kth_distance[positions])

        found = truth.neighbor != NO_NEIGHBOR
        query, row = np.nonzero(found)[0], index.rows.positions_of(truth.neighbor[found])
        gap, rows_within = np.full(found.shape, np.inf), np.zeros(len(_REACHES))
        for table in index.tables:
            gaps = gap_matrix(table.buckets, table.projection.points(sample, as_queries=True))
            gap[found] = np.minimum(gap[found], gaps[query, table.bucket_of_rows()[row]])
            step = np.searchsorted(_REACHES, gaps[here] / radius[here, None]).ravel()
            rows_within += np.bincount(step, np.tile(table.members.sizes, len(here)), len(_REACHES) + 1)[:-1].cumsum()
        return RecallTest(truth, gap, np.full(found.shape, region), first, radius, rows_within)

    def merge(self, other: "RecallTest") -> "RecallTest":
        sides = [(test.truth.neighbor, test.truth.distance, test.gap, test.region) for test in (self, other)]
        both = [np.hstack(pair) for pair in zip(*sides, strict=True)]
        nearest = np.lexsort(both[:2])[:, : self.gap.shape[1]]
        neighbor, distance, gap, region = (np.take_along_axis(part, nearest, axis=1) for part in both)
        first, radius = np.maximum(self.first, other.first), np.maximum(self.radius, other.radius)
        truth = Neighbors(self.truth.address, neighbor, distance)
        return RecallTest(truth, gap, region, first, radius, self.rows_within + other.rows_within)

    def reach_for(self, recall: float, regions: Regions, sample: Vectors) -> ProbeReach:
        # Aim higher by the sample's own error, which is largest when a query finds all of its neighbours or none.
        misses = max(1 - recall - 1.3 * np.sqrt(recall * (1 - recall) / len(sample)), 0)
        to_regions = gap_matrix(regions.tree, regions.projection.points(sample, as_queries=True)) / self.radius[:, None]
        cheap = np.sort(to_regions, axis=None)[min(int(len(sample) * (1 + _CHEAP_VISITS)), to_regions.size - 1)]
        needed = np.take_along_axis(to_regions, self.region, axis=1)
        for_regions = _least_reach(needed, misses * _MISSES_LEFT_TO_REGIONS, cheap)

        cheap = _REACHES[self.rows_within <= _CHEAP_ROWS_PER_OWN_ROW * self.rows_within[0]][-1]
        needed = np.where(needed > for_regions, np.inf, self.gap / self.radius[:, None])
        needed[listed_in(self.truth.neighbor, self.first)] = 0
        for_buckets = _least_reach(needed, misses, cheap)

        rows = np.interp(for_buckets, _REACHES, self.rows_within) / len(sample)
        return ProbeReach(for_regions, for_buckets, rows * max((to_regions <= for_regions).sum() / len(sample), 1))


def _least_reach(needed: Array, misses: float, at_least: float) -> float:
    if not misses:
        return 1.0
    enough = np.sort(needed, axis=None)[-1 - int(misses * needed.size)]
    return float(np.clip(max(enough * (1 + 1e-6), at_least), _REACHES[0], 1))
