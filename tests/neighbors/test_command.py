"""Every method through the command, on every engine."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fewlabel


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
