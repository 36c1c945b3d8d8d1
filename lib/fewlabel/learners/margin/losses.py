"""The losses. Scores are laid out outputs by rows; two classes, or a regression, have one output."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from fewlabel.blocks import UNLABELED, Array


def outputs_for(classes: int) -> int:
    return classes if classes > 2 else 1


def softmax(scores: Array) -> Array:
    """Classes by rows of probabilities."""
    odds: Array = expit(np.concatenate([-scores, scores])) if len(scores) == 1 else np.exp(scores - scores.max(axis=0))
    odds /= odds.sum(axis=0)
    return odds


class Loss(ABC):
    @abstractmethod
    def __call__(self, scores: Array, target: Array) -> tuple[Array, Array]:
        """Each row's loss, and its derivative in each score."""

    @abstractmethod
    def curvature(self, scores: Array, target: Array) -> tuple[Array, Array | None]:
        """(d, c), such that a row's Hessian in its scores is about diag(d) - c c'. A lone output has no c."""


@dataclass(frozen=True)
class LogLoss(Loss):
    def __call__(self, scores: Array, target: Array) -> tuple[Array, Array]:
        if len(scores) == 1:
            tail = np.exp(-np.abs(scores[0]))
            values = np.log1p(tail) + np.maximum(scores[0], 0) - scores[0] * target
            return values, np.where(scores > 0, 1.0, tail) / (1 + tail) - target
        truth = target, np.arange(len(target))
        scores = scores - scores.max(axis=0)
        slopes = np.exp(scores)
        total = slopes.sum(axis=0)
        slopes /= total
        slopes[truth] -= 1
        return np.log(total) - scores[truth], slopes

    def curvature(self, scores: Array, target: Array) -> tuple[Array, Array | None]:
        chances = softmax(scores)
        return (chances[:1] * chances[1:], None) if len(scores) == 1 else (chances, chances)


@dataclass(frozen=True)
class Hinge(Loss):
    """max(0, 1 - margin), with the corner rounded over about `rounding` units of margin.

    The margin is the lead of a row's class over its best rival (Crammer and Singer, 2001); with one output, ±score.
    An unlabelled row's class is whichever leads.
    """

    rounding: float

    def __call__(self, scores: Array, target: Array) -> tuple[Array, Array]:
        target = _or_leading(target, scores)
        shortfalls = _shortfalls(scores, target)
        if len(scores) == 1:
            pull = self._pulls(shortfalls)
            return (pull * (shortfalls + self.rounding / 2 * (1 - pull)))[0], (1 - 2 * target) * pull
        values, slopes = LogLoss()(shortfalls / self._temperature, target)
        return values * self._temperature, slopes

    def curvature(self, scores: Array, target: Array) -> tuple[Array, Array | None]:
        shortfalls = _shortfalls(scores, _or_leading(target, scores))
        if len(scores) == 1:
            # Wider than the true box, whose few rows would say little of what a step meets.
            return 0.5 / self.rounding / (1 + (shortfalls / self.rounding) ** 2) ** 1.5, None
        pulls = self._pulls(shortfalls)
        return pulls / self._temperature, pulls / np.sqrt(self._temperature)

    @staticmethod
    def exact(scores: Array, target: Array) -> Array:
        """Each row's loss with the corner sharp."""
        values: Array = _shortfalls(scores, _or_leading(target, scores)).max(axis=0, initial=0)
        return values

    def duality_gap(self, scores: Array, target: Array) -> Array:
        """Summed at the rounded optimum, this bounds how far the exact objective is above its own optimum."""
        shortfalls = _shortfalls(scores, target)
        gap: Array = self.exact(scores, target) - (self._pulls(shortfalls) * shortfalls).sum(axis=0)
        return gap

    @property
    def _temperature(self) -> float:
        return self.rounding / 4

    def _pulls(self, shortfalls: Array) -> Array:
        if len(shortfalls) > 1:
            return softmax(shortfalls / self._temperature)
        pull: Array = np.clip(shortfalls / self.rounding + 0.5, 0, 1)
        return pull


def _or_leading(target: Array, scores: Array) -> Array:
    if not (unknown := target == UNLABELED).any():
        return target
    return np.where(unknown, scores[0] >= 0 if len(scores) == 1 else scores.argmax(axis=0), target)


def _shortfalls(scores: Array, target: Array) -> Array:
    """1 less the lead over each rival, and 0 for the row's own class."""
    shortfalls: Array = 1 + (1 - 2 * target) * scores if len(scores) == 1 else 1 + scores
    if len(scores) > 1:
        own = target, np.arange(len(target))
        shortfalls -= scores[own]
        shortfalls[own] = 0
    return shortfalls


@dataclass(frozen=True)
class SquaredLoss(Loss):
    def __call__(self, scores: Array, target: Array) -> tuple[Array, Array]:
        error = scores - target
        return error[0] ** 2 / 2, error

    def curvature(self, scores: Array, target: Array) -> tuple[Array, Array | None]:
        return np.ones_like(scores), None


@dataclass(frozen=True)
class HuberLoss(Loss):
    """Squared up to an error of `threshold`, and linear beyond."""

    threshold: float

    def __call__(self, scores: Array, target: Array) -> tuple[Array, Array]:
        error = scores - target
        slopes = np.clip(error, -self.threshold, self.threshold)
        return (slopes * (error - slopes / 2))[0], slopes

    def curvature(self, scores: Array, target: Array) -> tuple[Array, Array | None]:
        # The true curvature is 0 beyond the threshold, which would leave a distant start without a scale.
        return (self.threshold / np.maximum(np.abs(scores - target), self.threshold)) ** 2, None
