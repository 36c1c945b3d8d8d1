import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import stats

import fewlabel
from support.tables import rows_of, vectors, write_parts


def overlapping():
    random = np.random.default_rng(0)
    return random.standard_normal((300, 2)) + 1.5 * random.integers(2, size=(300, 1))


@pytest.mark.parametrize("engine", ["mrjob", pytest.param("spark", marks=pytest.mark.jvm)])
def test_the_report_shows_one_job_a_step_and_engines_agree(request, tmp_path, engine):
    if engine == "spark":
        request.getfixturevalue("spark")
    folder = write_parts(pa.table({"features": vectors(overlapping())}), tmp_path / "in", 2)
    for name in (engine, "local"):
        fewlabel.cluster(folder, k="2-3", max_iter=3, tol=0, engine=name, out=tmp_path / name)
    report = json.loads((tmp_path / engine / "report.json").read_text())
    assert [job["name"] for job in report["jobs"] if job["phase"] == "fit"] == ["EM step"] * 3
    assert report["iterations"] == 3
    np.testing.assert_allclose(rows_of(tmp_path / engine)["log_density"], rows_of(tmp_path / "local")["log_density"])


def test_scaled_columns_give_a_density_in_their_own_units():
    x, y = (overlapping() * [100, 0.1] + [5, -3]).T
    found = fewlabel.cluster({"x": x, "y": y}, k=1).rows["log_density"]
    expected = stats.multivariate_normal([x.mean(), y.mean()], np.cov(x, y, ddof=0))
    np.testing.assert_allclose(found, expected.logpdf(np.column_stack([x, y])), rtol=1e-6)


def test_self_training_prepares_the_columns_as_its_base_wants():
    table = {"a": [-1.0, -2, 5, 6], "b": [5.0, 6, -1, -2], "kind": ["x", None, "y", None]}
    result = fewlabel.label(table, label="kind", method="self-training", base="naive-bayes")
    assert result.rows["prediction"].to_pylist() == ["x", "x", "y", "y"]


@pytest.mark.parametrize("method", ["mixture", "cluster-vote"])
def test_two_gaussians_works_as_it_is(run, public_data, tmp_path, method):
    options = ["--no-header", "--label", "5", "--unlabeled", "0", "--method", method, "--out", tmp_path]
    assert run("label", public_data / "twoGaussians.csv", *options)[0] == 0
    assert np.mean(rows_of(tmp_path)["prediction"].to_numpy() == np.repeat([1, -1], 1000)) > 0.99


@pytest.mark.parametrize(
    ("name", "options", "bar"),
    [("ssl_g241c", {"method": "mixture"}, 0.86), ("ag_news", {"method": "naive-bayes", "text": "text"}, 0.8)],
)
def test_the_first_draw_of_a_public_set_is_labelled_well(public_data, name, options, bar):
    draw = next(d for d in pq.read_table(public_data / "draws.parquet").to_pylist() if d["dataset"] == name)
    table = pq.read_table(public_data / f"{name}.parquet")
    truth, hidden = table["label"].to_numpy(), ~np.isin(table["id"], draw["labelled_ids"])
    given = table.drop_columns("label").append_column("label", pa.array(truth, mask=hidden))
    predicted = fewlabel.label(given, label="label", **options).rows["prediction"].to_numpy()
    assert np.mean(predicted[hidden] == truth[hidden]) > bar


def test_the_estimators_cluster_and_label_a_frame(spark):
    from fewlabel_spark import GaussianMixture, MixtureClassifier

    points = overlapping()[:40] + np.repeat([[0], [30]], 20, axis=0)
    rows = [(n, point.tolist(), {0: "a", 20: "b"}.get(n)) for n, point in enumerate(points)]
    frame = spark.createDataFrame(rows, "id long, features array<double>, label string")
    labeled = sorted(MixtureClassifier().fit(frame).transform(frame).collect())
    assert [row.prediction for row in labeled] == ["a"] * 20 + ["b"] * 20
    model = GaussianMixture(k=2, covariance="diag").fit(frame)
    clustered = sorted(model.transform(frame).collect())
    assert len({(row.id < 20, row.prediction) for row in clustered}) == len({row.prediction for row in clustered}) == 2


def test_naive_bayes_predicts_a_row_whose_measurements_are_all_the_least():
    table = {"a": [3.0, 3, 9, 8, 4], "b": [2.0, 2, 3, 2, 7], "kind": ["x", None, "x", "x", "y"]}
    assert fewlabel.label(table, label="kind", method="naive-bayes").rows["prediction"][1].as_py() == "x"
