"""A stream's first rows, which it keeps until they are enough to settle how columns become features."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from fewlabel.blocks import Array, Blocks, Dataset
from fewlabel.commands.examples import NO_FEATURES, AllLeftOut, Examples
from fewlabel.commands.stream_plan import Plan
from fewlabel.commands.stream_survey import Surveyed
from fewlabel.commands.targets import Targets
from fewlabel.errors import InputError
from fewlabel.features.categories import CategoryEncoder
from fewlabel.features.encoding import Encoding
from fewlabel.features.part import Part
from fewlabel.learners.base import Model
from fewlabel.learners.online import OpenCategories
from fewlabel.storable import storable
from fewlabel.streaming.schemas import packed, unpacked, widened
from fewlabel.tables.plain_columns import conformed

_ENOUGH_ROWS, _ENOUGH_LABELS = 500, 30
_MOST_ROWS = 5000
_MOST_DENSE_CATEGORIES = 1024


@storable("stream.warm-up")
@dataclass(frozen=True)
class WarmUp:
    rows: Array | None = None
    """Packed."""

    def including(self, plan: Plan, seen: Surveyed) -> tuple[Surveyed, Encoding, dict[str, str], "WarmUp"]:
        """The held rows with the new ones; their encoding, and the columns that it leaves out; and the rows to hold."""
        held, table, learner = unpacked(self.rows), seen.table, plan.trainer.learner
        known = unpacked(seen.columns.schema).schema
        filled = [field.name for field in known if not pa.types.is_null(field.type)]
        schema = widened(widened(pa.schema([]), held.schema, filled), table.schema, filled)
        before, first, open_part, id_column = len(held), int(len(held) > 0), table.parts.open, table.id_column

        def part_at(key: int) -> Part:
            part = open_part(key - first) if key >= first else Part(held, -before, "the first rows", None, id_column)
            return replace(part, table=conformed(part.table, schema), start=part.start + before)

        parts = Blocks(table.parts.engine, range(len(table.parts.keys) + first), part_at)
        starts = np.array([0] * first + [start + before for start in table.starts])
        whole = replace(table, parts=parts, schema=schema, starts=starts, rows=table.rows + before)
        targets = seen.targets
        if before:
            targets = targets.settled(
                whole.survey("count targets", lambda p: {0: seen.targets.profile(p)})[0], whole, True
            )

        # Ids may repeat or be missing in a stream, so they are no concern of the encoding.
        roles = [*targets.columns, id_column, None if seen.time in plan.columns.features else seen.time]
        nameless = replace(whole, id_column=None, parts=parts.map(lambda part: replace(part, id_column=None)))
        scaling = learner.auto_scale, learner.text_weights == "tfidf"
        try:
            examples = Examples.fitted(nameless, plan.columns, Targets(columns=tuple(filter(None, roles))), *scaling)
            encoding, left_out = _open_ended(examples.encoding), examples.left_out
        except AllLeftOut:
            # In a few rows, every column may happen to be empty or to count the rows.
            if whole.rows >= _ENOUGH_ROWS:
                raise
            encoding, left_out = NO_FEATURES, {}
        kept_from = max(whole.rows - _MOST_ROWS, 0)
        pieces = parts.collect("hold the first rows", lambda part: part.table.slice(max(kept_from - part.start, 0)))
        everything = replace(seen, table=whole, targets=targets)
        return everything, encoding, left_out, WarmUp(packed(pa.concat_tables(pieces)))

    @staticmethod
    def suffices(plan: Plan, data: Dataset) -> bool:
        is_taught = plan.task == "cluster" or (data.labeled_rows >= _ENOUGH_LABELS and len(data.classes) != 1)
        return data.rows >= (_ENOUGH_ROWS if is_taught else _MOST_ROWS)

    @staticmethod
    def fitted(plan: Plan, data: Dataset) -> Model | None:
        """None while the rows are too few to fit."""
        learner = plan.trainer.learner
        if not data.width or (plan.task != "cluster" and not data.labeled_rows):
            return None
        if len(data.classes) == 1 and "window" in learner.declarations():
            return None
        try:
            return learner.fit(data).model
        except InputError:
            if plan.task == "cluster" and data.rows < _ENOUGH_ROWS:
                return None
            raise


def _open_ended(encoding: Encoding) -> Encoding:
    encoders = tuple(OpenCategories.of(e) if isinstance(e, CategoryEncoder) else e for e in encoding.encoders)
    entries = encoding.entries_per_row
    if entries is None and sum(e.width for e in encoders if isinstance(e, OpenCategories)) > _MOST_DENSE_CATEGORIES:
        entries = float(sum(1 if isinstance(e, OpenCategories) else e.width for e in encoders))
    return replace(encoding, encoders=encoders, entries_per_row=entries)
