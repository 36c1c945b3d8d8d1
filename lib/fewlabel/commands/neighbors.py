"""`neighbors`: the k-nearest-neighbour join, in the user's ids."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from fewlabel.blocks import Blocks
from fewlabel.commands.catalog import Command, refuse_unknown
from fewlabel.commands.columns import FeatureOptions
from fewlabel.commands.examples import Examples, reads_text
from fewlabel.commands.result import Result
from fewlabel.commands.run import RunOptions, running
from fewlabel.commands.targets import Targets
from fewlabel.features.part import Part
from fewlabel.neighbors import Joined, Neighbors, Search
from fewlabel.options import Options, option
from fewlabel.report.summary import counted
from fewlabel.tables.ids import ids_at
from fewlabel.tables.options import ReadOptions
from fewlabel.tables.reading import Typing
from fewlabel.tables.table import Table


@dataclass(frozen=True, kw_only=True)
class QueriesOption(Options):
    """Queries."""

    queries: str | None = option(None, "find neighbours for this table's rows, not the input's own", metavar="INPUT")


def neighbor_rows(
    search: Search, reference: Examples, queries: Table | None, seed: int
) -> tuple[Blocks[pa.Table], Joined]:
    """`id`, `neighbor`, `rank` and `distance`."""
    # With addresses in id order, the join's ties go to the smaller id.
    reference, ordered = reference.by_id()
    asked = None
    if queries is not None:
        asked = Examples.encoded(queries, reference.encoding, Targets())
        asked.refuse_repeated_ids()
    joined = search.join(reference.dataset(seed), asked.dataset(seed) if asked else None)
    reference.table.parts.engine.phase = "write"
    neighbor_ids = ids_at(ordered, joined.blocks.map(lambda found: found.neighbor.ravel()))

    def rows_of(triple: tuple[tuple[Part, Neighbors], pa.Array]) -> pa.Table:
        (part, found), neighbor = triple
        rows, k = found.neighbor.shape
        id, rank = part.ids.take(np.repeat(np.arange(rows), k)), np.tile(np.arange(1, k + 1, dtype=np.int32), rows)
        return pa.table({"id": id, "neighbor": neighbor, "rank": rank, "distance": found.distance.ravel()})

    return (asked or reference).table.parts.zip(joined.blocks).zip(neighbor_ids).map(rows_of), joined


def _neighbors(data: Any, given: dict[str, Any]) -> Result:
    inputs = {"input": data, "queries": given.pop("queries", None)}
    search, columns = Search.pop_from(given), FeatureOptions.pop_from(given)
    reading, options = ReadOptions.pop_from(given), RunOptions.pop_from(given)
    refuse_unknown(given, "neighbors", NEIGHBORS.options)
    with running("neighbors", options, reading, inputs, (search, columns)) as run:
        typing = Typing([columns.id or "id"], [*columns.text, *columns.categories])
        reference = Examples.fitted(run.read("input", typing).with_ids(columns.id), columns, Targets(), "none")
        queries = None
        if "queries" in run.sources:
            text = [encoder.column for encoder in reference.encoding.encoders if reads_text(encoder)]
            queries = run.read("queries", replace(typing, text=text, conventions=reference.table.conventions))
            queries = queries.with_ids(columns.id)
        rows, joined = neighbor_rows(search, reference, queries, options.seed)
        pairs = run.write_tables(rows)
        count = (queries or reference.table).rows
        facts = {"method": joined.method, "rows": count, "pairs": pairs, "options": search.values()}
        facts |= reference.facts
        if joined.recall is not None:
            facts["recall"] = joined.recall
            run.notes.append(f"Recall, measured on a sample: {joined.recall:.3f}.")
        run.notes += reference.notes
        each = counted(pairs // count, "neighbour")
        return run.finish(f"Found {each} for each of {counted(count, 'row')}, by {joined.method} search.", facts)


NEIGHBORS = Command(_neighbors, ("INPUT",), (Search, QueriesOption, FeatureOptions, ReadOptions, RunOptions))
