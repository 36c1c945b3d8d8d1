"""The bytes in a job's record are those that travel."""

import numpy as np
import pytest

from fewlabel.blocks import Blocks
from fewlabel_mr.job import BlockJob
from support.engines import start

BLOCK_BYTES, BLOCKS, TASKS = 400_000, 6, 2
MESSAGES, STATISTIC = BLOCKS * BLOCK_BYTES, BLOCK_BYTES // 2


def run_two_jobs(engine):
    """On random bytes, which Spark cannot compress. The reducers read none of their messages."""
    engine.partitions = TASKS
    blocks = Blocks.of(engine, np.random.default_rng(0).integers(256, size=(BLOCKS, BLOCK_BYTES), dtype=np.uint8))
    blocks.shuffle("halve", lambda block: [(0, 0, block[:STATISTIC]), (1, 0, block[STATISTIC:])], lambda key, _: key)
    blocks.aggregate("add up", lambda block: block[:STATISTIC], np.add)
    return engine.jobs


@pytest.mark.parametrize(("kind", "tasks"), [("folder", BLOCKS), ("hostile", BLOCKS), ("mrjob", TASKS)])
def test_every_message_counts_and_one_statistic_for_each_task(kind, tasks, request, tmp_path):
    shuffle, aggregate = run_two_jobs(start(kind, request, tmp_path))
    assert (shuffle.shuffled_bytes, shuffle.partial_bytes) == (pytest.approx(MESSAGES, rel=0.01), 0)
    assert (aggregate.shuffled_bytes, aggregate.partial_bytes) == (0, pytest.approx(tasks * STATISTIC, rel=0.01))


def test_mrjobs_mappers_write_the_counted_bytes_in_base64(request, tmp_path, monkeypatch):
    written, execute = {}, BlockJob.execute

    def measured(task):
        execute(task)
        if task.options.run_mapper:
            written[task.options.shuffle] = written.get(task.options.shuffle, 0) + task.stdout.tell()

    monkeypatch.setattr(BlockJob, "execute", measured)
    shuffle, aggregate = run_two_jobs(start("mrjob", request, tmp_path))
    assert written == pytest.approx(
        {True: shuffle.shuffled_bytes * 4 / 3, False: aggregate.partial_bytes * 4 / 3}, 0.01
    )


def test_sparks_own_metrics_agree(spark, request, tmp_path):
    context = spark.sparkContext
    context.setLocalProperty("spark.jobGroup.id", "counted")
    shuffle, aggregate = run_two_jobs(start("spark", request, tmp_path))
    context.setLocalProperty("spark.jobGroup.id", None)
    scala, tracker = context._jsc.sc(), context.statusTracker()
    scala.listenerBus().waitUntilEmpty()
    jobs = sorted(tracker.getJobIdsForGroup("counted"))
    mappers = [scala.statusStore().lastStageAttempt(min(tracker.getJobInfo(job).stageIds)) for job in jobs]
    assert len(mappers) == 2
    assert mappers[0].shuffleWriteBytes() == pytest.approx(shuffle.shuffled_bytes, rel=0.02)
    assert mappers[1].resultSize() == pytest.approx(aggregate.partial_bytes, rel=0.02)
