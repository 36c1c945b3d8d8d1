"""Models that predict a row from the values of its nearest reference rows: class probabilities, or a number."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from fewlabel.blocks import UNLABELED, Array, Blocks, Dataset, Matrix, Rows, Units, grouped, home_blocks, stacked
from fewlabel.errors import InputError
from fewlabel.knn_join import Joined, Neighbors, Search, nearest
from fewlabel.learners.base import Model, Prediction, RowModel
from fewlabel.learners.graph.correction import normalized
from fewlabel.learners.graph.edges import closeness
from fewlabel.storable import storable

_PRODUCTS_WORTH_A_JOIN = 1e12
"""Up to this many multiplications, comparing each query with each held row beats an approximate join."""


@storable("voters")
@dataclass(frozen=True)
class Voters:
    """Reference rows."""

    features: Matrix
    values: Array
    """Rows by classes, or for regression one column."""
    weight: Array

    def take(self, which: Array) -> "Voters":
        return Voters(self.features[which], self.values[which], self.weight[which])

    @staticmethod
    def concatenate(parts: Sequence["Voters"]) -> "Voters":
        values, weight = np.concatenate([p.values for p in parts]), np.concatenate([p.weight for p in parts])
        return Voters(stacked([part.features for part in parts]), values, weight)


@storable("vote_rule")
@dataclass(frozen=True)
class Rule:
    """How neighbours are found, and what each one's vote weighs."""

    k: int
    metric: str
    search: str
    recall: float
    weights: str
    """`uniform`, `distance` (its inverse) or `closeness` (as the graph's edges)."""
    regression: bool = False

    def join(self, reference: Dataset, queries: Dataset | None = None) -> Joined:
        return Search(k=self.k, method=self.search, metric=self.metric, recall=self.recall).join(reference, queries)

    def tally(self, position: Array, distance: Array, values: Array, weight: Array) -> Prediction:
        """`position` gives each row's neighbours among `values` and `weight`."""
        votes = normalized(self._nearness(distance) * weight[position])
        count, k = votes.shape
        ballot = sparse.csr_array((votes.ravel(), position.ravel(), k * np.arange(count + 1)), (count, len(values)))
        mean = ballot @ values
        return Prediction(mean[:, 0] if self.regression else normalized(mean))

    def _nearness(self, distance: Array) -> Array:
        if self.weights == "uniform":
            # Too slight to outweigh a vote, but a tie goes to the class with the nearer rows.
            return np.ones(distance.shape) - (0 if self.regression else 1e-9 * np.arange(distance.shape[1]) / self.k)
        if self.weights == "distance":
            # Relative to the nearest, so that it cannot overflow. Rows at distance 0 alone decide.
            return np.divide(distance[:, :1], distance, out=np.ones(distance.shape), where=distance > 0)
        # A reference row is predicted as it was fitted.
        return np.where(distance[:, :1] > 0, closeness(distance, self.metric), distance <= 0)

    def describe(self, reference_rows: int) -> dict[str, Any]:
        return {"k": self.k, "metric": self.metric, "weights": self.weights, "reference_rows": reference_rows}


def search_details(joined: Joined) -> dict[str, Any]:
    """For the report."""
    return {"search": joined.method} | ({} if joined.recall is None else {"recall": joined.recall})


def _as_rows(voters: Voters, start: int) -> Rows:
    count = len(voters.weight)
    return Rows(start + np.arange(count), voters.features, np.full(count, UNLABELED, np.int32))


@storable("held_vote")
@dataclass(frozen=True)
class HeldVote(RowModel):
    """Reference rows that every task can hold."""

    rule: Rule
    voters: Voters

    def predict_rows(self, features: Matrix) -> Prediction:
        position, distance = nearest(features, self.voters.features, self.rule.k, self.rule.metric)
        return self.rule.tally(position, distance, self.voters.values, self.voters.weight)

    def predict(self, data: Dataset) -> Blocks[Prediction]:
        rule, count = self.rule, len(self.voters.weight)
        small = count < 10_000 or count * data.rows * data.row_bytes / 4 <= _PRODUCTS_WORTH_A_JOIN
        if rule.search == "exact" or (rule.search == "auto" and small):
            return super().predict(data)
        reference = Dataset.from_arrays(data.engine, self.voters.features, seed=data.seed)
        found = rule.join(reference, data).blocks
        reference.blocks.release()
        votes = data.engine.share((self.voters.values, self.voters.weight))
        return found.map(lambda near: rule.tally(near.neighbor, near.distance, *votes.value))

    def describe(self, names: Sequence[str], units: Units) -> dict[str, Any]:
        return self.rule.describe(len(self.voters.weight))


@storable("joined_vote")
@dataclass(frozen=True)
class JoinedVote(Model):
    """Reference rows in blocks, which new rows meet in a join."""

    rule: Rule
    voters: Blocks[Voters]
    counts: Array
    """The rows in each block."""
    nonzeros: int | None
    dtype: str

    def predict(self, data: Dataset) -> Blocks[Prediction]:
        """After the join, one job asks the neighbours' blocks for their values, and one answers."""
        rule, voters, starts = self.rule, self.voters.on(data.engine), np.cumsum(self.counts) - self.counts
        reference = Dataset(
            blocks=voters.keyed().map(lambda block: _as_rows(block[1], int(starts[block[0]]))),
            starts=starts,
            rows=int(self.counts.sum()),
            width=data.width,
            dtype=np.dtype(self.dtype),
            nonzeros=self.nonzeros,
            units=data.units,
            seed=data.seed,
        )
        found = rule.join(reference, data).blocks

        def ask(block: tuple[int, Neighbors]) -> Iterator[tuple[int, int, tuple[int, Array]]]:
            # A block without rows asks for nothing, to learn the shape of the values.
            wanted = np.unique(block[1].neighbor)
            groups = grouped(home_blocks(starts, wanted)) if len(wanted) else [(0, wanted)]
            return ((key, 0, (block[0], wanted[at] - starts[key])) for key, at in groups)

        def answer(block: tuple[int, list[tuple[int, Array]]]) -> Iterator[tuple[int, int, tuple[Array, Array]]]:
            own = voters.open(block[0])
            return ((asker, 0, (own.values[at], own.weight[at])) for asker, at in block[1])

        def tally(key: int, answers: Iterator[tuple[Array, Array]]) -> Prediction:
            near = found.open(key)
            position = np.unique(near.neighbor, return_inverse=True)[1].reshape(near.neighbor.shape)
            return rule.tally(position, near.distance, *map(np.concatenate, zip(*answers, strict=True)))

        asked = found.keyed().shuffle("ask the neighbours", ask, lambda key, questions: list(questions))
        predictions = asked.keyed().shuffle("count the votes", answer, tally)
        asked.release()
        found.release()
        return predictions

    def describe(self, names: Sequence[str], units: Units) -> dict[str, Any]:
        return self.rule.describe(int(self.counts.sum()))


@storable("given_graph")
@dataclass(frozen=True)
class GivenGraph(Model):
    """What is left of propagation over the user's own edges, which say nothing of other rows."""

    nodes: int

    def predict(self, data: Dataset) -> Blocks[Prediction]:
        raise InputError(
            "This model was fitted with --edges, so it has no features by which to place new rows. "
            "Add the rows and their edges to the input, and run `label --edges` again."
        )

    def describe(self, names: Sequence[str], units: Units) -> dict[str, Any]:
        return {"nodes": self.nodes}
