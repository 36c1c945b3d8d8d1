"""A user's table, as blocks."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from fewlabel.blocks import Array, Blocks
from fewlabel.errors import InputError, suggestion
from fewlabel.features.encoder import Mergeable
from fewlabel.features.part import Part
from fewlabel.tables.cells import Doubt
from fewlabel.tables.plain_columns import conformed


def loosely(name: str) -> str:
    """A column's name without the differences that people overlook."""
    return "_".join(name.casefold().replace("_", " ").split())


def find_column(names: Iterable[str], wanted: str) -> str | None:
    """The column of that name, or the only one that differs from it in letter case or spacing."""
    names = list(names)
    if wanted in names:
        return wanted
    alike = [name for name in names if loosely(name) == loosely(wanted)]
    return alike[0] if len(alike) == 1 else None


Spellings = Callable[[int], dict[str, pa.Array]]
"""From a block's key, the text of the columns that a CSV file should repeat as they were written."""


def no_spellings(key: int) -> dict[str, pa.Array]:
    return {}


@dataclass(frozen=True, kw_only=True)
class Table:
    name: str
    parts: Blocks[Part]
    """None of them is empty."""
    schema: pa.Schema
    starts: Array
    rows: int
    id_column: str | None = None
    doubts: Mapping[str, Doubt] = field(default_factory=dict)
    is_uneven: bool = False
    """Whether some blocks lacked columns that others have."""
    spellings: Spellings = no_spellings
    conventions: dict[str, str] = field(default_factory=dict)
    """The `decimal` mark and `date_order`, where the cells or the options have settled them."""
    notes: tuple[str, ...] = ()

    def column(self, wanted: str, named_by: str) -> str:
        """The table's own spelling of a column that `named_by` asks for."""
        found = find_column(self.schema.names, wanted)
        if found is None:
            hint = suggestion(wanted, self.schema.names)
            raise InputError(f"{self.name} has no column {wanted!r}, which {named_by} names. {hint}")
        return found

    def trusted(self, column: str) -> str:
        """The column, if its values can be computed with."""
        if column in self.doubts:
            raise self.doubts[column].error(column, ", or name the column in --categories or --ignore")
        return column

    def with_ids(self, wanted: str | None) -> "Table":
        """With rows named by the column `wanted`; by default by `id` if there is one, else by their numbers."""
        column = find_column(self.schema.names, "id") if wanted is None else self.column(wanted, "--id")
        return replace(self, id_column=column, parts=self.parts.map(lambda part: replace(part, id_column=column)))

    def with_columns(self, names: Iterable[str]) -> "Table":
        """With gaps for those of the columns that it lacks."""
        if not (missing := [pa.field(name, pa.null()) for name in names if not find_column(self.schema.names, name)]):
            return self
        schema = pa.schema([*self.schema, *missing], self.schema.metadata)
        parts = self.parts.map(lambda part: replace(part, table=conformed(part.table, schema)))
        return replace(self, schema=schema, parts=parts)

    def survey(self, name: str, profile: Callable[[Part], Mapping[Any, Mergeable]]) -> Mapping[Any, Any]:
        """One job that merges several statistics, each under its own key."""
        return self.parts.aggregate(name, profile, lambda a, b: {key: a[key].merge(b[key]) for key in a})
