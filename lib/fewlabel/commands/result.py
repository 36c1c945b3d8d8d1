"""What a command returns to Python."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pyarrow as pa

from fewlabel.features.part import plain_type
from fewlabel.storage import Location


@dataclass(frozen=True)
class StoredRows:
    folder: Location
    format: str
    schema: pa.Schema
    eager: bool

    def open(self) -> Any:
        from pyarrow import csv, dataset

        system, path = self.folder.resolve()
        format = self.format
        if format == "csv":
            types = {column.name: _read_as(column.type) for column in self.schema}
            converting = csv.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True)
            format = dataset.CsvFileFormat(csv.ParseOptions(newlines_in_values=True), convert_options=converting)
        rows = dataset.dataset(path, filesystem=system, format=format)
        return rows.to_table() if self.eager else rows


def _read_as(kind: pa.DataType) -> pa.DataType:
    """The nearest type that CSV can be parsed into."""
    if pa.types.is_nested(kind) or "binary" in str(kind):
        return pa.string()
    return pa.float32() if kind == pa.float16() else plain_type(kind)


@dataclass(frozen=True)
class Result:
    _rows: pa.Table | StoredRows = field(repr=False)
    model: Any = field(repr=False)
    """The `TrainedModel`, if the command makes one."""
    report: dict[str, Any] = field(repr=False)
    """What `report.json` holds."""
    summary: str

    @cached_property
    def rows(self) -> Any:
        """An Arrow table or, if the input was a path, a lazy Arrow dataset."""
        return self._rows.open() if isinstance(self._rows, StoredRows) else self._rows

    def __str__(self) -> str:
        return self.summary
