import datetime
from collections import Counter
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from fewlabel.streaming.row_hashes import among, table_hashes

COLUMNS = [
    pa.array([0, 1, 2**60, 2**60 + 1, None]),
    pa.array([0, 1, 2, 3, None], pa.uint8()),
    pa.array([0.0, 0.5, -0.5, 1e-30, None], pa.float32()),
    pa.array(["", "a", "ab", "ba", None]).dictionary_encode(),
    pa.array([b"", b"\0", b"\0\0", b"\xff", None]),
    pa.array([True, False, None]),
    pa.array([[], [1.0], [1.0, 2.0], [2.0, 1.0], None], pa.list_(pa.float32())),
    pa.array([[1, 2], [2, 1], None], pa.list_(pa.int32(), 2)),
    pa.array([{"a": 1, "b": "x"}, {"a": 1, "b": "y"}, {"a": 2, "b": "x"}, None]),
    pa.array([[("a", 1)], [("a", 2)], [("b", 1)], None], pa.map_(pa.string(), pa.int8())),
    pa.array([datetime.datetime(2024, 3, 1), datetime.datetime(2024, 3, 2), None], pa.timestamp("s", "UTC")),
    pa.array([datetime.date(2024, 3, 1), datetime.date(2024, 3, 2), None]),
    pa.array([datetime.time(1), datetime.time(2), None]),
    pa.array([datetime.timedelta(1), datetime.timedelta(2), None]),
    pa.array([Decimal("1.10"), Decimal("1.11"), None]),
]


@pytest.mark.parametrize("values", COLUMNS, ids=lambda values: str(values.type))
def test_each_value_has_a_hash_of_its_own_wherever_it_stands(values):
    hashes = table_hashes(table := pa.table({"v": values})).tolist()
    assert len(set(hashes)) == len(values)
    assert [table_hashes(table[at:])[0] for at in range(len(table))] == hashes


def test_a_row_keeps_its_hash_when_its_table_is_saved_in_another_way():
    saved_again = pa.table({"new": pa.nulls(2), "b": [2.0, 1.0], "a": pa.array([1, 2], pa.int8())})
    first, second = table_hashes(pa.table({"a": [1, 2], "b": [2, 1]}))
    assert table_hashes(saved_again).tolist() == [first, second]
    assert first != second


def test_rows_are_matched_as_in_an_intersection_of_multisets():
    rows, others = np.random.default_rng(0).integers(30, size=(2, 100))
    assert Counter(rows[among(rows, others)]) == Counter(rows) & Counter(others)
