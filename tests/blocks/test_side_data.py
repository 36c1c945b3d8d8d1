"""A worker decodes side data once, and holds no more of it than it should."""

import operator
import weakref

import numpy as np
import pytest

from fewlabel.blocks import Blocks, LocalEngine, side_data
from fewlabel.storage import Location
from support.engines import start


class Noted:
    """Adds a mark to a file whenever it is decoded."""

    def __init__(self, file):
        self.file = file

    def __setstate__(self, state):
        with open(state["file"], "a") as marks:
            marks.write("x")


@pytest.mark.parametrize("kind", ["folder", "hostile", "mrjob"])
def test_a_worker_decodes_a_value_once_for_all_blocks_and_jobs(kind, request, tmp_path):
    with start(kind, request, tmp_path / "scratch") as engine:
        shared = engine.share(Noted(tmp_path / "marks"))
        for _ in range(2):
            assert Blocks.of(engine, range(5)).aggregate("use", lambda _: bool(shared.value), operator.add) == 5
    assert (tmp_path / "marks").read_text() == "x"


def test_a_later_run_in_the_same_folder_gets_its_own_value(tmp_path):
    assert [LocalEngine(Location.of(tmp_path)).share(run).value for run in range(3)] == [0, 1, 2]


def test_values_are_freed_on_release_on_deletion_by_the_driver_and_at_the_end(tmp_path, monkeypatch):
    monkeypatch.setattr(side_data, "_SECONDS_BETWEEN_SWEEPS", 0)
    with LocalEngine(Location.of(tmp_path)) as engine:
        handles = [engine.share({number}) for number in range(3)]
        values = [weakref.ref(handle.value) for handle in handles]
        handles[0].release()
        assert [value() for value in values] == [None, {1}, {2}]
        Location.of(tmp_path / handles[1].group).remove()
        assert engine.share(3).value == 3
        assert [value() for value in values] == [None, None, {2}]
    assert values[2]() is None


def test_the_longest_unused_values_make_room(tmp_path, monkeypatch):
    monkeypatch.setattr(side_data, "_MOST_BYTES", 20_000)
    engine = LocalEngine(Location.of(tmp_path))
    handles = [engine.share(np.zeros(1000)) for _ in range(3)]
    values = {number: weakref.ref(handles[number].value) for number in (0, 1, 0, 2)}
    assert [values[number]() is not None for number in range(3)] == [True, False, True]
