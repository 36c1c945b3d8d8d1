"""What every engine promises."""

import operator

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

from fewlabel.blocks import TASK_BYTES, Blocks, Cost, grouped, in_one_task
from fewlabel.errors import InputError
from support.engines import ENGINES, start


@pytest.fixture(params=ENGINES)
def engine(request, tmp_path):
    with start(request.param, request, tmp_path / "scratch") as engine:
        yield engine


@pytest.fixture
def numbers(engine):
    return Blocks.of(engine, np.split(np.arange(100), [10, 10, 37, 80]))


def test_map_zip_and_share_reach_one_aggregate_job(engine, numbers):
    offset = engine.share(np.array(3))
    pairs = numbers.zip(numbers.map(lambda block: block + offset.value))
    total = pairs.aggregate("sum", lambda pair: pair[0] @ pair[1], operator.add)
    assert total == sum(n * (n + 3) for n in range(100))
    assert [job.name for job in engine.jobs] == ["sum"]


def test_shuffle_delivers_by_sort_key_then_sender_and_merges_a_statistic(engine, numbers):
    def send(block):
        return ((n % 3 * 2**40, -(n // 30), n) for n in block.tolist())

    def receive(key, messages):
        assert iter(messages) is messages
        received = list(messages)
        return received, len(received)

    blocks, count = numbers.shuffle_and_aggregate("regroup", send, receive, operator.add, keys=[7])
    expected = [sorted(range(start, 100, 3), key=lambda n: (-(n // 30), n)) for start in range(3)]
    assert (count, blocks.keys) == (100, (0, 7, 2**40, 2**41))
    assert blocks.collect("fetch", list) == [expected[0], [], *expected[1:]]
    assert engine.jobs[0].shuffled_bytes > 0


@pytest.mark.parametrize("keys", [(3,), (0, 1, 4)])
def test_small_work_runs_its_jobs_within_one_and_large_work_is_left_to_the_caller(engine, numbers, keys):
    def work(some, offsets):
        total = some.aggregate("sum", np.sum, operator.add) + offsets.open(0)
        return some.map(lambda block: block - total), some.engine.partitions

    inputs = numbers.only(keys), Blocks.of(engine, [7])
    assert in_one_task("large", Cost(bytes=2 * TASK_BYTES), work, *inputs) is None
    made, partitions = in_one_task("small", Cost(bytes=TASK_BYTES), work, *inputs)
    given = np.concatenate(inputs[0].opened())
    np.testing.assert_array_equal(np.concatenate(made.opened()), given - given.sum() - 7)
    assert (made.keys, partitions, [job.name for job in engine.jobs]) == (keys, engine.partitions, ["small"])


def test_a_shuffle_with_no_messages_makes_no_blocks(numbers):
    assert numbers.shuffle("nothing", lambda block: [], lambda key, messages: None).keys == ()


def test_arrays_matrices_and_tables_survive_the_journey(numbers):
    def send(block):
        for key, at in grouped(block % 2):
            yield key, 0, (block[at], sparse.csr_array(block[at, None] * 1.0), pa.table({"n": block[at]})[:])

    def receive(key, messages):
        return np.sum([(a.sum(), m.sum(), np.sum(t["n"])) for a, m, t in messages], axis=0).tolist()

    assert numbers.shuffle("split", send, receive).collect("fetch", list) == [[2450] * 3, [2500] * 3]


def test_kept_blocks_outlive_their_source_and_open_by_key(numbers):
    doubled = numbers.map(lambda block: block * 2).keep()
    doubled.aggregate("build", len, operator.add)
    numbers.release()
    assert doubled.only([0]).aggregate("again", lambda block: block.sum() + doubled.open(2)[0], operator.add) == 110


def test_bad_input_in_any_task_reaches_the_driver_as_the_first_error(numbers):
    def fail(block):
        if len(block) and block[0] >= 37:
            raise InputError(f"row {block[0]}")
        return [(0, 0, block)]

    with pytest.raises(InputError, match=r"^row 37$"):
        numbers.aggregate("map", fail, operator.add)
    with pytest.raises(InputError, match=r"^row 37$"):
        numbers.shuffle("send", fail, lambda key, messages: list(messages)[4])
    with pytest.raises(InputError, match=r"^row 80$"):
        numbers.only([4]).shuffle("receive", lambda block: [(0, 0, block)], lambda key, messages: fail(next(messages)))


def test_many_tasks_merge_as_a_tree(engine):
    engine.partitions = 18
    assert Blocks(engine, range(18), lambda key: key).aggregate("sum", abs, operator.add) == 153
