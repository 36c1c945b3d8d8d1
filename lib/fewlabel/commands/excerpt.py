"""A few of the result's rows, which the job that writes them also brings to the driver for the report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from fewlabel.blocks import Array, Dataset, LocalEngine
from fewlabel.blocks.randomness import uniform
from fewlabel.blocks.threads import single_threaded_blas
from fewlabel.cells.reading import Reading
from fewlabel.features.encoding import Encoding
from fewlabel.features.part import Part
from fewlabel.features.pca import principal_axes

_UNLABELED_ON_MAP, _LABELED_ON_MAP = 1000, 200
_MAP_BYTES = 4 << 20


@dataclass(frozen=True)
class Wanted:
    """Some rows by address, and uniform shares of the unlabelled and the labelled rows for the map."""

    address: Array
    shares: tuple[float, float] = (0.0, 0.0)
    seed: int = 0

    def with_map(self, data: Dataset) -> "Wanted":
        thinning = min(1.0, _MAP_BYTES / (data.row_bytes * _UNLABELED_ON_MAP))
        unlabeled, labeled = max(data.rows - data.labeled_rows, 1), max(data.labeled_rows, 1)
        shares = thinning * _UNLABELED_ON_MAP / unlabeled, thinning * _LABELED_ON_MAP / labeled
        return Wanted(self.address, shares, data.seed)

    def of(self, part: Part, choice: Array, given: Array) -> "Excerpt":
        """`choice` is each row's class or cluster, or -1; `given` marks the labelled rows."""
        on_map = uniform(part.address, self.seed, "map") < np.where(given, *self.shares[::-1])
        at = np.flatnonzero(on_map | np.isin(part.address, self.address))
        return Excerpt(part.address[at], part.ids.take(at), part.table.take(at), choice[at], given[at], on_map[at])


@dataclass(frozen=True)
class Excerpt:
    address: Array
    ids: pa.Array
    rows: pa.Table
    choice: Array
    given: Array
    on_map: Array

    def merge(self, other: "Excerpt") -> "Excerpt":
        return Excerpt(
            np.concatenate([self.address, other.address]),
            pa.concat_arrays([self.ids, other.ids]),
            pa.concat_tables([self.rows, other.rows]),
            np.concatenate([self.choice, other.choice]),
            np.concatenate([self.given, other.given]),
            np.concatenate([self.on_map, other.on_map]),
        )

    def at(self, address: Array) -> "Excerpt":
        """The rows at some addresses, in their order."""
        order = np.argsort(self.address)
        at = order[np.searchsorted(self.address, address, sorter=order)]
        return Excerpt(address, self.ids.take(at), self.rows.take(at), self.choice[at], self.given[at], self.on_map[at])

    def part(self, readings: Mapping[str, Reading]) -> Part:
        return Part(self.rows, 0, "an excerpt", None, readings=readings)

    def map(self, encoding: Encoding, readings: Mapping[str, Reading], names: Sequence[str]) -> dict[str, Any] | None:
        """`map` of the report: rows with a prediction, on their first two principal axes."""
        shown = self.at(np.sort(self.address[self.on_map & (self.choice >= 0)]))
        if len(shown.address) < 3:
            return None
        features = encoding.encode(shown.part(readings))
        with single_threaded_blas():
            places = principal_axes(Dataset.from_arrays(LocalEngine(), features), 2).transform(features)
        places = np.pad(places / (np.abs(places).max() or 1), ((0, 0), (0, 2 - places.shape[1]))).round(4)
        x, y = places.T.tolist()
        return {"x": x, "y": y, "group": shown.choice.tolist(), "given": shown.given.tolist(), "names": list(names)}
