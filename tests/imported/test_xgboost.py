from contextlib import suppress
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from xgboost import DMatrix, XGBClassifier, XGBRegressor, train

import fewlabel
from fewlabel.imported.xgboost_categories import CategoryNames
from support.tables import rows_of, vectors, write_parts

SMALL = {"n_estimators": 5, "n_jobs": 1}


def saved(peer, folder, name="model.json"):
    peer.save_model(folder / name)
    return folder / name


@pytest.mark.parametrize(
    ("classes", "options", "name"),
    [
        (2, {}, "model.json"),
        (3, {}, "model.ubj"),
        (3, {"objective": "multi:softmax"}, "model.json"),
        (2, {"booster": "gblinear"}, "model.json"),
    ],
)
def test_a_classifier_gives_xgboosts_answers_with_gaps_left_as_gaps(sample, tmp_path, classes, options, name):
    features, kind = np.where(sample[0] > 1, np.nan, sample[0]), sample[1] % classes
    peer = XGBClassifier(**SMALL, **options).fit(features, kind)
    table = pd.DataFrame(features, columns=[*"abc"])
    rows = fewlabel.predict(saved(peer, tmp_path, name), table, probabilities=True).rows
    np.testing.assert_array_equal(rows["prediction"], peer.predict(features))
    np.testing.assert_allclose(rows["probability_1"], peer.predict_proba(features)[:, 1], atol=1e-6)


@pytest.mark.parametrize("engine", ["local", "mrjob", pytest.param("spark", marks=pytest.mark.jvm)])
@pytest.mark.usefixtures("hostile_commands")
def test_every_engine_finds_columns_and_categories_by_name(sample, tmp_path, request, engine):
    features, kind, quantity = sample
    if engine == "spark":
        request.getfixturevalue("spark")
    frame = pd.DataFrame({"size": features[:, 1], "zone": pd.Categorical(np.array(["x", "b", "m"])[kind])})
    peer = XGBRegressor(**SMALL, enable_categorical=True).fit(frame, quantity)
    table = pa.table({"zone": frame["zone"].astype(str).tolist(), "y": quantity, "size": features[:, 1]})
    folder = write_parts(table, tmp_path / "in", 3)
    fewlabel.predict(saved(peer, tmp_path), folder, engine=engine, out=tmp_path / "out")
    np.testing.assert_allclose(rows_of(tmp_path / "out")["prediction"], peer.predict(frame), atol=1e-6)


def test_early_stopping_and_a_stated_missing_value_are_honoured(sample, tmp_path):
    features, quantity = np.where(sample[0] > 1, -9, sample[0]), sample[2]
    peer = XGBRegressor(n_estimators=60, learning_rate=0.9, early_stopping_rounds=5, missing=-9, n_jobs=1)
    peer.fit(features[:90], quantity[:90], eval_set=[(features[90:], quantity[90:])], verbose=False)
    assert peer.best_iteration + 1 < peer.get_booster().num_boosted_rounds()
    rows = fewlabel.predict(saved(peer, tmp_path), {"x": vectors(features)}, missing=-9).rows
    np.testing.assert_allclose(rows["prediction"], peer.predict(features), atol=1e-6)


def test_libsvm_rows_stay_sparse_and_indices_from_one_are_not_misread(sample, tmp_path):
    features, kind = sparse.csr_matrix(np.where(np.abs(sample[0]) < 0.5, 0, sample[0].round(2))), sample[1]
    peer = XGBClassifier(**SMALL).fit(features, kind)
    dump_svmlight_file(features, kind, str(path := tmp_path / "rows.libsvm"), zero_based=False)
    with pytest.raises(fewlabel.InputError, match="index 3 is outside the model's 0 to 2"):
        fewlabel.predict(saved(peer, tmp_path), path, first_index=0)
    rows = fewlabel.predict(saved(peer, tmp_path), path, classes="a,b,c").rows.to_table()
    assert rows["prediction"].to_pylist() == ["abc"[at] for at in peer.predict(features)]
    np.testing.assert_allclose(rows["confidence"], peer.predict_proba(features).max(axis=1), atol=1e-6)


@pytest.mark.parametrize("first", [0, 1])
def test_libsvm_indices_that_reach_neither_end_get_the_question(sample, tmp_path, first):
    peer, features = XGBRegressor(**SMALL).fit(sample[0], sample[2]), sparse.csr_matrix(sample[0].round(2) * [0, 1, 0])
    dump_svmlight_file(features, sample[1], str(path := tmp_path / "rows.libsvm"), zero_based=not first)
    with pytest.raises(fewlabel.InputError, match="--first-index 0 or --first-index 1"):
        fewlabel.predict(saved(peer, tmp_path), path)
    rows = fewlabel.predict(saved(peer, tmp_path), path, first_index=first).rows.to_table()
    np.testing.assert_allclose(rows["prediction"], peer.predict(features), atol=1e-6)


def fitted_on_towns(table):
    return XGBRegressor(**SMALL, enable_categorical=True).fit(table, 10.0 * (np.arange(len(table)) % (len(table) // 9)))


@pytest.mark.parametrize(
    "towns", [["Bern", "Genève", "Köln", "Zürich"], ["Bern", "Genève"], ["Århus", "Odense", "Tønder"], [7, 10**10, 3]]
)
def test_categories_in_any_alphabet_get_xgboosts_answers_and_new_ones_are_counted(tmp_path, towns):
    frame = pd.DataFrame({"town": pd.Categorical(towns * 9)})
    peer, new = fitted_on_towns(frame), "Wien" if isinstance(towns[0], str) else 5.0
    result = fewlabel.predict(saved(peer, tmp_path), pd.DataFrame({"town": [*towns[::-1], None, new]}))
    expected = pd.DataFrame({"town": pd.Categorical([*towns[::-1], None, None], frame["town"].cat.categories)})
    np.testing.assert_allclose(result.rows["prediction"], peer.predict(expected), atol=1e-6)
    assert "never saw counts as a gap in 1 row" in result.summary


def test_a_name_that_the_file_has_lost_is_refused_and_the_remedy_works(tmp_path):
    towns = ["京都", "大阪", "札幌", "東京"]
    path = saved(fitted_on_towns(pd.DataFrame({"town": pd.Categorical(towns * 9)})), tmp_path)
    with pytest.raises(fewlabel.InputError, match=r"row 2, column 'town'.*'東京' cannot be looked up.*Polars"):
        fewlabel.predict(path, {"town": ["京都", "東京"]})
    table = pl.DataFrame({"town": pl.Series(towns * 9, dtype=pl.Enum(towns))})
    peer = fitted_on_towns(table)
    np.testing.assert_allclose(fewlabel.predict(saved(peer, tmp_path), table).rows["prediction"], peer.predict(table))


@given(st.lists(st.text("abé東😀", min_size=1, max_size=4), min_size=1, max_size=6, unique=True), st.booleans())
@settings(max_examples=300)
def test_a_known_name_is_never_taken_for_another(names, is_cut):
    content, ends = "".join(names).encode(), np.cumsum([len(name if is_cut else name.encode()) for name in names])
    known = CategoryNames([content[start:end] for start, end in pairwise([0, *ends])])
    for codes in (range(len(names)), *([code] for code in range(len(names)))):
        with suppress(LookupError):
            assert known.codes([names[code] for code in codes]) == list(codes)


def test_categories_that_the_file_only_numbers_are_not_guessed(sample, tmp_path):
    codes = sample[1][:, None].astype(float)
    rows = DMatrix(codes, sample[2], feature_names=["zone"], feature_types=["c"], enable_categorical=True)
    path = saved(peer := train({"nthread": 1}, rows, 3), tmp_path)
    with pytest.raises(fewlabel.InputError, match="does not list the categories of 'zone'"):
        fewlabel.predict(path, {"zone": sample[1] + 1})
    found = fewlabel.predict(path, {"code": sample[1]}, features="code").rows["prediction"]
    np.testing.assert_allclose(found, peer.predict(rows), atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "objective"),
    [
        (XGBRegressor, "binary:logistic"),
        (XGBRegressor, "binary:logitraw"),
        (XGBClassifier, "reg:logistic"),
        (XGBClassifier, "reg:squarederror"),
        (XGBClassifier, "binary:hinge"),
    ],
)
def test_a_regressor_gives_values_and_a_classifier_classes_whatever_the_objective(sample, tmp_path, kind, objective):
    peer = kind(**SMALL, objective=objective).fit(sample[0], sample[1] > 0)
    rows = fewlabel.predict(saved(peer, tmp_path), {"x": vectors(sample[0])}).rows
    np.testing.assert_allclose(rows["prediction"], peer.predict(sample[0]), atol=1e-6)


def test_a_date_is_not_passed_off_as_a_number(sample, tmp_path):
    table = pd.DataFrame(sample[0], columns=["a", "b", "day"])
    by_name = saved(XGBRegressor(**SMALL).fit(table, sample[2]), tmp_path)
    table["day"] = pd.Timestamp("2024-03-01")
    with pytest.raises(fewlabel.InputError, match=r"column 'day'.*unit of time"):
        fewlabel.predict(by_name, table)
    peer = XGBRegressor(**SMALL).fit(sample[0][:, :2], sample[2])
    rows = fewlabel.predict(saved(peer, tmp_path), table).rows
    np.testing.assert_allclose(rows["prediction"], peer.predict(sample[0][:, :2]), atol=1e-6)


@pytest.mark.parametrize("column", ["size", "zone"])
def test_a_word_among_numbers_is_not_passed_off_as_a_gap(sample, tmp_path, column):
    frame = pd.DataFrame({"size": sample[0][:, 0], "zone": pd.Categorical(sample[1])})
    path = saved(XGBRegressor(**SMALL, enable_categorical=True).fit(frame, sample[2]), tmp_path)
    frame = frame.astype(str)
    frame.loc[40, column] = "see invoice"
    frame.to_csv(tmp_path / "rows.csv", index=False)
    with pytest.raises(fewlabel.InputError, match=f"row 41, column '{column}': 'see invoice' is not a number"):
        fewlabel.predict(path, tmp_path / "rows.csv")


def test_a_truncated_file_and_a_model_in_memory_get_a_remedy(sample, tmp_path):
    peer = XGBRegressor(**SMALL).fit(sample[0], sample[2])
    path = saved(peer, tmp_path)
    path.write_bytes(path.read_bytes()[:500])
    for model, message in ((path, "XGBoost cannot read"), (peer, "give its path")):
        with pytest.raises(fewlabel.InputError, match=message):
            fewlabel.predict(model, {"x": vectors(sample[0])})
