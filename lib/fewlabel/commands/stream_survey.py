"""A batch's first job: set bad rows aside, and find its classes, its new categories and its columns' types."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fewlabel.blocks import Array
from fewlabel.commands.examples import reads_text
from fewlabel.commands.stream_plan import Plan
from fewlabel.commands.targets import Quantities, Targets
from fewlabel.features.categories import CategoryEncoder
from fewlabel.features.encoder import Encoder, Mergeable
from fewlabel.features.encoding import Encoding
from fewlabel.features.numbers import NumberEncoder, is_numeric, numbers_in
from fewlabel.features.part import Part, plain_type
from fewlabel.features.vectors import VectorEncoder, is_vector
from fewlabel.learners.online import OpenCategories
from fewlabel.storable import storable
from fewlabel.streaming.distinct import Distinct
from fewlabel.streaming.runner import Batch
from fewlabel.streaming.schemas import packed, unpacked, widened, with_fractions
from fewlabel.streaming.screening import Screen, readings_for
from fewlabel.tables.labels import Classes
from fewlabel.tables.table import Table

_SECONDS_A_DAY = 86_400


@storable("stream.columns")
@dataclass(frozen=True)
class Columns:
    """What a stream has found of its input."""

    schema: Array | None = None
    """Packed."""
    classes: Classes | None = None
    distinct: dict[str, Distinct] = field(default_factory=dict)
    conventions: dict[str, str] = field(default_factory=dict)
    """How its first files wrote numbers and dates, for later ones that leave it open."""

    @property
    def text(self) -> list[str]:
        """Columns that stay text, even in a batch whose cells all look like numbers."""
        return [each.name for each in unpacked(self.schema).schema if pa.types.is_string(each.type)]


@dataclass(frozen=True)
class Surveyed:
    table: Table
    targets: Targets
    encoding: Encoding | None
    """The model's, with this batch's new categories."""
    time: str | None
    columns: Columns


@dataclass(frozen=True)
class _Names:
    names: tuple[str, ...]

    def merge(self, other: "_Names") -> "_Names":
        return _Names(tuple(dict.fromkeys(self.names + other.names)))


def days_in(part: Part, name: str) -> Array:
    """Plain numbers are seconds."""
    return numbers_in(part, name) / (1 if pa.types.is_temporal(part.column(name).type) else _SECONDS_A_DAY)


def surveyed(plan: Plan, batch: Batch, encoding: Encoding | None, known: Columns) -> tuple[Surveyed | None, int]:
    """None if no row is usable; and how many rows were set aside."""
    if batch.table is None:
        return None, 0
    schema = unpacked(known.schema).schema
    named = [name for key, name in plan.taught.values().items() if key in ("label", "target", "weight") and name]
    # Only a new model's first rows must show that the column of targets exists.
    table = batch.table if known.schema is None and encoding is None else batch.table.with_columns(named)
    table = table.with_ids(plan.columns.id)
    time = plan.time and table.column(plan.time, "--time")
    if encoding is not None:
        encoders = (replace(each, column=table.column(each.column, "the model")) for each in encoding.encoders)
        encoding = replace(encoding, encoders=tuple(encoders))
    # Stray cells are for the screen to deal with.
    targets = plan.taught.targets(replace(table, doubts={}), (), known.classes)
    quantities = [*(targets.columns if isinstance(targets, Quantities) else ()), *filter(None, [time])]
    candidates = _candidates(plan, table, [*targets.columns, *filter(None, [time])])
    if encoding is None:
        measured = [name for name in candidates if _holds_numbers(table, schema, name)]
    else:
        measured = [each.column for each in encoding.encoders if not reads_text(each)]
    for name in (*measured, *quantities):
        if name in table.doubts and not table.doubts[name].is_stray:
            table.trusted(name)
    conventions = known.conventions | table.conventions | plan.reading.conventions
    kinds = dict.fromkeys(quantities[: len(quantities) - bool(time)], pa.float64())
    kinds |= {e.column: pa.list_(pa.float64()) for e in _encoders(encoding) if isinstance(e, VectorEncoder)}
    kinds |= {f.name: f.type for f in schema if not pa.types.is_null(f.type)}
    readings = {name: readings_for(kinds.get(name), conventions) for name in (*measured, *quantities)}
    categories = [each.column for each in _encoders(encoding) if isinstance(each, CategoryEncoder)]
    if encoding is None:
        categories = [
            name for name in candidates if name not in measured and pa.types.is_string(table.schema.field(name).type)
        ]
    counted = [*filter(None, [table.id_column]), *categories]
    open_ended = [each for each in _encoders(encoding) if isinstance(each, OpenCategories)]

    def check_for(block: Part) -> Callable[[Part], object]:
        encoders = [each for each in _encoders(encoding) if not reads_text(each)] or _provisional(block, measured)

        def check(part: Part) -> object:
            encoded = [encoder.encode(part, np.dtype(np.float64)) for encoder in encoders]
            return encoded, time and days_in(part, time), isinstance(targets, Quantities) and targets.values(part)

        return check

    def profile(part: Part) -> dict[Any, Mergeable]:
        filled = tuple(name for name in part.table.column_names if part.table[name].null_count < len(part))
        found: dict[Any, Mergeable] = {"targets": targets.profile(part), "filled": _Names(filled)}
        found |= {("distinct", name): Distinct.of(part.column(name)) for name in counted}
        return found | {("new", each.column): _Names(tuple(each.newcomers(part))) for each in open_ended}

    table.parts.engine.phase = "prepare"
    screened, found, rejected = Screen(readings, check_for, batch.rejects).survey(table, profile)
    if screened is None:
        return None, rejected
    targets = targets.settled(found["targets"], screened, continuing=True)
    if encoding is not None:
        grown = {each.column: each.admitting(list(found["new", each.column].names)) for each in open_ended}
        encoding = replace(encoding, encoders=tuple(grown.get(each.column, each) for each in encoding.encoders))
    schema = widened(schema, screened.schema, found["filled"].names)
    if batch.is_text:
        schema = with_fractions(schema, {*measured, *quantities} - {time})
    distinct = {name: found["distinct", name] for name in counted}
    distinct = known.distinct | {
        n: known.distinct[n].merge(d) if n in known.distinct else d for n, d in distinct.items()
    }
    classes = targets.classes if targets.classes and targets.classes.names else None
    columns = Columns(packed(schema.empty_table()), classes, distinct, known.conventions | conventions)
    return Surveyed(screened, targets, encoding, time, columns), rejected


def _encoders(encoding: Encoding | None) -> tuple[Encoder, ...]:
    return () if encoding is None else encoding.encoders


def _candidates(plan: Plan, table: Table, taken: list[str]) -> list[str]:
    """The columns that may become features, other than those named as text or categories."""
    features, _ = plan.columns.plan(
        replace(table, doubts={}), [n for n in taken if n not in plan.columns.features], "none"
    )
    return [name for name in features.columns if name not in features.text | features.categories]


def _holds_numbers(table: Table, earlier: pa.Schema, name: str) -> bool:
    kinds = [plain_type(schema.field(name).type) for schema in (earlier, table.schema) if name in schema.names]
    kind = next((kind for kind in kinds if not pa.types.is_null(kind)), pa.null())
    return is_numeric(kind) or is_vector(kind) or (name in table.doubts and table.doubts[name].is_stray)


def _provisional(block: Part, names: list[str]) -> list[Encoder]:
    """Before there is an encoding: encoders that refuse what it would. A list should have the commonest length."""
    encoders: list[Encoder] = []
    for name in names:
        values = block.column(name)
        if not is_vector(values.type):
            encoders.append(NumberEncoder(name, 0.0, 0.0, 1.0))
        elif not pa.types.is_struct(values.type) and values.null_count < len(values):
            width = pc.mode(pc.list_value_length(values))[0]["mode"].as_py()
            encoders.append(VectorEncoder(name, np.zeros(width), np.zeros(width), np.ones(width), False))
    return encoders
