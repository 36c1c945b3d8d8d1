"""A regression's errors on targets that it has not seen, with intervals, at a bounded cost."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from fewlabel.blocks import Array, Dataset, LocalEngine
from fewlabel.ensembles.voting import StackingRegressor
from fewlabel.errors import InputError
from fewlabel.learners.base import HeldOut, Learner
from fewlabel.trust.estimates import LEVEL, Scoring
from fewlabel.validation.measures import measure_named
from fewlabel.validation.out_of_fold import out_of_fold
from fewlabel.validation.questions import Problem
from fewlabel.validation.resampling import KFold, Known
from fewlabel.validation.tuning import Tuned

FEWEST_ROWS = 5
_FOLDS = 5
_FEWEST_FOR_NESTED = 20
_MOST_ROWS = 20_000
"""Both in the sample, and about in all its folds' fits together."""
_MOST_BYTES = 32 << 20


def on_folds(learner: Learner, data: Dataset) -> HeldOut | None:
    """One job gathers a sample, and the driver fits its folds. None if the rows are too few to spare any."""
    if data.labeled_rows < FEWEST_ROWS:
        return None
    most = int(np.clip(_MOST_BYTES / max(data.row_bytes, 1), 500, _MOST_ROWS))
    unlabeled = min(most // 10, data.rows - data.labeled_rows)
    rows = data.sample("gather rows to hold out", labeled=most, unlabeled=unlabeled)
    sample = Dataset.from_arrays(LocalEngine(), rows.features, rows.target, rows.weight, seed=data.seed)
    problem = Problem.of(replace(sample, units=data.units))
    known = problem.known
    tests = KFold(_FOLDS).tests(known, data.seed)[: most // len(known)]
    if isinstance(learner, Tuned | StackingRegressor):  # whose every fit is itself a cross-validation
        tests = tests[: -(-_FEWEST_FOR_NESTED // len(tests[0]))]
    try:
        (found,) = out_of_fold(problem, [learner], tests)
    except InputError:  # such as for tuning, which needs folds within a fold
        return None
    at = np.concatenate(tests)
    return HeldOut("folds", known.target[at], found.values, known.weight[at], len(known) - len(tests[0]))


@dataclass(frozen=True)
class Figure:
    """With its 95% interval."""

    value: float
    low: float
    high: float


def errors_of(held_out: HeldOut, fitted_rows: int, in_sample: dict[str, float]) -> dict[str, Figure]:
    """RMSE, MAE and R² of a model that learned from `fitted_rows`, and has the errors `in_sample` on those."""
    count = len(held_out.target)
    everyone = np.arange(count)
    scoring = Scoring(Known(everyone, held_out.target, held_out.weight, everyone, np.ones(count, bool)), [everyone])
    # More rows lower an error by about their ratio's fourth root at most, and not below the in-sample error.
    gain = min(held_out.fitted_rows / fitted_rows, 1) ** 0.25
    # Few rows share their fits, and mostly miss the rare large errors, so their spread understates the doubt.
    below, above = 1 + 2.5 / np.sqrt(count), 1 + 6 / np.sqrt(count)

    def figure(value: float, pseudo_values: Array, least: float, power: int = 1) -> Figure:
        if not value > 0:
            return Figure(0.0, 0.0, 0.0)
        batches = len(pseudo_values)
        reach = stdtrit(batches - 1, 1 - LEVEL / 2) * pseudo_values.std(ddof=1) / np.sqrt(batches) / value
        low, high = value * np.exp(-min(below * reach, 20)), value * np.exp(min(above * reach, 20))
        return Figure(value, float(min(low, max(low * gain**power, least))), float(high))

    rmse, mae, r2 = (
        scoring.estimate(measure_named("regress", name), held_out.predicted) for name in ("rmse", "mae", "r2")
    )
    left = figure(1 - r2.value, r2.by_batch, 1 - in_sample["r2"], power=2)
    return {
        "rmse": figure(rmse.value, rmse.by_batch, in_sample["rmse"]),
        "mae": figure(mae.value, mae.by_batch, in_sample["mae"]),
        "r2": Figure(r2.value, 1 - left.high, 1 - left.low),
    }


def errors_of_the_mean(held_out: HeldOut) -> dict[str, float]:
    """RMSE and MAE where each row is given the mean of the others."""
    target, weight = held_out.target, held_out.weight
    deviation = target - np.average(target, weights=weight)
    predicted = target - deviation / np.maximum(1 - weight / weight.sum(), 1e-12)
    return {name: measure_named("regress", name).of(target, predicted, weight) for name in ("rmse", "mae")}
