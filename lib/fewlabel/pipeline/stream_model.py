"""The learner behind a stream's `--method`, and the saved model that remembers it."""

from dataclasses import dataclass

from fewlabel.errors import InputError, suggestion
from fewlabel.learners.base import Learner, Task
from fewlabel.learners.online.methods import STREAM_METHODS, StreamMethod
from fewlabel.learners.online.window import windowed
from fewlabel.methods import DEFAULT_METHODS, learner_named, methods_of
from fewlabel.pipeline.trained import TrainedModel
from fewlabel.storable import storable


@storable("stream-model")
@dataclass(frozen=True, kw_only=True)
class StreamModel(TrainedModel):
    """One whose method is not the batch method of the same name."""

    @property
    def learner(self) -> type[Learner]:
        return method_named(self.task, self.method, "window" in self.options).learner


def default_method(task: Task, has_window: bool) -> str:
    return DEFAULT_METHODS[task] if has_window else next(iter(STREAM_METHODS[task]))


def method_named(task: Task, name: str, has_window: bool) -> StreamMethod:
    if has_window:
        return StreamMethod(windowed(learner_named(task, name)), "none")
    if name not in STREAM_METHODS[task]:
        if name in methods_of(task):
            raise InputError(f"{name} cannot learn batch by batch. Add --window ROWS to refit it on the latest rows.")
        raise InputError(f"stream has no method {name!r}. {suggestion(name, STREAM_METHODS[task])}")
    return STREAM_METHODS[task][name]
