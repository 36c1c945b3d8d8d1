"""Every learner, by task and by its name for `--method`. Each family lists its own in `METHODS`."""

from dataclasses import dataclass

from fewlabel.errors import InputError, suggestion
from fewlabel.learners import graph, linear, margin, mixture, online, trees  # noqa: F401 (saved streams name `online` types)
from fewlabel.learners.base import Learner, Task


@dataclass(frozen=True)
class Registry:
    methods: dict[tuple[Task, str], type[Learner]]
    defaults: dict[Task, str]

    def methods_of(self, task: Task) -> dict[str, type[Learner]]:
        """The default comes first."""
        methods = {name: learner for (its_task, name), learner in self.methods.items() if its_task == task}
        return dict(sorted(methods.items(), key=lambda item: item[0] != self.defaults[task]))

    def learner_named(self, task: Task, method: str) -> type[Learner]:
        methods = self.methods_of(task)
        if method not in methods:
            raise InputError(f"{task} has no method {method!r}. {suggestion(method, methods)}")
        return methods[method]


METHODS: dict[tuple[Task, str], type[Learner]] = (
    graph.METHODS | mixture.METHODS | margin.METHODS | linear.METHODS | trees.METHODS
)
"""`fewlabel.validation.registry` adds the learners that are built on these, and is the one that users see."""

DEFAULT_METHODS: dict[Task, str] = {"label": "propagation", "cluster": "mixture", "regress": "lsqr"}

methods_of = Registry(METHODS, DEFAULT_METHODS).methods_of
