import datetime

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import impute, preprocessing
from sklearn.feature_extraction.text import TfidfVectorizer

from fewlabel.blocks import LocalEngine, stacked
from fewlabel.errors import InputError
from fewlabel.features.examples import Examples
from fewlabel.features.options import FeatureOptions
from fewlabel.features.targets import Targets
from fewlabel.tables.assembly import assemble
from fewlabel.tables.options import ReadOptions
from fewlabel.tables.part import Part
from fewlabel.tables.stored_blocks import Typing, store_blocks
from support.tables import vectors

SPARK_VECTOR = pa.struct(
    {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
)


def encoded(columns, block_bytes=10**6, auto="range", **options):
    engine = LocalEngine()
    stored = [block for block, _ in store_blocks(engine.scratch, "t", [("t", pa.table(columns))], block_bytes)]
    table = assemble(engine, "t", stored, ReadOptions(), Typing()).with_ids(None)
    examples = Examples.fitted(table, FeatureOptions(**options), Targets(), auto)
    return stacked(examples.dataset(0).blocks.collect("fetch", lambda rows: rows.features)), examples


@given(st.integers(0, 1000), st.integers(1, 900), st.sampled_from(["standard", "minmax", "unit"]), st.booleans())
def test_imputing_and_scaling_match_scikit_learn_however_rows_are_split(seed, block_bytes, scale, as_vectors):
    random = np.random.default_rng(seed)
    values = random.normal([0, 1e6, -3], [1, 5, 1e-3], (30, 3))
    values[1:][random.random((29, 3)) < 0.2] = np.nan
    columns = {"v": vectors(values)} if as_vectors else dict(zip("abc", values.T, strict=True))
    scalers = {"standard": preprocessing.StandardScaler, "minmax": preprocessing.MinMaxScaler}
    scaler = scalers.get(scale, preprocessing.Normalizer)()
    filled = impute.SimpleImputer().fit_transform(values)
    marks = np.empty((30, 0)) if as_vectors else np.isnan(values)[:, np.isnan(values).any(axis=0)]
    if scale == "unit":
        expected = scaler.fit_transform(np.c_[filled, marks])
    else:
        expected = np.c_[scaler.fit(values).transform(filled), marks]
    features, examples = encoded(columns, block_bytes, scale=scale)
    marks_last = np.argsort([name.endswith("is blank") for name in examples.encoding.names], kind="stable")
    np.testing.assert_allclose(features[:, marks_last], expected, atol=1e-8)


def test_auto_scales_scalars_despite_an_outlier_and_leaves_vectors_alone():
    size = np.r_[np.linspace(0, 10, 99), 1e9]
    features, _ = encoded({"size": size, "v": vectors(np.full((100, 1), 500.0))})
    assert 0.4 < features[98, 0] <= 1
    assert (features[:, -1] == 500).all()


def test_categories_gaps_booleans_and_dates_become_numbers():
    days = [datetime.date(1970, 1, day) for day in (1, 3, 11)]
    columns = {"colour": ["red", None, " red"], "new": [True, False, None], "day": days}
    features, examples = encoded(columns, scale="none")
    assert examples.encoding.names == ["colour=", "colour=red", "new", "new is blank", "day"]
    assert features.tolist() == [[0, 1, 1, 0, 0], [1, 0, 0, 0, 2], [0, 1, 0.5, 1, 10]]
    unseen = pa.table({"colour": ["blue"], "new": [True], "day": days[:1]})
    assert examples.encoding.encode(Part(unseen, 0, "t", 0)).tolist() == [[0, 0, 1, 0, 0]]


def test_useless_columns_are_left_out_unless_named_and_a_constant_is_harmless():
    columns = {"empty": [None] * 12, "name": list("abcdefghijkl"), "n": range(1, 13), "same": [0.1] * 12}
    features, examples = encoded(columns, 50, auto="standard")
    assert set(examples.left_out) == {"empty", "name", "n"}
    assert features.tolist() == [[0]] * 12
    assert encoded(columns, features="n", scale="none")[0].ravel().tolist() == list(range(1, 13))
    assert encoded({"n": range(12)})[0].shape == (12, 1)


def test_a_lone_column_of_free_text_is_used_through_its_words():
    features, _ = encoded({"note": [f"word{n} shared" for n in range(12)]})
    assert features.nnz == 24


def test_dense_and_sparse_spark_vectors_mix_and_sparse_input_stays_sparse():
    rows = [{"type": 0, "size": 9, "indices": [8, 2], "values": [1.0, 2.0]}] * 9
    rows += [{"type": 1, "values": list(map(float, range(9)))}, None]
    features, _ = encoded({"v": pa.array(rows, SPARK_VECTOR)}, 100)
    assert sparse.issparse(features)
    assert features.has_canonical_format
    assert features.toarray()[8:].tolist() == [[0, 0, 2, 0, 0, 0, 0, 0, 1], list(range(9)), [0] * 9]


def test_float32_input_stays_float32():
    assert encoded({"v": vectors(np.ones((3, 2), np.float32)), "c": list("aab")})[0].dtype == np.float32


def test_text_gives_the_similarities_of_scikit_learns_tf_idf():
    texts = ["The cat sat, the CAT ran", "Der Bär schläft", "the bär ran", ""]
    features, _ = encoded({"t": texts}, 20, text="t")
    expected = TfidfVectorizer(sublinear_tf=True).fit_transform(texts)
    np.testing.assert_allclose((features @ features.T).toarray(), (expected @ expected.T).toarray(), atol=1e-6)


@pytest.mark.parametrize("block_bytes", [1, 10**6])
@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([[1.0], [1.0, 2.0], [3.0, 4.0]], "row 1, column 'v': the vector has 1 values, where 2"),
        ([[1.0, 2.0], [3.0, 4.0], [np.inf, 0.0]], "row 3, column 'v': the vector holds inf"),
        (pa.array([[1.0], [-np.inf]], pa.list_(pa.float32())), "row 2, column 'v': the vector holds -inf"),
        ([1.0, -np.inf], "row 2, column 'v': -inf"),
        (
            pa.array([{"type": 0, "size": 2, "indices": [2], "values": [1.0]}], SPARK_VECTOR),
            "row 1, column 'v': index 2",
        ),
    ],
)
def test_a_bad_value_is_named_by_its_row(column, message, block_bytes):
    with pytest.raises(InputError, match=message):
        encoded({"v": column}, block_bytes)
