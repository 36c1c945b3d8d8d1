"""The checks that a learner gets by being registered."""

import numpy as np
import pyarrow as pa
import pytest

import fewlabel
from fewlabel.learners.base import Learner
from fewlabel.methods import METHODS
from support.tables import vectors, write_parts

each_learner = pytest.mark.parametrize(("task", "method"), METHODS)


def problem(task, sparse=False):
    """A table of three plain groups, the options that name its target, and the truth."""
    random = np.random.default_rng(0)
    group = np.arange(240) % 3
    points = 6.0 * np.eye(3)[group] + random.uniform(0, 1, (240, 3))
    features = vectors(points)
    if sparse:
        features = pa.array([{"size": 40, "indices": [3, 17, 39], "values": row} for row in points.tolist()])
    truth = points @ [1.0, 2.0, -1.0] + 5 if task == "regress" else group
    known = pa.array(truth, mask=np.arange(240) >= (120 if task == "regress" else 30))
    table = pa.table({"features": features} | ({} if task == "cluster" else {"y": known}))
    return table, {"label": {"label": "y"}, "regress": {"target": "y"}, "cluster": {"k": 3}}[task], truth


def answers(result):
    rows = result.rows if isinstance(result.rows, pa.Table) else result.rows.to_table()
    return rows["cluster" if "cluster" in rows.column_names else "prediction"].to_numpy()


def assert_right(task, found, truth):
    if task == "regress":
        assert np.mean((found - truth) ** 2) < 0.05 * truth.var()
    elif task == "label":
        np.testing.assert_array_equal(found, truth)
    else:
        assert len(set(found)) == len(set(zip(found, truth, strict=True))) == 3


@each_learner
@pytest.mark.usefixtures("hostile_commands")
def test_it_solves_a_plain_problem_on_a_hostile_engine_and_its_saved_model_predicts(task, method, tmp_path):
    table, options, truth = problem(task)
    folder = write_parts(table, tmp_path / "in", 3)
    assert_right(task, answers(fewlabel.run(task, folder, method=method, out=tmp_path / "out", **options)), truth)
    model = fewlabel.load(tmp_path / "out")
    assert_right(task, answers(model.predict(table.select(["features"]))), truth)
    assert f"method: {method}" in fewlabel.show(model)


@each_learner
def test_it_takes_sparse_rows_and_continues_if_it_can(task, method, tmp_path):
    table, options, truth = problem(task, sparse=True)
    result = fewlabel.run(task, table, method=method, **options)
    assert_right(task, answers(result), truth)
    result.model.save(tmp_path / "model")
    np.testing.assert_array_equal(
        answers(fewlabel.predict(tmp_path / "model", table)), answers(result.model.predict(table))
    )
    if METHODS[task, method].update is Learner.update:
        with pytest.raises(fewlabel.InputError, match="cannot be continued"):
            result.model.update(table)
    else:
        updated = fewlabel.update(tmp_path / "model", table)
        assert updated.model.rows_seen == 480
        assert_right(task, answers(updated), truth)
