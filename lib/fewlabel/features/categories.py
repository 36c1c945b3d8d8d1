"""Columns of categories, one-hot encoded."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from fewlabel.blocks import Matrix, Units
from fewlabel.features.encoder import Encoder, Fitted
from fewlabel.features.part import Part
from fewlabel.features.scaling import INDICATOR_SCALE, Scaling
from fewlabel.storable import storable

MOST_CATEGORIES = 200_000
ALL_DISTINCT = "text that is nearly all distinct"
TOO_MANY = f"over {MOST_CATEGORIES:,} distinct values"

_NEARLY_ALL = 0.9
_FEWEST_ROWS_TO_TELL = 10


def spelled(values: pa.Array) -> pa.Array:
    """Values as text without surrounding spaces; gaps are empty."""
    return pc.utf8_trim_whitespace(values.cast(pa.string())).fill_null("")


def without_point_zero(names: pa.Array) -> pa.Array:
    """pandas writes 4 as 4.0 in a column that has gaps."""
    return pc.replace_substring_regex(names, r"^(-?\d+)\.0$", r"\1") if pc.ends_with(names, ".0").true_count else names


def _category_names(part: Part, name: str) -> pa.Array:
    """One spelling for a value, whichever program saved it."""
    names = without_point_zero(spelled(part.column(name)))
    if (truths := pc.is_in(names, pa.array(["True", "False", "TRUE", "FALSE"]))).true_count:
        names = pc.if_else(truths, pc.ascii_lower(names), names)
    return pc.utf8_normalize(names, "NFKC") if pc.string_is_ascii(names).false_count else names


@storable("categories")
@dataclass(frozen=True)
class CategoryEncoder(Encoder):
    """A gap is a category of its own, spelled as empty text. A category that was never seen is all zeros."""

    categories: tuple[str, ...]
    scale: float

    @property
    def width(self) -> int:
        return len(self.categories)

    @property
    def units(self) -> Units:
        return Units(np.zeros(self.width), np.full(self.width, self.scale))

    @property
    def names(self) -> list[str]:
        return [f"{self.column}={category}" for category in self.categories]

    def encode(self, part: Part, dtype: np.dtype[Any]) -> Matrix:
        index = pc.index_in(_category_names(part, self.column), pa.array(self.categories, pa.string()))
        row_ends = np.cumsum(np.r_[0, index.is_valid().to_numpy(zero_copy_only=False)], dtype=np.int32)
        columns = index.drop_null().to_numpy()
        steps = np.full(len(columns), 1 / self.scale, dtype)
        return sparse.csr_array((steps, columns, row_ends), shape=(len(part), self.width))


@dataclass(frozen=True)
class CategoryProfile:
    filled: int
    distinct: pa.Array | None
    """None past the limit."""

    @staticmethod
    def of(part: Part, name: str) -> "CategoryProfile":
        values = _category_names(part, name)
        return CategoryProfile(pc.sum(pc.not_equal(values, "")).as_py(), _within_limit(values))

    def merge(self, other: "CategoryProfile") -> "CategoryProfile":
        if self.distinct is None or other.distinct is None:
            return CategoryProfile(self.filled + other.filled, None)
        return CategoryProfile(
            self.filled + other.filled, _within_limit(pa.concat_arrays([self.distinct, other.distinct]))
        )

    def fitted(self, name: str, scaling: Scaling) -> Fitted:
        scale = INDICATOR_SCALE if scaling == "range" else 1.0
        if self.distinct is None:
            return Fitted(CategoryEncoder(name, (), scale), 1, useless=TOO_MANY)
        useless = None
        if not self.filled:
            useless = "empty"
        elif self.filled >= _FEWEST_ROWS_TO_TELL and len(self.distinct) > _NEARLY_ALL * self.filled:
            useless = ALL_DISTINCT
        return Fitted(CategoryEncoder(name, tuple(self.distinct.sort().to_pylist()), scale), 1, useless=useless)


def _within_limit(values: pa.Array) -> pa.Array | None:
    distinct = values.unique()
    return distinct if len(distinct) <= MOST_CATEGORIES else None
