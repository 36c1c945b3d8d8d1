"""The join's options, and the choice of a method."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fewlabel.blocks import Dataset, Rows
from fewlabel.neighbors.found import Joined, Neighbors
from fewlabel.neighbors.in_task import nearest
from fewlabel.options import Options, option


@dataclass(frozen=True, kw_only=True)
class Search(Options):
    """Finds the nearest rows for every query."""

    k: int = option(10, "how many neighbours each row gets", at_least=1)
    method: str = option("auto", "how to search", choices=("auto", "exact", "lsh", "cells", "spatial"))
    metric: str = option("euclidean", "what counts as near", choices=("euclidean", "cosine", "dot"))
    recall: float = option(
        0.95, "the share of true neighbours that an approximate method must find", above=0, at_most=1
    )

    def join(self, reference: Dataset, queries: Dataset | None = None) -> Joined:
        """Without `queries`, every reference row is a query, and is not its own neighbour."""
        blocks, own = reference.blocks, queries is None
        asking = (queries or reference).blocks

        def receive(key: int, messages: Iterator[None]) -> Neighbors:
            rows, among = asking.open(key), Rows.concatenate(map(blocks.open, blocks.keys))
            positions, distance = nearest(rows.features, among.features, self.k + own, self.metric)
            neighbor = among.address[positions]
            if own:
                others = np.argsort(neighbor == rows.address[:, None], axis=1, kind="stable")[:, :-1]
                neighbor, distance = (np.take_along_axis(part, others, 1) for part in (neighbor, distance))
            return Neighbors(rows.address, neighbor, distance)

        return Joined(asking.shuffle("find neighbours", lambda rows: (), receive, asking.keys), "exact")
