"""Estimators that descend a loss on the rows whose label is not null."""

from fewlabel_spark.estimator import Estimator


class LogisticRegression(Estimator, task="label", method="logistic"):
    """Logistic regression; softmax for more than two classes."""


class MLPClassifier(Estimator, task="label", method="mlp"):
    """A neural network that classifies."""


class SGDRegressor(Estimator, task="regress", method="sgd"):
    """Least squares by descending the gradient."""


class Lasso(Estimator, task="regress", method="lasso"):
    """Least squares that sets the coefficients of useless features to exactly zero."""


class Huber(Estimator, task="regress", method="huber"):
    """Linear regression that wild targets hardly move."""


class MLPRegressor(Estimator, task="regress", method="mlp"):
    """A neural network that predicts a number."""
