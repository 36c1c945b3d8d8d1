"""Noticing drift: in the error, by ADWIN and Page-Hinkley, and without labels in the features."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from fewlabel.blocks import Array, Matrix
from fewlabel.blocks.compiled import kernel
from fewlabel.storable import storable

SAMPLE_ROWS = 400

_MOST_BUCKETS = 40
_FALSE_ALARM = 0.002
_LEAST_RISE = 0.02
"""Huge batches make any wobble significant, so smaller changes than this are let pass."""
_DECAY_SURPRISE = 14.0
_LEAST_VARIANCE = 0.04
_SEVERE_RISE = 0.25
_REFERENCE_ROWS, _FEWEST_ROWS = 1000, 100
_WATCHED_FEATURES = 64
_FEATURE_FALSE_ALARM = 1e-6
_LEAST_SHIFT, _SEVERE_SHIFT = 0.1, 0.4


@dataclass(frozen=True)
class Drift:
    signal: str
    """`error` or `features`."""
    detector: str
    size: float
    """The rise in the mean loss, or the largest gap between a feature's two distribution functions."""
    is_severe: bool


@storable("stream.error-watch")
@dataclass(frozen=True)
class ErrorWatch:
    """Follows losses from 0 to 1, a batch at a time.

    >>> watch, drift = ErrorWatch().after(np.array([200.0, 20, 20]))
    >>> watch.after(np.array([200.0, 25, 25]))[1], watch.after(np.array([200.0, 120, 120]))[1].detector
    (None, 'adwin')
    """

    buckets: Array = field(default_factory=lambda: np.empty((0, 3)))
    """ADWIN's window, oldest first: each bucket's count of losses, their sum, and their sum of squares."""
    best: float = 1.0
    """The lowest level that the loss has surely reached since the last alarm."""
    excess: float = 0.0
    """Page-Hinkley's sum of losses above that level."""

    def after(self, losses: Array) -> tuple["ErrorWatch", Drift | None]:
        """`losses` are one batch's, as a bucket."""
        buckets, (count, total, squares) = _window_with(self.buckets, losses)
        mean, latest = total / count, float(losses[1] / losses[0])
        variance = max(squares / count - mean**2, 0.0)
        cut, level_before, change = _clearest_cut(buckets, count, total, variance)
        buckets = buckets[cut:]
        if change > _LEAST_RISE:
            return ErrorWatch(buckets), Drift("error", "adwin", change, latest - level_before > _SEVERE_RISE)
        variance = max(variance, _LEAST_VARIANCE)
        excess = max(0.0, self.excess + float(losses[0]) * (latest - self.best - _LEAST_RISE))
        if excess > _DECAY_SURPRISE * variance / (2 * _LEAST_RISE):
            return ErrorWatch(losses[None]), Drift("error", "page-hinkley", latest - self.best, False)
        return ErrorWatch(buckets, min(self.best, mean + 3 * math.sqrt(variance / count) + 3 / count), excess), None


@kernel()
def _clearest_cut(buckets: Array, count: float, total: float, variance: float) -> tuple[int, float, float]:
    """How many buckets ADWIN drops, their mean loss, and its change since; zeros if no change is significant."""
    found, clearest, earlier, sums = (0, 0.0, 0.0), 1.0, 0.0, 0.0
    surprise = math.log(2 * math.log(count + 1) / _FALSE_ALARM)
    for cut in range(1, len(buckets)):
        earlier, sums = earlier + buckets[cut - 1, 0], sums + buckets[cut - 1, 1]
        change = (total - sums) / (count - earlier) - sums / earlier
        # Bifet and Gavaldà's bound.
        slack = surprise * count / (earlier * (count - earlier))
        clearness = abs(change) / (math.sqrt(2 * variance * slack) + slack * (2 / 3))
        if clearness > clearest:
            found, clearest = (cut, sums / earlier, change), clearness
    return found


@kernel()
def _window_with(buckets: Array, newest: Array) -> tuple[Array, tuple[float, float, float]]:
    """With its sums. To make room, the two neighbours that are smallest for their age become one."""
    joined, least = len(buckets), np.inf
    if len(buckets) >= _MOST_BUCKETS:
        age = buckets[-1, 0]
        for at in range(len(buckets) - 2, -1, -1):
            age += buckets[at, 0]
            share = (buckets[at, 0] + buckets[at + 1, 0]) / age
            if share <= least:
                joined, least = at, share
    window, sums = np.zeros((len(buckets) + (joined == len(buckets)), 3)), np.zeros(3)
    for column in range(3):
        for at in range(len(buckets)):
            window[at - (at > joined), column] += buckets[at, column]
        window[-1, column] = newest[column]
        sums[column] = window[:, column].sum()
    return window, (sums[0], sums[1], sums[2])


def feature_sample(features: Matrix) -> Array:
    """Evenly spaced rows. Many features are added up into a few."""
    rows = features[:: -(-features.shape[0] // SAMPLE_ROWS) or 1]
    if rows.shape[1] > _WATCHED_FEATURES:
        entries = sparse.coo_array(rows)
        places = entries.row, entries.col % _WATCHED_FEATURES
        rows = sparse.coo_array((entries.data, places), (rows.shape[0], _WATCHED_FEATURES))
    return np.asarray(rows.toarray() if sparse.issparse(rows) else rows)


@storable("stream.feature-watch")
@dataclass(frozen=True)
class FeatureWatch:
    """Compares the latest rows with earlier ones, feature by feature. The earlier ones stay, so creep shows too."""

    reference: Array | None = None
    recent: Array | None = None

    def vouched_for(self, sample: Array) -> "FeatureWatch":
        """These rows had labels enough to judge the model by, so they are the new normal."""
        return FeatureWatch(_joined(self.reference, sample)[-_REFERENCE_ROWS:])

    def after(self, sample: Array) -> tuple["FeatureWatch", Drift | None]:
        recent = _joined(self.recent, sample)
        held = 0 if self.reference is None else len(self.reference)
        # While the reference is short, it takes all but this batch's rows.
        leaving = max(len(recent) - (SAMPLE_ROWS if held >= SAMPLE_ROWS else max(len(sample), _FEWEST_ROWS)), 0)
        reference, recent = _joined(self.reference, recent[:leaving])[:_REFERENCE_ROWS], recent[leaving:]
        if min(len(reference), len(recent)) >= _FEWEST_ROWS and sample.size:
            surprise = math.log(2 * sample.shape[1] / _FEATURE_FALSE_ALARM)
            by_chance = math.sqrt(surprise / 2 * (1 / len(reference) + 1 / len(recent)))
            if (shift := _shift(reference, recent)) > max(_LEAST_SHIFT, by_chance):
                is_severe = _shift(reference, recent[-_FEWEST_ROWS:]) > _SEVERE_SHIFT
                return FeatureWatch(None, sample), Drift("features", "kolmogorov-smirnov", shift, is_severe)
        return FeatureWatch(reference, recent), None


def _shift(earlier: Array, later: Array) -> float:
    return max(map(_largest_gap, np.sort(earlier.T), np.sort(later.T)))


def _joined(earlier: Array | None, later: Array) -> Array:
    return later if earlier is None else np.concatenate([earlier, later])


def _largest_gap(first: Array, second: Array) -> float:
    """Between the distribution functions of two sorted samples."""
    both = np.concatenate([first, second])
    gaps = first.searchsorted(both, "right") / len(first) - second.searchsorted(both, "right") / len(second)
    return float(np.abs(gaps).max())
