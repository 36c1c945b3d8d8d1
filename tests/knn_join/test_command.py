"""Every method through the command, on every engine."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fewlabel
from support.tables import write_parts


def table_of(count):
    return pa.table({"id": range(count), "features": list(np.random.default_rng(0).standard_normal((count, 16)))})


def in_order(rows):
    return rows.sort_by([("id", "ascending"), ("rank", "ascending")]).to_pydict()


def test_ties_go_to_the_smaller_id_whatever_the_order_of_the_rows(method):
    rows = {"id": ["c", "d", "a", "b"], "x": [1.0, 7.0, 1.0, 1.0]}
    assert "".join(in_order(fewlabel.neighbors(rows, k=2, method=method).rows)["neighbor"]) == "bcacabab"


@pytest.mark.parametrize("vector", [[1.0], [1.0, np.inf]], ids=["short", "infinite"])
def test_a_bad_vector_is_refused_by_its_row(method, vector):
    with pytest.raises(fewlabel.InputError, match="row 3"):
        fewlabel.neighbors({"features": [[0.0, 1.0], [2.0, 3.0], vector, [4.0, 5.0]]}, method=method)


def test_only_approximate_methods_report_a_recall(method):
    report = fewlabel.neighbors(table_of(600), method=method).report
    assert report.get("recall", 0) >= 0.95 if method in ("lsh", "cells") else "recall" not in report


@pytest.mark.parametrize("method", ["cells", "lsh"])
def test_spark_gives_the_approximate_answer_of_one_process(spark, small_groups, method):
    from fewlabel_spark import knn_join

    rows = table_of(2000)
    frame = spark.createDataFrame(rows.to_pylist(), "features array<double>, id long")
    found = pa.Table.from_pylist([row.asDict() for row in knn_join(frame, method=method, recall=0.8).collect()])
    assert in_order(found) == in_order(fewlabel.neighbors(rows, method=method, recall=0.8).rows)


def test_mrjob_gives_the_approximate_answer_of_one_process(run, tmp_path, small_groups):
    pq.write_table(rows := table_of(2000), tmp_path / "rows.parquet")
    options = "--method", "cells", "--recall", 0.8, "--out", tmp_path / "out"
    status, _, errors = run("neighbors", tmp_path / "rows.parquet", *options, "--engine", "mrjob", "--", "-r", "inline")
    assert status == 0, errors
    expected = fewlabel.neighbors(rows, method="cells", recall=0.8).rows
    assert in_order(pq.read_table(tmp_path / "out" / "rows")) == in_order(expected)


def people(count=300):
    random = np.random.default_rng(0)
    return {
        "id": np.arange(count),
        "age": random.normal(45, 12, count),
        "region": random.choice(["north", "south", "east"], count),
        "income": random.normal(50_000, 20_000, count),
    }


def test_a_column_that_swamps_the_others_is_named_without_a_further_job():
    rows = people()
    result, scaled = fewlabel.neighbors(rows, k=1), fewlabel.neighbors(rows, k=1, scale="standard")
    assert result.report["dominant_columns"] == {"income": pytest.approx(1, abs=0.01)}
    assert "'income' makes up" in str(result)
    assert "--scale standard" in str(result)
    assert scaled.report["dominant_columns"] == {}
    assert "--scale" not in str(scaled)
    assert len(result.report["jobs"]) == len(scaled.report["jobs"])
    found = in_order(result.rows)
    least = np.hypot(*(rows[name] - rows[name][found["neighbor"]] for name in ("age", "income")))
    assert np.all(found["distance"] >= least - 0.01)


@pytest.mark.usefixtures("hostile_commands")
@pytest.mark.parametrize("options", [{}, {"metric": "cosine"}, {"scale": "unit"}, {"queries": people(1)}])
def test_the_column_is_found_across_blocks_and_whatever_is_asked(tmp_path, options):
    folder = write_parts(pa.table(people()).sort_by("income"), tmp_path / "in", 3)
    assert list(fewlabel.neighbors(folder, k=1, **options).report["dominant_columns"]) == ["income"]


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        (lambda noise: {"wealth": 30_000 * noise}, {"income", "wealth"}),
        (lambda noise: {"note": [f"word{n % 7} and word{n % 11}" for n in range(300)]}, {"income"}),
        (lambda noise: {"age": noise[::-1], "income": 2 * noise}, set()),
        (lambda noise: {"age": noise[::-1], "income": np.append(noise[1:], 1e9)}, set()),
        (lambda noise: {"income": list(np.outer(noise, np.full(200, 50.0)))}, set()),
    ],
    ids=["two large columns", "beside text", "similar spreads", "one wild cell", "a wide vector"],
)
def test_only_columns_that_decide_most_distances_by_their_units_are_named(changes, named):
    rows = people() | changes(np.random.default_rng(1).standard_normal(300))
    text = {"text": "note"} if "note" in rows else {}
    assert set(fewlabel.neighbors(rows, k=1, **text).report["dominant_columns"]) == named
