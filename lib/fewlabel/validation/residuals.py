"""The errors of a regression, as sums that merge."""

from dataclasses import dataclass

import numpy as np

from fewlabel.blocks import Array
from fewlabel.features.scaling import ColumnSummary


def relative_errors(target: Array, predicted: Array) -> Array:
    """Each error over the mean size of target and prediction: the terms of SMAPE."""
    error, size = np.abs(predicted - target), (np.abs(predicted) + np.abs(target)) / 2
    relative: Array = np.divide(error, size, out=np.zeros_like(error), where=size > 0)
    return relative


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
        error, relative = np.abs(predicted - target), relative_errors(target, predicted)
        return Residuals(
            ColumnSummary.of(target[:, None]), float(error @ error), float(error.sum()), float(relative.sum())
        )

    def merge(self, other: "Residuals") -> "Residuals":
        sums = (self.squared + other.squared, self.absolute + other.absolute, self.relative + other.relative)
        return Residuals(self.target.merge(other.target), *sums)

    def measures(self) -> dict[str, float]:
        """RMSE, MAE, R², and SMAPE from 0 to 2."""
        rows, spread = max(int(self.target.count[0]), 1), float(self.target.squares[0])
        return {
            "rmse": (self.squared / rows) ** 0.5,
            "mae": self.absolute / rows,
            "r2": 1 - self.squared / spread if spread else float(not self.squared),
            "smape": self.relative / rows,
        }
