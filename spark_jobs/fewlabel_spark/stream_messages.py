"""A batch of messages, each a JSON object in the column `value`, as files of JSON Lines."""

import json
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, functions

from fewlabel.blocks.serialization import dumps, loads
from fewlabel.storage import Location, trusting_addresses
from fewlabel.tables.input_file import Excerpt, InputFile
from fewlabel.tables.rejects import Reject, RejectFiles
from fewlabel_spark.frames import map_tables

MESSAGE_FORMATS = ("kafka", "socket", "text")

_FILE_BYTES = 32 << 20


@dataclass(frozen=True)
class StoredMessages:
    files: list[InputFile]
    rejected: int
    first_reject: Reject | None


@dataclass(frozen=True)
class _Receipt:
    """For some messages that a task has written to scratch."""

    name: str
    size: int
    lines: int
    rejected: int
    first_reject: Reject | None


def store_messages(
    batch: DataFrame, source: str, encoding: str, folder: Location, rejects: RejectFiles
) -> StoredMessages:
    """One Spark job writes them to `folder`. Each is checked by itself, so that none can spoil its neighbours."""
    places = [name for name in ("topic", "partition", "offset") if "offset" in batch.columns]
    messages = batch.select(functions.col("value").cast("binary"), *places)
    drafts = RejectFiles(folder, rejects.batch)
    task = partial(_write_messages, source, encoding, drafts)
    receipts: list[_Receipt] = [loads(row[0]) for row in map_tables(messages, task, "receipt binary").collect()]
    # Each attempt at a task writes under names of its own, and the driver hears only of those that Spark accepts.
    refused = [receipt for receipt in receipts if receipt.rejected]
    for number, receipt in enumerate(refused):
        rejects.folder.make_folder()
        (folder / f"{drafts.batch}-{receipt.name}.jsonl").move_to(
            rejects.folder / f"{rejects.batch}-messages-{number:05}.jsonl"
        )
    whole = Excerpt(f"the messages of {source}", Location(source), 1 + np.arange(sum(each.lines for each in receipts)))
    files = [
        InputFile(folder / f"{receipt.name}.jsonl", "jsonl", receipt.size, None, {}, excerpt=whole)
        for receipt in receipts
        if receipt.lines
    ]
    return StoredMessages(files, sum(each.rejected for each in refused), refused[0].first_reject if refused else None)


def _write_messages(
    source: str, encoding: str, drafts: RejectFiles, tables: Iterator[pa.Table]
) -> Iterator[pa.RecordBatch]:
    for table in _gathered(tables):
        lines, rejects = [], []
        for at, value in enumerate(table["value"].to_pylist()):
            # A tombstone deletes a key, and like any other deletion it teaches nothing.
            if value is None or not value.strip():
                continue
            try:
                lines.append(_line(value, encoding))
            except ValueError as error:
                where = table.slice(at, 1).to_pylist()[0]
                place = (
                    f"partition {where['partition']}, offset {where['offset']}" if "offset" in where else "a message"
                )
                content = value.decode(errors="surrogateescape")
                rejects.append(Reject(where.get("topic", source), place, str(error), content))
        name, text = uuid.uuid4().hex, "".join(lines).encode(encoding)
        with trusting_addresses():
            if lines:
                (drafts.folder / f"{name}.jsonl").write(text)
            receipt = _Receipt(name, len(text), len(lines), drafts.write(name, rejects), next(iter(rejects), None))
        yield pa.record_batch([[dumps(receipt)]], ["receipt"])


def _gathered(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    held: list[pa.Table] = []
    for table in tables:
        held.append(table)
        if sum(each.nbytes for each in held) >= _FILE_BYTES:
            yield pa.concat_tables(held)
            held = []
    if held:
        yield pa.concat_tables(held)


def _line(message: bytes, encoding: str) -> str:
    try:
        text = message.decode(encoding).removeprefix("\ufeff")
        is_object = isinstance(json.loads(text, strict=False), dict)
    except UnicodeError:
        raise ValueError("it holds bytes that are not text in the encoding given") from None
    except (ValueError, RecursionError):
        is_object = False
    if not is_object:
        raise ValueError("it is not a JSON object")
    return text.replace("\r", " ").replace("\n", " ") + "\n"
