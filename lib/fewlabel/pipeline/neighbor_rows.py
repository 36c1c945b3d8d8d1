"""The k-nearest-neighbour join of tables, in the user's ids."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fewlabel.blocks import Blocks, Dataset
from fewlabel.features.examples import Examples
from fewlabel.features.targets import Targets
from fewlabel.knn_join import Joined, Neighbors, Search
from fewlabel.tables.ids import ids_at
from fewlabel.tables.part import Part
from fewlabel.tables.table import Table


@dataclass(frozen=True)
class Searched:
    reference: Dataset
    joined: Joined


def neighbor_rows(
    search: Search, reference: Examples, queries: Table | None, seed: int
) -> tuple[Blocks[pa.Table], Searched]:
    """`id`, `neighbor`, `rank` and `distance`."""
    # With addresses in id order, the join's ties go to the smaller id.
    reference, ordered = reference.by_id()
    asked = None
    if queries is not None:
        asked = Examples.encoded(queries, reference.encoding, Targets())
    data = reference.dataset(seed)
    joined = search.join(data, asked.dataset(seed) if asked else None)
    with data.engine.during("write"):
        neighbor_ids = ids_at(ordered, joined.blocks.map(lambda found: found.neighbor.ravel()))

    def rows_of(triple: tuple[tuple[Part, Neighbors], pa.Array]) -> pa.Table:
        (part, found), neighbor = triple
        rows, k = found.neighbor.shape
        id, rank = part.ids.take(np.repeat(np.arange(rows), k)), np.tile(np.arange(1, k + 1, dtype=np.int32), rows)
        return pa.table({"id": id, "neighbor": neighbor, "rank": rank, "distance": found.distance.ravel()})

    return (asked or reference).table.parts.zip(joined.blocks).zip(neighbor_ids).map(rows_of), Searched(data, joined)
