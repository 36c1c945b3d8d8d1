"""One schema for all of a stream's rows, though each batch's types are found from its own cells."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa

from fewlabel.blocks import Array
from fewlabel.features.part import plain_type
from fewlabel.tables.plain_columns import common_type


def packed(table: pa.Table) -> Array:
    """As the bytes of an Arrow stream, which a stream's state can hold."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return np.frombuffer(sink.getvalue(), np.uint8)


def unpacked(content: Array | None) -> pa.Table:
    return pa.table({}) if content is None else pa.ipc.open_stream(content.tobytes()).read_all()


def widened(known: pa.Schema, new: pa.Schema, filled: Collection[str]) -> pa.Schema:
    """Types that hold both. A column has the null type until it is among those `filled` with a value."""
    types = dict(zip(known.names, known.types, strict=True))
    for field in new:
        kind, earlier = plain_type(field.type) if field.name in filled else pa.null(), types.get(field.name, pa.null())
        otherwise = kind if pa.types.is_nested(kind) or pa.types.is_nested(earlier) else pa.string()
        types[field.name] = otherwise if (common := common_type(earlier, kind)) is None else common
    return pa.schema(types, new.metadata)


def with_fractions(schema: pa.Schema, names: Collection[str]) -> pa.Schema:
    """In text files, a column of measurements may hold only whole numbers at first."""
    fields = [f.with_type(pa.float64()) if f.name in names and pa.types.is_integer(f.type) else f for f in schema]
    return pa.schema(fields, schema.metadata)
