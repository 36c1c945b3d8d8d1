"""What a stream of events does with a batch: write its users' lists, score them, then learn."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from fewlabel.blocks import Array
from fewlabel.learners.recommender.events import EventColumns
from fewlabel.learners.recommender.jobs import blank, learned, listed
from fewlabel.learners.recommender.parameters import METHOD, Factorization, Settings
from fewlabel.learners.recommender.scores import Scores
from fewlabel.report.summary import counted
from fewlabel.storable import storable
from fewlabel.streaming.runner import Batch, Taken
from fewlabel.streaming.schemas import packed
from fewlabel.streaming.screening import Screen
from fewlabel.tables.options import ReadOptions
from fewlabel.tables.reading import Typing
from fewlabel.tables.table import Table


def event_columns(table: Table, named: EventColumns) -> EventColumns:
    """As the table spells them."""
    return EventColumns(**{role: table.column(name, f"--{role}") for role, name in vars(named).items()})


@storable("recommender.memory")
@dataclass(frozen=True)
class Memory:
    batches: int = 0
    rows: int = 0
    scores: Scores = field(default_factory=Scores)
    row_schema: Array | None = None
    conventions: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Recommending:
    """The `Consumer` that keeps a recommender current."""

    learner: Settings
    named: EventColumns
    reading: ReadOptions
    format: str
    seed: int
    start: Any
    """The model that the first batch meets, if any."""
    saved: Callable[[Factorization], Any]
    """Makes a model of its parameters."""
    settings: dict[str, Any]

    def columns(self, model: Any, memory: Memory | None) -> tuple[Typing, Sequence[str]]:
        return Typing([self.named.user, self.named.item], (), (memory or Memory()).conventions), astuple(self.named)

    def take(self, batch: Batch, model: Any, memory: Memory | None) -> Taken:
        model, memory = model or self.start, replace(memory or Memory(), batches=batch.number + 1)
        if batch.table is None:
            return Taken(model, memory)
        columns, engine = event_columns(batch.table, self.named), batch.table.parts.engine
        conventions = batch.table.conventions | self.reading.conventions
        memory = replace(memory, conventions=memory.conventions | conventions)
        batch.table.trusted(columns.time)
        engine.phase = "prepare"
        screen = Screen(lambda _: columns.events, batch.rejects)
        table, found, rejected = screen.survey(batch.table, lambda part: {"events": columns.survey(part)})
        if table is None:
            return Taken(model, memory, rejected)
        before = model.parameters if model else blank(engine, self.learner)
        before = replace(before, text_ids=tuple(found["events"].text_ids.union(before.text_ids)))
        write_rows, number = batch.row_writer(self.format), batch.number

        def write(block: tuple[int, pa.Table]) -> pa.Schema:
            rows = block[1].append_column("batch", pa.repeat(number, len(block[1])))
            write_rows(block[0], rows)
            return rows.schema

        engine.phase = "write"
        schema, *_ = listed(before, self.learner, table.parts, columns.user).keyed().collect("write the lists", write)
        after, scores = learned(
            before, self.learner, table.parts, columns, found["events"], table.rows, self.seed, None
        )
        scores = memory.scores.merge(replace(scores, starts=np.full_like(scores.starts, number)))
        memory = replace(memory, rows=memory.rows + table.rows, scores=scores, row_schema=packed(schema.empty_table()))
        return Taken(self.saved(after), memory, rejected)

    def report(self, model: Any, memory: Memory | None) -> tuple[str, dict[str, Any]]:
        memory = memory or Memory()
        facts = {"method": METHOD, "rows": memory.rows, "batches": memory.batches, "options": self.learner.values()}
        facts |= {**memory.scores.facts(), "drifts": [], "notes": memory.scores.notes(self.learner.k)}
        taken = f"{counted(memory.rows, 'event')} in {counted(memory.batches, 'batch', 'batches')}"
        return f"The stream has taken {taken}, by {METHOD}.", facts | (model.parameters.sizes if model else {})

    def progress(self, memory: Memory) -> str:
        latest = "".join(f", recent hit rate {span['hit_rate']:.1%}" for span in memory.scores.facts()["history"][-1:])
        return f"{counted(memory.rows, 'event')} so far{latest}"
