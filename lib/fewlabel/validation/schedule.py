"""One schedule for many fits: side by side as the tasks of one job where the rows are few, else in shared passes."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

from fewlabel.blocks import Cost, Engine, side_by_side
from fewlabel.blocks.lockstep import in_lockstep
from fewlabel.learners.base import Learner
from fewlabel.learners.graph import Propagation
from fewlabel.learners.graph.edges import neighbor_graph_operations
from fewlabel.validation.questions import Answer, Problem, Question
from fewlabel.validation.shared_graph import SharedGraph, graph_of

Request = tuple[Learner, Question]

_COPIES_IN_A_FIT = 16
_OPERATIONS_TO_FIT_A_ROW = 500_000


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
        fit = Cost(bytes=_COPIES_IN_A_FIT * data.rows * data.row_bytes, operations=_OPERATIONS_TO_FIT_A_ROW * data.rows)
        in_tasks = fit.is_small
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
            elif in_tasks and Cost(operations=neighbor_graph_operations(data.rows)).is_small:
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
