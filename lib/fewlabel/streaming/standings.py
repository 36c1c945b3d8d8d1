"""Replayed methods side by side, with intervals that allow for errors coming in runs."""

from collections.abc import Mapping

import numpy as np

from fewlabel.blocks import UNLABELED, Array
from fewlabel.streaming.replay import Replay
from fewlabel.trust.estimates import Scoring
from fewlabel.trust.score_table import BASELINE, Standings
from fewlabel.validation.measures import Measure
from fewlabel.validation.resampling import Known

_STRETCHES = 30


def standings_of(truth: Array, replays: Mapping[str, Replay], batch_rows: int, measure: Measure) -> Standings | None:
    """`truth` is in the order of replay. None if no row could be scored."""
    first = max(replays.values(), key=lambda replay: replay.first_predicted)
    labeled = ~np.isnan(truth) if truth.dtype.kind == "f" else truth != UNLABELED
    at = first.first_predicted + np.flatnonzero(labeled[first.first_predicted :])
    if not len(at):
        return None
    # Neighbouring rows go wrong together, so the units that count as independent are long stretches of the stream.
    stretch = np.arange(len(at)) * _STRETCHES // len(at)
    scoring = Scoring(Known(at, truth[at], np.ones(len(at)), stretch, np.ones(len(at), bool)), [np.arange(len(at))])
    predicted = {name: replay.values[at] for name, replay in replays.items()}
    predicted[BASELINE] = _uninformed(truth, labeled, batch_rows, first.values.shape[1:])[at // batch_rows - 1]
    return Standings(scoring, measure, predicted, {n: scoring.estimate(measure, v) for n, v in predicted.items()})


def _uninformed(truth: Array, labeled: Array, batch_rows: int, shape: tuple[int, ...]) -> Array:
    """After each batch, the class shares or the mean of all targets so far."""
    batch, count = np.flatnonzero(labeled) // batch_rows, -(-len(truth) // batch_rows)
    if shape:
        sums = np.bincount(batch * shape[0] + truth[labeled], minlength=count * shape[0]).reshape(count, -1)
    else:
        sums = np.bincount(batch, truth[labeled], count)
    means: Array = (sums.cumsum(axis=0).T / np.maximum(np.bincount(batch, minlength=count).cumsum(), 1)).T
    return means
