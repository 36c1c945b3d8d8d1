import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.linear_model import LinearRegression, Ridge

import fewlabel
from fewlabel.commands.cli import main
from support.least_squares import noisy, reference


def shown(model):
    description = model.describe()
    return np.append(description["coefficients"], description["intercept"])


def as_table(features, **columns):
    return pa.table({f"x{index}": column for index, column in enumerate(features.T)} | columns)


def test_housing_works_with_its_gaps_and_its_text_column(public_data):
    result = fewlabel.regress(public_data / "housing.csv", target="median_house_value")
    houses = pd.read_csv(public_data / "housing.csv")
    target = houses.pop("median_house_value")
    features = pd.get_dummies(houses.fillna(houses.mean(numeric_only=True)), dtype=float)
    features["blank"] = houses["total_bedrooms"].isna()
    predicted = result.rows.to_table().sort_by("id")["prediction"]
    np.testing.assert_allclose(predicted, LinearRegression().fit(features, target).predict(features), atol=1)
    assert result.report["converged"]


@pytest.mark.parametrize("scale", ["auto", "standard", "minmax"])
def test_a_saved_model_updates_to_the_weighted_ridge_of_all_rows(tmp_path, scale):
    features, target = noisy(60, 3)
    features, weight = features * [1000, 1, 0.1] + 5, np.linspace(0.5, 2, 60)
    rows = as_table(features, y=target, w=weight)
    fewlabel.regress(rows[:20], target="y", weight="w", damp=2, scale=scale, out=tmp_path / "out")
    updated = fewlabel.update(tmp_path / "out", rows[20:])
    np.testing.assert_allclose(shown(updated.model), reference(Ridge(4).fit(features, target, weight)), rtol=1e-9)


@pytest.mark.parametrize("method", ["lsqr", "sgd"])
@pytest.mark.parametrize("beside", [np.float32, np.float64, np.int64])
def test_one_quantity_in_two_float32_units_counts_once(method, beside):
    random = np.random.default_rng(0)
    metres, age = random.uniform(100, 900, 500), random.integers(18, 80, 500).astype(beside)
    table = {"metres": metres.astype(np.float32), "feet": (metres / 0.3048).astype(np.float32), "age": age}
    target = metres / 100 + age / 10 + 0.1 * random.standard_normal(500)
    result = fewlabel.regress(table | {"y": target}, target="y", method=method)
    predicted = result.model.predict(table | {"feet": table["feet"].round()}).rows["prediction"].to_numpy()
    assert np.std(predicted - target) < 0.12
    assert result.report.get("rank", 2) == 2


def test_the_summary_says_when_max_iter_cut_the_fit_short(tmp_path, capsys):
    features, target = noisy(60, 8)
    pq.write_table(as_table(features, y=target), tmp_path / "rows.parquet")
    options = ["--target", "y", "--no-precondition", "--max-iter", "2", "--out", str(tmp_path / "out")]
    assert main(["regress", str(tmp_path / "rows.parquet"), *options]) == 0
    assert "it reached --max-iter" in capsys.readouterr().out
    assert '"converged": false' in (tmp_path / "out" / "report.json").read_text()


def test_mrjob_gives_the_least_squares_solution(tmp_path):
    features, target = noisy(60, 3)
    pq.write_table(as_table(features, y=target), tmp_path / "rows.parquet")
    options = ["--target", "y", "--out", str(tmp_path / "out"), "--engine", "mrjob", "--", "-r", "inline", "--no-conf"]
    assert main(["regress", str(tmp_path / "rows.parquet"), *options]) == 0
    expected = reference(LinearRegression().fit(features, target))
    np.testing.assert_allclose(shown(fewlabel.load(tmp_path / "out")), expected, rtol=1e-10)


def test_the_estimator_fits_the_weighted_rows_with_a_label_and_predicts_all(spark):
    from pyspark.ml.linalg import Vectors

    from fewlabel_spark import LSQR

    features, target = noisy(60, 3)
    weight, labels = np.linspace(0.5, 2, 60), [*target[:50].tolist(), *[None] * 10]
    rows = zip(map(Vectors.dense, features), labels, weight.tolist(), strict=True)
    frame = spark.createDataFrame(list(rows), ["features", "label", "w"])
    predicted = LSQR(damp=2, weightCol="w").fit(frame).transform(frame).orderBy("w").collect()
    expected = Ridge(4).fit(features[:50], target[:50], weight[:50]).predict(features)
    np.testing.assert_allclose([row.prediction for row in predicted], expected, rtol=1e-10)
