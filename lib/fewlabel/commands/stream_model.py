"""The learner behind a stream's `--method`, and the saved model that remembers it."""

from dataclasses import dataclass
from typing import Any

from fewlabel.commands.trained import TrainedModel
from fewlabel.errors import InputError, suggestion
from fewlabel.learners.base import Learner, Task
from fewlabel.learners.online.methods import STREAM_METHODS, StreamMethod
from fewlabel.learners.online.window import window_extent, windowed
from fewlabel.storable import storable
from fewlabel.streaming.prequential import Trainer
from fewlabel.validation.registry import DEFAULT_METHODS, learner_named, methods_of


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


def trainer_for(task: Task, method: StreamMethod, given: dict[str, Any], on_drift: str, has_time: bool) -> Trainer:
    """Takes the learner's options out of `given`."""
    own = {name: given.pop(name) for name in method.learner.declarations() if name in given}
    learner = method.learner(**method.defaults | own)
    if "window" in own and window_extent(str(own["window"]))[1] < float("inf") and not has_time:
        raise InputError(f"--window {own['window']} is a span of time. Name the column of times with --time.")
    if task == "cluster" and not own.get("k"):
        raise InputError("Say how many clusters to find, as in -k 5.")
    if on_drift in ("forget", "retrain") and "window" in own:
        raise InputError(f"--window forgets by itself, so it takes no --on-drift {on_drift}.")
    return Trainer(learner, method.on_drift if on_drift == "auto" else on_drift, task != "cluster")
