"""`spatial`, `cells` and `lsh`, in four jobs: sample, group close rows, visit other groups, and merge the lists."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fewlabel.blocks import UNLABELED, Array, Blocks, Dataset
from fewlabel.blocks.randomness import generator
from fewlabel.blocks.threads import single_threaded_blas
from fewlabel.knn_join.exact import exact_join
from fewlabel.knn_join.found import Joined, Neighbors
from fewlabel.knn_join.groups import Group, Join
from fewlabel.knn_join.index import Index, Recipe
from fewlabel.knn_join.recall import TRIAL_QUERIES, Reach, Trial
from fewlabel.knn_join.regions import Regions, sample_rows
from fewlabel.knn_join.scan import Side
from fewlabel.knn_join.space import Space

# A probe costs more for each pair than the nested loop does, and a self-join's loop takes each pair once.
_WORTHWHILE_SHARE = 0.3


@dataclass(frozen=True)
class _Visitors:
    """Queries from another group."""

    queries: Side
    ceiling: Array
    radius: Array


def probing_join(join: Join, method: str, recall: float, *, only_if_quicker: bool) -> Joined:
    """With `only_if_quicker`, rows that buckets turn out not to tell apart get the exact join instead."""
    scanner, recipe, seed = join.scanner, Recipe.of(method, join.no_rows), join.reference.seed
    # Under the dot product a row has one point as a query, and another as a reference row.
    shared = scanner.skip_self and scanner.metric != "dot"
    space = _space(join)
    reference = _sample(join, join.reference, "sample rows")
    queries = reference if scanner.skip_self else _sample(join, join.queries, "sample queries")
    with single_threaded_blas():  # as in a task, so that no result depends on the driver's cores
        regions = Regions.learn(join, space, reference, None if shared else queries, recipe.principal)
    tried = queries.take(generator(seed, "trial").permutation(len(queries))[: TRIAL_QUERIES * (method != "spatial")])
    side_data = join.reference.engine.share((regions, tried))

    def build(key: int, rows: Side, others: Side) -> tuple[Group, Trial | None]:
        regions, tried = side_data.value
        region = regions.region_of(key)
        group = Group.of(Index.build(scanner, rows, recipe, space, generator(seed, "buckets", region)), others, shared)
        return group, Trial.of(group, tried, space, region, key == regions.first_group[region]) if len(tried) else None

    groups, trial = join.gather(
        regions.first_group[-1],
        lambda rows, as_queries: side_data.value[0].route(rows, as_queries),
        build,
        lambda a, b: a.merge(b) if a and b else None,
        shared,
        tried.address,
    )
    with single_threaded_blas():
        reach = trial.reach(recall, regions, tried) if trial else Reach()
    if only_if_quicker and reach.rows_scanned > _WORTHWHILE_SHARE * join.reference.rows:
        groups.release()
        side_data.release()
        return exact_join(join)

    def probe_at_home(group: Group) -> Neighbors:
        found = group.found.copy()
        radius = reach.buckets * space.radius(group.queries, found.ceiling)
        group.index.scan_near(group.queries, found, radius, own=False)
        return found

    def visit(block: tuple[int, tuple[Group, Neighbors]]) -> Iterator[tuple[int, int, _Visitors]]:
        key, (group, found) = block
        first, now = space.radius(group.queries, np.stack([group.found.ceiling, found.ceiling]))
        far, near = np.minimum(reach.regions * first, now), np.minimum(reach.buckets * first, now)
        for host, rows in side_data.value[0].visits(key, group.queries, far):
            yield host, 0, _Visitors(group.queries.take(rows), found.ceiling[rows], near[rows])

    probed = groups.map(probe_at_home).keep()
    visited = (
        groups.zip(probed)
        .keyed()
        .shuffle(
            "probe buckets", visit, lambda key, parties: list(_hosted(groups.open(key).index, parties)), groups.keys
        )
    )
    groups.release()
    side_data.release()
    lists: Blocks[list[Neighbors]] = probed.zip(visited).map(lambda both: [both[0], *both[1]])
    blocks, hits = join.deliver("merge neighbours", lists, trial.truth if trial else None)
    probed.release()
    visited.release()
    return Joined(blocks, method, hits / trial.truth.neighbor.size if trial else None)


def _hosted(index: Index, parties: Iterator[_Visitors]) -> Iterator[Neighbors]:
    """Visitors are taken in batches the size of the group: that bounds memory, and packs each bucket seldom."""
    while True:
        batch, waiting = [], 0
        for party in parties:
            batch.append(party)
            if (waiting := waiting + len(party.queries)) > len(index.rows):
                break
        if not batch:
            return
        queries = Side.concatenate([party.queries for party in batch])
        found = Neighbors.blank(queries.address, index.scanner.k, np.concatenate([party.ceiling for party in batch]))
        index.scan_near(queries, found, np.concatenate([party.radius for party in batch]), own=True)
        yield found.entries()


def _space(join: Join) -> Space:
    if join.scanner.metric != "dot":
        return Space(join.scanner.metric)
    like = join.no_rows.features
    squares = join.reference.blocks.map(lambda rows: Side.checked(rows.address, rows.features, like).squares)
    return Space("dot", float(np.sqrt(squares.aggregate("find the longest row", lambda s: s.max(initial=0), max))))


def _sample(join: Join, data: Dataset, name: str) -> Side:
    """Uniform over all rows, labelled or not."""
    blocks = data.blocks.map(lambda rows: replace(rows, target=np.full(len(rows), UNLABELED, np.int32)))
    rows = data.with_blocks(blocks, labeled_rows=0).sample(name, labeled=0, unlabeled=sample_rows(join))
    return Side.checked(rows.address, rows.features, join.no_rows.features)
