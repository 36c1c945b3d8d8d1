"""The main job, as an Estimator and as a job: `spark-submit auto.py INPUT --label COL --out DIR`."""

from fewlabel_spark.estimator import Estimator
from fewlabel_spark.submit import submit


class AutoLabeler(Estimator, task="label", method="auto"):
    """Tries several methods on held-out labels and blends the best. The model's `report` says how far to trust it."""


if __name__ == "__main__":
    submit("label", "--method", "auto")
