"""Columns that only count the rows. As features, they would make neighbours of rows that were entered together."""

import re
from dataclasses import dataclass

import numpy as np

from fewlabel.blocks import Array
from fewlabel.tables.part import Part

_AN_ID = re.compile(r"(?i:^(?:index|row)|(?:^|[\W_])(?:id|no|nr|idx|key|serial|#))\.?$|[a-z](?:I[Dd]|No)$")
_PERHAPS_AN_ID = re.compile(r"(?i:(?:^|[\W_])num(?:ber)?)$|[a-z]Number$")
"""Such as a policy's number, unlike Reynolds'. Its values must lie close together too."""
_LIKE_A_TIME = re.compile(r"(?i)year|month|week|day|hour|minute|second|time|date|period")
_UNNAMED = re.compile(r"Unnamed: \d+(\.\d+)?|_c0|\.\.\.1|level_0")
"""What pandas, Spark and R call an index that was saved without a name."""
_FEWEST_ROWS, _LONG_RUN = 10, 100


@dataclass(frozen=True)
class Counting:
    """Of a column of whole numbers without gaps."""

    origins: frozenset[int]
    """0 or 1, if it is the row number counted from there."""
    ascends: bool
    """Within each file."""
    steps_of_one: int
    stretches: int
    is_distinct: bool
    """Within each block. It is looked into only if the name suggests an id."""

    @staticmethod
    def of(part: Part, name: str, values: Array) -> "Counting":
        origin = values[0] - part.start
        steps = np.delete(np.diff(values), [at - 1 for at, _ in part.later_files if 0 < at < len(values)])
        ascends = bool((steps > 0).all())
        is_row_number = ascends and origin in (0, 1) and bool((values - part.address == origin).all())
        is_distinct = bool(_AN_ID.search(name) or _PERHAPS_AN_ID.search(name)) and (
            ascends or len(np.unique(values)) == len(values)
        )
        origins = frozenset([int(origin)] * is_row_number)
        return Counting(
            origins, ascends, int(np.count_nonzero(steps == 1)) * ascends, 1 + len(part.later_files), is_distinct
        )

    def merge(self, other: "Counting") -> "Counting":
        return Counting(
            self.origins & other.origins,
            self.ascends and other.ascends,
            self.steps_of_one + other.steps_of_one,
            self.stretches + other.stretches,
            self.is_distinct and other.is_distinct,
        )

    def counts_rows(self, name: str, lacks_name: bool, rows: int, least: float, most: float) -> bool:
        if lacks_name or _UNNAMED.fullmatch(name):
            return True
        if self.is_distinct and (_AN_ID.search(name) or most - least < 3 * rows):
            return bool(self.origins) or rows >= _FEWEST_ROWS * self.stretches
        is_run = self.ascends and self.steps_of_one >= 0.8 * rows and rows >= _LONG_RUN * self.stretches
        is_date = least >= 1900_00_00 and most <= 2100_00_00
        starts_as_serial = least in (0, 1, 1001) or (least >= 10_000 and not is_date)
        return bool(self.origins or (is_run and starts_as_serial)) and not _LIKE_A_TIME.search(name)
