"""Self-training, as an Estimator and as a job: `spark-submit self_training.py INPUT --label COL --out DIR`."""

from fewlabel_spark.estimator import Estimator
from fewlabel_spark.submit import submit


class SelfTraining(Estimator, task="label", method="self-training"):
    """Fits the method `base` again and again, also on the rows that it labelled confidently."""


if __name__ == "__main__":
    submit("label", "--method", "self-training")
