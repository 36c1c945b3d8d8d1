"""Learners that descend a loss: the SVMs, logistic regression, robust regressions and the MLP."""

from fewlabel.learners.base import Learner, Task

METHODS: dict[tuple[Task, str], type[Learner]] = {}
