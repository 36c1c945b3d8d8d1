"""What the mixtures share whose components are pinned to classes."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from fewlabel.blocks import Array, Dataset, Rows
from fewlabel.learners.base import Learner
from fewlabel.learners.mixture import em
from fewlabel.learners.mixture.expectations import Expectation, Expectations, Statistics
from fewlabel.learners.mixture.held_out import LEFT_OUT
from fewlabel.learners.mixture.mixture import Family, Specification
from fewlabel.learners.shares import CLASS_SHARES_HELP, stated_shares
from fewlabel.options import option


@dataclass(frozen=True, kw_only=True)
class PinnedLearner(Learner):
    chooses_weight: ClassVar[bool] = True
    """A blend scores its members itself, and needs those that rely on the unlabelled rows to do so."""

    unlabeled_weight: float | None = option(
        None,
        "what an unlabelled row weighs beside a labelled one; 0 ignores them. By default held-out labels choose",
        at_least=0,
    )
    class_shares: tuple[str, ...] = option((), CLASS_SHARES_HELP)
    max_iter: int = option(100, em.MAX_ITER_HELP, at_least=1)
    tol: float = option(1e-3, em.TOL_HELP, at_least=0)
    half_life: float | None = option(None, em.HALF_LIFE_HELP, above=0, metavar="ROWS")

    def design(self, family: Family, owners: Array, data: Dataset) -> Specification:
        return Specification(family, owners, self.unlabeled_weight, stated_shares(self.class_shares, data.classes))

    @property
    def is_weight_open(self) -> bool:
        return self.chooses_weight and self.unlabeled_weight is None

    def weight_notes(self, run: em.State, data: Dataset) -> tuple[str, ...]:
        is_left_out = self.is_weight_open and run.mixture.design.unlabeled_weight == 0
        return (LEFT_OUT,) if is_left_out and data.labeled_rows < data.rows else ()

    def details(self, run: em.State) -> dict[str, Any]:
        weight = run.mixture.design.weight_of_unlabeled(run.evidence)
        return {"objective": list(run.objectives), "unlabeled_weight": weight}

    def new_classes(self, run: em.State, data: Dataset) -> Array:
        """Those that have labelled rows in `data`, and no component yet."""
        return np.setdiff1d(np.flatnonzero(data.class_counts), np.asarray(run.mixture.design.owners))

    def continued(self, run: em.State, data: Dataset) -> em.State:
        old = run.mixture.design
        design = self.design(old.family, np.asarray(old.owners), data)
        if self.unlabeled_weight is None:
            design = replace(design, unlabeled_weight=old.unlabeled_weight, unlabeled_per_label=old.unlabeled_per_label)
        return em.update(replace(run, mixture=replace(run.mixture, design=design)), data, self.half_life)


def for_sample(design: Specification, sample: Rows, data: Dataset) -> Specification:
    """With the unlabelled rows of a sample weighing as much beside its labelled ones as in all of `data`, up to 1."""
    if design.unlabeled_weight is not None or sample.labeled.all():
        return design
    labeled, unlabeled = data.labeled_rows, data.rows - data.labeled_rows
    per_label = design.weight_among(labeled, unlabeled) * unlabeled / labeled
    return replace(design, unlabeled_weight=min(1.0, per_label * sample.labeled.sum() / (~sample.labeled).sum()))


def with_components(run: em.State, statistics: Statistics, owners: Array) -> em.State:
    """A run with further components, placed by some labelled rows that the next E step will count."""

    def evidence(weight: float) -> Expectations:
        return {
            kind: Expectation(part.statistics.followed_by(statistics.decayed(weight if kind == "labeled" else 0)))
            for kind, part in run.evidence.items()
        }

    old = run.mixture.design
    design = replace(old, owners=np.concatenate([np.asarray(old.owners), owners]), class_shares=None)
    return em.State(em.most_likely(design, evidence(1)), evidence(0))
