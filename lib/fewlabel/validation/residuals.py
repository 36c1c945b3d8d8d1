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
    fitted: ColumnSummary
    """Of the predictions for rows that have a target."""
    others: ColumnSummary
    """Of those for the other rows."""

    @staticmethod
    def of(target: Array, predicted: Array) -> "Residuals":
        known = ~np.isnan(target)
        fitted, others = (ColumnSummary.of(predicted[rows, None]) for rows in (known, ~known))
        target, predicted = target[known], predicted[known]
        squared, absolute, relative = (
            float(terms(target, predicted).sum()) for terms in (squared_errors, absolute_errors, relative_errors)
        )
        return Residuals(ColumnSummary.of(target[:, None]), squared, absolute, relative, fitted, others)

    def merge(self, other: "Residuals") -> "Residuals":
        sums = (self.squared + other.squared, self.absolute + other.absolute, self.relative + other.relative)
        return Residuals(
            self.target.merge(other.target), *sums, self.fitted.merge(other.fitted), self.others.merge(other.others)
        )

    def others_differ(self) -> bool:
        """Whether the predictions show that the rows without a target are no sample of the same rows."""
        rows, others = self.target.count[0], self.others.count[0]
        if not (rows and others):
            return False
        spread, other_spread = np.sqrt(self.target.squares[0] / rows), np.sqrt(self.others.squares[0] / others)
        shift = abs(self.others.mean[0] - self.fitted.mean[0])
        by_chance = max(np.sqrt(self.fitted.squares[0] / rows), other_spread) * np.sqrt(1 / rows + 1 / others)
        return bool(shift > max(4 * by_chance, spread / 10) or other_spread > 2 * spread)

    def measures(self) -> dict[str, float]:
        """RMSE, MAE, R², and SMAPE from 0 to 2."""
        rows, spread = max(int(self.target.count[0]), 1), float(self.target.squares[0])
        return {
            "rmse": (self.squared / rows) ** 0.5,
            "mae": self.absolute / rows,
            "r2": r_squared(self.squared, spread),
            "smape": self.relative / rows,
        }
