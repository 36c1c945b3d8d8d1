import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from xgboost import XGBClassifier, XGBRegressor

import fewlabel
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
    with pytest.raises(fewlabel.InputError, match="give --first-index 1"):
        fewlabel.predict(saved(peer, tmp_path), path)
    rows = fewlabel.predict(saved(peer, tmp_path), path, first_index=1, classes="a,b,c").rows.to_table()
    assert rows["prediction"].to_pylist() == ["abc"[at] for at in peer.predict(features)]
    np.testing.assert_allclose(rows["confidence"], peer.predict_proba(features).max(axis=1), atol=1e-6)


def test_a_truncated_file_and_a_model_in_memory_get_a_remedy(sample, tmp_path):
    peer = XGBRegressor(**SMALL).fit(sample[0], sample[2])
    path = saved(peer, tmp_path)
    path.write_bytes(path.read_bytes()[:500])
    for model, message in ((path, "XGBoost cannot read"), (peer, "give its path")):
        with pytest.raises(fewlabel.InputError, match=message):
            fewlabel.predict(model, {"x": vectors(sample[0])})
