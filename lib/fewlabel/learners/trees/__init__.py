"""Trees, forests and boosting."""

from fewlabel.learners.base import Learner, Task

METHODS: dict[tuple[Task, str], type[Learner]] = {}
