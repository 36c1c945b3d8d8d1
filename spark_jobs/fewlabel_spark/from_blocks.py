"""From blocks to a DataFrame."""

from collections.abc import Iterator

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import StructType

from fewlabel.blocks import Blocks
from fewlabel.blocks.serialization import dumps, loads


def batches_of(rows: pa.Table, schema: pa.Schema) -> list[pa.RecordBatch]:
    """Rows in exactly the types that Spark expects."""
    columns = [
        values if values.type == kind else values.cast(kind)
        for values, kind in zip(rows.columns, schema.types, strict=True)
    ]
    return list(pa.Table.from_arrays(columns, schema=schema).to_batches())


def frame_of(spark: SparkSession, blocks: Blocks[pa.Table], schema: StructType) -> DataFrame:
    """A lazy DataFrame, whose tasks open the blocks."""
    shipped, arrow_schema = dumps(blocks), to_arrow_schema(schema)

    def read(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        blocks = loads(shipped)
        for batch in batches:
            for position in batch.column(0).to_pylist():
                yield from batches_of(blocks.open(blocks.keys[position]), arrow_schema)

    positions = spark.range(0, len(blocks.keys), 1, blocks.engine.task_count(len(blocks.keys)))
    return positions.mapInArrow(read, schema)
