import numpy as np
import pyarrow as pa
import pytest
from scipy.spatial.distance import cdist

import fewlabel
from support.tables import vectors, write_parts


@pytest.mark.usefixtures("hostile_commands")
@pytest.mark.parametrize("name", [int, lambda n: 5 * int(n), "row {:02}".format])
@pytest.mark.parametrize(("shuffled", "files"), [(False, 4), (True, 4), (True, 14)])
def test_neighbours_equal_brute_force_with_ties_to_the_smaller_id(tmp_path, name, shuffled, files):
    random = np.random.default_rng(0)
    points = random.integers(4, size=(60, 2)) * [1.0, 100.0]
    order = random.permutation(60) if shuffled else np.arange(60)
    table = pa.table({"id": [name(n) for n in order], "x": points[order, 0], "y": points[order, 1]})
    rows = fewlabel.neighbors(
        write_parts(table, tmp_path / "in", files), k=5, method="exact", out=tmp_path / "out"
    ).rows
    distances = cdist(points, points) + np.diag([np.inf] * 60)
    expected = [
        {"id": name(row), "neighbor": name(other), "rank": rank, "distance": pytest.approx(distances[row, other])}
        for row in range(60)
        for rank, other in enumerate(np.argsort(distances[row], kind="stable")[:5], 1)
    ]
    assert rows.to_table().sort_by([("id", "ascending"), ("rank", "ascending")]).to_pylist() == expected


def test_queries_keep_their_own_ids():
    reference, queries = {"id": ["far", "near"], "v": vectors(np.array([[9.0], [1.0]]))}, {"v": [[0.0], [8.0]]}
    rows = fewlabel.neighbors(reference, queries=queries, k=1).rows.to_pydict()
    assert rows == {"id": [0, 1], "neighbor": ["near", "far"], "rank": [1, 1], "distance": [1, 1]}


@pytest.mark.parametrize(("ids", "pairs"), [(["d", "a", "c", "b"], 12), (["alone"], 0)])
def test_k_may_exceed_the_rows(ids, pairs):
    assert len(fewlabel.neighbors({"id": ids, "x": [0.5] * len(ids)}, k=10).rows) == pairs


def test_repeated_ids_are_refused_if_named_and_else_give_way_to_row_numbers():
    rows = {"id": ["b", "a", "b"], "x": [0.5, 1.5, 2.7]}
    with pytest.raises(fewlabel.InputError, match="the id 'b' is on more than one row"):
        fewlabel.neighbors(rows, k=1, id="id")
    assert fewlabel.neighbors(rows, k=1).rows["neighbor"].to_pylist() == [1, 0, 1]
