"""The losses. Scores are laid out outputs by rows; two classes, or a regression, have one output."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from fewlabel.blocks import UNLABELED, Array


def outputs_for(classes: int) -> int:
    return classes if classes > 2 else 1


def signs(target: Array, outputs: int) -> Array:
    """+1 where a row is of the output's class, else -1. A lone output stands for class 1."""
    classes = np.arange(outputs) if outputs > 1 else np.array([1])
    return np.where(target == classes[:, None], 1.0, -1.0)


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
    def curvature(self, scores: Array, target: Array) -> Array:
        """The second derivative in each score, or a stand-in for it that is never negative."""

    def coupling(self, scores: Array) -> Array | None:
        """Where outputs interact: c, such that a row's Hessian is diag(curvature) - c c'."""
        return None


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

    def curvature(self, scores: Array, target: Array) -> Array:
        return softmax(scores).prod(axis=0, keepdims=True) if len(scores) == 1 else softmax(scores)

    def coupling(self, scores: Array) -> Array | None:
        return None if len(scores) == 1 else softmax(scores)


@dataclass(frozen=True)
class Hinge(Loss):
    """max(0, 1 - margin) for each class against the rest, with the corner rounded over `rounding` units of margin.

    An unlabelled row is on the right side wherever it falls, so its margin is |score|.
    """

    rounding: float

    def __call__(self, scores: Array, target: Array) -> tuple[Array, Array]:
        side = self._sides(scores, target)
        shortfall = 1 - side * scores
        pull = self._pull(shortfall)
        return (pull * (shortfall + self.rounding / 2 * (1 - pull))).sum(axis=0), -side * pull

    def curvature(self, scores: Array, target: Array) -> Array:
        # Wider than the true box, whose few rows would say little of what a step meets.
        distance = np.abs(1 - self._sides(scores, target) * scores) / self.rounding
        bell: Array = 0.5 / self.rounding / (1 + distance**2) ** 1.5
        return bell

    def duality_gap(self, scores: Array, target: Array) -> Array:
        """Summed at the rounded optimum, this bounds how far the exact hinge objective is above its own optimum."""
        shortfall = 1 - self._sides(scores, target) * scores
        gap: Array = (np.maximum(shortfall, 0) - self._pull(shortfall) * shortfall).sum(axis=0)
        return gap

    def _pull(self, shortfall: Array) -> Array:
        pull: Array = np.clip(shortfall / self.rounding + 0.5, 0, 1) if self.rounding else 1.0 * (shortfall > 0)
        return pull

    @staticmethod
    def _sides(scores: Array, target: Array) -> Array:
        return np.where(target == UNLABELED, np.copysign(1.0, scores), signs(target, len(scores)))


@dataclass(frozen=True)
class SquaredLoss(Loss):
    def __call__(self, scores: Array, target: Array) -> tuple[Array, Array]:
        error = scores - target
        return error[0] ** 2 / 2, error

    def curvature(self, scores: Array, target: Array) -> Array:
        return np.ones_like(scores)


@dataclass(frozen=True)
class HuberLoss(Loss):
    """Squared up to an error of `threshold`, and linear beyond."""

    threshold: float

    def __call__(self, scores: Array, target: Array) -> tuple[Array, Array]:
        error = scores - target
        slopes = np.clip(error, -self.threshold, self.threshold)
        return (slopes * (error - slopes / 2))[0], slopes

    def curvature(self, scores: Array, target: Array) -> Array:
        share: Array = self.threshold / np.maximum(np.abs(scores - target), self.threshold)
        return share**2
