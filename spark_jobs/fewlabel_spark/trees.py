"""Trees, as Estimators and as a job: `spark-submit trees.py INPUT --label COL --out DIR`."""

import logging
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.ml.linalg import VectorUDT
from pyspark.sql.types import ArrayType, FloatType, StructField, StructType

from fewlabel.blocks import Blocks, Rows
from fewlabel.extras import require
from fewlabel_spark.engine import SparkEngine
from fewlabel_spark.estimator import Estimator
from fewlabel_spark.frames import frame_of
from fewlabel_spark.submit import submit
from fewlabel_spark.vectors import spark_vectors

_RULE_OUT_WORKERS = ("spark.dynamicAllocation.enabled", "spark.authenticate")
_MOST_SHARES_A_WORKER = 4
"""A worker holds all of its rows at once."""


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


def workers_for(engine: SparkEngine, shares: int) -> int:
    """How many workers can train together on so many tasks' worth of rows; 0 if the cluster cannot run them at once."""
    context = engine.spark.sparkContext
    # XGBoost's workers would open ports of their own, which a cluster that asks for authentication does not expect.
    if any(context.getConf().get(name, "false").lower() == "true" for name in _RULE_OUT_WORKERS):
        return 0
    scheduler = context._jsc.sc()
    slots = scheduler.maxNumConcurrentTasks(scheduler.resourceProfileManager().defaultResourceProfile())
    workers: int = min(slots, shares)
    return workers if shares <= _MOST_SHARES_A_WORKER * workers else 0


def train_together(
    blocks: Blocks[Rows], parameters: dict[str, Any], rounds: int, workers: int, is_sparse: bool, weighted: bool
) -> str:
    """One model from `xgboost.spark`, as JSON. Its workers each hold some rows, and add up their histograms."""
    require("sklearn", "trees", "xgboost.spark")
    from xgboost.spark import SparkXGBRegressor

    def as_table(rows: Rows) -> pa.Table:
        flat = rows.features
        features = spark_vectors(flat) if is_sparse else pa.FixedSizeListArray.from_arrays(flat.ravel(), flat.shape[1])
        weight = np.ones(len(rows)) if rows.weight is None else rows.weight
        return pa.table([features, rows.target, weight.astype(np.float32)], schema.names)

    features = StructField("features", VectorUDT() if is_sparse else ArrayType(FloatType()))
    schema = StructType([features, StructField("label", FloatType()), StructField("weight", FloatType())])
    engine = blocks.engine
    assert isinstance(engine, SparkEngine)
    settings: dict[str, Any] = {"enable_sparse_data_optim": True, "missing": 0.0} if is_sparse else {}
    if weighted:
        settings["weight_col"] = "weight"
    # The classifier counts the classes itself, and so would miss one that has no label; the regressor takes any
    # objective. Repartitioning evens out the workers, of which none may be empty.
    estimator = SparkXGBRegressor(
        num_workers=workers,
        force_repartition=True,
        n_estimators=rounds,
        **settings | parameters,
    )
    logging.getLogger("XGBoost-PySpark").setLevel(logging.WARNING)
    model: Any = estimator.fit(frame_of(engine, blocks.map(as_table), schema))
    json: str = model.get_booster().save_raw("json").decode()
    return json


if __name__ == "__main__":
    submit("label", "--method", "boosting")
