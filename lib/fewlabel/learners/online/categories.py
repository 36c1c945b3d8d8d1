"""Categories that may first appear at any time, in a matrix whose width never changes."""

import zlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from fewlabel.blocks import Matrix
from fewlabel.cells.spelling import spelled
from fewlabel.features.categories import CategoryEncoder, CategoryProfile, one_spelling_each
from fewlabel.storable import storable
from fewlabel.tables.part import Part

_LEAST_SPARE = 12
_LEAST_SHARED = 4


@storable("online.open-categories")
@dataclass(frozen=True)
class OpenCategories(CategoryEncoder):
    """New categories take the spare features in turn. Once there are none, they are hashed onto a few shared ones."""

    own_features: int
    shared_features: int

    @staticmethod
    def of(encoder: CategoryEncoder) -> "OpenCategories":
        known = len(encoder.categories)
        own, shared = known + max(_LEAST_SPARE, known), max(_LEAST_SHARED, known // 2)
        return OpenCategories(encoder.column, encoder.categories, encoder.scale, own, shared)

    @property
    def width(self) -> int:
        return self.own_features + self.shared_features

    @property
    def spare(self) -> int:
        return self.own_features - len(self.categories)

    @property
    def names(self) -> list[str]:
        spare = [f"{self.column} (spare {number})" for number in range(self.spare)]
        return [*super().names, *spare, *(f"{self.column} (shared {number})" for number in range(self.shared_features))]

    def newcomers(self, part: Part) -> list[str]:
        """The first few categories that have no feature yet."""
        if not self.spare or (values := CategoryProfile.of(part, self.column).distinct) is None:
            return []
        unknown = values.filter(self.positions(values).is_null())
        return list(one_spelling_each(unknown[: self.spare]).to_pylist())

    def admitting(self, newcomers: list[str]) -> "OpenCategories":
        return replace(self, categories=tuple(dict.fromkeys([*self.categories, *newcomers]))[: self.own_features])

    def encode(self, part: Part, dtype: np.dtype[Any]) -> Matrix:
        features = super().encode(part, dtype)
        unknown = np.flatnonzero(np.diff(features.indptr) == 0)
        if self.spare or not len(unknown):
            return features
        others = spelled(part.cells(self.column)).take(unknown).dictionary_encode()
        hashes = np.array([zlib.crc32(name.encode()) for name in others.dictionary.to_pylist()])
        columns = self.own_features + hashes[others.indices.to_numpy()] % self.shared_features
        places = unknown.astype(np.int32), columns.astype(np.int32)
        return features + sparse.csr_array((np.full(len(unknown), 1 / self.scale, dtype), places), features.shape)
