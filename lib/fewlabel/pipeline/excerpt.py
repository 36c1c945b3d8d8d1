"""A few of the result's rows, which the job that writes them also brings to the driver for the report."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fewlabel.blocks import Array
from fewlabel.tables.part import Part


@dataclass(frozen=True)
class ShownRows:
    address: Array
    ids: pa.Array
    rows: pa.Table

    @staticmethod
    def of(part: Part, wanted: Array) -> "ShownRows":
        """The block's rows that are at any of the `wanted` addresses."""
        at = np.flatnonzero(np.isin(part.address, wanted))
        return ShownRows(part.address[at], part.ids.take(at), part.table.take(at))

    def merge(self, other: "ShownRows") -> "ShownRows":
        address, ids = np.concatenate([self.address, other.address]), pa.concat_arrays([self.ids, other.ids])
        return ShownRows(address, ids, pa.concat_tables([self.rows, other.rows]))

    def at(self, address: Array) -> "ShownRows":
        """The rows at some addresses, in their order."""
        order = np.argsort(self.address)
        at = order[np.searchsorted(self.address, address, sorter=order)]
        return ShownRows(address, self.ids.take(at), self.rows.take(at))
