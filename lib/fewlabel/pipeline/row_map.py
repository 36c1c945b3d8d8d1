"""The report's map: a sample of the rows that have a prediction, on their first two principal axes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fewlabel.blocks import Array, Dataset, LocalEngine, Rows
from fewlabel.blocks.randomness import uniform
from fewlabel.blocks.threads import single_threaded_blas
from fewlabel.features.pca import principal_axes

_UNLABELED_ON_MAP, _LABELED_ON_MAP = 1000, 200
_MAP_BYTES = 4 << 20


@dataclass(frozen=True)
class MapSampling:
    labeled_share: float
    unlabeled_share: float
    seed: int

    @staticmethod
    def of(data: Dataset) -> "MapSampling":
        thinning = min(1.0, _MAP_BYTES / (data.row_bytes * _UNLABELED_ON_MAP))
        unlabeled, labeled = max(data.rows - data.labeled_rows, 1), max(data.labeled_rows, 1)
        return MapSampling(thinning * _LABELED_ON_MAP / labeled, thinning * _UNLABELED_ON_MAP / unlabeled, data.seed)

    def sample(self, rows: Rows, choice: Array) -> "MapSample":
        """`choice` is each row's predicted class or cluster, or -1."""
        choice = np.where(rows.labeled, rows.target, choice)
        share = np.where(rows.labeled, self.labeled_share, self.unlabeled_share)
        at = np.flatnonzero((uniform(rows.address, self.seed, "map") < share) & (choice >= 0))
        return MapSample(rows.take(at), choice[at])


@dataclass(frozen=True)
class MapSample:
    rows: Rows
    choice: Array

    def merge(self, other: "MapSample") -> "MapSample":
        return MapSample(Rows.concatenate([self.rows, other.rows]), np.concatenate([self.choice, other.choice]))

    def drawn(self, names: Sequence[str]) -> dict[str, Any] | None:
        """`map` of the report."""
        if len(self.rows) < 3:
            return None
        rows, choice = self.rows.take(order := np.argsort(self.rows.address)), self.choice[order]
        with single_threaded_blas():
            places = principal_axes(Dataset.from_arrays(LocalEngine(), rows.features), 2).transform(rows.features)
        x, y = np.pad(places / (np.abs(places).max() or 1), ((0, 0), (0, 2 - places.shape[1]))).round(4).T.tolist()
        return {"x": x, "y": y, "group": choice.tolist(), "given": rows.labeled.tolist(), "names": list(names)}
