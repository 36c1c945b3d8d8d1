"""The multilayer perceptron. Its losses, calibration and gathering of rows are those of `margin`."""

from fewlabel.learners.base import Learner, Task
from fewlabel.learners.mlp.learners import MLPClassifier, MLPRegressor

METHODS: dict[tuple[Task, str], type[Learner]] = {("label", "mlp"): MLPClassifier, ("regress", "mlp"): MLPRegressor}

__all__ = ["METHODS", "MLPClassifier", "MLPRegressor"]
