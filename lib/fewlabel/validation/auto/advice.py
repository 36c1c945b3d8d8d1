"""Which rows to label next."""

from dataclasses import dataclass

import numpy as np

from fewlabel.blocks import Array, Matrix, grouped
from fewlabel.blocks.randomness import generator, uniform
from fewlabel.learners.mixture.distances import squared_distances
from fewlabel.learners.mixture.seeding import Candidates
from fewlabel.validation.table import Suspects

_PICKS = 100
_RANDOM_SHARE = 0.2
_MOST_CLUSTERED = 3000


@dataclass(frozen=True)
class Advice:
    address: Array
    """Rows to label, in an order such that any first few are a fair mix."""
    is_random: Array
    """Which of them are a uniform sample, and so will be a fair test."""
    suspects: Suspects


def worth_labeling(features: Matrix, probabilities: Array, weight: Array, seed: int) -> tuple[Array, Array]:
    """Positions among some unlabelled rows, each of which stands for `weight` rows; and which were drawn at random.

    The most uncertain rows are often alike. So rows are clustered, weighted by their uncertainty, and each cluster
    sends its most central row.
    """
    count = min(_PICKS, len(weight))
    if not count:
        return np.empty(0, np.int64), np.empty(0, bool)
    luck = -np.log1p(-uniform(np.arange(len(weight)), seed, "label next")) / weight
    drawn = np.argsort(luck)[: int(np.ceil(_RANDOM_SHARE * count))]
    second, best = np.partition(probabilities, -2)[:, -2:].T
    doubt = (1 - (best - second)).round(9) ** 2 * weight + 1e-18
    rest = np.delete(np.arange(len(weight)), drawn)
    rest = np.sort(rest[np.argsort(-doubt[rest], kind="stable")[:_MOST_CLUSTERED]])
    picks, gains = [], []
    if count > len(drawn):
        rows = Candidates(features[rest].astype(np.float64), doubt[rest])
        groups, moments = rows.partition(count - len(drawn), generator(seed, "label next"))
        distances = squared_distances(rows.features, moments.means)
        for group, at in grouped(groups):
            picks.append(rest[at[distances[group, at].argmin()]])
            gains.append(rows.weights[at].sum())
    uncertain = np.array(picks, np.int64)[np.argsort(gains)[::-1]]
    places = np.concatenate([(np.arange(len(part)) + 0.5) / max(len(part), 1) for part in (uncertain, drawn)])
    order = np.argsort(places, kind="stable")
    return np.concatenate([uncertain, drawn])[order], order >= len(uncertain)
