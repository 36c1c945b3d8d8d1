"""Label propagation, as an Estimator and as a job: `spark-submit label_propagation.py INPUT --label COL --out DIR`."""

from fewlabel_spark.estimator import Estimator
from fewlabel_spark.submit import submit


class LabelPropagation(Estimator, task="label", method="propagation"):
    """Spreads the few labels over the nearest-neighbour graph of all rows."""


if __name__ == "__main__":
    submit("label", "--method", "propagation")
