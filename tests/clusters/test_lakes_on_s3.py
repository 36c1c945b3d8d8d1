"""Lake tables on S3, as moto simulates it."""

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from support.cells import cells_at
from support.lakes import add_delete_file, add_deletion_vector, delta_actions, iceberg_table


@pytest.mark.parametrize("kind", ["delta", "iceberg"])
def test_a_table_gives_its_live_rows_from_the_store_that_the_environment_or_the_uri_names(
    kind, tmp_path, bucket, moto_endpoint, monkeypatch
):
    rows, folder = pa.table({"n": range(4)}), tmp_path / "db/t"
    if kind == "delta":
        write_deltalake(folder, rows, configuration={"delta.enableDeletionVectors": "true"})
        add_deletion_vector(folder, delta_actions(folder, "add")[0], [1])
    else:
        (table := iceberg_table(tmp_path, rows.schema)).append(rows)
        add_delete_file(table, next(iter(table.scan().plan_files())).file.file_path, [1])
    for file in filter(lambda path: path.is_file(), folder.rglob("*")):
        bucket.put_object(Key=f"t/{file.relative_to(folder)}", Body=file.read_bytes())
    assert cells_at(f"s3://{bucket.name}/t") == {"n": [0, 2, 3]}
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
    query = f"endpoint_override={moto_endpoint.removeprefix('http://')}&scheme=http&region=us-east-1"
    assert cells_at(f"s3://testing:testing@{bucket.name}/t?{query}") == {"n": [0, 2, 3]}
