"""`stream`: keep a model current on a watched folder, or on any source of Structured Streaming."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import Any

import pyarrow as pa

from fewlabel.commands.answers import OutputOptions
from fewlabel.commands.apply import opened
from fewlabel.commands.catalog import Command
from fewlabel.commands.columns import FeatureOptions
from fewlabel.commands.engines import start_engine
from fewlabel.commands.microbatch import Learning
from fewlabel.commands.recommend import RECOMMENDER, Recommender, WhoAndWhat, recommending
from fewlabel.commands.result import Result, StoredRows
from fewlabel.commands.run import RunOptions
from fewlabel.commands.stream_plan import FromOption, LearningOptions, planned
from fewlabel.commands.targets import LabelOptions, QuantityOptions
from fewlabel.credentials import split_login
from fewlabel.errors import InputError
from fewlabel.extras import require
from fewlabel.learners.online.methods import STREAM_METHODS
from fewlabel.options import Options, option
from fewlabel.report.summary import summary
from fewlabel.storage import Location
from fewlabel.streaming.folder import WatchedFolder
from fewlabel.streaming.journal import Journal
from fewlabel.streaming.runner import Consumer, Stream
from fewlabel.streaming.schemas import unpacked
from fewlabel.streaming.watch import Watch
from fewlabel.tables.options import ReadOptions

_OTHER_SOURCE = "a source of Spark's"


@dataclass(frozen=True, kw_only=True)
class SourceOptions(Options):
    """Source."""

    once: bool = option(False, "take what has arrived, then stop")
    every: float = option(1.0, "how often to look for new rows", above=0, metavar="SECONDS")
    files_per_batch: int = option(1, "the most files of a watched folder in one batch", at_least=1)
    source_format: str | None = option(
        None, "a format of Spark's readStream, such as kafka or delta, in place of a watched folder", metavar="NAME"
    )
    source_option: tuple[str, ...] = option(
        (), "an option of that format; may be repeated", repeated=True, metavar="NAME=VALUE"
    )


@dataclass(frozen=True, kw_only=True)
class StreamRunOptions(RunOptions):
    """Running."""

    overwrite: bool = option(False, "changes nothing: a stream's folder is always continued")
    engine: str = option(
        "spark", "where jobs run; the others watch a folder without Spark", choices=("spark", "local", "mrjob")
    )


@contextmanager
def opened_stream(folder: Any, given: dict[str, Any]) -> Iterator[tuple[Stream, SourceOptions, StreamRunOptions]]:
    """Claim `--out` and recover its stream. `folder` is the path to watch, or None for another kind of source."""
    given = {name: value for name, value in given.items() if value is not None}
    stated = {name: given[name] for name in ("format", "seed") if name in given}
    source, options = SourceOptions.pop_from(given), StreamRunOptions.pop_from(given)
    if source.source_option and not source.source_format:
        raise InputError("--source-option needs --source-format.")
    if folder is None and options.engine != "spark":
        raise InputError(f"Only Spark reads this source, so it takes no --engine {options.engine}.")
    out = options.folder()
    watched = None
    if folder is not None:
        format = ReadOptions(input_format=given.get("input_format")).input_format
        watched = WatchedFolder(Location.of(folder), format, out)
    with Journal(out).claimed() as journal:
        stored = dict(journal.state.settings) if journal.state else {}
        _refuse_other_source(stored.pop("source", None), watched)
        options = replace(options, **{name: stored[name] for name in ("format", "seed") if name in stored} | stated)
        consumer, settings, reading = _consumer(given, stored, journal.model, options)
        settings = settings | {"source": watched.root.canonical().uri if watched else _OTHER_SOURCE}
        facts = {"engine": options.engine, "seed": options.seed}
        watch = None
        if watched is not None:
            watch = Watch(watched, journal, reading, settings.get("id", "id"), source.files_per_batch, source.once)
        stream = Stream(journal, consumer, settings, reading, watch, options.quiet, facts)
        if journal.batches:
            stream.publish_report()
        yield stream, source, options


def _consumer(
    given: dict[str, Any], stored: dict[str, Any], current: Any, options: StreamRunOptions
) -> tuple[Consumer, dict[str, Any], ReadOptions]:
    """With the options that it runs with, and those by which it reads."""
    origin = given.pop("from", None) or given.pop("from_", None)
    start = opened(origin)[0] if origin is not None and current is None else None
    if isinstance(start, Recommender) or {"user", "item"} & {*given, *stored}:
        events = recommending(given, stored, start, options.format, options.seed)
        return events, events.settings, events.reading
    plan = planned(given | {"from": start or origin}, stored, current, options.format, options.seed)
    return Learning(plan), plan.settings, plan.reading


def _refuse_other_source(earlier: str | None, watched: WatchedFolder | None) -> None:
    """What has been read of one source says nothing of another. A folder that has moved is still the same source."""
    earlier = earlier and split_login(earlier)[0]  # The first release stored a URI's keys with it.
    now = watched.root.canonical().uri if watched else _OTHER_SOURCE
    if earlier is not None and earlier != now and (_OTHER_SOURCE in (earlier, now) or Location(earlier).exists()):
        raise InputError(
            f"The stream in --out reads {earlier}. For this source, choose another --out, with --from that one."
        )


def _stream(source: Any, given: dict[str, Any]) -> Result:
    is_frame = bool(getattr(source, "isStreaming", False))
    if not (is_frame or isinstance(source, str | os.PathLike)):
        raise InputError(
            "stream takes a folder or a streaming DataFrame. To replay a table, use compare's prequential resampling."
        )
    is_folder = not is_frame and not given.get("source_format")
    with opened_stream(source if is_folder else None, given) as (stream, reading, options):
        if options.engine == "spark":
            require("pyspark", "spark", "stream without --engine local")
            import_module("fewlabel_spark.stream_queries").run_query(source, stream, reading, options.partitions)
        else:
            _poll(stream, reading, options)
        return _result(stream, options)


def _poll(stream: Stream, source: SourceOptions, options: StreamRunOptions) -> None:
    start = partial(start_engine, options.engine, partitions=options.partitions, arguments=options.mrjob)
    stream.take_waiting_files(start)
    while not source.once:
        time.sleep(source.every)
        stream.take_waiting_files(start)


def _result(stream: Stream, options: StreamRunOptions) -> Result:
    headline, report = stream.publish_report()
    root, memory = stream.journal.root, stream.state.memory
    rows = pa.table({})
    if memory is not None and memory.row_schema is not None:
        rows = StoredRows(root / "rows", options.format, unpacked(memory.row_schema).schema, False, is_mixed=True)
    names = [name for name in ("rows", "model", "rejected", "report.html") if (root / name).exists()]
    places = {name.removesuffix(".html"): str(root / name) for name in names}
    return Result(rows, stream.journal.model, report, summary(headline, report, places))


_TITLES = {"label": "{}", "regress": "{} (with --target)", "cluster": "{} (with -k)"}

STREAM = Command(
    _stream,
    ("SOURCE",),
    (
        *(LabelOptions, QuantityOptions, WhoAndWhat, LearningOptions, FromOption, SourceOptions),
        *(FeatureOptions, ReadOptions, OutputOptions, StreamRunOptions),
    ),
    {
        _TITLES[task].format(name): method.learner
        for task, methods in STREAM_METHODS.items()
        for name, method in methods.items()
    }
    | RECOMMENDER,
)
