"""A DataFrame's columns, its engine, and its rows as blocks."""

import atexit
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache

import pyarrow as pa
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame, SparkSession, functions
from pyspark.sql.types import StructType

from fewlabel.blocks.serialization import dumps, loads
from fewlabel.errors import InputError, suggestion
from fewlabel.pipeline.run import temporary_folder
from fewlabel.storage import Location
from fewlabel.tables.assembly import assemble
from fewlabel.tables.options import ReadOptions
from fewlabel.tables.stored_blocks import MOST_BLOCK_BYTES, StoredBlock, Typing, store_blocks
from fewlabel.tables.table import Table, find_column
from fewlabel_spark.engine import SparkEngine
from fewlabel_spark.settings import runs_on_this_machine

FRAME = "the DataFrame"


def column_name(frame: DataFrame, name: str) -> str:
    found = find_column(frame.columns, name)
    if found is None:
        raise InputError(f"The DataFrame has no column {name!r}. {suggestion(name, frame.columns)}")
    return found


def column(frame: DataFrame, name: str) -> Column:
    """The column of exactly this name, dots and all."""
    return frame["`" + column_name(frame, name).replace("`", "``") + "`"]


def is_connect(spark: SparkSession) -> bool:
    return ".connect." in type(spark).__module__


def qualified(spark: SparkSession, path: str) -> Location:
    """A path as Spark means it: without a scheme, on Hadoop's default file system."""
    if is_connect(spark):
        return Location.of(path)
    context = spark.sparkContext
    assert context._jvm is not None
    hadoop_path = context._jvm.org.apache.hadoop.fs.Path(path)
    full = hadoop_path.getFileSystem(context._jsc.hadoopConfiguration()).makeQualified(hadoop_path)
    return Location(full.toUri().getPath() if full.toUri().getScheme() == "file" else full.toString())


def engine_for(spark: SparkSession) -> SparkEngine:
    """An engine with a scratch folder of its own, which the end of the program removes at the latest."""
    if is_connect(spark):
        raise InputError("This needs RDDs, which Spark Connect lacks. Use a classic session, or the fewlabel command.")
    context = spark.sparkContext
    stated = spark.conf.get("spark.fewlabel.scratch", None)
    if not stated and not runs_on_this_machine(context.master):
        stated = context.getCheckpointDir() or spark.conf.get("spark.sql.warehouse.dir")
    return SparkEngine(spark, _scratch_root(qualified(spark, stated) if stated else None) / uuid.uuid4().hex)


@cache
def _scratch_root(shared: Location | None) -> Location:
    if shared is None:
        return temporary_folder()
    root = shared / f"_fewlabel-{uuid.uuid4().hex}"
    atexit.register(root.remove)
    return root


def map_tables(
    frame: DataFrame, function: Callable[[Iterator[pa.Table]], Iterator[pa.RecordBatch]], schema: StructType | str
) -> DataFrame:
    """`mapInArrow` for any column names, and quick for vectors."""
    names = frame.columns
    columns = []
    for number, field in enumerate(frame.schema):
        values = functions.col(f"_{number}")
        if isinstance(field.dataType, VectorUDT):
            # The null indices of dense vectors make Spark's Arrow writer several times slower than empty ones do.
            parts = functions.unwrap_udt(values)
            values = parts.withField(
                "indices", functions.coalesce(parts["indices"], functions.array().cast("array<int>"))
            )
        columns.append(values.alias(f"_{number}"))

    def on_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return function(pa.Table.from_batches([batch]).rename_columns(names) for batch in batches if len(batch))

    return frame.toDF(*(f"_{number}" for number in range(len(names)))).select(columns).mapInArrow(on_batches, schema)


def table_of(engine: SparkEngine, frame: DataFrame) -> Table:
    """One Spark job materialises the DataFrame, so its rows keep their addresses even if it is not deterministic."""
    scratch, group = engine.scratch, engine.new_group()

    def store(tables: Iterator[pa.Table]) -> Iterator[pa.RecordBatch]:
        # Each attempt at a task writes under its own name, and the driver hears only of those that Spark accepts.
        blocks = store_blocks(
            scratch, f"{group}/{uuid.uuid4().hex}", ((FRAME, rows) for rows in tables), MOST_BLOCK_BYTES
        )
        yield pa.record_batch([[dumps([block for block, _ in blocks])]], ["stored"])

    receipts = map_tables(frame, store, "stored binary").collect()
    stored: list[StoredBlock] = [block for receipt in receipts for block in loads(receipt[0])]
    if stored and not scratch.has(stored[0].group, stored[0].key):
        raise InputError(
            f"The executors and the driver do not share {engine.folder}. Set spark.fewlabel.scratch, or Spark's "
            "checkpoint folder, to a place on HDFS, S3 or a shared disk."
        )
    table = assemble(engine, FRAME, stored, ReadOptions(), Typing())
    return replace(table, schema=table.schema.remove_metadata())
