"""`label_next.csv`: the rows most worth labelling, as a spreadsheet that comes back through `--labels`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fewlabel.blocks import Array
from fewlabel.commands.targets import Labels, Targets
from fewlabel.features.categories import spelled
from fewlabel.features.part import Part, plain_type
from fewlabel.tables.ids import as_ids_of, id_type
from fewlabel.tables.table import Table
from fewlabel.tables.writing import file_content

FILE_NAME = "label_next.csv"
PICK = "fewlabel_pick"
"""The column that says why each row was picked."""
UNCERTAIN, RANDOM = "uncertain", "random"

_LIKE_A_FORMULA = r"'*(?:[\t\r\n]|\s*[=+\-@＝＋－＠])"  # noqa: RUF001


def sheet(ids: pa.Array, id_name: str, label_name: str, is_random: Array, rows: pa.Table) -> bytes:
    """The id, the columns of `rows` that people can read, the reason for the pick, and the label to fill in."""
    readable = [
        name
        for name, kind in zip(rows.column_names, map(plain_type, rows.schema.types), strict=True)
        if name not in (id_name, label_name, PICK) and _is_readable(kind)
    ]
    columns = [ids, *(rows[name] for name in readable), pa.array(np.where(is_random, RANDOM, UNCERTAIN))]
    columns.append(pa.nulls(len(ids), pa.string()))
    names = _guarded(pa.array([id_name, *readable, PICK, label_name])).to_pylist()
    return bytes(file_content(pa.table(list(map(_guarded, columns)), names), "csv"))


def _is_readable(kind: pa.DataType) -> bool:
    tests = pa.types.is_string, pa.types.is_decimal, pa.types.is_primitive
    return any(test(kind) for test in tests) and not pa.types.is_interval(kind)


def _guarded(values: pa.Array) -> pa.Array:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if not pa.types.is_string(plain_type(values.type)):
        return values
    return pc.replace_substring_regex(values.cast(pa.string()), f"^({_LIKE_A_FORMULA})", r"'\1")


def _unguarded(values: pa.Array) -> pa.Array:
    if not pa.types.is_string(values.type):
        return values
    return pc.replace_substring_regex(values, f"^'({_LIKE_A_FORMULA})", r"\1")


def as_written(file: Table) -> Table:
    """A table of labels, without the apostrophes that `sheet` added if it is one of ours."""
    if PICK not in file.schema.names:
        return file

    def restored(rows: pa.Table) -> pa.Table:
        return pa.table(list(map(_unguarded, rows.columns)), _unguarded(pa.array(rows.column_names)).to_pylist())

    parts = file.parts.map(lambda part: replace(part, table=restored(part.table)))
    return replace(file, parts=parts, schema=restored(file.schema.empty_table()).schema)


def picked_as_uncertain(table: Table, label_files: Sequence[Table], targets: Targets) -> Array | None:
    """The addresses of rows that were labelled for being uncertain. Jobs run only if some table has the mark."""
    if not isinstance(targets, Labels):
        return None
    source, kind, ids = targets.source, id_type(table), []

    def marked(part: Part) -> pa.Array:
        return pc.equal(spelled(part.column(PICK)), UNCERTAIN)

    for file in label_files:
        if PICK in file.schema.names:
            columns = file.column(table.id_column or "id", "--id"), file.column(source.column, "--label")

            def filled_in(part: Part, columns: tuple[str, str] = columns) -> pa.Array:
                wanted = pc.and_(marked(part), source.names_in(part.column(columns[1])).is_valid())
                return as_ids_of(kind, part.column(columns[0]).filter(wanted), part.origin)

            ids += file.parts.collect("read why rows were picked", filled_in)
    has_marks = PICK in table.schema.names
    if not (ids or has_marks):
        return None
    picked = pa.concat_arrays([pa.array([], kind), *ids])

    def addresses(part: Part) -> Array:
        is_picked = pc.is_in(part.ids, picked)
        found: Array = part.address[np.asarray(pc.or_(is_picked, marked(part)) if has_marks else is_picked)]
        return found

    return np.concatenate(table.parts.collect("find the picked rows", addresses))
