"""Learners that assume that classes form clusters."""

from fewlabel.learners.base import Learner, Task

METHODS: dict[tuple[Task, str], type[Learner]] = {}
