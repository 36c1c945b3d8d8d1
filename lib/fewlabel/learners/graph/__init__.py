"""Learners that follow the nearest-neighbour graph."""

from fewlabel.learners.base import Learner, Task

METHODS: dict[tuple[Task, str], type[Learner]] = {}
