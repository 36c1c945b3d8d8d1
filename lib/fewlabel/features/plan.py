"""Fitting the preprocessing: one pass profiles every column, and the driver turns the profiles into an encoding."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from fewlabel.errors import InputError
from fewlabel.features.categories import ALL_DISTINCT, TOO_MANY, CategoryEncoder, CategoryProfile
from fewlabel.features.encoder import MOST_FEATURES, Fitted, Mergeable
from fewlabel.features.encoding import Encoding
from fewlabel.features.numbers import NumberProfile, is_numeric
from fewlabel.features.part import Part, plain_type
from fewlabel.features.scaling import Scaling
from fewlabel.features.text import TextProfile
from fewlabel.features.vectors import VectorProfile, is_vector

_MOST_DENSE_CATEGORIES = 256


def is_usable(kind: pa.DataType) -> bool:
    kind = plain_type(kind)
    return bool(is_numeric(kind) or is_vector(kind) or pa.types.is_string(kind))


@dataclass(frozen=True, kw_only=True)
class FeaturePlan:
    columns: tuple[str, ...]
    required: frozenset[str] = frozenset()
    """Columns that are never left out."""
    text: frozenset[str] = frozenset()
    categories: frozenset[str] = frozenset()
    """Columns that are categories whatever they hold."""
    scalar_scaling: Scaling = "none"
    vector_scaling: Scaling = "none"
    unit_length: bool = False
    tfidf: bool = True

    def profile(self, part: Part) -> dict[str, Mergeable]:
        return {name: self._profile(part, name) for name in self.columns}

    def _profile(self, part: Part, name: str) -> Any:
        kind = plain_type(part.table.schema.field(name).type)
        if name in self.text:
            return TextProfile.of(part, name)
        if name in self.categories or pa.types.is_string(kind):
            return CategoryProfile.of(part, name)
        if is_vector(kind):
            return VectorProfile.of(part, name, self.vector_scaling)
        return NumberProfile.of(part, name, self.scalar_scaling)

    def fit(self, profiles: Mapping[str, Any]) -> "FittedPlan":
        fitted = {name: self._fitted(name, profiles[name]) for name in self.columns}
        useless = {name: column.useless for name, column in fitted.items() if column.useless}
        needed = set(self.required)
        if len(useless) == len(fitted):
            candidates = [name for name in useless if useless[name] not in ("empty", "the row number")] or list(useless)
            needed.update(candidates if len(candidates) == 1 else ())
        # As categories, such a column would say nothing of any row.
        free_text = {name for name in needed - self.categories if useless.get(name) in (ALL_DISTINCT, TOO_MANY)}
        for name in sorted(needed - free_text):
            if useless.get(name) == TOO_MANY:
                raise InputError(f"Column {name!r} has {TOO_MANY}, too many for categories. Use --text or --ignore.")
        left_out = {name: reason for name, reason in useless.items() if name not in needed}
        used = [column for name, column in fitted.items() if name not in left_out]
        return FittedPlan(self._encoding(used), left_out, frozenset(free_text))

    def _fitted(self, name: str, profile: Any) -> Fitted:
        if isinstance(profile, TextProfile):
            return profile.fitted(name, self.tfidf)
        fitted: Fitted = profile.fitted(
            name, self.vector_scaling if isinstance(profile, VectorProfile) else self.scalar_scaling
        )
        return fitted

    def _encoding(self, used: list[Fitted]) -> Encoding:
        encoders = tuple(column.encoder for column in used)
        if (width := sum(encoder.width for encoder in encoders)) > MOST_FEATURES:
            raise InputError(f"The columns make {width:,} features; the limit is {MOST_FEATURES:,}. Use --ignore.")
        one_hot = sum(encoder.width for encoder in encoders if isinstance(encoder, CategoryEncoder))
        is_sparse = one_hot > _MOST_DENSE_CATEGORIES or any(column.stays_sparse for column in used)
        dtype = "float64" if any(column.precision is np.float64 for column in used) else "float32"
        entries_per_row = float(sum(column.entries_per_row for column in used)) if is_sparse else None
        return Encoding(encoders, dtype, entries_per_row, self.unit_length)


@dataclass(frozen=True)
class FittedPlan:
    encoding: Encoding
    left_out: dict[str, str]
    """The reason for each column that is not used."""
    free_text: frozenset[str]
    """Needed columns that turned out to be free text. If there are any, plan again with them as text."""
