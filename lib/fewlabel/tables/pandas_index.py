"""The index of a pandas table, where Arrow keeps only its start and step."""

import json

import numpy as np
import pyarrow as pa

_UNNAMED = "__index_level_0__"


def with_range_index(table: pa.Table, first_row: int, all_rows: int, even_unnamed: bool) -> pa.Table:
    """With the index as a column, unless it is pandas' default. `table` holds some of `all_rows`."""
    metadata = table.schema.metadata or {}
    if b'"range"' not in metadata.get(b"pandas", b""):
        return table
    try:
        described = json.loads(metadata[b"pandas"])
        (index,) = described["index_columns"]
        name, ids = index["name"], range(index["start"], index["stop"], index["step"])
        columns = list(described["columns"])
    except (ValueError, KeyError, TypeError):
        return table
    is_wanted = name is not None or (even_unnamed and ids != range(all_rows))
    # Rows that were filtered or partitioned later keep the description of an index that is no longer theirs.
    if not is_wanted or len(ids) != all_rows:
        return table
    field = _UNNAMED if name is None or str(name) in table.column_names else str(name)
    column = {"name": name, "field_name": field, "pandas_type": "int64", "numpy_type": "int64", "metadata": None}
    described |= {"index_columns": [field], "columns": [*columns, column]}
    values = ids.start + ids.step * np.arange(first_row, first_row + len(table))
    return table.append_column(field, [values]).replace_schema_metadata(metadata | {b"pandas": json.dumps(described)})
