"""The errors of a regression, as sums that merge."""

from dataclasses import dataclass

import numpy as np

from fewlabel.blocks import Array
from fewlabel.features.scaling import ColumnSummary
from fewlabel.validation.measures import absolute_errors, r_squared, relative_errors, squared_errors


@dataclass(frozen=True)
class Residuals:
    target: ColumnSummary
    squared: float
    absolute: float
    relative: float

    @staticmethod
    def of(target: Array, predicted: Array) -> "Residuals":
        """Over the rows that have a target."""
        known = ~np.isnan(target)
        target, predicted = target[known], predicted[known]
        sums = (float(terms(target, predicted).sum()) for terms in (squared_errors, absolute_errors, relative_errors))
        return Residuals(ColumnSummary.of(target[:, None]), *sums)

    def merge(self, other: "Residuals") -> "Residuals":
        sums = (self.squared + other.squared, self.absolute + other.absolute, self.relative + other.relative)
        return Residuals(self.target.merge(other.target), *sums)

    def measures(self) -> dict[str, float]:
        """RMSE, MAE, R², and SMAPE from 0 to 2."""
        rows, spread = max(int(self.target.count[0]), 1), float(self.target.squares[0])
        return {
            "rmse": (self.squared / rows) ** 0.5,
            "mae": self.absolute / rows,
            "r2": r_squared(self.squared, spread),
            "smape": self.relative / rows,
        }
