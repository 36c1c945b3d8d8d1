"""Copies of a row are held out together, or each would give away the others' target."""

from dataclasses import dataclass

import numpy as np

from fewlabel.blocks import Array, Matrix
from fewlabel.knn_join import row_hashes
from fewlabel.learners.base import HeldOut

_FEWEST_KINDS, _MOST_MIXED_SHARE = 20, 0.1
_NOTABLE_SHARE = 0.05
_COMMON_SHARE = 0.1
"""Of the rows. So frequent a kind, such as the row of zeros, is a usual case and will come again."""


def mixed_kinds(kind: Array, first: Array, target: Array) -> Array | None:
    """For each kind of equal rows, whether their targets differ.

    None if rows are alike only because their columns are coarse: they then come in few kinds, or many are mixed.
    """
    mixed: Array = np.bincount(kind, target != target[first][kind]) > 0
    is_coarse = len(first) < _FEWEST_KINDS or mixed.sum() > _MOST_MIXED_SHARE * np.sum(np.bincount(kind) > 1)
    return None if is_coarse else mixed


@dataclass(frozen=True)
class HeldOutWithCopies(HeldOut):
    """Each row stands for its copies too, and has their weight."""

    copies: int


@dataclass(frozen=True)
class Copies:
    """Among rows that have a numeric target."""

    first: Array
    """The ascending positions of the rows that copy no earlier one."""
    kind: Array
    """Which of those each row is, or copies."""

    @staticmethod
    def among(features: Matrix, target: Array, untargeted: Matrix | None = None) -> "Copies | None":
        """None if rows are alike only as the rows to predict will be, which some `untargeted` ones can show."""
        keys, first, kind, sizes = np.unique(
            row_hashes(features), return_index=True, return_inverse=True, return_counts=True
        )
        if (mixed := mixed_kinds(kind, first, target)) is None:
            return None
        copied = (sizes > 1) & ~mixed & (sizes <= _COMMON_SHARE * len(kind))
        if copied[kind].mean() < _NOTABLE_SHARE:
            return None
        if untargeted is not None and untargeted.shape[0]:
            recurring = np.isin(row_hashes(untargeted), keys[copied | (sizes == 1)]).mean()
            if 2 * recurring >= copied[kind].mean():
                return None
        return Copies(*np.unique(np.where(copied[kind], first[kind], np.arange(len(kind))), return_inverse=True))

    def totals(self, values: Array) -> Array:
        """Over each row of `first` and its copies."""
        return np.bincount(self.kind, values)

    def noted_in(self, held_out: HeldOut) -> HeldOut:
        return HeldOutWithCopies(**vars(held_out), copies=len(self.kind) - len(self.first))
