"""What the released code stores on Spark: `store` runs under that code."""

import json
import shutil
from pathlib import Path

from pyspark.ml import Pipeline
from pyspark.ml.feature import VectorAssembler

import fewlabel
import fewlabel_spark
from released import inputs

FIRST_ROWS, LATER_ROWS = 510, 90
_SCHEMA = "id long, width double, height double, soil string, kind string, mass double"


def plants(spark, first, count):
    return spark.createDataFrame(list(zip(*inputs.plain(first, count).values(), strict=True)), _SCHEMA).coalesce(1)


def answers(model, spark):
    rows = model.transform(plants(spark, 2000, 60)).orderBy("id").collect()
    return {name: [row[name] for row in rows] for name in ("guess", "confidence", "estimate", "group")}


def learn_frame(spark):
    """A stream that only Spark's checkpoint can continue."""
    rows = spark.readStream.schema(_SCHEMA).parquet(str(Path("arrivals").resolve()))
    out = Path("of-frame").resolve()
    fewlabel_spark.learn_stream(rows, out, target="mass", ignore="kind", once=True).awaitTermination()


def learn_folder():
    return fewlabel.stream("arrivals", target="mass", ignore="kind", out="of-folder", once=True, engine="spark")


def store():
    from fewlabel_spark.session import quiet_builder

    spark = quiet_builder().master("local[1]").config("spark.sql.shuffle.partitions", 1).getOrCreate()
    stages = [
        VectorAssembler(inputCols=["width", "height"], outputCol="features"),
        fewlabel_spark.LabelPropagation(labelCol="kind", predictionCol="guess", k=7),
        fewlabel_spark.LSQR(labelCol="mass", predictionCol="estimate", damp=0.5),
        fewlabel_spark.KMeans(k=3, predictionCol="group"),
    ]
    pipeline = Pipeline(stages=stages)
    pipeline.save("unfitted")
    model = pipeline.fit(plants(spark, 0, 120))
    model.save("fitted")
    Path("answers.json").write_text(json.dumps(answers(model, spark)))

    inputs.write("plain.parquet", "arrivals/first.parquet", 0, FIRST_ROWS)
    learn_frame(spark)
    learn_folder()
    spark.stop()
    # Spark's checkpoints name files by their full paths, so a test must continue the streams in this very place.
    for name in STREAM_FOLDERS:
        shutil.copytree(name, f"as-stored/{name}")


STREAM_FOLDERS = ("arrivals", "of-frame", "of-folder")
