import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from fewlabel.blocks import Rows
from fewlabel.trust.class_shares import ClassShares
from fewlabel.trust.estimates import Scoring
from fewlabel.trust.score_table import Standings
from fewlabel.validation.measures import measure_named
from fewlabel.validation.resampling import KFold, Known

ACCURACY = measure_named("label", "accuracy")


def known_of(target):
    return Known.of(Rows(np.arange(len(target)), np.zeros((len(target), 1)), np.asarray(target)))


def scoring_of(target, shares=None):
    known = known_of(target)
    return Scoring(known, KFold().tests(known, 0), None if shares is None else ClassShares.stated(np.array(shares)))


@pytest.mark.parametrize("classes", [2, 3])
def test_measures_of_classes_equal_scikit_learns(classes):
    random = np.random.default_rng(0)
    truth, weight = random.integers(classes, size=80), random.random(80)
    found = random.integers(1, 5, (80, classes)).astype(float)
    found /= found.sum(axis=1, keepdims=True)
    chosen, weighed = found.argmax(axis=1), {"sample_weight": weight}
    expected = {
        "accuracy": metrics.accuracy_score(truth, chosen, **weighed),
        "balanced-accuracy": metrics.balanced_accuracy_score(truth, chosen, **weighed),
        "f1": metrics.f1_score(truth, chosen, average="macro", **weighed),
        "auc": np.mean([metrics.roc_auc_score(truth == c, found[:, c], **weighed) for c in range(classes)]),
        "log_loss": metrics.log_loss(truth, found, **weighed),
    }
    assert {name: measure_named("label", name).of(truth, found, weight) for name in expected} == pytest.approx(expected)


def test_measures_of_quantities_equal_scikit_learns():
    truth, found, weight = np.random.default_rng(0).random((3, 50))
    expected = {
        "rmse": metrics.root_mean_squared_error(truth, found, sample_weight=weight),
        "mae": metrics.mean_absolute_error(truth, found, sample_weight=weight),
        "r2": metrics.r2_score(truth, found, sample_weight=weight),
        "smape": np.average(2 * abs(truth - found) / (truth + found), weights=weight),
    }
    assert {n: measure_named("regress", n).of(truth, found, weight) for n in expected} == pytest.approx(expected)


def test_an_interval_is_nadeau_and_bengios_where_folds_differ_and_wilsons_where_they_agree():
    scoring = scoring_of(np.arange(100) % 2, [0.5, 0.5])
    right = np.arange(100) % 20 < np.array([18, 10, 16, 12, 14])[scoring.split]
    estimate = scoring.estimate(ACCURACY, np.eye(2)[np.where(right, scoring.truth, 1 - scoring.truth)])
    reach = 1.96 * np.std([0.9, 0.5, 0.8, 0.6, 0.7], ddof=1) * np.sqrt(1 / 5 + 20 / 80)
    assert scoring.interval(ACCURACY, estimate) == pytest.approx((0.7 - reach, 0.7 + reach), abs=1e-4)
    wilson = stats.binomtest(100, 100).proportion_ci(method="wilson")
    assert scoring.interval(ACCURACY, scoring.estimate(ACCURACY, np.eye(2)[scoring.truth])) == pytest.approx(wilson)


def test_classes_weigh_their_shares_and_an_untested_class_widens_the_interval():
    scoring = scoring_of([0] * 50 + [1] * 50, [0.95, 0.05])
    assert scoring.estimate(ACCURACY, np.tile([1.0, 0], (100, 1))).value == pytest.approx(0.95)
    scoring = scoring_of([0] * 50 + [1] * 50 + [2], [0.3, 0.3, 0.4])
    assert scoring.interval(ACCURACY, scoring.estimate(ACCURACY, np.eye(3)[scoring.truth]))[0] < 0.6


def test_paired_tests_say_better_worse_or_not_shown_to_differ():
    scoring = scoring_of(np.arange(100) % 2, [0.5, 0.5])
    perfect = np.eye(2)[scoring.truth]
    nearly = np.where(np.arange(100)[:, None] == 0, 1 - perfect, perfect)
    table = Standings.of(scoring, ACCURACY, {"wrong": 1 - perfect, "nearly": nearly, "perfect": perfect}).entries()
    assert [(e["method"], e["versus_baseline"], e["versus_best"], e["beats_baseline"]) for e in table] == [
        ("perfect", "better", None, True),
        ("nearly", "better", "not shown to differ", True),
        ("wrong", "worse", "worse", False),
        ("baseline", None, None, False),
    ]


def test_four_right_answers_do_not_beat_the_baseline():
    scoring = scoring_of([0, 0, 1, 1], [0.5, 0.5])
    assert not Standings.of(scoring, ACCURACY, {"lucky": np.eye(2)[scoring.truth]}).entries()[0]["beats_baseline"]


@pytest.mark.parametrize(("rare", "source"), [(0.05, "estimated"), (0.5, "labels")])
def test_class_shares_leave_the_labels_own_only_on_evidence(rare, source):
    random = np.random.default_rng(1)

    def probabilities(truth):
        odds = np.exp(3 * (random.standard_normal(len(truth)) + 3 * truth - 1.5))
        return np.column_stack([1 / (1 + odds), odds / (1 + odds)])

    truth = np.arange(100) % 2
    shares = ClassShares.inferred(
        np.array([50, 50]), truth, probabilities(truth), probabilities(random.random(3000) < rare), 0
    )
    assert (shares.source, shares.values[1]) == (source, pytest.approx(rare, abs=0.05))
    assert shares.plausible[:, 1].min() < rare < shares.plausible[:, 1].max()
