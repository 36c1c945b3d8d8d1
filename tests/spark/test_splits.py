import pyarrow as pa

import fewlabel
from support.tables import two_groups, write_parts


def test_a_seeded_split_holds_each_labelled_row_out_once_and_is_the_same_each_time(spark, tmp_path):
    columns = two_groups() | {"kind": ["a", None] * 10 + ["b", None] * 10}
    folder = write_parts(pa.table(columns), tmp_path / "in", 3)

    def folds(engine):
        return fewlabel.compare(folder, label="kind", methods="knn", engine=engine).rows.to_table()["fold"].to_pylist()

    first = folds("spark")
    assert first == folds("spark") == folds("local")
    assert first[1::2] == [None] * 20
    assert sorted(map(first.count, set(first[::2]))) == [4] * 5
