"""The support vector machines, as Estimators, and S3VM as a job: `spark-submit s3vm.py INPUT --label COL --out DIR`."""

from fewlabel_spark.estimator import Estimator
from fewlabel_spark.submit import submit


class S3VM(Estimator, task="label", method="s3vm"):
    """Finds a boundary that agrees with the few labels and passes where unlabelled rows are sparse."""


class SVM(Estimator, task="label", method="svm"):
    """A support vector machine, fitted on the rows whose label is not null."""


if __name__ == "__main__":
    submit("label", "--method", "s3vm")
