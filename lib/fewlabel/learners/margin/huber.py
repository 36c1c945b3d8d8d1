"""Huber's regression, whose threshold follows the noise."""

from dataclasses import dataclass, replace

import numpy as np

from fewlabel.blocks import Array
from fewlabel.blocks.randomness import uniform
from fewlabel.learners.margin.examples import Examples, reweighted
from fewlabel.learners.margin.losses import HuberLoss
from fewlabel.learners.margin.models import LinearRegression
from fewlabel.learners.margin.objective import Objective
from fewlabel.learners.margin.quadratic import Quadratic
from fewlabel.learners.margin.regressions import Setting, SGDRegressor, weighted_median
from fewlabel.options import option

_NOISE_ROUNDS = 30
_DAMPING_ROUNDS = 3
_LEAST_NOISE = 1e-6
"""Of the targets' own spread."""
_MEDIAN_ERRORS_PER_DEVIATION = 1.4826
_WILD = 4
"""In robust standard deviations: the most that one row's error counts in choosing the damping."""


@dataclass(frozen=True, kw_only=True)
class Huber(SGDRegressor):
    """Linear regression that wild targets hardly move."""

    epsilon: float = option(1.345, "errors beyond this many robust standard deviations count linearly", above=0)

    def _objective(self, setting: Setting) -> Objective:
        objective = super()._objective(setting)
        return replace(objective, loss=HuberLoss(self.epsilon * setting.noise)) if setting.noise else objective

    def _tuned(self, setting: Setting, examples: Examples) -> tuple[Setting, Array]:
        rows, start = examples.sample, self._flat(examples.sample)
        setting = replace(setting, noise=_noise(rows.target - start[0, -1], rows.weights))
        settled = self._with_damping if self._chooses_damping(setting) else self._with_noise
        return settled(setting, examples, start)

    def _with_noise(self, setting: Setting, examples: Examples, start: Array) -> tuple[Setting, Array]:
        """The noise sets the objective, whose solution shows the noise: go round until they agree."""
        rows, least = examples.sample, _LEAST_NOISE * setting.noise
        if examples.blocks is not None:
            # A sample may be fitted far more closely than all rows can be, so half of it is kept to show the noise.
            is_kept = uniform(rows.address, setting.data.seed, "noise") < 0.5
            examples, rows = Examples(rows.take(~is_kept), examples.blocks, 2 * examples.multiple), rows.take(is_kept)
        for _ in range(_NOISE_ROUNDS):
            start, last = self._roughly(self._objective(setting), examples, start), setting.noise
            setting = replace(setting, noise=max(_noise(setting.residuals(rows, start), rows.weights), least))
            if abs(setting.noise - last) <= 0.01 * last:
                break
        return setting, start

    def _with_damping(self, setting: Setting, examples: Examples, start: Array) -> tuple[Setting, Array]:
        """Held-out errors give both the damping and the noise, which a close fit's own residuals would hide."""
        rows, least = setting.tuning_rows(examples.sample), _LEAST_NOISE * setting.noise
        for _ in range(_DAMPING_ROUNDS):
            sizes, limit = abs(setting.residuals(rows, start)), _WILD * setting.noise
            tamed = np.divide(limit, sizes, out=np.ones(len(rows)), where=sizes > limit) ** 2
            choice = self._choice(setting, reweighted(rows, tamed))
            setting = replace(setting, shrinkage=choice.shrinkage)
            if (held_out := choice.held_out) is not None:
                noise = _noise(held_out.target - held_out.predicted, np.ones(len(held_out.target)))
                setting = replace(setting, noise=max(noise, least))
            start = self._roughly(self._objective(setting), Examples(rows), start)
        return setting, start

    def _followed(self, setting: Setting, examples: Examples, memory: Quadratic, share: float) -> tuple[Setting, Array]:
        rows, start = examples.sample, memory.point
        before = _noise(setting.residuals(rows, start), rows.weights)
        setting, seen = replace(setting, noise=setting.noise or before), before
        if not setting.shrinkage:
            # Residuals before learning would count the old model's ignorance as noise, so take a first step.
            start = self._roughly(replace(self._objective(setting), memory=memory), examples, start)
            seen = _noise(setting.residuals(rows, start), rows.weights)
        return replace(setting, noise=setting.noise + share * (seen - setting.noise)), start

    def _roughly(self, objective: Objective, examples: Examples, start: Array) -> Array:
        return examples.minimize_sample(objective, start, None, max(self.tol, 1e-5)).parameters

    def _details(self, model: LinearRegression) -> dict[str, float]:
        return {**super()._details(model), "threshold": self.epsilon * model.noise}


def _noise(residuals: Array, weight: Array) -> float:
    # Where most residuals are zero, as when most targets are equal, their median says nothing of the rest.
    typical = _MEDIAN_ERRORS_PER_DEVIATION * weighted_median(np.abs(residuals), weight)
    return typical or float(np.sqrt(residuals**2 @ weight / (weight.sum() or 1)))
