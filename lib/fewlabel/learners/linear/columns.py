"""What a digest says of each column: where it is measured from, how long it is, and how much of that is rounding."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fewlabel.blocks import Array, Units
from fewlabel.learners.linear.digest import Digest
from fewlabel.learners.linear.recurrence import EPSILON

_FAR_FROM_ZERO = 8
"""In standard deviations. Centring a nearer column after its product costs under one digit."""


@dataclass(frozen=True)
class Columns:
    """`centre` and `length` end with the target's."""

    centre: Array
    """A point that the fit passes through: the mean, which removes the intercept from the problem, or else zero."""
    length: Array
    noise: Array
    """For each feature, the length at or below which a part of it is an artefact of rounding."""
    far: Array
    """Which features must be centred entry by entry."""
    per_input_unit: Array
    """What turns each coefficient into the input's units."""

    @staticmethod
    def of(digest: Digest[Any], units: Units, intercept: bool) -> "Columns":
        scatter, root_weight = digest.scatter, np.sqrt(digest.scatter.weight)
        input_zero = -units.shift / units.scale
        centre = scatter.mean if intercept else np.append(input_zero, 0)
        length = np.hypot(scatter.spread, root_weight * (scatter.mean - centre))

        # Numbers were rounded where they stood, not where centring puts them.
        size = length[:-1] + root_weight * (abs(centre[:-1]) + abs(input_zero))
        noise = size * EPSILON * max(32, len(size), 4 * np.sqrt(digest.rows))

        # A column that lives on only in rows long forgotten would be fitted to the rounding errors of recent rows. So
        # would the trace that it leaves in others, as a category does in the sum of the remaining ones.
        share = digest.presence[:-1] / digest.presence[-1]
        faded = share < EPSILON
        noise = np.maximum(noise, 100 * np.sqrt(share[faded].max(initial=0)) * length[:-1])
        noise[faded] = np.inf

        far = root_weight * abs(centre[:-1]) > _FAR_FROM_ZERO * length[:-1]
        return Columns(centre, length, noise, far, 1 / units.scale)

    @property
    def informative(self) -> Array:
        """Which features vary. The others get the coefficient 0."""
        varies: Array = self.length[:-1] > self.noise
        return varies
