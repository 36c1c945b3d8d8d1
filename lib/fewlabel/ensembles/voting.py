"""`vote` and `stacking`: different learners on the same rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from fewlabel.auto.blend import Blend, likely_power, tempered
from fewlabel.blocks import Array, Dataset, Engine, Rows, side_by_side
from fewlabel.ensembles.members import OfLearners, fitted_together
from fewlabel.ensembles.model import ensemble_fit
from fewlabel.ensembles.rules import Blended, CombiningRule, Majority, Mean, Stacked
from fewlabel.errors import InputError
from fewlabel.learners.base import Fit, Learner, Model, RowModel, Task
from fewlabel.learners.convex_weights import best_convex_weights
from fewlabel.options import option
from fewlabel.validation.out_of_fold import out_of_fold
from fewlabel.validation.questions import Problem
from fewlabel.validation.resampling import KFold

_MEMBERS = "the methods that are combined, each perhaps with options as `svm:cost=10`"
_CLASSIFIERS, _REGRESSORS = ("logistic", "knn", "propagation"), ("lsqr", "knn", "mlp")
_TINY = 1e-300
_NEGLIGIBLE = 1e-3
"""Of the largest weight. A member that weighs less is not worth fitting."""


@dataclass(frozen=True)
class _HeldOut:
    members: list[Array]
    truth: Array
    weight: Array

    def errors(self, members: Sequence[Array]) -> Array:
        """A column for each member, whose squares add up to its Brier score or squared error."""
        aims = self.truth if members[0].ndim == 1 else self.truth[:, None] == np.arange(members[0].shape[1])
        return np.column_stack([((member - aims).T * np.sqrt(self.weight)).ravel() for member in members])


@dataclass(frozen=True, kw_only=True)
class _Committee(OfLearners):
    naming_learners: ClassVar[tuple[str, ...]] = ("members",)

    members: tuple[str, ...] = option(_CLASSIFIERS, _MEMBERS, metavar="A,B")
    member_folds: int = option(5, "the folds that give the members' held-out predictions", at_least=2, at_most=100)

    def _held_out(self, data: Dataset) -> _HeldOut | None:
        problem = Problem.of(data)
        if not problem.known.can_judge(tests := KFold(self.member_folds).tests(problem.known, data.seed)):
            return None
        found, rows = out_of_fold(problem, self.learners("members"), tests), np.concatenate(tests)
        return _HeldOut([each.values for each in found], problem.known.target[rows], problem.known.weight[rows])

    def _fit(self, data: Dataset, rule: CombiningRule, weights: Array | None) -> Fit:
        """The rule has a place only for members whose weight is above 0, and the others are not fitted."""
        learners = self.learners("members")
        used = learners if weights is None else [learners[at] for at in np.flatnonzero(weights)]
        fits = fitted_together(data.engine, [(learner, data) for learner in used])
        named: dict[str, float] = {}
        for name, weight in () if weights is None else zip(self.members, weights / weights.sum(), strict=True):
            named[name] = named.get(name, 0.0) + float(weight)
        return ensemble_fit(data, fits, rule, named)

    def _fit_blended(self, data: Dataset, blend: Blend) -> Fit:
        used = blend.weights > 0
        kept = replace(blend, powers=blend.powers[used], weights=blend.weights[used])
        return self._fit(data, Blended(kept), blend.weights)

    def _fit_evenly(self, data: Dataset) -> Fit:
        fit = self._fit(data, Mean(even := np.ones(len(self.members))), even)
        return replace(fit, notes=(*fit.notes, "Too few labels could be held out, so the members weigh the same."))


@dataclass(frozen=True, kw_only=True)
class VoteClassifier(_Committee):
    """Combines several methods by a vote."""

    task: ClassVar[Task] = "label"

    voting: str = option(
        "mean",
        "the members' `mean`, their `majority` (of numbers, the median), or `weighted` by held-out scores",
        choices=("mean", "majority", "weighted"),
    )
    member_weights: tuple[float, ...] = option((), "for `mean` and `majority`; by default equal", at_least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.member_weights and self.voting == "weighted":
            raise InputError("--voting weighted finds the weights itself. Leave out --member-weights, or use `mean`.")
        if self.member_weights and (len(self.member_weights) != len(self.members) or not any(self.member_weights)):
            raise InputError(f"--member-weights needs a number for each of {', '.join(self.members)}, not all 0.")

    def fit(self, data: Dataset) -> Fit:
        if self.voting != "weighted":
            weights = np.array(self.member_weights or [1.0] * len(self.members))
            return self._fit(data, (Mean if self.voting == "mean" else Majority)(weights[weights > 0]), weights)
        if (held := self._held_out(data)) is None:
            return self._fit_evenly(data)
        if data.classes:
            return self._fit_blended(data, Blend.fitted(held.members, held.truth))
        losses = np.square(held.errors(held.members)).sum(axis=0) + _TINY
        weights = losses.min() / losses
        return self._fit(data, Mean(weights[weights > 0]), weights)


@dataclass(frozen=True, kw_only=True)
class VoteRegressor(VoteClassifier):
    """Combines several methods by their mean or median."""

    task: ClassVar[Task] = "regress"

    members: tuple[str, ...] = option(_REGRESSORS, _MEMBERS, metavar="A,B")


@dataclass(frozen=True, kw_only=True)
class StackingClassifier(_Committee):
    """Learns how to combine several methods from their out-of-fold predictions."""

    task: ClassVar[Task] = "label"
    naming_learners: ClassVar[tuple[str, ...]] = ("members", "combiner")

    combiner: str | None = option(
        None, "the method that learns from those predictions; by default the best weighted mean", metavar="METHOD"
    )

    def fit(self, data: Dataset) -> Fit:
        if (held := self._held_out(data)) is None:
            return self._fit_evenly(data)
        # A class whose only label is never held out would be unknown to a combiner.
        is_whole = not data.classes or len(np.unique(held.truth)) == np.count_nonzero(data.class_counts)
        if self.combiner and is_whole:
            return self._fit(data, _stacked(self.learners("combiner")[0], held, data), None)
        fit = self._fit_best_mean(data, held)
        note = "Some class has a single label, so the best weighted mean stands in for --combiner."
        return replace(fit, notes=(*fit.notes, note)) if self.combiner else fit

    def _fit_best_mean(self, data: Dataset, held: _HeldOut) -> Fit:
        if not data.classes:
            weights = best_convex_weights(held.errors(held.members), _NEGLIGIBLE)
            return self._fit(data, Mean(weights[weights > 0]), weights)
        powers = np.array([likely_power(member, held.truth) for member in held.members])
        errors = held.errors(list(map(tempered, held.members, powers)))
        blend = Blend(powers, best_convex_weights(errors, _NEGLIGIBLE))
        return self._fit_blended(data, replace(blend, power=likely_power(blend.mean(held.members), held.truth)))


@dataclass(frozen=True, kw_only=True)
class StackingRegressor(StackingClassifier):
    """Learns how to combine several methods from their out-of-fold predictions."""

    task: ClassVar[Task] = "regress"

    members: tuple[str, ...] = option(_REGRESSORS, _MEMBERS, metavar="A,B")


def _stacked(combiner: Learner, held: _HeldOut, data: Dataset) -> CombiningRule:
    features = np.column_stack(held.members)
    shift = features.mean(axis=0)
    scale = float((features - shift).std()) or 1.0
    rows = Rows(np.arange(len(features)), (features - shift) / scale, held.truth, held.weight)
    work = partial(_combiner_model, combiner, rows, data.classes, data.seed)
    (model,) = side_by_side(data.engine, "fit the combiner", [work])
    if not isinstance(model, RowModel):
        raise InputError("--combiner names a method that predicts by a join. Use another, such as logistic or lsqr.")
    return Stacked(model, shift, scale)


def _combiner_model(combiner: Learner, rows: Rows, classes: tuple[str, ...], seed: int, engine: Engine) -> Model:
    data = Dataset.from_arrays(engine, rows.features, rows.target, rows.weight, seed=seed)
    counts = tuple(np.bincount(rows.target, minlength=len(classes)).tolist()) if classes else ()
    return combiner.fit(replace(data, classes=classes, class_counts=counts)).model
