"""Expectation-maximisation for every mixture: one job a step, shared by all runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fewlabel.blocks import Blocks, Dataset, Rows
from fewlabel.blocks.threads import single_threaded_blas
from fewlabel.learners.base import kept_share
from fewlabel.learners.mixture.mixture import Design, Evidence, Mixture, faded, merged
from fewlabel.learners.steps import Steps
from fewlabel.storable import storable

MAX_ITER_HELP = "most EM steps, each one job"
TOL_HELP = "stop when a step raises the mean log-likelihood of a row by at most this"
VARIANCE_FLOOR_HELP = "least variance in any direction, as a share of the usual variance within a cluster"
HALF_LIFE_HELP = "in an update, earlier rows lose half their weight with every so many new rows; by default none"


@storable("em-run")
@dataclass(frozen=True)
class Run:
    """A mixture, with the evidence from which it was estimated."""

    mixture: Mixture
    evidence: Evidence
    objectives: tuple[float, ...] = ()
    """As each step found it."""

    @staticmethod
    def start(design: Design, evidence: Evidence) -> "Run":
        return Run(design.most_likely(evidence), evidence)

    @property
    def objective(self) -> float:
        return self.objectives[-1]

    @property
    def gain(self) -> float:
        return abs(self.objectives[-1] - self.objectives[-2]) if len(self.objectives) > 1 else np.inf

    def after(self, found: Evidence, memory: float = 0.0) -> "Run":
        """The M step on new evidence, and on `memory` times the old. A component that got no rows stays in place."""
        evidence = merged(faded(self.evidence, memory), found)
        objectives = (*self.objectives, self.mixture.objective(found))
        return Run(self.mixture.design.most_likely(evidence), evidence, objectives)


def expectations(blocks: Blocks[Rows], mixtures: Sequence[Mixture]) -> list[Evidence]:
    """One job: the E step of several mixtures."""
    shared = blocks.engine.share(list(mixtures))
    found = blocks.aggregate(
        "EM step",
        lambda rows: [mixture.expect(rows) for mixture in shared.value],
        lambda a, b: list(map(merged, a, b)),
    )
    shared.release()
    return found


def maximize(
    blocks: Blocks[Rows], starts: Sequence[Run], max_iter: int, tol: float, *, rivals: Sequence[int] | None = None
) -> tuple[list[Run], Steps]:
    """Improve all runs in the same passes, each until it gains at most `tol`.

    Runs with equal numbers in `rivals` are restarts of one model. Such a run also stops once its pace, kept up for all
    the remaining steps, would leave it behind the best of them.
    """
    runs, active = list(starts), list(range(len(starts)))
    groups = np.arange(len(runs)) if rivals is None else np.asarray(rivals)
    steps = Steps(blocks.engine, max_iter, tol)
    for _ in steps:
        evidence = expectations(blocks, [runs[n].mixture for n in active])
        with single_threaded_blas():  # the matrices are too small to repay threads
            for number, found in zip(active, evidence, strict=True):
                runs[number] = runs[number].after(found)
        objectives = np.array([run.objective for run in runs])
        behind = [objectives[groups == group].max() - own for group, own in zip(groups, objectives, strict=True)]
        left = max(max_iter - steps.taken, 1)
        contenders = [n for n in active if runs[n].gain * left >= behind[n]]
        steps.report(max((runs[n].gain for n in contenders), default=0.0))
        active = [n for n in contenders if runs[n].gain > tol]
    return runs, steps


def continued(run: Run, data: Dataset, half_life: float | None) -> Run:
    """Stepwise EM (Cappé and Moulines), in one job: the new rows' statistics join the faded earlier ones."""
    (found,) = expectations(data.blocks, [run.mixture])
    # Never quite 0, so that a component which the new rows miss keeps its shape.
    memory = max(kept_share(half_life, data.rows), 1e-30)
    return replace(run.after(found, memory), objectives=())
