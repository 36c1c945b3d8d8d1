"""Nothing is unpickled unless this run wrote it."""

import base64
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fewlabel import InputError
from fewlabel.blocks import Blocks
from fewlabel.blocks.scratch import FolderScratch
from fewlabel.blocks.sealing import DamagedScratch, Seal
from fewlabel.blocks.serialization import dumps, loads
from fewlabel.storage import Location
from fewlabel_mr import runners
from support.engines import ENGINES, start
from support.markers import Marker


def test_the_marker_shows_when_it_is_unpickled(tmp_path):
    loads(dumps(Marker(tmp_path / "opened")))
    assert (tmp_path / "opened").exists()


@pytest.mark.parametrize("kind", ENGINES[1:])
@pytest.mark.parametrize("target", ["block", "side data"])
def test_no_task_opens_what_another_left_in_scratch(kind, target, request, tmp_path):
    with start(kind, request, tmp_path / "scratch") as engine:
        blocks, shared = Blocks.of(engine, [1]), engine.share(2)
        group = blocks.open.group if target == "block" else shared.group
        FolderScratch(engine.scratch.folder).put(group, 0, Marker(tmp_path / "opened"))
        with pytest.raises(DamagedScratch, match=rf"^The run's working files cannot be used: {group}/0 is damaged"):
            blocks.aggregate("add", lambda block: block + shared.value, max)
    assert not (tmp_path / "opened").exists()


@pytest.mark.parametrize("target", ["job", "output"])
def test_mrjob_opens_no_job_or_output_of_anothers(target, request, tmp_path, monkeypatch):
    planted = Marker(tmp_path / "opened")
    if target == "job":

        def plant(steps):
            job = tmp_path / "scratch/mrjob/0/job"
            job.write_bytes(Seal.random().dumps(str(job), planted))

        monkeypatch.setattr(runners.Steps, "_get_ready", plant)
    else:
        monkeypatch.setattr(runners.Steps, "_output", lambda *_: [b"outcome\t" + base64.b64encode(dumps(planted))])
    with start("mrjob", request, tmp_path / "scratch") as engine, pytest.raises(InputError, match="not written by"):
        Blocks.of(engine, [1]).aggregate("count", abs, max)
    assert not (tmp_path / "opened").exists()


def test_mrjobs_files_on_this_machine_are_private(request, tmp_path, monkeypatch):
    folders, output = [], runners.Steps._output

    def noting(steps, runner):
        folders.extend(folder.stat().st_mode & 0o777 for folder in Path(runner.get_output_dir()).parents)
        return output(steps, runner)

    monkeypatch.setattr(runners.Steps, "_output", noting)
    with start("mrjob", request, tmp_path) as engine:
        Blocks.of(engine, [1]).aggregate("count", abs, max)
    assert 0o700 in folders


def test_a_value_cannot_stand_in_for_another(tmp_path):
    scratch = FolderScratch(Location.of(tmp_path))
    scratch.put("group", 0, "first")
    (tmp_path / "group/0").rename(tmp_path / "group/1")
    with pytest.raises(DamagedScratch):
        scratch.get("group", 1)


def test_no_key_reaches_the_folder_though_values_refer_to_scratches(tmp_path):
    ours, theirs = FolderScratch(Location.of(tmp_path / "ours")), FolderScratch(Location.of(tmp_path / "theirs"))
    theirs.put("group", 0, "value")
    ours.put("group", 0, (ours, theirs))
    content = (tmp_path / "ours/group/0").read_bytes()
    assert ours.seal.key not in content
    assert theirs.seal.key not in content
    assert loads(dumps(ours)).get("group", 0)[1].get("group", 0) == "value"


def test_arrays_stay_mapped_and_aligned(tmp_path):
    scratch = FolderScratch(Location.of(tmp_path))
    scratch.put("group", 0, np.arange(1000))
    array = scratch.get("group", 0)
    assert (array.flags.owndata, array.flags.writeable, array.ctypes.data % 64) == (False, False, 0)


@given(st.data())
def test_a_changed_or_shortened_file_is_refused_or_gives_the_same_value(data):
    seal, value = Seal.of(b"key"), ("name", np.arange(1, 40, dtype=np.uint8), np.arange(50.0))
    content = bytearray(seal.dumps("place", value))
    at = data.draw(st.integers(0, len(content) - 1))
    if data.draw(st.booleans()):
        content[at] ^= data.draw(st.integers(1, 255))
    else:
        del content[at:]
    try:
        seal.check("place", bytes(content))
    except DamagedScratch:
        return
    np.testing.assert_equal(seal.loads("place", bytes(content)), value)  # Only padding was hit.
