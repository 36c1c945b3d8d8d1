"""S3VM's shuffle: mappers deal unlabelled rows to runs in random orders, and each reducer does one run of SGD."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter, or_

import numpy as np
from scipy import sparse

from fewlabel.blocks import UNLABELED, Array, Blocks, Dataset, Rows, grouped
from fewlabel.blocks.randomness import generator, uniform
from fewlabel.learners.margin.examples import affordable_rows
from fewlabel.learners.margin.sgd import hinge_steps

ROWS_PER_RUN = 8000
_ROWS_PER_STAGE = 2000
_VISITS = 16_000
"""To unlabelled rows, in one run. As many go to labelled rows."""
_FIRST_STEP = 0.5
_FIRST_PRESSURE = 1e-3
_PRESSURE_RISES_FOR = 0.6
_FIRST_SOFTNESS = 1.0
_SOFT_FOR = 0.9

Message = tuple[int, Rows]


@dataclass(frozen=True)
class Dealer:
    """Which unlabelled rows each run gets, and in what order. Neither depends on the blocks or the engine."""

    seed: int
    runs: int
    unlabeled_rows: int
    rows_per_run: int

    @staticmethod
    def for_data(data: Dataset, runs: int, added_width: int) -> "Dealer":
        """Wide rows are dealt more sparingly, which bounds the bytes that are shuffled too."""
        rows_per_run = max(affordable_rows(data, 4 * ROWS_PER_RUN, added_width) // 4, _ROWS_PER_STAGE)
        return Dealer(data.seed, runs, data.rows - data.labeled_rows, rows_per_run)

    @property
    def stages(self) -> int:
        """A run's rows arrive in this many lots, and its reducer holds one lot at a time."""
        return -(-min(self.rows_per_run, self.unlabeled_rows) // _ROWS_PER_STAGE)

    def send(self, rows: Rows) -> Iterator[tuple[int, int, Message]]:
        """(run, stage, message). The shuffle's sort puts the stages in order."""
        share = min(1.0, self.rows_per_run / self.unlabeled_rows)
        luck = uniform(rows.address, self.seed, "deal")
        for run in range(self.runs):
            # Runs take successive arcs of the circle of luck, so together they see as many rows as they can.
            first = run * share % 1
            dealt = np.flatnonzero((luck >= first) & (luck < first + share) | (luck < first + share - 1))
            for stage, at in grouped((self._places(rows.address[dealt], run) * self.stages).astype(np.int64)):
                yield run, stage, (stage, rows.take(dealt[at]))

    def wanted(self, rows: Rows) -> Rows:
        """The rows that go to any run."""
        luck = uniform(rows.address, self.seed, "deal")
        return rows.take(~rows.labeled & (luck < self.runs * self.rows_per_run / self.unlabeled_rows))

    def lots(self, run: int, messages: Iterator[Message]) -> Iterator[tuple[int, Rows]]:
        """Each stage's rows as they arrive, in the order of their hashes."""
        for stage, parts in groupby(messages, itemgetter(0)):
            rows = Rows.concatenate(part for _, part in parts)
            yield stage, rows.take(np.lexsort((rows.address, self._places(rows.address, run))))

    def _places(self, address: Array, run: int) -> Array:
        return uniform(address, self.seed, "order", run)


@dataclass(frozen=True, kw_only=True)
class Runs:
    """Each minimises ridge |w|² / 2 + mean hinge(y f) + pressure * mean hinge(|f|), on standardised features."""

    dealer: Dealer
    center: Array
    scales: Array
    intercept: Array
    ridge: float
    pressure: float
    row_length: float
    """Squared, of an average standardised row."""

    def parameters(self, blocks: Blocks[Rows], labeled: Rows, folds: Array, full_runs: int) -> Array:
        """One job: runs by outputs by parameters. To run `full_runs` + f, the rows of fold f are unlabelled."""
        shared = blocks.engine.share((self, self._standardized(labeled), folds))

        def send(rows: Rows) -> Iterator[tuple[int, int, Message]]:
            runs = shared.value[0]
            return runs.dealer.send(runs._standardized(runs.dealer.wanted(rows)))

        def receive(run: int, messages: Iterator[Message]) -> tuple[None, dict[int, Array]]:
            runs, known, fold_of = shared.value
            hidden = (fold_of == run - full_runs) & (run >= full_runs)
            return None, {run: runs._descend(run, known.take(~hidden), known.take(hidden), messages)}

        nothing, found = blocks.shuffle_and_aggregate("run SGD", send, receive, or_, range(self.dealer.runs))
        nothing.release()
        shared.release()
        return np.stack([found[run] for run in range(self.dealer.runs)])

    def _standardized(self, rows: Rows) -> Rows:
        if not sparse.issparse(rows.features):
            # Once centred and scaled, a row loses nothing in float32 that a noisy step could use.
            return replace(rows, features=((rows.features - self.center) / self.scales).astype(np.float32))
        features = rows.features.astype(np.float64)
        features.data /= self.scales[features.indices]
        return replace(rows, features=features)

    def _descend(self, run: int, labeled: Rows, hidden: Rows, messages: Iterator[Message]) -> Array:
        random, stages = generator(self.dealer.seed, "run", run), self.dealer.stages
        center = self.center / self.scales if sparse.issparse(labeled.features) else np.zeros(len(self.center))
        slopes, count = np.zeros((len(self.intercept), len(center))), _VISITS // stages
        chances = labeled.weights / labeled.weights.sum()
        for stage, lot in self.dealer.lots(run, messages):
            if len(guests := hidden.take(slice(stage, None, stages))):
                lot = Rows.concatenate([lot, replace(guests, target=np.full(len(guests), UNLABELED, np.int32))])
            replayed, turns = np.unique(_in_proportion(chances, count, random), return_inverse=True)
            rows = Rows.concatenate([labeled.take(replayed), lot])
            visits = np.column_stack([turns, len(replayed) + _sweeps(len(lot), count, random)])
            weight = lot.weights[visits[:, 1] - len(replayed)] / (lot.weights.mean() or 1)
            schedule = self._schedule((stage + np.arange(count) / count) / stages, weight)
            slopes = hinge_steps(slopes, self.intercept, center, rows.features, rows.target, visits.ravel(), schedule)
        return np.column_stack([slopes / self.scales, self.intercept])

    def _schedule(self, progress: Array, weight: Array) -> Array:
        """For a labelled and an unlabelled visit in turn. Steps shrink, while C* rises and its hinge gets its corner.

        With a sharp corner from the start, each unlabelled row would hold itself on the side where it first fell.
        """
        steps = min(_FIRST_STEP / self.row_length, 0.5 / self.ridge) * (1 - progress) ** 2
        pressure = self.pressure * _FIRST_PRESSURE ** np.maximum(1 - progress / _PRESSURE_RISES_FOR, 0)
        softness = _FIRST_SOFTNESS * np.maximum(1 - progress / _SOFT_FOR, 0)
        decays = 1 - steps * self.ridge / 2
        return np.column_stack([decays, steps, 0 * steps, decays, steps * pressure * weight, softness]).reshape(-1, 3)


def _sweeps(rows: int, count: int, random: np.random.Generator) -> Array:
    """`count` positions: the rows as they came, then again and again in fresh orders."""
    again = random.permuted(np.tile(np.arange(rows), (count // rows, 1)), axis=1)
    return np.concatenate([np.arange(rows), again.ravel()])[:count]


def _in_proportion(chances: Array, count: int, random: np.random.Generator) -> Array:
    """`count` positions in random order, each as often as its chance says, give or take one."""
    marks = (random.permutation(count) + random.random()) / count
    positions: Array = np.minimum(np.searchsorted(np.cumsum(chances), marks), len(chances) - 1)
    return positions
