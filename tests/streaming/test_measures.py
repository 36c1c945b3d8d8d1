import numpy as np
import pyarrow as pa
import pytest
from sklearn import metrics

from fewlabel.blocks import Rows
from fewlabel.store import codec
from fewlabel.streaming.distinct import Distinct
from fewlabel.streaming.track_record import TrackRecord


def tracked(target, predicted, classes, batch_rows=100, block_rows=30):
    """The first batch has no model."""
    track = TrackRecord()
    for start in range(0, len(target), batch_rows):
        score, batch = track.scorer(classes), np.arange(start, start + batch_rows)
        blocks = np.split(batch, range(block_rows, batch_rows, block_rows))
        scores = [
            score(Rows(at, np.zeros((len(at), 1)), target[at]), predicted[at] if start else None) for at in blocks
        ]
        track, _ = track.after(scores)
    return track


def test_class_measures_equal_scikit_learns_over_the_labelled_rows():
    random = np.random.default_rng(0)
    truth = random.choice(3, 1000, p=[0.6, 0.3, 0.1])
    chances = random.dirichlet([1, 1, 1], 1000) + 0.5 * np.eye(3)[truth]
    chances /= chances.sum(axis=1, keepdims=True)
    target = np.where(random.random(1000) < 0.3, -1, truth)
    found = tracked(target, chances, 3).overall.measures()
    known = np.flatnonzero(target >= 0)
    scored = known[known >= 100]
    y, chosen = truth[scored], chances[scored].argmax(axis=1)
    assert found.pop("auc") == pytest.approx(metrics.roc_auc_score(y, chances[scored], multi_class="ovr"), abs=1e-3)
    assert found == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(y, chosen),
            "kappa": metrics.cohen_kappa_score(y, chosen),
            "log_loss": metrics.log_loss(y, chances[scored]),
            "majority_accuracy": np.mean(y == 0),
            "last_value_accuracy": np.mean(y == truth[known[-len(y) - 1 : -1]]),
        }
    )


def test_quantity_measures_and_their_baselines_equal_the_formulas():
    random = np.random.default_rng(0)
    target = random.normal(5, 1, 300)
    predicted = target + random.normal(size=300)
    found, y = tracked(target, predicted, 0).overall.measures(), target[100:]
    guesses = {"": predicted[100:], "last_value_": target[99:-1]}
    for prefix, guess in (guesses | {"mean_": np.repeat([target[:100].mean(), target[:200].mean()], 100)}).items():
        assert found[prefix + "rmse"] == pytest.approx(metrics.root_mean_squared_error(y, guess))
        assert found[prefix + "smape"] == pytest.approx(np.mean(2 * abs(y - guess) / (abs(y) + abs(guess))))


def test_recent_measures_follow_the_latest_rows_and_the_record_stays_small():
    target = np.arange(12_000) % 2
    chances = np.eye(2)[np.where(np.arange(12_000) < 8000, 1 - target, target)]
    track = tracked(target, chances, 2, batch_rows=20)
    facts = track.facts()
    assert facts["recent"]["accuracy"] > 0.99 > 0.34 > facts["prequential"]["accuracy"]
    assert [entry["batch"] for entry in facts["history"]] == [*range(0, 600, 4), 599]
    assert codec.decode(*codec.encode(track)).facts()["recent"] == facts["recent"]


def test_distinct_counts_merge_within_a_few_per_cent():
    merged = Distinct.of(pa.array(np.arange(30_000))).merge(
        Distinct.of(pa.array(np.arange(20_000, 50_000).astype(str)))
    )
    assert merged.count == pytest.approx(50_000, rel=0.04)
    assert len(merged.sketch) < 5000


def test_a_row_without_an_answer_is_wrong_at_the_loss_of_a_uniform_guess():
    target = np.arange(200) % 4
    chances = np.eye(4)[target] * (np.arange(200) % 2)[:, None]
    found = tracked(target, chances, 4).overall.measures()
    assert (found["accuracy"], found["log_loss"]) == pytest.approx((0.5, np.log(4) / 2), abs=1e-5)
