import operator

import numpy as np
import pytest

from fewlabel.blocks import Blocks, Dataset, LocalEngine, Rows, local
from fewlabel.storage import Location


def test_messages_beyond_the_memory_budget_wait_on_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(local, "_MESSAGE_BYTES_IN_MEMORY", 2000)
    monkeypatch.setattr(local, "_SPILL_FILE_BYTES", 3000)
    blocks = Blocks.of(LocalEngine(Location.of(tmp_path)), np.arange(6000).reshape(3, 20, 100))

    def receive(key, messages):
        assert list(tmp_path.glob("spills-*/*"))
        return np.concatenate(list(messages))

    gathered = blocks.shuffle("gather", lambda block: ((0, 0, row) for row in block), receive)
    np.testing.assert_array_equal(gathered.open(0), np.arange(6000))
    assert not list(tmp_path.glob("spills-*"))


def test_a_stopped_loop_goes_on_from_its_last_finished_job(tmp_path):
    def loop(stop_at=None):
        engine = LocalEngine(Location.of(tmp_path))
        engine.make_resumable()
        blocks = Blocks(engine, range(3), lambda key: key + 1)
        for step in range(6):
            if step == stop_at:
                raise KeyboardInterrupt
            earlier = blocks
            blocks = blocks.keyed().shuffle("turn", lambda p: [((p[0] + 1) % 3, 0, 2 * p[1])], lambda k, m: sum(m))
            earlier.release()
        return blocks.aggregate("sum", abs, operator.add), [job.resumed for job in engine.jobs]

    with pytest.raises(KeyboardInterrupt):
        loop(stop_at=4)
    assert loop() == (6 * 64, [True] * 4 + [False] * 3)


def test_a_sample_does_not_depend_on_blocks_or_engine(engine, hostile):
    features, target = np.zeros((5000, 1)), np.where(np.arange(5000) % 100, -1, 1)
    one = Dataset.from_arrays(engine, features, target).sample("s", labeled=99, unlabeled=70)
    many = Dataset.from_arrays(hostile, features, target, block_rows=700).sample("s", labeled=99, unlabeled=70)
    assert (one.labeled.sum(), len(one)) == (50, 120)
    np.testing.assert_array_equal(one.address, many.address)


def test_rows_without_weights_weigh_one_beside_rows_with_them():
    plain = Rows(np.arange(2), np.zeros((2, 1)), np.zeros(2))
    weighted = Rows(np.arange(2, 3), np.zeros((1, 1)), np.zeros(1), np.array([5.0]))
    assert Rows.concatenate([plain, weighted]).weight.tolist() == [1, 1, 5]
