"""A run resumes from its own whole work, and otherwise starts afresh."""

import operator
import shutil

import numpy as np
import pytest

import fewlabel
from fewlabel.blocks import Blocks, resuming
from fewlabel.blocks.serialization import dumps
from fewlabel.pipeline.run import Run
from fewlabel.store.results import ResultFolder
from support.engines import ENGINES, start
from support.markers import Marker
from support.tables import rows_of, two_groups, write_csv


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def label(tmp_path):
    """Checks the rows, and says whether any job was resumed."""
    file = write_csv(tmp_path / "t.csv", two_groups())

    def label():
        result = fewlabel.label(file, label="kind", method="propagation", out=tmp_path / "out", quiet=True)
        assert rows_of(tmp_path / "out")["prediction"].to_pylist() == ["a"] * 20 + ["b"] * 20
        return any(job["resumed"] for job in result.report["jobs"])

    return label


@pytest.fixture
def interrupt(label, tmp_path, monkeypatch):
    """Stops a run at that method, and gives its scratch folder."""

    def stop(*arguments):
        raise KeyboardInterrupt

    def interrupt(owner=Run, method="write_rows"):
        with monkeypatch.context() as patch:
            patch.setattr(owner, method, stop)
            with pytest.raises(KeyboardInterrupt):
                label()
        return next(tmp_path.glob("out/_work/scratch-*"))

    return interrupt


def largest_block(scratch):
    return max((file for file in scratch.glob("blocks-*/**/*") if file.is_file()), key=lambda file: file.stat().st_size)


DAMAGES = {
    "truncated journal": lambda scratch: (file := scratch / "journal/1").write_bytes(file.read_bytes()[:150]),
    "empty journal": lambda scratch: (scratch / "journal/0").write_bytes(b""),
    "gap in the journal": lambda scratch: (scratch / "journal/0").unlink(),
    "swapped journal": lambda scratch: shutil.copy(scratch / "journal/0", scratch / "journal/1"),
    "truncated block": lambda scratch: (file := largest_block(scratch)).write_bytes(file.read_bytes()[:-100]),
    "overwritten array": lambda scratch: (f := largest_block(scratch)).write_bytes(f.read_bytes()[:-99] + b"x" * 99),
    "empty salt": lambda scratch: (scratch / "salt").write_bytes(b""),
    "no partitions": lambda scratch: shutil.rmtree(scratch / "partitions"),
    "no fingerprint": lambda scratch: (scratch.parent / "fingerprint").unlink(),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_damaged_work_is_done_again(label, interrupt, damage):
    DAMAGES[damage](interrupt())
    assert not label()


@pytest.mark.parametrize("name", ["journal/0", "partitions/0", "block"])
def test_a_resume_opens_nothing_that_another_left(label, interrupt, tmp_path, name):
    scratch = interrupt()
    (largest_block(scratch) if name == "block" else scratch / name).write_bytes(dumps(Marker(tmp_path / "opened")))
    assert not label()
    assert not (tmp_path / "opened").exists()


def test_a_deleted_block_gets_a_message_and_then_a_fresh_start(label, interrupt):
    for folder in interrupt().glob("blocks-*"):
        shutil.rmtree(folder)
    with pytest.raises(fewlabel.InputError, match=r"is missing\. Give the command again"):
        label()
    assert not label()


def test_rows_that_were_staged_but_not_published_are_written_again(label, interrupt, tmp_path):
    interrupt(ResultFolder, "publish")
    (part,) = tmp_path.glob("out/_work/result-*/rows/part-*")
    part.write_bytes(b"cut")
    assert label()


def test_the_key_is_private_and_lets_a_run_resume(label, interrupt, cache):
    interrupt()
    assert (cache / "fewlabel/resume.key").stat().st_mode & 0o777 == 0o600
    assert label()


@pytest.mark.parametrize("change", ["another home", "no home to write in", "key readable by others"])
def test_without_its_private_key_a_run_starts_afresh(label, interrupt, cache, monkeypatch, change):
    if change == "no home to write in":
        cache.touch()
    interrupt()
    if change == "another home":
        monkeypatch.setenv("XDG_CACHE_HOME", str(cache / "other"))
    elif change == "key readable by others":
        (cache / "fewlabel/resume.key").chmod(0o644)
    assert not label()


@pytest.mark.parametrize("kind", ENGINES[1:])
def test_tasks_check_a_large_scratch(kind, request, tmp_path, monkeypatch):
    monkeypatch.setattr(resuming, "_MOST_BYTES_CHECKED_BY_DRIVER", 0)

    def is_resumed():
        with start(kind, request, tmp_path / "scratch") as engine:
            engine.make_resumable()
            assert Blocks.of(engine, np.ones((20, 8))).aggregate("sum", np.sum, operator.add) == 160
            return engine.jobs[0].resumed

    assert [is_resumed(), is_resumed()] == [False, True]
    file = tmp_path / "scratch/blocks-0/19"
    file.write_bytes(file.read_bytes()[:-1] + b"\0")
    assert not is_resumed()
