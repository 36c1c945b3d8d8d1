"""What a join returns."""

from dataclasses import dataclass

from fewlabel.blocks import Array, Blocks


@dataclass(frozen=True)
class Neighbors:
    """The nearest rows for one block of queries, nearest first, with ties going to the smaller address."""

    address: Array
    """The queries' own addresses."""
    neighbor: Array
    """Queries by neighbours, int64 addresses: k of them, or as many as there are."""
    distance: Array
    """The same shape, float64: Euclidean, 1 - cosine, or minus the dot product."""


@dataclass(frozen=True)
class Joined:
    blocks: Blocks[Neighbors]
    """Kept, with the keys and the row order of the queries' blocks."""
    method: str
    """The method that ran, which is never `auto`."""
    recall: float | None = None
    """The share of true neighbours that a sample of queries got; None when the answer is exact."""
