"""Each learner's predictions for labelled rows whose labels it had not seen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fewlabel.blocks import Array
from fewlabel.learners.base import Learner
from fewlabel.validation.questions import FINAL, Answer, Problem
from fewlabel.validation.schedule import Schedule
from fewlabel.validation.search_space import Setting
from fewlabel.validation.tuning import settled

_PROBED_SPLITS = 5


@dataclass(frozen=True)
class OutOfFold:
    values: Array
    """For the tests' rows, laid end to end."""
    probe: Array
    """For the problem's probe: by the final fit if there is one, else the mean of some splits."""
    final: Answer | None
    unconverged: int
    """How many fits were cut short."""
    iterations: int
    """The most that any fit took."""
    chosen: list[Setting]
    """If the learner is tuned, its choice in each split."""


def out_of_fold(
    problem: Problem, learners: Sequence[Learner], tests: Sequence[Array], final: bool = False
) -> list[OutOfFold]:
    """All splits, learners and settings on one schedule. With `final`, each is also fitted on all labels.

    >>> from fewlabel.blocks import Dataset, LocalEngine
    >>> from fewlabel.learners.graph import NearestRegressor
    >>> problem = Problem.of(Dataset.from_arrays(LocalEngine(), np.array([[0.0], [1], [3]]), np.array([5.0, 6, 7])))
    >>> out_of_fold(problem, [NearestRegressor(k=1)], [np.array([0]), np.array([2])])[0].values.tolist()
    [6.0, 6.0]
    """
    probed = 0 if final else _PROBED_SPLITS
    questions = [problem.question(test, probed=number < probed) for number, test in enumerate(tests)] + [FINAL] * final
    with Schedule(problem) as schedule:
        requests, chosen = settled(schedule, [(learner, question) for learner in learners for question in questions])
        answers = schedule.answers(requests)
    found = []
    for start in range(0, len(answers), len(questions)):
        own, settings = answers[start : start + len(questions)], chosen[start : start + len(questions)]
        probe = np.mean([a.probe for a, question in zip(own, questions, strict=True) if question.probed], axis=0)
        values, unconverged = np.concatenate([a.test for a in own]), sum(not a.converged for a in own)
        last, iterations = own[-1] if final else None, max(a.iterations for a in own)
        found.append(OutOfFold(values, probe, last, unconverged, iterations, list(filter(None, settings))))
    return found
