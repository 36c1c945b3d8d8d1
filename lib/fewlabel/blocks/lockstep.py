"""Several fits in the same passes: each driver runs in a thread, and their next jobs go to the engine as one."""

from collections.abc import Callable, Iterator, Sequence
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

from fewlabel.blocks import Engine
from fewlabel.blocks.tasks import AggregateJob, Job, Outcome, ShuffleJob
from fewlabel.blocks.threads import single_threaded_blas
from fewlabel.progress import Advance

T = TypeVar("T")
J = TypeVar("J", bound=Job)

_MOST_LANES = 16
"""The driver holds the state of this many fits."""


class _Abandoned(Exception):
    """Another fit has failed."""


class _Lane(Engine):
    """The engine that one driver sees."""

    def __init__(self, engine: Engine, work: Callable[[Engine], Any]) -> None:
        super().__init__(engine.scratch, engine.partitions)
        self._prefix = engine.new_group()
        self.said: SimpleQueue[Job | BaseException | list[Any]] = SimpleQueue()
        """A job to run, a failure, or the result in a list."""
        self.told: SimpleQueue[Outcome | None] = SimpleQueue()
        Thread(target=self._drive, args=(work,), daemon=True).start()

    def _drive(self, work: Callable[[Engine], Any]) -> None:
        try:
            self.said.put([work(self)])
        except BaseException as error:
            self.said.put(error)

    def new_group(self) -> str:
        return f"{self._prefix}-{super().new_group()}"

    def run(self, job: AggregateJob | ShuffleJob, advance: Advance) -> Outcome:
        self.said.put(job)
        if (outcome := self.told.get()) is None:
            raise _Abandoned
        return outcome


def in_lockstep(engine: Engine, works: Sequence[Callable[[Engine], T]]) -> list[T]:
    """Each work's result. It starts its jobs on the engine that it is given, which has the same scratch.

    >>> from fewlabel.blocks import Blocks, LocalEngine
    >>> numbers = Blocks.of(engine := LocalEngine(), [1, 2, 3])
    >>> in_lockstep(engine, [lambda on, f=f: numbers.on(on).aggregate("fold", abs, f) for f in (min, max)])
    [1, 3]
    >>> len(engine.jobs)
    1
    """
    if len(works) == 1:
        return [works[0](engine)]
    # The limit is the process's, so one thread must not lift it while another relies on it.
    with single_threaded_blas():
        batches = (works[start : start + _MOST_LANES] for start in range(0, len(works), _MOST_LANES))
        return [result for batch in batches for result in _run_batch(engine, batch)]


def _run_batch(engine: Engine, works: Sequence[Callable[[Engine], T]]) -> list[T]:
    lanes = [_Lane(engine, work) for work in works]
    results: dict[int, T] = {}
    try:
        while len(results) < len(lanes):
            said = {number: lane.said.get() for number, lane in enumerate(lanes) if number not in results}
            for number, each in said.items():
                if isinstance(each, BaseException):
                    raise each
                if isinstance(each, list):
                    results[number] = each[0]
            outcomes = _aggregate(engine, _of_kind(said, AggregateJob)) | _shuffle(engine, _of_kind(said, ShuffleJob))
            for number, outcome in outcomes.items():
                lanes[number].told.put(outcome)
    finally:
        for lane in lanes:
            lane.told.put(None)
    return [results[number] for number in range(len(lanes))]


def _of_kind(said: dict[int, Any], kind: type[J]) -> dict[int, J]:
    return {number: job for number, job in said.items() if isinstance(job, kind)}


def _joint(jobs: dict[int, J]) -> tuple[str, int, list[int], Callable[[Any, Any], dict[int, Any]]]:
    """A name, and keys of the form `key * stride + lane`, which keep the fits of one block in one task."""
    stride = max(jobs) + 1
    name = " + ".join(sorted({job.name for job in jobs.values()}))
    keys = sorted(key * stride + lane for lane, job in jobs.items() for key in job.keys)

    def merge(a: dict[int, Any], b: dict[int, Any]) -> dict[int, Any]:
        return a | b | {lane: jobs[lane].merge_statistics(a[lane], b[lane]) for lane in a.keys() & b}

    return name, stride, keys, merge


def _aggregate(engine: Engine, jobs: dict[int, AggregateJob]) -> dict[int, Outcome]:
    if not jobs:
        return {}
    name, stride, keys, merge = _joint(jobs)
    found = engine.aggregate(name, keys, lambda key: {key % stride: jobs[key % stride].mapper(key // stride)}, merge)
    return {lane: Outcome(tuple(job.keys), found[lane]) for lane, job in jobs.items()}


def _shuffle(engine: Engine, jobs: dict[int, ShuffleJob]) -> dict[int, Outcome]:
    if not jobs:
        return {}
    name, stride, keys, merge = _joint(jobs)

    def send(key: int) -> Iterator[tuple[int, int, Any]]:
        own, lane = divmod(key, stride)
        return ((int(to) * stride + lane, order, message) for to, order, message in jobs[lane].send(own))

    def receive(key: int, messages: Iterator[Any]) -> dict[int, Any]:
        own, lane = divmod(key, stride)
        return {lane: jobs[lane].receive(own, messages)}

    required = [key * stride + lane for lane, job in jobs.items() for key in job.required_keys]
    made, found = engine.shuffle(name, keys, send, receive, merge, required)
    return {
        lane: Outcome(tuple(key // stride for key in made if key % stride == lane), (found or {}).get(lane))
        for lane in jobs
    }
