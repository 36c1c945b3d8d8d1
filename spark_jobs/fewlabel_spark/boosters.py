"""One XGBoost model from several of Spark's workers."""

import logging
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession
from pyspark.sql.types import ArrayType, FloatType, StructField, StructType

from fewlabel.blocks import Rows
from fewlabel.blocks.capabilities import JointTraining
from fewlabel.extras import require
from fewlabel_spark.from_blocks import frame_of
from fewlabel_spark.vectors import spark_vectors

_RULE_OUT_WORKERS = ("spark.dynamicAllocation.enabled", "spark.authenticate")
_MOST_SHARES_A_WORKER = 4
"""A worker holds all of its rows at once."""


def workers_for(spark: SparkSession, shares: int) -> int:
    context = spark.sparkContext
    # XGBoost's workers would open ports of their own, which a cluster that asks for authentication does not expect.
    if any(context.getConf().get(name, "false").lower() == "true" for name in _RULE_OUT_WORKERS):
        return 0
    scheduler = context._jsc.sc()
    slots = scheduler.maxNumConcurrentTasks(scheduler.resourceProfileManager().defaultResourceProfile())
    workers: int = min(slots, shares)
    return workers if shares <= _MOST_SHARES_A_WORKER * workers else 0


def train_together(spark: SparkSession, training: JointTraining) -> str:
    """One model from `xgboost.spark`, as JSON. Its workers each hold some rows, and add up their histograms."""
    require("sklearn", "trees", "xgboost.spark")
    # Every worker imports this file with the engine, and these would load pandas for each.
    from pyspark.ml.linalg import VectorUDT
    from xgboost.spark import SparkXGBRegressor

    def as_table(rows: Rows) -> pa.Table:
        if training.is_sparse:
            features = spark_vectors(rows.features)
        else:
            features = pa.FixedSizeListArray.from_arrays(rows.features.ravel(), rows.features.shape[1])
        weight = np.ones(len(rows)) if rows.weight is None else rows.weight
        return pa.table([features, rows.target, weight.astype(np.float32)], schema.names)

    features = StructField("features", VectorUDT() if training.is_sparse else ArrayType(FloatType()))
    schema = StructType([features, StructField("label", FloatType()), StructField("weight", FloatType())])
    settings: dict[str, Any] = {"enable_sparse_data_optim": True, "missing": 0.0} if training.is_sparse else {}
    if training.is_weighted:
        settings["weight_col"] = "weight"
    # The classifier counts the classes itself, and so would miss one that has no label; the regressor takes any
    # objective. Repartitioning evens out the workers, of which none may be empty.
    estimator = SparkXGBRegressor(
        num_workers=training.workers,
        force_repartition=True,
        n_estimators=training.rounds,
        **settings | training.parameters,
    )
    logging.getLogger("XGBoost-PySpark").setLevel(logging.WARNING)
    model: Any = estimator.fit(frame_of(spark, training.blocks.map(as_table), schema))
    json: str = model.get_booster().save_raw("json").decode()
    return json
