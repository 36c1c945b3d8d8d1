import json

import numpy as np
import pyarrow as pa
import pytest

import fewlabel
from fewlabel import InputError
from fewlabel.learners.graph import NearestClassifier
from fewlabel.validation.tuning import Tuned
from support.tables import rows_of, two_groups, vectors, write_parts


def overlapping(rows=1500, labeled=30):
    truth = np.arange(rows) % 2
    points = np.random.default_rng(0).standard_normal((rows, 2)) + 3 * truth[:, None]
    return pa.table({"features": vectors(points), "kind": pa.array(truth, mask=np.arange(rows) >= labeled)})


def scores(result):
    return {entry["method"]: entry["score"] for entry in result.report["table"]}


@pytest.mark.usefixtures("hostile_commands")
def test_only_labelled_rows_are_scored_and_every_row_is_written_once(run, tmp_path):
    folder, out = write_parts(overlapping(), tmp_path / "in", 2), tmp_path / "out"
    status, text, _ = run("compare", folder, "--label", "kind", "--methods", "propagation,knn:k=1", "--out", out)
    report, rows = json.loads((out / "report.json").read_text()), rows_of(out)
    assert (status, report["scored_rows"], len(rows)) == (0, 30, 1500)
    assert rows["prediction"].is_valid() == rows["fold"].is_valid() == rows["kind"].is_valid()
    assert np.sum(report["confusions"]["counts"]) == 30
    for entry in report["table"][:-1]:
        right = np.mean(rows[f"prediction_{entry['method']}"][:30].to_numpy() == rows["kind"][:30].to_numpy())
        assert entry["low"] < entry["score"] == pytest.approx(right)
        assert entry["beats_baseline"]
    assert (report["table"][-1]["method"], report["table"][-1]["score"]) == ("baseline", pytest.approx(0.5))
    assert "95% interval" in text


def test_random_labels_beat_nothing():
    random = np.random.default_rng(0)
    rows = {
        "features": vectors(random.random((200, 4))),
        "kind": pa.array(random.integers(2, size=200), mask=np.arange(200) > 80),
    }
    table = fewlabel.compare(rows, label="kind", methods="knn,propagation", repeats=2).report["table"]
    assert not any(entry["beats_baseline"] for entry in table)


def test_groups_stop_near_copies_from_vouching_for_each_other():
    random, person = np.random.default_rng(0), np.arange(200) // 5
    points = random.random((40, 3))[person] + random.random((200, 3)) / 1000
    rows = {"features": vectors(points), "person": [f"p{n}" for n in person], "kind": person % 2}
    assert scores(fewlabel.compare(rows, label="kind", methods="knn", ignore="person"))["knn"] > 0.95
    assert scores(fewlabel.compare(rows, label="kind", methods="knn", group="person"))["knn"] < 0.7


def test_leave_one_out_of_a_regression_equals_the_closed_form():
    x, noise = np.random.default_rng(0).standard_normal((2, 20))
    design, y = np.column_stack([x, np.ones(20)]), 3 * x + noise
    hat = design @ np.linalg.pinv(design)
    result = fewlabel.compare({"x": x, "y": y}, target="y", methods="lsqr", resampling="loo")
    assert scores(result)["lsqr"] == pytest.approx(np.sqrt(np.mean(((y - hat @ y) / (1 - np.diag(hat))) ** 2)))
    assert scores(result)["baseline"] == pytest.approx(y.std() * 20 / 19)
    assert result.report["table"][0]["beats_baseline"]


def test_python_takes_learners_and_tuned_learners_beside_names():
    methods = ["knn", NearestClassifier(k=1), Tuned(learner=NearestClassifier(), space={"k": [1, 9]})]
    result = fewlabel.compare(
        overlapping(100), label="kind", methods=methods, resampling="subsample", repeats=3, measure="auc"
    )
    assert set(scores(result)) == {"knn", "knn-2", "knn-3", "baseline"}
    assert len(result.report["tuned"]["knn-3"]) == 3


def test_stated_shares_weigh_the_classes():
    result = fewlabel.compare(overlapping(100), label="kind", methods="knn", class_shares={0: 9, 1: 1})
    assert (scores(result)["baseline"], result.report["class_shares_from"]) == (pytest.approx(0.9), "stated")


def test_a_tuned_fit_saves_the_setting_that_it_chose():
    x = np.arange(40.0)
    result = fewlabel.regress({"x": x, "y": x}, target="y", method="knn", tune={"k": [20, 2]})
    assert (result.model.method, result.model.options["k"]) == ("knn", 2)


def test_the_titanic_works_as_it_is(public_data):
    result = fewlabel.compare(public_data / "titanic.csv", label="Survived", methods="logistic", cost=16)
    assert scores(result) == pytest.approx({"logistic": 0.81, "baseline": 549 / 891}, abs=0.025)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": None}, "either --label COL"),
        ({"methods": "logistik"}, "Did you mean 'logistic'"),
        ({"methods": "knn,knn"}, "has already"),
        ({"methods": "knn:kk=1"}, "knn has no option 'kk'"),
        ({"methods": "knn", "cost": 1}, "no option --cost"),
        ({"methods": "knn", "tune": "cost=1,2"}, "no option of knn"),
        ({"methods": "knn", "tune": "k=9..2"}, "rising range"),
        ({"trials": 5}, "needs --tune"),
        ({"measure": "rmse"}, "cannot be 'rmse' for classes"),
        ({"resampling": "loo", "folds": 3}, "loo has no option --folds"),
        ({"time": "x"}, "needs --resampling prequential"),
        ({}, "nothing to hold out"),
    ],
)
def test_wrong_options_get_a_message(options, message):
    with pytest.raises(InputError, match=message):
        fewlabel.compare(two_groups(), **{"label": "kind", **options})


@pytest.mark.usefixtures("hostile_commands")
@pytest.mark.parametrize("taught", ["label", "target"])
def test_copies_of_a_row_do_not_give_its_answer_away(tmp_path, taught):
    random = np.random.default_rng(0)
    noise = pa.table({"a": random.normal(size=100), "b": random.normal(size=100), "y": random.integers(2, size=100)})
    folder = write_parts(pa.concat_tables([noise] * 3), tmp_path / "in", 2)
    result = fewlabel.compare(folder, methods="knn:k=1", **{taught: "y"})
    assert scores(result)["knn:k=1"] == pytest.approx(0.5 if taught == "label" else 0.7, abs=0.15)
    assert "Copies of a row were held out together with it: 200 rows." in result.report["notes"]


@pytest.mark.parametrize(("kinds", "noise"), [(8, 0), (30, 0.2)])
def test_rows_that_are_alike_because_their_columns_are_coarse_are_no_copies(kinds, noise):
    random = np.random.default_rng(0)
    shop = random.integers(kinds, size=400)
    table = {"shop": [f"s{n}" for n in shop], "y": (shop + (random.random(400) < noise)) % 2}
    assert scores(fewlabel.compare(table, label="y", methods="logistic"))["logistic"] > 0.92 - noise
