"""Test, then train: what each batch says of the model that had not seen it, and what the model then learns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fewlabel.blocks import Array, Dataset, Rows
from fewlabel.learners.base import Learner, Model, kept_share
from fewlabel.learners.online.forgetting import with_half_life
from fewlabel.storable import storable
from fewlabel.streaming.drift import SAMPLE_ROWS, Drift, ErrorWatch, FeatureWatch, feature_sample
from fewlabel.streaming.scores import Baselines, Scores

RECENT_HALF_LIFE = 500
RESPONSES = ("auto", "forget", "retrain", "none")

_MOST_HISTORY = 256
_MOST_EVENTS = 1000
_LABELS_TO_JUDGE_BY = 50
_ROWS_KEPT_ON_MILD_DRIFT = 500


@dataclass(frozen=True)
class Sight:
    """What one block showed."""

    rows: int
    sample: Array
    targets: Baselines
    labeled: int
    first_target: float = np.nan
    scores: Scores | None = None
    losses: Array | None = None
    """Their count, sum and sum of squares; then for a quantity, the sum of the errors' sizes."""


@dataclass(frozen=True)
class Observer:
    """The mapper that scores a block."""

    classes: int
    constant: float
    error_unit: float

    def __call__(self, rows: Rows, predicted: Array | None) -> Sight:
        """`predicted` is None while there is no model."""
        known, target, sample = rows.labeled, rows.target, feature_sample(rows.features)
        if not known.all():
            target, predicted = target[known], None if predicted is None else predicted[known]
        seen = len(rows), sample, Baselines.of(target, self.classes), len(target)
        if predicted is None or not len(target):
            return Sight(*seen)
        if self.classes:
            predicted = for_classes(predicted, self.classes)
            scores = Scores.of_classes(target, predicted, self.constant)
            wrong = len(target) - scores.sums[0, 1]
            return Sight(*seen, target[0].item(), scores, np.array([len(target), wrong, wrong, 0.0]))
        # Errors at the level of rounding are all alike.
        error = np.abs(predicted - target) + 1e-6 * np.abs(target) + 1e-300
        loss = error / (error + self.error_unit)
        losses = np.array([len(loss), loss.sum(), loss @ loss, error.sum()])
        return Sight(*seen, target[0].item(), Scores.of_quantities(target, predicted, self.constant), losses)


def for_classes(probabilities: Array, classes: int) -> Array:
    """With zeros for the classes that the model does not know yet."""
    missing = classes - probabilities.shape[1]
    return np.pad(probabilities, ((0, 0), (0, missing))) if missing > 0 else probabilities


@storable("stream.track")
@dataclass(frozen=True, kw_only=True)
class Track:
    """A model's record on a stream, of bounded size."""

    batches: int = 0
    rows: int = 0
    labeled_rows: int = 0
    remembered: float = 0.0
    """How many rows' weight the model holds, after forgetting."""
    overall: Scores = field(default_factory=Scores.none)
    recent: Scores = field(default_factory=Scores.none)
    baselines: Baselines = field(default_factory=lambda: Baselines(np.zeros(0), np.nan))
    errors: ErrorWatch = field(default_factory=ErrorWatch)
    error_unit: float = 0.0
    """For a quantity, the error whose loss is one half; 0 until a batch has shown what is usual."""
    features: FeatureWatch = field(default_factory=FeatureWatch)
    events: tuple[dict[str, Any], ...] = ()
    alarms: int = 0
    history: tuple[dict[str, Any], ...] = ()
    stride: int = 1
    """The history holds every so many batches."""

    def observer(self, classes: int) -> Observer:
        return Observer(classes, self.baselines.constant(classes), self.error_unit)

    def after(self, sights: Sequence[Sight]) -> tuple["Track", Drift | None]:
        """With one more batch, given its blocks in order."""
        rows, labeled, baselines, scores, losses = 0, 0, self.baselines, None, np.zeros(4)
        for sight in sights:
            if sight.scores is not None and sight.losses is not None:
                own = sight.scores.after(baselines.last, sight.first_target)
                scores, losses = own if scores is None else scores.merge(own), losses + sight.losses
            rows, labeled, baselines = rows + sight.rows, labeled + sight.labeled, baselines.followed_by(sight.targets)
        changes: dict[str, Any] = {"rows": self.rows + rows, "labeled_rows": self.labeled_rows + labeled}
        drift, recent = None, self.recent
        if scores is not None:
            recent = recent.times(kept_share(RECENT_HALF_LIFE, scores.rows)).merge(scores)
            changes["errors"], changes["error_unit"], drift = self._errors_after(losses)
            changes["overall"] = self.overall.merge(scores)
        if sights:
            samples = [sight.sample for sight in sights]
            sample = samples[0] if len(samples) == 1 else np.concatenate(samples)
            sample = sample[:: -(-len(sample) // SAMPLE_ROWS)]
            if labeled >= _LABELS_TO_JUDGE_BY:
                changes["features"] = self.features.vouched_for(sample)
            else:
                changes["features"], shift = self.features.after(sample)
                drift = drift or shift
        history, stride = self.history, self.stride
        if self.batches % stride == 0:
            history = (*history, {"batch": self.batches, "rows": changes["rows"], **recent.measures()})
            if len(history) > _MOST_HISTORY:
                history, stride = history[::2], 2 * stride
        changes |= {"baselines": baselines, "recent": recent, "history": history, "stride": stride}
        return replace(self, batches=self.batches + 1, **changes), drift

    def _errors_after(self, losses: Array) -> tuple[ErrorWatch, float, Drift | None]:
        if losses[3] and not self.error_unit:
            return ErrorWatch(), float(losses[3] / losses[0]), None
        watch, drift = self.errors.after(losses[:3])
        if self.error_unit and (drift or not 0.15 < watch.buckets[:, 1].sum() / watch.buckets[:, 0].sum() < 0.85):
            # Far from their unit, errors would all have much the same loss.
            return ErrorWatch(), 0.0, drift
        return watch, self.error_unit, drift

    def facts(self) -> dict[str, Any]:
        """For the report."""
        latest = {"batch": self.batches - 1, "rows": self.rows, **self.recent.measures()}
        return {
            "rows": self.rows,
            "labeled_rows": self.labeled_rows,
            "batches": self.batches,
            "prequential": {"rows": round(self.overall.rows), **self.overall.measures()},
            "recent": self.recent.measures(),
            "drifts": [event["batch"] for event in self.events],
            "drift_events": list(self.events),
            "alarms": self.alarms,
            "history": [entry for entry in self.history if entry["batch"] < latest["batch"]] + [latest][: self.batches],
        }


@dataclass(frozen=True)
class Trainer:
    """A learner, and what it does about drift."""

    learner: Learner
    on_drift: str
    is_supervised: bool

    def learned(self, model: Model | None, data: Dataset, track: Track, drift: Drift | None) -> tuple[Model, Track]:
        """`track` already counts this batch, which raised `drift`."""
        taught = data.labeled_rows if self.is_supervised else data.rows
        learner, kept = self.learner, kept_share(getattr(self.learner, "half_life", None), taught)
        response = "none" if drift is None or model is None else self._response(drift, taught)
        if response == "forget":
            assert drift is not None
            # Enough is left that the model does not rest on a handful of rows.
            left = max(taught / 20, _LABELS_TO_JUDGE_BY - taught) if drift.is_severe else _ROWS_KEPT_ON_MILD_DRIFT
            kept = min(kept, 0.5, left / max(track.remembered, 1))
            learner = with_half_life(learner, taught / -math.log2(max(kept, 1e-12)), data)
        if model is None or response == "retrain":
            model, kept = learner.fit(data).model, 0.0
        else:
            model = learner.update(model, data).model
        track = replace(track, remembered=kept * track.remembered + taught)
        if drift is not None:
            event = {"batch": track.batches - 1, "signal": drift.signal, "detector": drift.detector}
            event |= {"size": drift.size, "response": response}
            track = replace(track, events=(*track.events, event)[-_MOST_EVENTS:], alarms=track.alarms + 1)
        return model, track

    def _response(self, drift: Drift, taught: int) -> str:
        # Rows that have moved may well be predicted right, and without labels nothing could replace what is forgotten.
        if not taught or (self.is_supervised and drift.signal == "features"):
            return "none"
        response = "forget" if self.on_drift == "retrain" and taught < _LABELS_TO_JUDGE_BY else self.on_drift
        return "none" if response == "forget" and not hasattr(self.learner, "half_life") else response
