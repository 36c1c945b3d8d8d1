"""Rows of totals, which spreadsheets put under a table. As a row like the others, one would rule every fit."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fewlabel.blocks import Array

_WORDS = r"(?:grand )?tota(?:ls?|le|al)|sum(?:|a|ma|me)|somme|gesamt\w*|ergebnis|razem|итого|всего|[合总總][计計]|합계"
_TOTAL = re.compile(rf"\W*(?:{_WORDS})\b", re.IGNORECASE)
_ROUNDING = 1e-3
_FEWEST_ADDENDS, _FEWEST_IN_ONE_COLUMN = 5, 20
"""Without a word such as Total. With fewer, a row of small counts may be their sum by chance."""


@dataclass(frozen=True)
class Sums:
    """Of the stretch that each file has in a block."""

    columns: tuple[str, ...]
    figures: Array
    """By column: under a decimal point and under a comma, the sum and the last value; and how many are not 0."""
    says_total: tuple[bool, ...]

    @staticmethod
    def of(rows: pa.Table, numbers: Mapping[str, tuple[Array, Array]], texts: Sequence[str], starts: Array) -> "Sums":
        lasts = np.r_[starts[1:], len(rows)] - 1
        figures = np.zeros((len(numbers), 5, len(starts)))
        with np.errstate(over="ignore", invalid="ignore"):
            for column, readings in zip(figures, numbers.values(), strict=True):
                for at, values in enumerate(readings):
                    if at and values is readings[0]:
                        column[2:4] = column[:2]
                        continue
                    if np.isnan(sums := np.add.reduceat(values, starts, dtype=np.float64)).any():
                        sums = np.add.reduceat(values := np.nan_to_num(values), starts, dtype=np.float64)
                    column[2 * at], column[2 * at + 1] = sums, values[lasts]
                    column[4] = np.add.reduceat(values != 0, starts) if len(starts) > 1 else np.count_nonzero(values)
        last_cells = rows.select(texts).take(lasts).to_pylist() if texts else [{}] * len(starts)
        says_total = tuple(any(cell and _TOTAL.match(cell) for cell in row.values()) for row in last_cells)
        return Sums(tuple(numbers), figures, says_total)


def ends_in_totals(stretches: Iterable[tuple[Sums, int]]) -> bool:
    """Whether the last row sums the others, from all the stretches of one file: their blocks, and places there."""
    *earlier, (sums, place) = stretches
    figures = sums.figures[:, :, place].copy()
    if earlier:
        before: dict[str, Array] = defaultdict(lambda: np.zeros(5))
        for each, at in earlier:
            for name, column in zip(each.columns, each.figures[:, :, at], strict=True):
                before[name] = before[name] + column
        figures[:, ::2] += np.array([before[name] for name in sums.columns]).reshape(-1, 5)[:, ::2]
    total, last, addends = figures[:, 0:4:2], figures[:, 1:4:2], figures[:, 4] - 1
    with np.errstate(over="ignore", invalid="ignore"):
        is_sum = (np.abs(total - 2 * last) < _ROUNDING * np.abs(last)).any(axis=1)
    if sums.says_total[place]:
        return bool((is_sum & (addends >= 2)).any())
    matched = np.count_nonzero(is_sum & (addends >= _FEWEST_ADDENDS))
    is_beyond_chance = matched > 1 or (is_sum & (addends >= _FEWEST_IN_ONE_COLUMN)).any()
    return bool(is_beyond_chance and 2 * matched >= np.count_nonzero(last[:, 0]))
