"""Small work runs in one task, since starting its jobs would take longer than doing it.

A caller states a `Cost`. The limits are here alone, and owe nothing to the engine, so every engine makes the same plan.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

from fewlabel.blocks.collection import Blocks
from fewlabel.blocks.engine import TASK_BYTES, Engine
from fewlabel.blocks.local import LocalEngine

T = TypeVar("T")
S = TypeVar("S")

TASK_OPERATIONS = 1e11
"""About as long as a cluster takes to start a few jobs."""
DRIVER_BYTES = 16 << 20

_TASKS_PER_CORE = 16


@dataclass(frozen=True, kw_only=True)
class Cost:
    """What some work would take in one place. Leave out what does not matter; `Cost()` is always small."""

    bytes: float = 0
    """Of memory, at the peak."""
    operations: float = 0
    """Its time, in the multiply-adds that a matrix product would do meanwhile."""
    driver_bytes: float = 0
    """Of rows that the driver would hold."""

    @property
    def tasks(self) -> float:
        """How many tasks' memory it would fill."""
        return self.bytes / TASK_BYTES

    @property
    def is_small(self) -> bool:
        return self.tasks <= 1 and self.operations <= TASK_OPERATIONS and self.driver_bytes <= DRIVER_BYTES


def in_one_task(
    name: str, cost: Cost, work: Callable[..., tuple[Blocks[T], S]], *inputs: Blocks[Any]
) -> tuple[Blocks[T], S] | None:
    """One job that gathers `inputs` in a task and runs `work` on them there; or None and no job, unless it is small.

    `work` gets each input under its own keys, on an in-process engine with the same `partitions`. It may open the
    blocks, or run the very jobs that it would otherwise spread: a join takes `data.with_blocks(blocks)` for each side.
    It returns blocks, which are kept for the caller's engine, and a summary for the driver.

    >>> numbers = Blocks.of(LocalEngine(), [1, 2, 3])
    >>> def centre(blocks):
    ...     mean = blocks.aggregate("add up", float, float.__add__) / 3
    ...     return blocks.map(lambda number: number - mean), mean
    >>> centred, mean = in_one_task("centre", Cost(operations=6), centre, numbers)
    >>> centred.open(0), mean, [job.name for job in numbers.engine.jobs]
    (-1.0, 2.0, ['centre'])
    """
    if not cost.is_small:
        return None
    engine, keys = inputs[0].engine, [blocks.keys for blocks in inputs]
    scratch, group, partitions, threads = engine.scratch, engine.new_group(), engine.partitions, engine.threads

    def task(arriving: Iterator[Any]) -> tuple[tuple[int, ...], S]:
        inner = LocalEngine(partitions=partitions, threads=threads)
        made, summary = work(*(Blocks.of(inner, islice(arriving, len(own)), own) for own in keys))
        for key in made.keys:
            scratch.put(group, key, made.open(key))
        return made.keys, summary

    made_keys, summary = Blocks.gather(name, inputs, task)
    return Blocks.stored(engine, group, made_keys), summary


def engine_for_cost(cost: Cost, start: Callable[[], Engine]) -> Engine:
    """For work that has no engine yet, as a microbatch: the driver is the one task, and `start` is called if not.

    >>> type(engine_for_cost(Cost(driver_bytes=1000), start=NotImplemented)).__name__
    'LocalEngine'
    """
    return LocalEngine() if cost.is_small else start()


def side_by_side(engine: Engine, name: str, works: Sequence[Callable[[Engine], T]]) -> list[T]:
    """One job, whose tasks run works that are each small, each on an engine of its own."""
    count = min(len(works), _TASKS_PER_CORE * engine.partitions)
    tasks = Blocks.of(engine, (works[first::count] for first in range(count)))
    results = tasks.collect(name, lambda some: [work(LocalEngine(partitions=1)) for work in some])
    tasks.release()
    return [results[number % count][number // count] for number in range(len(works))]
