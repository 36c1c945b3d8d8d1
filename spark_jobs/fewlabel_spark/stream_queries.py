"""The Structured Streaming query that feeds a `Stream`."""

import json
import re
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession, functions
from pyspark.sql.streaming.query import StreamingQuery

from fewlabel.blocks import LocalEngine
from fewlabel.errors import InputError, NoRows
from fewlabel.options import name_and_value
from fewlabel.storage import Location
from fewlabel.streaming.opening import SourceOptions
from fewlabel.streaming.runner import Stream
from fewlabel.tables.files import input_files
from fewlabel.tables.salvage import Arrival
from fewlabel_spark.engine import SparkEngine
from fewlabel_spark.frames import is_connect, table_of
from fewlabel_spark.session import session_for_command

DRIVER_ROWS = 5000
"""A DataFrame's batch of up to so many rows is learned on the driver, once the executors have stored it."""

_MESSAGE_FORMATS = ("kafka", "socket", "text")
"""Their rows are JSON objects in the column `value`."""
_FILE_SCHEMA = "path string, modificationTime timestamp, length long, content binary"
_SETTINGS = {
    "spark.sql.streaming.minBatchesToRetain": "10",
    "spark.sql.streaming.fileSource.log.cleanupDelay": "0",
    "spark.sql.streaming.schemaInference": "true",
}


def hadoop_path(location: Location) -> str:
    return f"file:{location.uri}" if location.is_local else location.uri


class Feed:
    """Hands each microbatch to the stream, one at a time, and keeps any error for the thread that waits."""

    def __init__(self, spark: SparkSession, stream: Stream, partitions: int | None) -> None:
        if is_connect(spark):
            raise InputError("A stream needs RDDs, which Spark Connect lacks. Use a classic session.")
        self._spark, self._stream, self._partitions = spark, stream, partitions
        self.busy = threading.Lock()
        self.error: BaseException | None = None
        self._is_closed = False
        if stream.watch is None:
            stream.has_taken(self._query_id(), -1)

    def start(self, frame: DataFrame, take: Callable[[DataFrame, int], None], source: SourceOptions) -> StreamingQuery:
        def guarded(batch: DataFrame, number: int) -> None:
            with self.busy:
                if self._is_closed:
                    raise RuntimeError("the stream has been stopped")
                try:
                    take(batch, number)
                except BaseException as error:
                    self.error = error
                    raise

        writer = frame.writeStream.foreachBatch(guarded)
        writer = writer.option("checkpointLocation", hadoop_path(self._stream.journal.checkpoint))
        if source.once:
            return writer.trigger(availableNow=True).start()
        return writer.trigger(processingTime=f"{max(round(source.every * 1000), 1)} milliseconds").start()

    def close(self) -> None:
        """Wait for any batch that a stopped query has left running, so that the folder can be given up."""
        with self.busy:
            self._is_closed = True

    def _engine(self, scratch: Location) -> SparkEngine:
        return SparkEngine(self._spark, scratch, self._partitions)

    def _query_id(self) -> str | None:
        metadata = self._stream.journal.checkpoint / "metadata"
        return str(json.loads(metadata.read())["id"]) if metadata.exists() else None

    def take_files(self, batch: DataFrame, number: int) -> None:
        """Spark says that files have come. Which rows are new, the stream's own ledger says."""
        self._stream.take_next_files(self._engine)

    def sweep(self, is_stopped: Callable[[], bool]) -> None:
        with self.busy:
            self._stream.take_waiting_files(self._engine, is_stopped)

    def take_rows(self, batch: DataFrame, number: int) -> None:
        if (position := self._position(batch, number)) is None:
            return
        with self._engine(self._stream.journal.scratch) as engine:
            try:
                table = table_of(engine, batch)
            except NoRows:
                return
            if table.rows <= DRIVER_ROWS:
                table = replace(table, parts=table.parts.on(LocalEngine()))
            self._stream.take(table.parts.engine, Arrival(table), **position)

    def take_messages(self, batch: DataFrame, number: int) -> None:
        """As JSON Lines, so that a malformed message is set aside like a file's line."""
        if (position := self._position(batch, number)) is None:
            return
        folder = self._stream.journal.scratch / "messages"
        lines = functions.regexp_replace(batch["value"].cast("string"), r"[\r\n]+", " ")
        batch.select(lines).write.mode("overwrite").text(hadoop_path(folder))
        if any(info.size for name, info in folder.files().items() if name.startswith("part-")):
            self._stream.take_files(self._engine, input_files(folder, "jsonl"), **position)

    def _position(self, batch: DataFrame, number: int) -> dict[str, Any] | None:
        """None for a batch that is committed already."""
        query = self._query_id()
        if self._stream.has_taken(query, number):
            # Stateful steps of the user's query advance only if their output is read.
            batch.write.format("noop").mode("overwrite").save()
            return None
        return {"query": query, "query_batch": number}


def run_query(source: Any, stream: Stream, options: SourceOptions, partitions: int | None) -> None:
    """Until the source is exhausted, with `once`, or the process is interrupted. `source` is a path or a DataFrame."""
    running = source.sparkSession if hasattr(source, "isStreaming") else SparkSession.getActiveSession()
    spark = running or session_for_command()
    try:
        feed = Feed(spark, stream, partitions)
        if stream.watch is not None:
            query = feed.start(_announcements(spark, stream, options), feed.take_files, options)
        elif hasattr(source, "isStreaming"):
            query = feed.start(source, feed.take_rows, options)
        else:
            is_messages = (options.source_format or "").lower() in _MESSAGE_FORMATS
            take = feed.take_messages if is_messages else feed.take_rows
            query = feed.start(_loaded(spark, str(source), options), take, options)
        _await(query, feed, None if stream.watch is None else options.every)
    finally:
        if running is None:
            spark.stop()


def _await(query: StreamingQuery, feed: Feed, sweep_every: float | None) -> None:
    """Spark announces a name once. Sweeps of a watched folder find what has been written under it since."""
    try:
        with _noting_interrupts() as interrupted:
            swept = time.monotonic()
            while not query.awaitTermination(1) and not interrupted.is_set():
                if sweep_every and time.monotonic() - swept >= sweep_every and not query.status["isDataAvailable"]:
                    feed.sweep(interrupted.is_set)
                    swept = time.monotonic()
            if sweep_every and not interrupted.is_set():
                feed.sweep(interrupted.is_set)
        if interrupted.is_set():
            raise KeyboardInterrupt
    except PySparkException:
        if feed.error is None:
            raise
        raise feed.error from None
    finally:
        query.stop()
        feed.close()


@contextmanager
def _noting_interrupts() -> Iterator[threading.Event]:
    """Ctrl-C is how a stream is stopped. Spark's own handler would break into the call that awaits the query."""
    interrupted = threading.Event()
    with ExitStack() as restoring:
        if threading.current_thread() is threading.main_thread():
            earlier = signal.signal(signal.SIGINT, lambda number, frame: interrupted.set())
            restoring.callback(signal.signal, signal.SIGINT, earlier)
        yield interrupted


def _session(spark: SparkSession) -> SparkSession:
    """One of our own, so that these settings do not reach the user's queries."""
    session = spark.newSession()
    for name, value in _SETTINGS.items():
        session.conf.set(name, value)
    return session


def _announcements(spark: SparkSession, stream: Stream, options: SourceOptions) -> DataFrame:
    """The paths of new files. Their content is read by fewlabel's own readers, as in every other command."""
    assert stream.watch is not None
    root, source = stream.watch.folder.root, stream.watch.folder.source
    pattern = re.sub(r"([\\*?\[\]{}])", r"\\\1", hadoop_path(root)) + source.uri.removeprefix(root.uri)
    reader = _session(spark).readStream.format("binaryFile").schema(_FILE_SCHEMA)
    reader = reader.options(
        recursiveFileLookup=True,
        maxFilesPerTrigger=options.files_per_batch,
        maxFileAge="36500d",
        ignoreMissingFiles=True,
    )
    return reader.load(pattern.partition("/**")[0]).select("path")


def _loaded(spark: SparkSession, source: str, options: SourceOptions) -> DataFrame:
    format = options.source_format or ""
    settings = dict(name_and_value(item, "--source-option") for item in options.source_option)
    is_kafka = format.lower() == "kafka"
    if is_kafka and not {"subscribe", "subscribepattern", "assign"} & set(map(str.lower, settings)):
        settings["subscribe"] = source
    try:
        reader = _session(spark).readStream.format(format).options(**settings)
        return reader.load() if is_kafka else reader.load(source)
    except PySparkException as error:
        cause = str(error).splitlines()[0].partition(" SQLSTATE")[0]
        if is_kafka and "find" in cause:
            package = (
                f"org.apache.spark:spark-sql-kafka-0-10_{'2.12' if spark.version < '4' else '2.13'}:{spark.version}"
            )
            cause = f"its connector is missing. Run ./spark-submit.sh --packages {package} stream ..."
        raise InputError(f"Spark cannot open this {format} source: {cause}") from None
