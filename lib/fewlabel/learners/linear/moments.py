"""What stands in for R on a table too wide for it: each column's own mean and spread."""

from dataclasses import dataclass

import numpy as np

from fewlabel.blocks import Array
from fewlabel.features.moments import Moments
from fewlabel.learners.linear.equations import Equations
from fewlabel.storable import storable


@storable("least-squares-moments")
@dataclass(frozen=True)
class ColumnMoments:
    """The `Moments` of the weighted columns [features, target], in the fields that a `Triangle` has too."""

    weight: float
    mean: Array
    spread: Array
    """The length of each centred column."""

    @staticmethod
    def empty(width: int) -> "ColumnMoments":
        return ColumnMoments(0.0, np.zeros(width + 1), np.zeros(width + 1))

    @staticmethod
    def _holding(moments: Moments) -> "ColumnMoments":
        return ColumnMoments(float(moments.mass[0]), moments.means[0], np.sqrt(moments.scatter[0]))

    @property
    def moments(self) -> Moments:
        return Moments.single(self.weight, self.mean, self.spread**2)

    def including(self, equations: Equations) -> "ColumnMoments":
        features, target = (
            Moments.of_columns(columns, equations.weight) for columns in (equations.features, equations.target[:, None])
        )
        mean, scatter = np.append(features.means, target.means), np.append(features.scatter, target.scatter)
        return self.merge(ColumnMoments(float(target.mass[0]), mean, np.sqrt(scatter)))

    def merge(self, other: "ColumnMoments") -> "ColumnMoments":
        # From the heavier mean, so that rows which have all but decayed cost it no digits.
        heavy, light = (self, other) if self.weight >= other.weight else (other, self)
        return ColumnMoments._holding(heavy.moments.merge(light.moments)) if light.weight else heavy

    def decayed(self, share: float) -> "ColumnMoments":
        return ColumnMoments._holding(self.moments.decayed(share))
