"""S3, as moto simulates it."""

import numpy as np
import pytest

import fewlabel
from fewlabel import InputError
from fewlabel.pipeline.run import Run
from fewlabel.storage import Location


def test_a_stopped_run_resumes_from_s3_and_its_model_is_read_from_there(bucket, plane, upload, monkeypatch):
    rows, out = upload(plane[0]).replace("s3:", "s3a:"), f"s3://{bucket.name}/out"

    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Run, "write_rows", interrupt)
        fewlabel.regress(rows, target="y", out=out)
    result = fewlabel.regress(rows, target="y", out=out)
    assert [job["resumed"] for job in result.report["jobs"]][-2:] == [True, False]
    np.testing.assert_allclose(result.rows.to_table()["prediction"], plane[1], atol=1e-9)
    assert fewlabel.predict(out, {"a": [1.0], "b": [2.0]}).rows["prediction"][0].as_py() == pytest.approx(-3)
    assert not list(bucket.objects.filter(Prefix="out/_work"))


def test_a_write_that_fails_publishes_nothing(bucket):
    def write_half():
        with Location(f"s3://{bucket.name}/file").create() as stream:
            stream.write(b"half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert not list(bucket.objects.all())


def test_a_copy_whose_source_fails_leaves_no_part_of_it(bucket, plane, monkeypatch):
    def copy_half(source, target, size):
        target.write(source.read(9))
        raise KeyboardInterrupt

    monkeypatch.setattr("shutil.copyfileobj", copy_half)
    with pytest.raises(KeyboardInterrupt):
        Location(f"s3://{bucket.name}/copy").copy_from(Location.of(next(plane[0].iterdir())))
    assert not list(bucket.objects.all())


def test_a_bucket_that_does_not_exist_gets_a_message(bucket, plane):
    with pytest.raises(InputError, match="Check the bucket's name"):
        fewlabel.regress(plane[0], target="y", out=f"s3://not-{bucket.name}/out")


def test_requests_to_another_endpoint_are_signed_for_the_users_region(bucket, monkeypatch):
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-3")
    assert Location(f"s3://{bucket.name}").resolve()[0].region == "eu-west-3"
