"""Learners made for streams, in bounded memory."""

from fewlabel.learners.base import Learner, Task

METHODS: dict[tuple[Task, str], type[Learner]] = {}
