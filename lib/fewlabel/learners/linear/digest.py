"""One job that condenses the rows into what preconditions the solver now and what `update` continues from later."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from fewlabel.blocks import Array, Blocks, Dataset
from fewlabel.errors import InputError
from fewlabel.learners.linear.equations import Equations
from fewlabel.learners.linear.moments import ColumnMoments
from fewlabel.learners.linear.triangle import Triangle
from fewlabel.storable import storable

Scatter = TypeVar("Scatter", Triangle, ColumnMoments)

_ROWS_PER_TRIANGLE_COLUMN = 4
"""A mapper takes enough blocks that merging its triangle costs little beside making it."""


@storable("least-squares-digest")
@dataclass(frozen=True)
class Digest(Generic[Scatter]):
    rows: int
    scatter: Scatter
    presence: Array
    """The rows in which each feature is not zero, then all rows, counted by their freshness.

    Without a half-life nothing fades, so every row counts for every feature.
    """

    def including(self, equations: Equations) -> "Digest[Scatter]":
        if not len(equations):
            return self
        presence = np.full(len(self.presence), float(len(equations)))
        if equations.freshness is not None:
            presence = np.append(equations.freshness @ (equations.features != 0), equations.freshness.sum())
        with np.errstate(over="ignore", invalid="ignore"):
            scatter = self.scatter.including(equations)
            if not np.isfinite(np.square(scatter.spread) + scatter.weight * np.square(scatter.mean)).all():
                raise InputError(
                    "A feature or the target holds numbers too large to square, from about 1e150. Give it larger units."
                )
        return Digest(self.rows + len(equations), scatter, self.presence + presence)

    def merge(self, other: "Digest[Scatter]") -> "Digest[Scatter]":
        return Digest(self.rows + other.rows, self.scatter.merge(other.scatter), self.presence + other.presence)

    def decayed(self, share: float) -> "Digest[Scatter]":
        """As if every weight had been multiplied by `share`."""
        return Digest(self.rows, self.scatter.decayed(share), self.presence * share)


def digest_of(data: Dataset, equations: Blocks[Equations], kind: type[Scatter]) -> Digest[Scatter]:
    width, keys, open_block = data.width, equations.keys, equations.open
    name, together = "measure the columns", 1
    if kind is Triangle:
        name = "factor the rows"
        together = max(1, _ROWS_PER_TRIANGLE_COLUMN * width * len(keys) // max(data.labeled_rows, 1))

    def condense(blocks: Iterable[Equations]) -> Digest[Scatter]:
        digest = Digest(0, kind.empty(width), np.zeros(width + 1))
        for block in blocks:
            digest = digest.including(block)
        return digest

    groups = Blocks(data.engine, range(0, len(keys), together), lambda at: map(open_block, keys[at : at + together]))
    return groups.aggregate(name, condense, Digest.merge)
