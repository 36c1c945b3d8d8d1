"""Random Fourier features (Rahimi and Recht, 2007): a flat boundary among them is a curved one among the originals."""

from dataclasses import dataclass, replace

import numpy as np

from fewlabel.blocks import Array, Matrix, Rows
from fewlabel.blocks.randomness import generator
from fewlabel.errors import InputError
from fewlabel.learners.margin.centered import CenteredFeatures
from fewlabel.learners.margin.spread import Spread
from fewlabel.storable import storable

_MOST_FREQUENCIES = 20_000_000


@storable("margin.fourier")
@dataclass(frozen=True)
class Fourier:
    center: Array
    waves: Array
    """For each new feature, its frequencies and then its phase."""

    @staticmethod
    def drawn(spread: Spread, standardize: str, count: int, gamma: float, seed: int) -> "Fourier":
        """For the kernel exp(-gamma * distance²) between standardised rows."""
        width = len(spread.mean)
        if count * width > _MOST_FREQUENCIES:
            raise InputError(
                f"--fourier-features {count} on {width:,} features needs {count * width:,} frequencies, and the limit "
                f"is {_MOST_FREQUENCIES:,}. Ask for at most {_MOST_FREQUENCIES // width}, or leave the option out."
            )
        random = generator(seed, "fourier")
        frequencies = random.normal(0, np.sqrt(2 * gamma), (count, width)) / spread.scales(standardize)
        return Fourier(spread.center, np.column_stack([frequencies, random.uniform(0, 2 * np.pi, count)]))

    def features(self, features: Matrix) -> Array:
        angles = CenteredFeatures(features, self.center).scores(self.waves).T.astype(np.float32, order="C")
        lifted: Array = np.cos(angles, out=angles) * np.float32(np.sqrt(2 / len(self.waves)))
        return lifted

    def rows(self, rows: Rows) -> Rows:
        return replace(rows, features=self.features(rows.features))
