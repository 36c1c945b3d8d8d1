"""The bootstrap for rows that cannot see each other: each is drawn a Poisson number of times (Oza and Russell)."""

import numpy as np
from scipy.special import pdtr

from fewlabel.blocks import Array
from fewlabel.blocks.randomness import uniform

_MOST_DRAWS = 30


def poisson_draws(address: Array, mean: float, seed: int, *step: int | str) -> Array:
    """How often each address is drawn, for a `mean` far below 30.

    >>> draws = poisson_draws(np.arange(100_000), 6.0, 0)
    >>> round(float(draws.mean()), 1), round(float(draws.var()), 1)
    (6.0, 6.0)
    """
    return np.searchsorted(pdtr(np.arange(_MOST_DRAWS), mean), uniform(address, seed, *step))
