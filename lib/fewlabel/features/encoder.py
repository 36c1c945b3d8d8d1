"""What each kind of column provides: a profile that merges over blocks, and the encoder fitted from it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from fewlabel.blocks import Matrix, Units
from fewlabel.features.part import Part

MOST_FEATURES = 1 << 25


class Mergeable(Protocol):
    def merge(self, other: Self) -> Self: ...


@dataclass(frozen=True)
class Encoder(ABC):
    """Turns one column into features."""

    column: str

    @property
    @abstractmethod
    def width(self) -> int: ...

    @property
    def units(self) -> Units:
        return Units.unchanged(self.width)

    @property
    def names(self) -> list[str]:
        return [f"{self.column}[{index}]" for index in range(self.width)]

    @abstractmethod
    def encode(self, part: Part, dtype: np.dtype[Any]) -> Matrix:
        """The block's features, dense or sparse as suits the column."""


@dataclass(frozen=True)
class Fitted:
    """An encoder, with what decides the layout of the whole matrix."""

    encoder: Encoder
    entries_per_row: float
    precision: type[np.floating] | None = None
    """What the column's values need; None if they are exact in either."""
    stays_sparse: bool = False
    useless: str | None = None
    """Why the column is left out, unless the user asks for it."""
