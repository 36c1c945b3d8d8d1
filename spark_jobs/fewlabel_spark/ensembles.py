"""Ensembles, as Estimators and as a job: `spark-submit ensembles.py INPUT --label COL --members A,B --out DIR`."""

from fewlabel_spark.estimator import Estimator
from fewlabel_spark.submit import submit


class VoteClassifier(Estimator, task="label", method="vote"):
    """Combines the methods in `members` by a vote."""


class VoteRegressor(Estimator, task="regress", method="vote"):
    """Combines the methods in `members` by their mean or median."""


class StackingClassifier(Estimator, task="label", method="stacking"):
    """Learns how to combine the classifiers in `members` from their out-of-fold predictions."""


class StackingRegressor(Estimator, task="regress", method="stacking"):
    """Learns how to combine the regressions in `members` from their out-of-fold predictions."""


class BaggingClassifier(Estimator, task="label", method="bagging"):
    """Averages fits of the classifier `base` on bootstrap samples."""


class BaggingRegressor(Estimator, task="regress", method="bagging"):
    """Averages fits of the regression `base` on bootstrap samples."""


class AdaBoostClassifier(Estimator, task="label", method="adaboost"):
    """Boosts the classifier `base`."""


class AdaBoostRegressor(Estimator, task="regress", method="adaboost"):
    """Boosts the regression `base`."""


if __name__ == "__main__":
    submit("label", "--method", "stacking")
