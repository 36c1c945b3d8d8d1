"""Whether a column is filled in on the labelled rows alone. A model would score well on it, and fail on the rest."""

from dataclasses import dataclass
from math import lgamma, log

import numpy as np

from fewlabel.blocks import Array

_BY_CHANCE = log(1e-6)
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Presence:
    """Each count is of the labelled rows, then of all."""

    rows: tuple[int, int] = (0, 0)
    filled: tuple[int, int] = (0, 0)
    stated: tuple[int, int] = (0, 0)
    """Filled with more than a placeholder, such as 0 or `unknown`."""

    @staticmethod
    def of_each(labeled: Array, is_filled: Array, is_stated: Array) -> list["Presence"]:
        """The masks have a row for each column. `labeled` holds the positions of the rows that have an answer."""
        filled, stated = (
            zip(*(np.count_nonzero(some, axis=1).tolist() for some in (mask[:, labeled], mask)), strict=True)
            for mask in (is_filled, is_stated)
        )
        rows, pairs = (len(labeled), is_filled.shape[1]), list(zip(filled, stated, strict=True))
        alike = {pair: Presence(rows, *pair) for pair in set(pairs)}
        return [alike[pair] for pair in pairs]

    def merge(self, other: "Presence") -> "Presence":
        pairs = zip((self.rows, self.filled, self.stated), (other.rows, other.filled, other.stated), strict=True)
        return Presence(*((ours[0] + theirs[0], ours[1] + theirs[1]) for ours, theirs in pairs))

    @property
    def leaks(self) -> bool:
        labeled, rows = self.rows
        unlabeled, (with_label, filled) = rows - labeled, self.filled
        if not labeled or not unlabeled:
            return False
        # A few rows to forecast may well share a 0; most of a table does not.
        if self._only_on_labeled(*self.filled) or (unlabeled >= labeled and self._only_on_labeled(*self.stated)):
            return True
        is_rare_elsewhere = filled - with_label <= (1 - _NEARLY_ALL) * unlabeled
        return min(labeled, unlabeled) >= 10 and with_label >= _NEARLY_ALL * labeled and is_rare_elsewhere

    def _only_on_labeled(self, with_label: int, count: int) -> bool:
        """By Fisher's exact test."""
        labeled, rows = self.rows
        if with_label < count:
            return False
        return (
            lgamma(labeled + 1) - lgamma(labeled - count + 1) - lgamma(rows + 1) + lgamma(rows - count + 1) < _BY_CHANCE
        )
