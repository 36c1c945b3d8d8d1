"""Linear regressions on the classifiers' machinery: least squares, the lasso, and Huber's robust loss."""

from dataclasses import dataclass, replace

import numpy as np

from fewlabel.blocks import Array, Dataset, Rows
from fewlabel.blocks.randomness import uniform
from fewlabel.learners.base import Fit, kept_share
from fewlabel.learners.margin.design import Design
from fewlabel.learners.margin.examples import Examples
from fewlabel.learners.margin.learner import GradientLearner
from fewlabel.learners.margin.losses import HuberLoss, SquaredLoss
from fewlabel.learners.margin.models import LinearRegression
from fewlabel.learners.margin.objective import Objective
from fewlabel.learners.margin.quadratic import Quadratic
from fewlabel.learners.margin.spread import Spread
from fewlabel.options import option

_NOISE_ROUNDS = 30
_LEAST_NOISE = 1e-6
"""Of the targets' own spread."""
_MEDIAN_ERRORS_PER_DEVIATION = 1.4826


@dataclass(frozen=True, kw_only=True)
class SGDRegressor(GradientLearner[LinearRegression]):
    """Least squares by descending the gradient."""

    intercept: bool = option(True, "fit a constant term")
    damp: float = option(0.0, "adds damp² times the squared coefficients, in the input's units", at_least=0)
    tol: float = option(1e-8, "stop when the gain in sight is this share of the objective", at_least=0)

    def _fit(self, data: Dataset) -> Fit:
        examples = Examples.labeled(data)
        rows, spread = examples.sample, self._spread(examples)
        # Without an intercept, the line goes through the input's origin, wherever scaling has moved that.
        center = spread.center if self.intercept else -data.units.shift / data.units.scale
        start = np.zeros((1, data.width + 1))
        start[0, -1] = _weighted_median(rows.target, rows) if self.intercept else 0
        noise = first_noise = self._noise(rows.target - start[0, -1], rows)
        trial = examples
        if examples.blocks is not None:
            # A sample may be fitted far more closely than all rows can be, so half of it is kept to show the noise.
            is_kept = uniform(rows.address, data.seed, "noise") < 0.5
            trial, rows = Examples(rows.take(~is_kept), examples.blocks, 2 * examples.multiple), rows.take(is_kept)
        design = Design(rows.features, center)
        # The noise sets the objective, whose solution shows the noise: go round until they agree.
        for _ in range(_NOISE_ROUNDS if self._needs_noise else 0):
            objective = self._objective(spread, center, noise, data)
            start = trial.minimize_sample(objective, start, None, max(self.tol, 1e-5)).parameters
            last, noise = noise, self._noise(rows.target - design.scores(start)[0], rows)
            noise = max(noise, _LEAST_NOISE * first_noise)
            if abs(noise - last) <= 0.01 * last:
                break
        return self._solve(self._objective(spread, center, noise, data), examples, start, spread, noise)

    def _update(self, model: LinearRegression, data: Dataset) -> Fit:
        if not model.spread.rows:
            return self._fit(data)
        examples = Examples.labeled(data)
        if not len(rows := examples.sample):
            return Fit(model)
        kept = kept_share(self.half_life, data.labeled_rows)
        spread, noise = model.spread.times(kept).merge(added := self._spread(examples)), model.noise

        def objective(noise: float) -> Objective:
            return replace(self._objective(spread, model.center, noise, data), memory=model.memory.times(kept))

        start = model.parameters
        if self._needs_noise:
            # Residuals before learning would count the old model's ignorance as noise, so take a first step.
            share, design = added.weight / spread.weight, Design(rows.features, model.center)
            noise = noise or self._noise(rows.target - design.scores(start)[0], rows)
            start = examples.minimize_sample(objective(noise), start, None, max(self.tol, 1e-5)).parameters
            noise += share * (self._noise(rows.target - design.scores(start)[0], rows) - noise)
        return self._solve(objective(noise), examples, start, spread, noise)

    def _solve(self, objective: Objective, examples: Examples, start: Array, spread: Spread, noise: float) -> Fit:
        rows = examples.standing_for_all
        objective = replace(objective, negligible=1e-26 * float(rows.target**2 @ rows.weights))
        if examples.blocks is not None and isinstance(objective.loss, SquaredLoss) and objective.is_narrow(start):
            start = examples.minimize_sample(objective, start, self.max_iter, self.tol).parameters
            objective, examples = _summarized(objective, examples, start), Examples(rows.take(slice(0)))
        found = examples.minimize_sample(objective, start, self.max_iter, self.tol)
        found = examples.finish(objective, found, self.max_iter, self.tol)
        memory = objective.remembering(found, examples.standing_for_all)
        model = LinearRegression(center=objective.center, memory=memory, spread=spread, noise=noise)
        details = {"objective": found.value / (spread.weight or 1), **self._details(model)}
        return Fit(model, found.passes, found.converged, details=details)

    def _objective(self, spread: Spread, center: Array, noise: float, data: Dataset) -> Objective:
        ridge = np.append((self.damp / data.units.scale) ** 2, 0)
        return Objective(loss=SquaredLoss(), center=center, ridge=ridge, free_intercept=self.intercept)

    def _spread(self, examples: Examples) -> Spread:
        return examples.spread()

    @property
    def _needs_noise(self) -> bool:
        return False

    def _noise(self, residuals: Array, rows: Rows) -> float:
        return float(np.sqrt(residuals**2 @ rows.weights / (rows.weights.sum() or 1)))

    def _details(self, model: LinearRegression) -> dict[str, float]:
        return {}


@dataclass(frozen=True, kw_only=True)
class Lasso(SGDRegressor):
    """Least squares that sets the coefficients of useless features to exactly zero."""

    penalty: float | None = option(
        None,
        "weight of |standardised coefficients| against half the mean squared error (default: from the noise)",
        at_least=0,
    )

    def _objective(self, spread: Spread, center: Array, noise: float, data: Dataset) -> Objective:
        objective = super()._objective(spread, center, noise, data)
        lasso = self._penalty(spread, noise) * spread.weight * spread.deviations()
        return replace(objective, lasso=np.append(lasso, 0)) if lasso.any() else objective

    def _spread(self, examples: Examples) -> Spread:
        # It sets each feature's penalty, so a sample's estimate will not do.
        return examples.total("measure features", Spread.of, Spread.merge)

    def _penalty(self, spread: Spread, noise: float) -> float:
        if self.penalty is not None:
            return self.penalty
        # The scaled lasso (Sun and Zhang, 2012): about the most that noise correlates with any useless feature.
        return noise * float(np.sqrt(2 * np.log(len(spread.mean) + 1) / max(spread.rows, 1)))

    @property
    def _needs_noise(self) -> bool:
        return self.penalty is None

    def _details(self, model: LinearRegression) -> dict[str, float]:
        kept = int(np.count_nonzero(model.parameters[0, :-1]))
        return {"penalty": self._penalty(model.spread, model.noise), "nonzero_coefficients": kept}


@dataclass(frozen=True, kw_only=True)
class Huber(SGDRegressor):
    """Linear regression that wild targets hardly move."""

    epsilon: float = option(1.345, "errors beyond this many robust standard deviations count linearly", above=0)

    def _objective(self, spread: Spread, center: Array, noise: float, data: Dataset) -> Objective:
        objective = super()._objective(spread, center, noise, data)
        return replace(objective, loss=HuberLoss(self.epsilon * noise)) if noise else objective

    @property
    def _needs_noise(self) -> bool:
        return True

    def _noise(self, residuals: Array, rows: Rows) -> float:
        # Where most residuals are zero, as when most targets are equal, their median says nothing of the rest.
        typical = _MEDIAN_ERRORS_PER_DEVIATION * _weighted_median(np.abs(residuals), rows)
        return typical or super()._noise(residuals, rows)

    def _details(self, model: LinearRegression) -> dict[str, float]:
        return {"threshold": self.epsilon * model.noise}


def _weighted_median(values: Array, rows: Rows) -> float:
    order = np.argsort(values)
    below = np.cumsum(rows.weights[order])
    return float(values[order[np.searchsorted(below, below[-1] / 2)]]) if len(values) else 0.0


def _summarized(objective: Objective, examples: Examples, point: Array) -> Objective:
    """One job. A squared loss is its own second-order expansion, so after this the search needs no rows."""
    bare = replace(objective, memory=None)

    def expansion(rows: Rows) -> Quadratic:
        design = Design(rows.features, bare.center)
        return Quadratic(point, *bare.losses(rows, design)(point), bare.hessian(rows, point, True, design))

    total = examples.total("sum gradients and curvature", expansion, Quadratic.merge)
    if objective.memory is not None:
        total = total.merge(Quadratic(point, *objective.memory(point), objective.memory.hessian))
    return replace(objective, memory=total)
