"""One writer to a folder that has no locks. Arrow's file system in memory stands in for a remote one."""

import errno
import fcntl
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest

import fewlabel
from fewlabel.pipeline.run import Run
from fewlabel.storage import Location, Unreachable
from fewlabel.store import lock
from fewlabel.store.lock import FolderTaken, sole_writer
from support.tables import two_groups

HOLDS_A_LEASE = """
import sys
from fewlabel.storage import Location
from fewlabel.store import lock
with lock._Lease(Location(sys.argv[1])).held():
    print(flush=True)
    input()
"""


@pytest.fixture
def root():
    return Location.of(f"mock:///{uuid.uuid4().hex}")


def label(out):
    return fewlabel.label(two_groups(), label="kind", method="propagation", out=out.uri, quiet=True)


def test_a_second_run_or_stream_is_refused_and_the_first_finishes(root, tmp_path, monkeypatch):
    write_rows = Run.write_rows

    def meeting_others(*arguments):
        with pytest.raises(FolderTaken, match="Another run"):
            label(root)
        with pytest.raises(FolderTaken, match="Another run"):
            fewlabel.stream(tmp_path, label="kind", out=root.uri, once=True, engine="local")
        return write_rows(*arguments)

    monkeypatch.setattr(Run, "write_rows", meeting_others)
    assert len(label(root).rows) == 40
    assert not [name for name in root.names() if name.startswith(("_writer", "_work"))]


def test_a_run_that_lost_its_lease_neither_publishes_nor_removes_the_others_work(root, monkeypatch):
    finish = Run.finish

    def after_a_long_pause(*arguments):
        (root / next(name for name in root.names() if name.startswith("_writer"))).remove()
        (root / "_work/theirs").write(b"")
        return finish(*arguments)

    monkeypatch.setattr(Run, "finish", after_a_long_pause)
    with pytest.raises(FolderTaken):
        label(root)
    assert (root.names(), (root / "_work/theirs").exists()) == (["_work"], True)


def test_of_runs_that_start_at_once_one_gets_the_folder(tmp_path, monkeypatch):
    def unsupported(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    together = threading.Barrier(3)

    def gets_it(_):
        together.wait()
        try:
            with sole_writer(Location.of(tmp_path)) as check:
                together.wait()
                check()
                return True
        except FolderTaken:
            together.wait()
            return False

    with ThreadPoolExecutor(3) as pool:
        assert sum(pool.map(gets_it, range(3))) == 1


@pytest.mark.parametrize(("age", "is_free"), [(50, False), (61, True)])
def test_another_machines_lease_ends_after_a_minute(root, age, is_free):
    (root / f"_writer-{'0' * 32}").write(f"token {time.time() - age}".encode())
    assert lock._Lease(root)._has_rival() != is_free


def test_a_lease_is_renewed(root, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.06)
    renewed, write = threading.Semaphore(0), lock._Lease._write
    monkeypatch.setattr(lock._Lease, "_write", lambda lease: (write(lease), renewed.release()))
    with sole_writer(root):
        assert all(renewed.acquire(timeout=30) for _ in range(3))


def test_the_lease_of_a_run_killed_on_this_machine_ends_at_once(tmp_path):
    lease, pipe = lock._Lease(Location.of(tmp_path)), subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", HOLDS_A_LEASE, tmp_path], stdin=pipe, stdout=pipe) as holder:
        holder.stdout.readline()
        assert lease._has_rival()
        holder.kill()
        holder.wait()
    assert not lease._has_rival()


@pytest.mark.parametrize(
    ("second", "takes_over"),
    [("container_e3_17_0005_02_000001", True), ("container_17_0005_01_000002", False), ("container_17_6_02_1", False)],
)
def test_only_a_later_attempt_of_a_yarn_application_takes_over_its_lease(root, monkeypatch, second, takes_over):
    monkeypatch.setenv("CONTAINER_ID", "container_17_0005_01_000001")
    with sole_writer(root) as check_first:
        monkeypatch.setenv("CONTAINER_ID", second)
        with nullcontext() if takes_over else pytest.raises(FolderTaken), sole_writer(root) as check_second:
            check_second()
        with pytest.raises(FolderTaken) if takes_over else nullcontext():
            check_first()


def test_a_refused_read_is_taken_neither_for_an_ended_lease_nor_for_damage(root, monkeypatch):
    def refuse(file):
        raise Unreachable("access is denied")

    label(root)
    with sole_writer(root) as check, monkeypatch.context() as patch:
        patch.setattr(Location, "read", refuse)
        for attempt in (lambda: label(root), lambda: fewlabel.load(root.uri)):
            with pytest.raises(Unreachable, match="denied"):
                attempt()
        check()
    monkeypatch.setattr(Location, "read", refuse)
    with pytest.raises(Unreachable, match="denied"):
        label(root)
