"""Trees, as Estimators and as a job: `spark-submit trees.py INPUT --label COL --out DIR`."""

from fewlabel_spark.estimator import Estimator
from fewlabel_spark.submit import submit


class TreeClassifier(Estimator, task="label", method="tree"):
    """One decision tree, on the rows whose label is not null."""


class TreeRegressor(Estimator, task="regress", method="tree"):
    """One regression tree."""


class ForestClassifier(Estimator, task="label", method="forest"):
    """A random forest, on the rows whose label is not null."""


class ForestRegressor(Estimator, task="regress", method="forest"):
    """A random forest of regression trees."""


class BoostingClassifier(Estimator, task="label", method="boosting"):
    """Gradient-boosted trees, on the rows whose label is not null."""


class BoostingRegressor(Estimator, task="regress", method="boosting"):
    """Gradient-boosted regression trees."""


if __name__ == "__main__":
    submit("label", "--method", "boosting")
