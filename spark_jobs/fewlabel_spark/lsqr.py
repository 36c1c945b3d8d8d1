"""Least squares by LSQR, as an Estimator and as a job: `spark-submit lsqr.py INPUT --target COL --out DIR`."""

from fewlabel_spark.estimator import Estimator
from fewlabel_spark.submit import submit


class LSQR(Estimator, task="regress", method="lsqr"):
    """Linear least squares, as accurate as QR, fitted on the rows whose label is not null."""


if __name__ == "__main__":
    submit("regress", "--method", "lsqr")
