"""The semi-supervised SVM: a boundary that agrees with the labels and passes where unlabelled rows are few."""

import operator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fewlabel.blocks import Array, Dataset, Rows
from fewlabel.learners.base import Fit, kept_share
from fewlabel.learners.folds import stratified_folds
from fewlabel.learners.margin.balance import estimated_shares, mean_scores
from fewlabel.learners.margin.calibration import Calibration, stretch
from fewlabel.learners.margin.classifiers import SVM
from fewlabel.learners.margin.classmeans import ClassMeans
from fewlabel.learners.margin.design import Design
from fewlabel.learners.margin.examples import SAMPLE_ROWS, Examples, affordable_rows, reweighted
from fewlabel.learners.margin.fourier import Fourier
from fewlabel.learners.margin.losses import Hinge, softmax
from fewlabel.learners.margin.models import LinearClassifier
from fewlabel.learners.margin.objective import Objective
from fewlabel.learners.margin.runs import Dealer, Runs
from fewlabel.learners.margin.search import Descent
from fewlabel.learners.margin.spread import Spread, weighted_sum
from fewlabel.learners.shares import CLASS_SHARES_HELP, stated_shares
from fewlabel.options import option

_FEWEST_UNLABELED = 30
"""The balance of fewer rows than this says more about chance than about the classes."""
_CALIBRATION_RUNS = 3
_POLISH_ROUNDING = 0.25
_POLISH_JOBS = 10
_PRESSURE = 2.0
_CLEARLY = 1.645
"""In standard errors: one-sided, at 5%."""


@dataclass(frozen=True, kw_only=True)
class S3VM(SVM):
    """A support vector machine whose boundary also avoids the unlabelled rows."""

    unlabeled_cost: float | None = option(
        None,
        "C*: with the value of --cost, unlabelled rows weigh as much in all as labelled ones (default: twice that)",
        at_least=0,
    )
    runs: int = option(16, "runs of SGD, each in its own random order; the best is kept", at_least=1, at_most=1024)
    class_shares: tuple[str, ...] = option((), CLASS_SHARES_HELP + " (default: estimated)")
    tol: float = option(1e-4, "stop when the gain in sight is this share of the objective", at_least=0)

    def _fit(self, data: Dataset) -> Fit:
        if self.unlabeled_cost == 0 or np.count_nonzero(data.class_counts) < 2:
            return super()._fit(data)
        stated = stated_shares(self.class_shares, data.classes)
        most = affordable_rows(data, 2 * SAMPLE_ROWS, self.fourier_features) // 2
        sample = data.sample("gather a sample", labeled=most, unlabeled=most)
        weighty = sample.labeled[sample.weights > 0]
        if (~weighty).sum() < _FEWEST_UNLABELED or not weighty.any():
            note = f"Fewer than {_FEWEST_UNLABELED} rows are unlabelled, so this is the plain SVM."
            return replace(super()._fit(data), notes=(note,))
        everything = Examples(sample, None if len(sample) == data.rows else data.blocks)
        fourier = self._fourier(sample, data.seed)
        return self._fit_all(everything.map(fourier.rows) if fourier else everything, stated, fourier, data)

    def _fit_all(self, everything: Examples, stated: Array | None, fourier: Fourier | None, data: Dataset) -> Fit:
        sample, classes = everything.sample, len(data.classes)
        labeled, unlabeled = sample.take(sample.labeled & (sample.weights > 0)), sample.take(~sample.labeled)
        class_means = ClassMeans.of(reweighted(labeled, data.labeled_rows / sample.labeled.sum()), classes)
        spread = replace(Spread.of(sample), rows=data.labeled_rows, weight=float(class_means.weights.sum()))
        center, unlabeled_weight = _unlabeled_mean(everything)

        # A supervised model, roughly fitted, chooses the cost and shows how the unlabelled rows divide.
        cost, calibration, supervised = self._cross_validated(labeled, spread, classes, data.seed)
        scores = Design(unlabeled.features, spread.center).scores(supervised)
        if (shares := stated) is None:
            probabilities = calibration.probabilities(scores, classes)
            shares = estimated_shares(probabilities, class_means.weights / spread.weight, len(labeled))

        # Where unlabelled rows are the fewer, they weigh that much less.
        pressure = self._pressure(cost) * min(1.0, unlabeled_weight / spread.weight)
        everything = _weighted(everything, data, pressure * spread.weight / unlabeled_weight)
        objective = replace(self._objective(spread, center, cost), free_intercept=False)
        scales = np.sqrt(objective.ridge[:-1] * cost)
        runs = Runs(
            dealer=Dealer.for_data(data, self.runs + _CALIBRATION_RUNS, self.fourier_features),
            center=center,
            scales=scales,
            intercept=mean_scores(shares, scores, calibration.sharpness),
            ridge=1 / (cost * spread.weight),
            pressure=pressure,
            row_length=float((spread.variance / scales**2).sum()) or 1.0,
        )
        # Beside the real runs go a few that each lack some labels, and so give honest scores for those rows.
        folds = stratified_folds(labeled, _CALIBRATION_RUNS, data.seed)
        blocks = data.blocks.map(runs.dealer.wanted).map(fourier.rows) if fourier else data.blocks
        candidates, calibrators = np.split(runs.parameters(blocks, labeled, folds, self.runs), [self.runs])
        if self.unlabeled_cost is None and self._misleads(calibrators, center, labeled, folds, spread, cost):
            fit = super()._fit(data)
            assert isinstance(fit.model, LinearClassifier)
            note = "Held-out labels show that the classes do not part where rows are few, so this is the plain SVM."
            return replace(fit, model=replace(fit.model, heeds_unlabeled=False), notes=(note,))
        values = _exact_values(objective, everything, candidates)
        kept = int(values.argmin())
        found, value = self._polish(objective, everything, candidates[kept], values[kept])

        model = LinearClassifier(
            center=center,
            memory=objective.remembering(found, everything.sample),
            spread=spread,
            cost=cost,
            calibration=_calibration(found.parameters, calibrators, center, labeled, folds, unlabeled),
            class_means=class_means,
            fourier=fourier,
            unlabeled_rows=data.rows - data.labeled_rows,
        )
        details = {
            "cost": cost,
            "unlabeled_cost": cost * self._pressure(cost),
            "class_shares": dict(zip(data.classes, shares.tolist(), strict=True)),
            "balance": runs.intercept.tolist(),
            "run_objectives": (values / spread.weight).tolist(),
            "kept_run": kept,
            "objective": value / spread.weight,
        }
        return Fit(model, found.passes, found.converged, details=details)

    def _misleads(
        self, calibrators: Array, center: Array, labeled: Rows, folds: Array, spread: Spread, cost: float
    ) -> bool:
        """McNemar's test of the runs that lack a fold's labels, against plain SVMs that lack the same."""
        objective, lost, won = self._objective(spread, spread.center, cost), 0, 0
        for fold, run in enumerate(calibrators):
            train, test = labeled.take(folds != fold), labeled.take(folds == fold)
            plain = objective.minimize_here(train, 0 * run, 60, 3e-3, rough=True).parameters
            ours, theirs = (
                softmax(Design(test.features, origin).scores(parameters)).argmax(axis=0) == test.target
                for origin, parameters in ((center, run), (spread.center, plain))
            )
            lost, won = lost + int(np.sum(theirs & ~ours)), won + int(np.sum(ours & ~theirs))
        return bool(lost - won > _CLEARLY * np.sqrt(lost + won + 1))

    def _pressure(self, cost: float) -> float:
        """C* / C."""
        return _PRESSURE if self.unlabeled_cost is None else self.unlabeled_cost / cost

    def _polish(self, objective: Objective, everything: Examples, start: Array, value: float) -> tuple[Descent, float]:
        """Full passes from the best run, on a rounded hinge; undone if the exact objective is no lower."""
        objective = replace(objective, loss=Hinge(_POLISH_ROUNDING))
        if everything.blocks is None:
            found = everything.minimize_sample(objective, start, self.max_iter, self.tol)
        else:
            passes = self.max_iter or _POLISH_JOBS
            found = objective.minimize_by_jobs(everything.blocks, everything.sample, start, passes, self.tol)
        polished = _exact_values(objective, everything, found.parameters[None])[0] if found.passes > 1 else value
        return (found, float(polished)) if polished <= value else (replace(found, parameters=start), float(value))

    def _update(self, model: LinearClassifier, data: Dataset) -> Fit:
        """The labelled rows as for the SVM; then the boundary moves off the unlabelled ones, keeping their balance."""
        fit, unlabeled_rows = super()._update(model, data), data.rows - data.labeled_rows
        assert isinstance(fit.model, LinearClassifier)
        is_taught = np.count_nonzero(model.class_means.weights) > 1
        is_wanted = model.heeds_unlabeled if self.unlabeled_cost is None else self.unlabeled_cost > 0
        if not (is_taught and is_wanted) or unlabeled_rows < _FEWEST_UNLABELED:
            return fit
        model = fit.model
        most = affordable_rows(data, SAMPLE_ROWS, self.fourier_features)
        sample = data.sample("gather unlabelled rows", labeled=0, unlabeled=most)
        sample = model.fourier.rows(sample) if model.fourier else sample
        if not (weight := sample.weights.sum()):
            return fit
        center = weighted_sum(sample.features, sample.weights / weight)
        memory = model.memory.recentered(center - model.center)
        start = memory.point.copy()
        # Stated shares hold only while they name the classes that there are.
        if (
            len(self.class_shares) == len(data.classes)
            and (stated := stated_shares(self.class_shares, data.classes)) is not None
        ):
            start[:, -1] = mean_scores(
                stated, Design(sample.features, center).scores(start), model.calibration.sharpness
            )
        seen = kept_share(self.half_life, unlabeled_rows) * model.unlabeled_rows + unlabeled_rows
        share = unlabeled_rows / max(seen, model.spread.rows)
        sample = reweighted(sample, self._pressure(model.cost) * model.spread.weight * share / weight)
        objective = replace(self._objective(model.spread, center, model.cost), memory=memory, free_intercept=False)
        found = Examples(sample).minimize_sample(objective, start, self.max_iter, self.tol)
        memory = objective.remembering(found, sample).recentered(model.center - center)
        model = replace(model, memory=memory, unlabeled_rows=seen)
        return Fit(model, fit.iterations + found.passes, fit.converged and found.converged)


def _calibration(
    final: Array, calibrators: Array, center: Array, labeled: Rows, folds: Array, unlabeled: Rows
) -> Calibration:
    """From each fold's scores under the run that lacked its labels, stretched to the final model's range."""
    design, scores = Design(unlabeled.features, center), []
    hidden = [labeled.take(folds == fold) for fold in range(len(calibrators))]
    for rows, parameters in zip(hidden, calibrators, strict=True):
        factor = stretch(design.scores(parameters), design.scores(final))
        scores.append(factor * Design(rows.features, center).scores(parameters))
    return Calibration().refined(np.hstack(scores), Rows.concatenate(hidden))


def _unlabeled_mean(everything: Examples) -> tuple[Array, float]:
    """The unlabelled rows' mean and weight."""

    def sums(rows: Rows) -> Array:
        weight = rows.weights * ~rows.labeled
        return np.append(weighted_sum(rows.features, weight), weight.sum())

    total = everything.total("average unlabelled rows", sums, operator.add)
    return total[:-1] / total[-1], float(total[-1])


def _weighted(everything: Examples, data: Dataset, unlabeled_factor: float) -> Examples:
    """Unlabelled rows take their weight in the objective, and the sample's rows stand for all of their kind."""
    sample, known = everything.sample, everything.sample.labeled
    multiples = np.where(known, data.labeled_rows / known.sum(), (data.rows - data.labeled_rows) / (~known).sum())
    everything = replace(everything, sample=reweighted(sample, multiples))
    return everything.map(lambda rows: reweighted(rows, np.where(rows.labeled, 1, unlabeled_factor)))


def _exact_losses(center: Array, candidates: Array, rows: Rows) -> Array:
    scores = Design(rows.features, center).scores(candidates.reshape(-1, candidates.shape[2]))
    return np.array([Hinge.exact(own, rows.target) @ rows.weights for own in np.split(scores, len(candidates))])


def _exact_values(objective: Objective, everything: Examples, candidates: Array) -> Array:
    """Each candidate's objective over all rows, with the hinge's corner sharp."""
    losses = everything.total("score runs", partial(_exact_losses, objective.center, candidates), operator.add)
    values: Array = losses + (objective.ridge * candidates**2).sum(axis=(1, 2)) / 2
    return values
