import numpy as np
import pytest
from scipy.special import softmax

from fewlabel.auto.blend import Blend, cross_fitted


def calibrated(rows):
    random = np.random.default_rng(0)
    probabilities = softmax(2 * random.standard_normal((rows, 3)), axis=1)
    return probabilities, (random.random((rows, 1)) > probabilities.cumsum(axis=1)).sum(axis=1)


@pytest.mark.parametrize("distortion", [0.4, 2.5])
def test_a_blend_undoes_too_much_or_too_little_confidence(distortion):
    probabilities, truth = calibrated(3000)
    members = [softmax(distortion * np.log(probabilities), axis=1), np.roll(probabilities, 1, axis=0)]
    blend = Blend.fitted(members, truth)
    assert blend.weights.tolist() == [1, 0]
    assert np.abs(blend.probabilities(members) - probabilities).mean() < 0.02


def test_stated_shares_become_the_mean_probabilities():
    probabilities, truth = calibrated(300)
    blend = Blend.fitted([probabilities], truth).for_shares(np.array([0.7, 0.2, 0.1]), [probabilities], np.ones(300))
    assert blend.probabilities([probabilities]).mean(axis=0) == pytest.approx([0.7, 0.2, 0.1], abs=1e-3)


def test_cross_fitting_removes_the_gain_from_choosing_among_guesses():
    random = np.random.default_rng(0)
    truth, guesses = np.arange(100) % 2, list(np.eye(2)[random.integers(2, size=(40, 100))])
    assert np.mean(Blend.fitted(guesses, truth).probabilities(guesses).argmax(axis=1) == truth) > 0.58
    assert np.mean(cross_fitted(guesses, truth, np.arange(100) // 20).argmax(axis=1) == truth) < 0.58
