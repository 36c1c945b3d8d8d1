"""Expectation-maximisation (Dempster, Laird and Rubin, 1977) for every mixture, at one job a step."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from fewlabel.blocks import Blocks, Dataset, Rows
from fewlabel.learners.base import kept_share
from fewlabel.learners.mixture.expectations import Expectation, Expectations, decayed, merged
from fewlabel.learners.mixture.mixture import LEAST_WEIGHT, Mixture, Specification
from fewlabel.learners.steps import Steps
from fewlabel.storable import storable

MAX_ITER_HELP = "most EM steps, each one job"
TOL_HELP = "stop when a step raises the mean log-likelihood of a row by at most this"
VARIANCE_FLOOR_HELP = "least variance in any direction, as a share of the usual variance within a cluster"
HALF_LIFE_HELP = "in an update, earlier rows lose half their weight with every so many new rows; by default none"


@storable("em-run")
@dataclass(frozen=True)
class State:
    """Where a run of EM stands: a mixture, and the expectations from which it was estimated."""

    mixture: Mixture
    evidence: Expectations
    objectives: tuple[float, ...] = ()
    """As each E step found it."""

    @property
    def objective(self) -> float:
        return self.objectives[-1]

    @property
    def gain(self) -> float:
        return abs(self.objectives[-1] - self.objectives[-2]) if len(self.objectives) > 1 else np.inf


def fit(blocks: Blocks[Rows], state: State, max_iter: int, tol: float) -> tuple[State, Steps]:
    """It has converged once a step gains at most `tol`."""
    steps = Steps(blocks.engine, max_iter, tol)
    for _ in steps:
        (expected,) = e_step_job(blocks, [state.mixture])
        state = m_step(state, expected)
        steps.report(state.gain)
    return state, steps


def e_step(mixture: Mixture, rows: Rows) -> Expectations:
    """Share one block's rows out among the components, and sum each component's sufficient statistics."""

    def expect(rows: Rows, are_labeled: bool) -> Expectation:
        responsibilities, log_density = mixture.responsibilities(rows.features, rows.target if are_labeled else None)
        if rows.weight is not None:
            responsibilities *= rows.weight
            log_density *= rows.weight
        return Expectation(mixture.design.family.statistics(rows.features, responsibilities), float(log_density.sum()))

    return {
        kind: reduce(Expectation.merge, (expect(own.take(at), kind == "labeled") for at in mixture.slabs(own.features)))
        for kind, own in mixture.design.by_kind(rows).items()
    }


def m_step(state: State, expected: Expectations, memory: float = 0.0) -> State:
    """The most likely mixture given `expected`, and `memory` times the earlier expectations."""
    # Even at no weight, the earlier ones keep in place a component that got no rows.
    evidence = merged(decayed(state.evidence, memory), expected)
    objective = state.mixture.objective(expected)
    return State(most_likely(state.mixture.design, evidence), evidence, (*state.objectives, objective))


def most_likely(design: Specification, expected: Expectations) -> Mixture:
    """Each component's weight is its share of the rows, and its family estimates it from its statistics."""
    statistics = design.weighed(expected).statistics
    weights = np.ones(len(statistics.mass)) if design.family.is_hard else np.maximum(statistics.mass, LEAST_WEIGHT)
    if design.owners is not None and design.class_shares is not None:
        weights = weights * design.class_shares[design.owners] / np.bincount(design.owners, weights)[design.owners]
    return Mixture(design, np.maximum(weights / weights.sum(), LEAST_WEIGHT), design.family.most_likely(statistics))


def e_step_job(blocks: Blocks[Rows], mixtures: Sequence[Mixture]) -> list[Expectations]:
    """The E step of each mixture on all rows, in one pass."""
    shared = blocks.engine.share(list(mixtures))
    expected = blocks.aggregate(
        "EM step",
        lambda rows: [e_step(mixture, rows) for mixture in shared.value],
        lambda a, b: list(map(merged, a, b)),
    )
    shared.release()
    return expected


def start(design: Specification, expected: Expectations) -> State:
    """From the statistics of a first partition of some rows."""
    return State(most_likely(design, expected), expected)


def update(state: State, data: Dataset, half_life: float | None) -> State:
    """Stepwise EM (Cappé and Moulines), in one job: the new rows' statistics join the decayed earlier ones."""
    (expected,) = e_step_job(data.blocks, [state.mixture])
    # Never quite 0, so that a component which the new rows miss keeps its shape.
    memory = max(kept_share(half_life, data.rows), 1e-30)
    return replace(m_step(state, expected, memory), objectives=())
