"""Choices that the driver makes on a bounded sample, by hiding some of its labels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from fewlabel.blocks import UNLABELED, Array, Dataset, Rows
from fewlabel.learners.folds import can_be_held_out, stratified_folds
from fewlabel.learners.mixture.distances import one_hot

LEFT_OUT = "Held-out labels showed no gain from the unlabelled rows, so those were left out."

_SAMPLE_BYTES = 32 << 20
_FOLDS = 3
_LEAST_SCORED = 12


def sample_size(data: Dataset, most: int = 2000) -> int:
    return min(most, max(200, int(_SAMPLE_BYTES / data.row_bytes)))


@dataclass(frozen=True)
class Folds:
    target: Array
    """That of every row of the sample."""
    tests: list[Array]
    """The positions of each fold's rows. A class's only label is in none."""

    @staticmethod
    def of(sample: Rows, seed: int) -> "Folds":
        folds = stratified_folds(sample, _FOLDS, seed, among=can_be_held_out(sample))
        return Folds(sample.target, [np.flatnonzero(folds == fold) for fold in range(_FOLDS)])

    @property
    def can_judge(self) -> bool:
        return sum(map(len, self.tests)) >= _LEAST_SCORED

    def without(self, test: Array) -> Array:
        target = self.target.copy()
        target[test] = UNLABELED
        return target

    def scored(self, predicted: Iterable[Array]) -> "FoldPredictions":
        """From the probabilities for each of `tests`."""
        return FoldPredictions(np.concatenate(list(predicted)), self.target[np.concatenate(self.tests)])


@dataclass(frozen=True)
class FoldPredictions:
    probabilities: Array
    truth: Array

    @property
    def brier(self) -> Array:
        errors = self.probabilities - one_hot(self.truth, self.probabilities.shape[1]).T
        return np.asarray(np.square(errors).sum(axis=1) / 2)

    @property
    def loss(self) -> Array:
        """Half Brier score and half errors, for methods whose unlabelled rows also make them surer."""
        return np.asarray((self.brier + (self.probabilities.argmax(axis=1) != self.truth)) / 2)


def near_best(losses: Sequence[Array], standard_errors: float, margin: float = 0.0) -> list[int]:
    """The candidates that their losses on the same rows cannot tell from the best, in order."""
    excess = np.array(losses) - min(losses, key=np.mean)
    allowed = standard_errors * excess.std(axis=1, ddof=1) / np.sqrt(excess.shape[1]) + margin
    return [int(at) for at in np.flatnonzero(excess.mean(axis=1) <= allowed)]


def first_not_worse(losses: Sequence[Array], standard_errors: float = 0.0) -> int:
    """Of candidates in order of preference. Less than half a row's error is no difference."""
    return near_best(losses, standard_errors, margin=0.5 / len(losses[0]))[0]
