"""After class-mass normalisation: how common each class should come out, and how sure a row may be."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from fewlabel.blocks import Array, Matrix
from fewlabel.learners.graph.correction import Correction, normalized, relative_to_top, share_factors
from fewlabel.learners.graph.options import PropagationOptions
from fewlabel.learners.shares import stated_shares

_SOFT_STEPS = 25
_STATED_STEPS = 200
_POWERS = 0.25, 2000.0


def calibrated(
    equal_mass: Correction,
    scores: Array,
    seeds: Matrix,
    weight: Array,
    options: PropagationOptions,
    classes: tuple[str, ...],
) -> Correction:
    """On all nodes, or on a sample in which each stands for `weight` others.

    The shares that equal masses give move to those stated, or else as far as the labels give reason to. The harmonic
    form's labels give none, since their scores are clamped.
    """
    reached = np.flatnonzero(scores.any(axis=1))
    scores, seeds, weight = scores[reached], seeds[reached], weight[reached] / weight[reached].sum()
    if np.count_nonzero(weight @ scores) < 2:
        return equal_mass
    balanced = scores * equal_mass.factors
    sharpness = _sharpness(balanced)
    decided = normalized(relative_to_top(balanced) ** sharpness)
    shares = weight @ decided
    ranks = None if options.form == "harmonic" else _LabelRanks.of(balanced, seeds, weight)
    if (stated := stated_shares(options.class_shares, classes)) is not None:
        wanted, steps = stated, _STATED_STEPS
    else:
        wanted, steps = ranks.likely_shares(shares) if ranks else shares, _SOFT_STEPS
    factors = equal_mass.factors * share_factors(decided, weight, wanted, steps) ** (1 / sharpness)
    if ranks is None:
        return Correction(factors, sharpness)
    accuracy = ranks.likely_accuracy(shares, wanted)
    return Correction(factors, _power_for(accuracy, relative_to_top(scores * factors), weight))


def _sharpness(scores: Array) -> float:
    """The power that gives the median row odds of e² for its best class over its second."""
    second = np.median(np.partition(relative_to_top(scores), -2)[:, -2])
    return float(np.clip(-2 / np.log(np.clip(second, 1e-9, 1 - 1e-9)), 1.5, _POWERS[1]))


def _power_for(accuracy: float, relative: Array, weight: Array) -> float:
    """The power at which the mean confidence is `accuracy`."""
    logs = np.log(np.maximum(relative, 1e-300))

    def excess(log_power: float) -> float:
        return float(weight @ (1 / np.exp(np.maximum(np.exp(log_power) * logs, -50)).sum(axis=1))) - accuracy

    low, high = np.log(_POWERS)
    if excess(low) >= 0:
        return _POWERS[0]
    if excess(high) <= 0:
        return _POWERS[1]
    return float(np.exp(brentq(excess, low, high, xtol=1e-9)))


@dataclass(frozen=True)
class _LabelRanks:
    """What the labelled nodes say, though none was held out: a label does nothing to its rival classes' scores there.

    Rank all nodes by the best score of any class but c. If class c is well apart, its nodes fill the lowest ranks, and
    twice their mean rank is the class's share. The more it overlaps with others, the nearer that comes to 1.
    """

    counts: Array
    """Labels by class."""
    extent: Array
    """Twice the mean rank of each class's labels: up to noise, a bound on the class's share."""

    @staticmethod
    def of(scores: Array, seeds: Matrix, weight: Array) -> "_LabelRanks":
        labeled = np.flatnonzero(np.diff(seeds.indptr))
        members = normalized(seeds[labeled].toarray())
        second, best = np.partition(scores, -2)[:, -2:].T
        counts, extent = members.sum(axis=0), np.ones(scores.shape[1])
        for c in np.flatnonzero(counts):
            rival = np.where(scores[:, c] == best, second, best)
            order = np.argsort(rival)
            below, own = np.concatenate([[0], np.cumsum(weight[order])]), rival[labeled]
            ranks = sum(below[np.searchsorted(rival[order], own, side)] for side in ("left", "right"))
            extent[c] = ranks @ members[:, c] / counts[c]
        return _LabelRanks(np.maximum(counts, 0.5), extent)

    def likely_shares(self, found: Array) -> Array:
        """People often label ten of each class, or mostly one. Believe the labels' shares only if they look drawn."""
        counts, classes = self.counts, len(self.counts)
        labeled = counts / counts.sum()
        chi_square = ((counts - counts.mean()) ** 2).sum() / counts.mean()
        uneven = max(0.0, 1 - 1.5 * (classes - 1) / max(chi_square, 1e-9))
        # In standard errors, how far some class's share of the labels exceeds its bound.
        excess = ((1 - self.extent / labeled) / np.sqrt((4 / 3 - labeled) / counts)).max()
        enough = np.clip((counts.sum() - counts.max() - 2) / 4, 0, 1)
        trust = uneven * enough * np.clip((1.7 - excess) / 1.2, 0, 1)
        shares: Array = found ** (1 - trust) * (uneven * labeled + (1 - uneven) / classes) ** trust
        most = self.extent / np.maximum(1 - 2.5 / np.sqrt(3 * counts), 1e-9)
        for _ in range(5):
            shares = np.minimum(shares / shares.sum(), most)
        shares /= shares.sum()
        return shares

    def likely_accuracy(self, found: Array, shares: Array) -> float:
        """A rule of thumb: from the largest share, where classes overlap fully, to 1, where they are apart."""
        total = self.counts.sum()
        apart = ((1 - self.extent) / np.maximum(1 - found, 1e-3)) @ self.counts / total
        return float(shares.max() + (1 - shares.max()) * np.clip(apart, 0.1, total / (total + 1)))
