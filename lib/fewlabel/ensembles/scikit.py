"""Any scikit-learn estimator as a learner."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from fewlabel.blocks import TASK_BYTES, Array, Dataset, Matrix, Rows
from fewlabel.blocks.randomness import generator
from fewlabel.blocks.serialization import dumps
from fewlabel.errors import InputError
from fewlabel.learners.base import Fit, Learner, Prediction, RowModel


@dataclass(init=False, eq=False, repr=False)
class _Saved:
    parameters: Any
    """Saving a model reads its fields."""


class FittedEstimator(_Saved, RowModel):
    """It lasts as long as the program, since only a pickle could store it."""

    def __init__(self, estimator: Any, known: Array | None, classes: int) -> None:
        self.estimator, self._known, self._classes = estimator, known, classes

    @property
    def parameters(self) -> Any:
        raise InputError(
            f"A model that holds scikit-learn's {type(self.estimator).__name__} cannot be saved, since fewlabel never "
            "pickles a model. Give a table in memory and no `out`, or export the estimator as ONNX for `predict`."
        )

    def predict_rows(self, features: Matrix) -> Prediction:
        rows = features.shape[0]
        if self._known is None:
            return Prediction(np.ravel(self.estimator.predict(features)).astype(np.float64) if rows else np.zeros(0))
        values = np.zeros((rows, self._classes))
        if rows and hasattr(self.estimator, "predict_proba"):
            values[:, self._known] = self.estimator.predict_proba(features)
        elif rows:
            values[np.arange(rows), self._known[self.estimator.predict(features)]] = 1
        return Prediction(values)


@dataclass(frozen=True, repr=False)
class Scikit(Learner):
    """A scikit-learn estimator, cloned and fitted on the labelled rows in one task."""

    estimator: Any

    def __repr__(self) -> str:
        # A run resumes if this text is the same, and scikit-learn's own leaves out the middle of a long estimator.
        return f"Scikit({type(self.estimator).__name__}, {hashlib.sha256(dumps(self.estimator)).hexdigest()[:16]})"

    def fit(self, data: Dataset) -> Fit:
        name, base = type(self.estimator).__name__, import_module("sklearn.base")
        if not (base.is_classifier if data.classes else base.is_regressor)(self.estimator):
            raise InputError(f"{name} is no {'classifier' if data.classes else 'regressor'}, which this task needs.")
        if data.labeled_rows * data.row_bytes > TASK_BYTES:
            raise InputError(
                f"{name} trains in one task, and {data.labeled_rows:,} labelled rows exceed its limit of "
                f"{TASK_BYTES >> 20:,} MB. Label a sample, or use one of fewlabel's methods."
            )
        estimator, classes, seed = self.estimator, len(data.classes), data.seed

        def receive(_: int, blocks: Iterator[Rows]) -> tuple[None, FittedEstimator]:
            return None, _fitted(estimator, Rows.concatenate(blocks), classes, seed)

        nothing, model = data.blocks.shuffle_and_aggregate(
            f"fit {name}", lambda rows: [(0, 0, rows.take(rows.labeled))], receive, lambda a, b: a
        )
        nothing.release()
        return Fit(model)


def as_learner(given: Any) -> Any:
    """A scikit-learn estimator as a learner; anything else as it is."""
    is_estimator = hasattr(given, "get_params") and hasattr(given, "fit") and not isinstance(given, type)
    return Scikit(given) if is_estimator else given


def _fitted(original: Any, rows: Rows, classes: int, seed: int) -> FittedEstimator:
    estimator, random = import_module("sklearn.base").clone(original), generator(seed, "scikit-learn")
    unseeded = [
        name for name, value in estimator.get_params().items() if name.endswith("random_state") and value is None
    ]
    estimator.set_params(**{name: int(random.integers(2**31)) for name in unseeded})
    weights: dict[str, Array] = {}
    if rows.weight is not None and import_module("sklearn.utils.validation").has_fit_parameter(
        estimator, "sample_weight"
    ):
        weights["sample_weight"] = rows.weight
    elif rows.weight is not None:
        # Systematic resampling: each row appears as often as its weight says, to within one.
        reach = np.cumsum(rows.weight)
        rows = rows.take(np.searchsorted(reach, (np.arange(len(rows)) + 0.5) * reach[-1] / len(rows)))
    known, target = np.unique(rows.target, return_inverse=True) if classes else (None, rows.target)
    try:
        return FittedEstimator(estimator.fit(rows.features.copy(), target.copy(), **weights), known, classes)
    except (ValueError, TypeError) as error:
        raise InputError(f"{type(original).__name__} cannot fit these rows: {error}") from None
