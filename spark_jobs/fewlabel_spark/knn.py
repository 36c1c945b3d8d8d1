"""k nearest neighbours, as Estimators and as a job: `spark-submit knn.py INPUT --label COL --out DIR`."""

from fewlabel_spark.estimator import Estimator
from fewlabel_spark.submit import submit


class KNNClassifier(Estimator, task="label", method="knn"):
    """Lets the nearest labelled rows vote on each row's class."""


class KNNRegressor(Estimator, task="regress", method="knn"):
    """Averages the labels of the nearest rows whose label is not null."""


if __name__ == "__main__":
    submit("label", "--method", "knn")
