"""Keys in a URI open the bucket, and appear nowhere."""

import json
import logging
import os
import traceback

import pytest

import fewlabel
from fewlabel.pipeline.run import Run
from fewlabel.storage import Location
from fewlabel.store.lock import sole_writer
from fewlabel_spark import paths
from support.tables import two_groups, write_csv

KEYS = "hushKEY:hush/Hush+1"


@pytest.fixture
def signers(bucket):
    """The keys with which Arrow's requests were signed."""
    import flask

    seen = set()

    def note(app):
        if "aws-sdk-cpp" in flask.request.headers.get("User-Agent", ""):
            seen.add(flask.request.headers["Authorization"].partition("Credential=")[2].partition("/")[0])

    with flask.request_started.connected_to(note):
        yield seen


def stored(bucket):
    return b"".join(file.key.encode() + file.get()["Body"].read() for file in bucket.objects.all())


@pytest.mark.parametrize(
    ("given", "uri", "login"),
    [
        ("s3://KEY:SECRET@bucket/t.csv", "s3://bucket/t.csv", ("KEY", "SECRET", "")),
        ("S3A://KEY:12/a+b@c@bucket/a@b.csv", "s3a://bucket/a@b.csv", ("KEY", "12/a+b@c", "")),
        ("s3://KEY:a%2Fb?#@bucket", "s3://bucket", ("KEY", "a/b?#", "")),
        ("s3://bucket?endpoint_override=host:9&a=b@c", "s3://bucket", ("", "", "endpoint_override=host:9&a=b@c")),
        ("abfs://box@account/t-?.csv?sv=1&sig=a/b", "abfs://box@account/t-?.csv", ("", "", "sv=1&sig=a/b")),
        ("https://TOKEN@host:8/t.csv", "https://host:8/t.csv", ("TOKEN", "", "")),
        ("hdfs://me:pass@server:9/a", "hdfs://server:9/a", ("me", "pass", "")),
        ("hdfs://server:9/me@work/a", "hdfs://server:9/me@work/a", None),
        ("s3://bucket/at=10:30/me@work/day=?/x=1", "s3://bucket/at=10:30/me@work/day=?/x=1", None),
        ("/data/a:b@c?d=e", "/data/a:b@c?d=e", None),
    ],
)
def test_a_uri_is_parted_from_its_secrets(given, uri, login):
    file = Location.of(given)
    assert (file.uri, repr(file)) == (uri, f"Location(uri={uri!r})")
    kept = (file / "a").parent.login
    assert (kept and (kept.user, kept.password, kept.query)) == login


@pytest.mark.parametrize("engine", ["local", "mrjob", pytest.param("spark", marks=pytest.mark.jvm)])
def test_a_run_and_its_resume_use_the_keys_and_keep_them_nowhere(
    engine, run, bucket, signers, tmp_path, monkeypatch, caplog, request
):
    caplog.set_level(logging.DEBUG, "mrjob")
    bucket.upload_file(write_csv(tmp_path / "t.csv", two_groups() | {"id": list(range(40))}), "t.csv")
    bucket.put_object(Key="labels.csv", Body=b"id,kind\n5,a\n")
    if engine == "spark":
        request.getfixturevalue("spark")
    # Spark's workers may have started before the endpoint was in the environment.
    query = "scheme=http&endpoint_override=" + os.environ["AWS_ENDPOINT_URL"].removeprefix("http://")
    rows, labels, out = (f"s3://{KEYS}@{bucket.name}/{name}?{query}" for name in ("t.csv", "labels.csv", "out"))
    command = ["label", rows, "--labels", labels, "--label", "kind", "--method", "logistic", "--out", out]
    command += ["--engine", engine, "--partitions", 1]

    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Run, "write_rows", interrupt)
        patch.setattr("fewlabel.blocks.scratch.FolderScratch.drop", lambda *_: None)  # so that all can be searched
        said = [run(*command)]
    assert b"hush" not in stored(bucket)
    said += [run(*command), run("show", out)]
    assert [status for status, _, _ in said] == [130, 0, 0]
    assert json.load(bucket.Object("out/report.json").get()["Body"])["jobs"][0]["resumed"]
    assert "hush" not in repr(said) + caplog.text
    assert b"hush" not in stored(bucket)
    assert signers == {"hushKEY"}


def test_a_stream_and_a_model_by_such_uris(run, bucket, signers, tmp_path, monkeypatch):
    monkeypatch.setattr("fewlabel.streaming.folder.SETTLING_SECONDS", 0)
    bucket.upload_file(file := write_csv(tmp_path / "t.csv", two_groups()), "in/t.csv")
    fewlabel.label(file, label="kind", method="logistic").model.save(model := f"s3://{KEYS}@{bucket.name}/model")
    root = f"s3://{KEYS}@{bucket.name}"
    said = [
        run("stream", f"{root}/in", "--from", model, "--out", f"{root}/out", "--once", "--engine", "local"),
        run("predict", f"{root}/out", file, "--out", tmp_path / "out"),
    ]
    assert [status for status, _, _ in said] == [0, 0]
    assert "hush" not in repr(said)
    assert b"hush" not in stored(bucket) + (tmp_path / "out/report.json").read_bytes()
    assert signers == {"hushKEY"}


def test_keys_serve_only_the_uri_that_they_came_with(bucket, signers):
    Location.of(f"s3://{KEYS}@{bucket.name}/a").exists()
    signers.clear()
    Location.of(f"s3://{bucket.name}/a").exists()
    assert signers == {"testing"}


@pytest.mark.parametrize(
    "uri",
    [
        "s3://{keys}@{bucket}/missing.csv",
        "s3://{bucket}/t.csv?X-Amz-Security-Token=hush",
        "s3://{keys}@{bucket}/t.csv?token=hush hush",
        "s3://{keys}@no [such bucket/t.csv?token=hush",
        "s3:/{keys}@{bucket}/t.csv",
        "nonsense://{keys}@127.0.0.1/t.csv?token=hush",
        "nonsense+more://hush@127.0.0.1/t.csv",
    ],
)
def test_no_message_or_traceback_quotes_them(bucket, uri):
    uri = uri.format(keys=KEYS, bucket=bucket.name)
    with pytest.raises(fewlabel.InputError) as raised:
        fewlabel.cluster(uri, k=2)
    assert "hush" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize("words", [["{uri}"], ["label", "a", "{uri}"], ["cluster", "a", "-k", "{uri}", "--out", "b"]])
def test_nor_does_a_mistaken_command_line(run, words):
    status, _, errors = run(*(word.format(uri=f"s3://{KEYS}@bucket/t.csv") for word in words))
    assert (status, "s3://bucket/t.csv" in errors, "hush" in errors) == (2, True, False)


def test_a_second_run_on_a_bucket_is_refused_without_them(run, bucket, plane):
    with sole_writer(Location.of(out := f"s3://{KEYS}@{bucket.name}/out")):
        status, _, errors = run("regress", plane[0], "--target", "y", "--out", out)
    assert (status, f"Another run is writing to s3://{bucket.name}/out." in errors) == (2, True)
    assert not [file.key for file in bucket.objects.all() if not file.key.endswith("/")]


def test_spark_submit_is_given_a_command_line_without_them(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    typed = ["label", f"s3://{KEYS}@bucket/t.csv", "--out=s3://bucket/out?token=hush"]
    shown = paths.withholding_secrets(typed, is_cluster_mode=False)
    assert shown == ["label", "s3://bucket/t.csv", "--out=s3://bucket/out"]
    assert (paths.with_secrets(shown), os.environ) == (typed, {})
    with pytest.raises(fewlabel.InputError, match="cluster mode"):
        paths.withholding_secrets(typed, is_cluster_mode=True)
