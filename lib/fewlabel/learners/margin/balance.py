"""How common each class is among the unlabelled rows, where the user has not said."""

import numpy as np
from scipy.special import chdtri, expit

from fewlabel.blocks import Array
from fewlabel.learners.margin.losses import softmax

_EM_STEPS = 50
_SHIFT_STEPS = 20


def estimated_shares(probabilities: Array, labeled_shares: Array, labeled_rows: int) -> Array:
    """From a supervised model's probabilities for unlabelled rows.

    If the labelled rows are a fair sample, their shares and the mean probability are two estimates of the same thing.
    But people often label ten of each class however rare one is, and then the EM of Saerens, Latinne and Decaestecker
    (2002) is needed. That magnifies noise, so it counts only as far as a chi-squared test finds the two unlike.

    >>> sure = np.repeat([[0.999, 0.001], [0.001, 0.999]], [90, 10], axis=0)
    >>> estimated_shares(sure, np.array([0.5, 0.5]), 40).round(2).tolist()
    [0.9, 0.1]
    """
    divisors = np.where(labeled_shares > 0, labeled_shares, np.inf)
    likelihoods, predicted = probabilities / divisors, probabilities.mean(axis=0)
    fair = (predicted + labeled_shares) / 2
    shifted, trust = fair, 1 / labeled_rows
    for _ in range(_EM_STEPS):
        counted = shifted * ((1 / (likelihoods @ shifted)) @ likelihoods) / len(likelihoods)
        shifted = (counted + trust * fair) / (1 + trust)
    chi_squared = ((predicted - labeled_shares) ** 2 / divisors).sum() / (1 / labeled_rows + 1 / len(probabilities))
    belief = expit(chi_squared - chdtri(len(fair) - 1, 0.03))
    shares: Array = fair + belief * (shifted - fair)
    return shares


def mean_scores(shares: Array, scores: Array, sharpness: float) -> Array:
    """What each output should average over the unlabelled rows, to which a supervised model gave `scores`.

    Two classes lie near +1 and -1, which settles it. Among more, a class between others needs a higher mean than an
    outer one of the same share, so the supervised model's means are shifted until it predicts the shares.
    """
    if len(scores) == 1:
        return np.array([2 * shares[1] - 1])
    shifts = np.zeros(len(scores))
    for _ in range(_SHIFT_STEPS):
        predicted = softmax(sharpness * scores + shifts[:, None]).mean(axis=1)
        shifts += np.log((shares + 1e-9) / (predicted + 1e-9))
    means: Array = scores.mean(axis=1) + shifts / sharpness
    return means
