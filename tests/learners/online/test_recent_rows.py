import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

from fewlabel.blocks import Blocks
from fewlabel.errors import InputError
from fewlabel.learners.linear import LeastSquares
from fewlabel.learners.online import FollowTheBest, RecentNeighbors, TimedDataset, windowed
from support.streams import batch_of

RANDOM = np.random.default_rng(0)
FEATURES = RANDOM.normal(size=(900, 3)) * [1, 50, 0.01]
CLASSES = RANDOM.integers(2, size=900)
QUANTITY = FEATURES[:, 0] * np.linspace(0, 3, 900) + RANDOM.normal(size=900)
THIRDS = np.split(np.arange(900), 3)


def least_squares(rows):
    return np.linalg.lstsq(np.c_[FEATURES[rows], np.ones(len(rows))], QUANTITY[rows], rcond=None)[0][:-1]


def test_knn_equals_a_scaled_vote_of_the_latest_rows(hostile):
    learner, model = RecentNeighbors(k=5, recent_rows=400), None
    for rows in THIRDS:
        data = batch_of(FEATURES[rows], CLASSES[rows], engine=hostile, block_rows=70)
        model = (learner.update(model, data) if model else learner.fit(data)).model
    scaler = StandardScaler().fit(FEATURES[-400:])
    peer = KNeighborsClassifier(5, weights="distance").fit(scaler.transform(FEATURES[-400:]), CLASSES[-400:])
    expected = peer.predict_proba(scaler.transform(FEATURES[:50]))
    np.testing.assert_allclose(model.predict_rows(FEATURES[:50]).values, expected, atol=1e-6)


def test_a_window_of_rows_equals_the_batch_fit_on_them(hostile):
    learner, model = windowed(LeastSquares)(window="450"), None
    for rows in THIRDS:
        model = learner.update(model, batch_of(FEATURES[rows], QUANTITY[rows], engine=hostile, block_rows=70)).model
    np.testing.assert_allclose(model.fitted.coefficients, least_squares(np.arange(450, 900)))
    assert model.sizes == (450,)


def test_a_window_of_time_keeps_the_rows_of_its_span_even_if_they_come_late(engine):
    days = np.arange(900) / 50 - 10 * (np.arange(900) % 9 == 0)
    learner, model = windowed(LeastSquares)(window="7d"), None
    for rows in THIRDS:
        data = batch_of(FEATURES[rows], QUANTITY[rows], engine=engine)
        model = learner.update(model, TimedDataset(**vars(data), times=Blocks.of(engine, [days[rows]]))).model
    np.testing.assert_allclose(model.fitted.coefficients, least_squares(np.flatnonzero(days > days.max() - 7)))
    with pytest.raises(InputError, match="--time"):
        learner.update(model, data)


def test_a_window_without_targets_keeps_its_last_fit():
    learner = windowed(LeastSquares)(window="300")
    first = learner.fit(batch_of(FEATURES[:300], QUANTITY[:300])).model
    assert learner.update(first, batch_of(FEATURES[:300], np.full(300, np.nan))).model.fitted is first.fitted


def test_auto_follows_whichever_member_suits_the_latest_rows():
    learner, model, weights = FollowTheBest(), None, []
    for number in range(24):
        features = np.random.default_rng(number).uniform(-2, 2, size=(200, 2))
        target = features.sum(axis=1) if number < 8 else np.sin(3 * features[:, 0])
        data = batch_of(features, target)
        model = (learner.update(model, data) if model else learner.fit(data)).model
        weights.append(sum(w for name, w in zip(model.members, model.weights, strict=True) if name.startswith("lsqr")))
    assert weights[7] > 0.95
    assert weights[-1] < 0.2
