"""One schedule for many fits: side by side as the tasks of one job where the rows are few, else in shared passes."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self, TypeVar

from fewlabel.blocks import TASK_BYTES, Blocks, Engine, LocalEngine
from fewlabel.blocks.lockstep import in_lockstep
from fewlabel.learners.base import Learner
from fewlabel.learners.graph import Propagation
from fewlabel.validation.questions import Answer, Problem, Question
from fewlabel.validation.shared_graph import SharedGraph, graph_of

T = TypeVar("T")
Request = tuple[Learner, Question]

_TASKS_PER_CORE = 16
_MOST_BYTES_IN_A_TASK = TASK_BYTES // 16
_MOST_ROWS_IN_A_TASK = 200_000
_MOST_NODES_IN_A_TASK = 20_000
"""Beyond this, one task would take longer to find the neighbours than the further jobs cost."""


def side_by_side(engine: Engine, name: str, works: Sequence[Callable[[Engine], T]]) -> list[T]:
    """One job, whose tasks run the works, each on an engine of its own."""
    count = min(len(works), _TASKS_PER_CORE * engine.partitions)
    tasks = Blocks.of(engine, (works[first::count] for first in range(count)))
    results = tasks.collect(name, lambda some: [work(LocalEngine(partitions=1)) for work in some])
    tasks.release()
    return [results[number % count][number // count] for number in range(len(works))]


class Schedule:
    """Answers any requests on one problem. As a context manager, it releases its graphs at the end."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._graphs: dict[Any, SharedGraph] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *details: object) -> None:
        # An interrupted run resumes from what is in scratch.
        while self._graphs and failure is None:
            self._graphs.popitem()[1].release()

    def answers(self, requests: Sequence[Request]) -> list[Answer]:
        problem, data = self.problem, self.problem.data
        in_tasks = data.rows <= _MOST_ROWS_IN_A_TASK and data.rows * data.row_bytes <= _MOST_BYTES_IN_A_TASK
        batches: dict[Any, list[int]] = {}
        for number, (learner, _) in enumerate(requests):
            on_graph = type(learner) is Propagation and len(problem.known) == data.labeled_rows
            batches.setdefault(graph_of(learner) if on_graph else number, []).append(number)  # type: ignore[arg-type]

        found: dict[int, Answer] = {}
        works: list[Callable[[Engine], dict[int, Answer]]] = []
        for key, numbers in batches.items():
            batch: dict[int, Any] = {number: requests[number] for number in numbers}
            if isinstance(key, int):
                works.append(partial(_fitted, problem, key, *batch[key]))
            elif in_tasks and data.rows <= _MOST_NODES_IN_A_TASK:
                works.insert(0, partial(_propagated, problem, batch))
            else:
                graph = self._graph(key, [learner for learner, _ in batch.values()])
                found.update(zip(batch, graph.answers(list(batch.values())), strict=True))
        if works:
            done = side_by_side(data.engine, "fit every split", works) if in_tasks else in_lockstep(data.engine, works)
            found |= {number: answer for answers in done for number, answer in answers.items()}
        return [found[number] for number in range(len(requests))]

    def _graph(self, key: Any, learners: Sequence[Propagation]) -> SharedGraph:
        if key in self._graphs and self._graphs[key].k < max(learner.k for learner in learners):
            self._graphs.pop(key).release()
        if key not in self._graphs:
            self._graphs[key] = SharedGraph.of(self.problem, learners)
        return self._graphs[key]


def _fitted(problem: Problem, number: int, learner: Learner, question: Question, engine: Engine) -> dict[int, Answer]:
    return {number: problem.on(engine).answer(learner.for_splits_of(problem.data), question)}


def _propagated(problem: Problem, batch: dict[int, tuple[Propagation, Question]], engine: Engine) -> dict[int, Answer]:
    graph = SharedGraph.of(problem.on(engine), [learner for learner, _ in batch.values()])
    return dict(zip(batch, graph.answers(list(batch.values())), strict=True))
