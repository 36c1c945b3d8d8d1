"""The many shapes in which exporters write the same model."""

import numpy as np
import onnx
import pandas as pd
import pytest
from onnx import TensorProto, helper, numpy_helper
from skl2onnx import to_onnx
from skl2onnx.common.data_types import StringTensorType
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.ensemble import StackingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import fewlabel
from support.tables import vectors

node = helper.make_node
CHANCES = np.array([[0.7, 0.3], [0.1, 0.9], [0.4, 0.6]], np.float32)


@pytest.fixture
def exported(tmp_path):
    def exported(peer, example, **options):
        onnx.save(to_onnx(peer, example if example is None else example[:1], **options), tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return exported


@pytest.fixture
def built(tmp_path):
    """From nodes that read `x`, and the outputs' types and shapes by name."""

    def built(nodes, outputs, inputs=None, **constants):
        ends = [
            [helper.make_tensor_value_info(name, kind, shape) for name, (kind, shape) in each.items()]
            for each in (inputs or {"x": (TensorProto.FLOAT, ["rows", 2])}, outputs)
        ]
        tensors = [numpy_helper.from_array(np.array(values), name) for name, values in constants.items()]
        graph = helper.make_graph(nodes, "model", *ends, tensors)
        onnx.save(
            helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)]), tmp_path / "m.onnx"
        )
        return tmp_path / "m.onnx"

    return built


@pytest.mark.parametrize(
    "options", [{"zipmap": False}, {"zipmap": "columns"}, {"zipmap": False, "output_class_labels": True}], ids=str
)
@pytest.mark.parametrize(
    ("peer", "classes"),
    [
        (KNeighborsClassifier(), [1, 2, 3]),
        (KNeighborsClassifier(), ["z z", "é", "m"]),
        (LogisticRegression(), [-1, 1, 1]),
        (StackingClassifier([("a", LogisticRegression()), ("b", GaussianNB())], cv=2), [2, 1, 5]),
    ],
)
def test_each_probability_goes_to_its_own_class(sample, exported, peer, classes, options):
    features, kind, _ = sample
    path = exported(peer.fit(features, np.array(classes)[kind]), features, options=options)
    rows, expected = (
        fewlabel.predict(path, {"x": vectors(features)}, probabilities=True).rows,
        peer.predict_proba(features),
    )
    assert rows["prediction"].to_pylist() == peer.predict(features).tolist()
    np.testing.assert_allclose(rows["confidence"], expected.max(axis=1), atol=1e-5)
    np.testing.assert_allclose([rows[f"probability_{name}"] for name in peer.classes_], expected.T, atol=1e-5)


def test_an_output_of_maps_goes_by_its_own_name(sample, exported):
    features, kind, _ = sample
    path = exported(peer := LogisticRegression().fit(features, kind), features)
    rows = fewlabel.predict(path, {"x": vectors(features)}, model_output="output_probability").rows
    np.testing.assert_allclose(rows["prediction"].to_pylist(), peer.predict_proba(features), atol=1e-5)


def test_a_trees_path_is_not_its_prediction(sample, exported):
    features, _, quantity = sample
    peer = DecisionTreeRegressor(max_depth=2).fit(features, quantity)
    rows = fewlabel.predict(exported(peer, features, options={"decision_path": True}), {"x": vectors(features)}).rows
    np.testing.assert_allclose(rows["prediction"], peer.predict(features), atol=1e-5)


def test_distances_that_add_up_to_one_are_no_confidence(exported):
    peer, new = KMeans(2, n_init=1).fit(np.array([[0], [1]], np.float32)), np.array([[0.2], [0.9]], np.float32)
    rows = fewlabel.predict(exported(peer, new), {"a": new[:, 0]}).rows
    assert rows["prediction"].to_pylist() == peer.predict(new).tolist()
    assert "confidence" not in rows.column_names


def test_a_network_with_an_output_for_each_class(built):
    one = (TensorProto.FLOAT, ["rows", 1])
    path = built([node("Split", ["x"], ["first", "second"], axis=1)], {"first": one, "second": one})
    assert fewlabel.predict(path, {"x": vectors(CHANCES)}, classes="a,b").rows["prediction"].to_pylist() == [*"abb"]


def test_classes_that_a_network_looks_up_are_found_and_those_that_it_computes_are_not_guessed(built):
    nodes = [node("Identity", ["x"], ["scores"]), node("ArgMax", ["x"], ["best"], axis=1, keepdims=0)]
    outputs, table = (
        {"scores": (TensorProto.FLOAT, ["rows", 2]), "y": (TensorProto.INT64, ["rows"])},
        {"x": vectors(CHANCES)},
    )
    rows = fewlabel.predict(built([*nodes, node("Gather", ["c", "best"], ["y"])], outputs, c=[1, 0]), table).rows
    assert rows["prediction"].to_pylist() == [1, 0, 0]
    np.testing.assert_allclose(rows["confidence"], CHANCES.max(axis=1))
    path = built([*nodes, node("Add", ["best", "one"], ["y"])], outputs, one=1)
    with pytest.raises(fewlabel.InputError, match=r"which class each of its scores is for.*--model-output y"):
        fewlabel.predict(path, table)
    assert fewlabel.predict(path, table, model_output="y").rows["prediction"].to_pylist() == [1, 2, 2]


def test_an_output_whose_rows_come_last(built):
    path = built([node("Transpose", ["x"], ["y"])], {"y": (TensorProto.FLOAT, [2, "rows"])})
    assert fewlabel.predict(path, {"x": vectors(CHANCES)}).rows["prediction"].to_pylist() == CHANCES.tolist()


def test_integers_arrive_whole_or_are_refused(built):
    def echo(kind):
        return built([node("Identity", ["code:0"], ["y"])], {"y": (kind, ["rows", 1])}, {"code:0": (kind, ["rows", 1])})

    table = {"other": [0, 0], "code": [3, 2**53 + 1]}
    assert fewlabel.predict(echo(TensorProto.INT64), table).rows["prediction"].to_pylist() == table["code"]
    for codes in ([3, 300], [3, None], [3, 1.5]):
        with pytest.raises(fewlabel.InputError, match=r"row 2, column 'code'.*uint8"):
            fewlabel.predict(echo(TensorProto.UINT8), {"code": codes})


def test_columns_that_the_exporter_renamed_are_found_and_keep_their_spelling(sample, exported, tmp_path):
    features, kind, quantity = sample
    frame = pd.DataFrame(features, columns=["width (cm)", "2nd", "größe.netto"])
    frame["release #"] = np.array(["1.1", "1.10", "2.0"])[kind].astype(object)
    encoder = make_column_transformer((StandardScaler(), [0, 1, 2]), (OneHotEncoder(), [3]))
    peer = make_pipeline(encoder, LinearRegression()).fit(frame, quantity)
    frame.iloc[:, ::-1].to_csv(tmp_path / "rows.csv", index=False)
    rows = fewlabel.predict(exported(peer, frame), tmp_path / "rows.csv").rows.to_table()
    np.testing.assert_allclose(rows["prediction"], peer.predict(frame), atol=1e-4)


def test_names_that_the_exporter_made_alike_get_the_question(sample, exported):
    frame = pd.DataFrame(sample[0][:, :2], columns=["a.b", "a_b"])
    peer = make_pipeline(make_column_transformer((StandardScaler(), [0, 1])), LinearRegression()).fit(frame, sample[2])
    with pytest.raises(fewlabel.InputError, match=r"may be any of 'a.b', 'a_b'.*--features"):
        fewlabel.predict(exported(peer, frame), frame)
    rows = fewlabel.predict(exported(peer, frame), frame, features="a.b,a_b").rows
    np.testing.assert_allclose(rows["prediction"], peer.predict(frame), atol=1e-4)


@pytest.mark.parametrize("gap", [np.nan, None, ""])
def test_a_gap_is_the_category_that_it_was_in_training(exported, gap):
    zones = np.array([["north"], ["south"], [gap]], object)
    peer = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LinearRegression()).fit(zones, [1, 2, 9])
    path = exported(peer, None, initial_types=[("zone", StringTensorType([None, 1]))])
    rows = fewlabel.predict(path, {"zone": ["north", "south", None]}).rows
    np.testing.assert_allclose(rows["prediction"], [1, 2, 9], atol=1e-5)
