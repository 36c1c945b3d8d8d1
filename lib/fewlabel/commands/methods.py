"""From `--method`, `--methods`, `--tune` and learners' options to learners."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fewlabel.auto import Auto
from fewlabel.ensembles import Scikit, as_learner
from fewlabel.errors import InputError, suggestion
from fewlabel.learners.base import Learner, Task
from fewlabel.methods import DEFAULT_METHODS, learner_named, methods_of
from fewlabel.options import Options, assignment, configured, flag, option
from fewlabel.validation.tuning import Tuned, TuningOptions


@dataclass(frozen=True, kw_only=True)
class MethodOption(Options):
    """Method."""

    method: str | None = option(None, "one of the methods below; by default the first", metavar="M")


@dataclass(frozen=True, kw_only=True)
class TuneOptions(TuningOptions):
    """Tuning."""

    tune: tuple[str, ...] = option(
        (),
        "choose an option by held-out labels, as `cost=1,10,100` or `k=3..30`; may be repeated",
        repeated=True,
        metavar="NAME=VALUES",
    )

    @classmethod
    def taken_from(cls, given: dict[str, Any]) -> "TuneOptions":
        """From Python, `tune` may map names to lists."""
        if isinstance(space := given.get("tune"), Mapping):
            given["tune"] = {name: _as_text(values) for name, values in space.items()}
        named = [name for name in TuningOptions.declarations() if given.get(name) is not None]
        if named and not given.get("tune"):
            raise InputError(f"{flag(named[0])} needs --tune NAME=VALUES.")
        return cls.pop_from(given)

    @property
    def space(self) -> dict[str, str]:
        return dict(assignment(item, "--tune") for item in self.tune)

    def applied(self, learners: Mapping[str, Learner]) -> dict[str, Learner]:
        """`NAME` is tuned in every method that has it, and `METHOD.NAME` in that one."""
        space, tuned, used = self.space, dict(learners), set()
        for method, learner in learners.items():
            prefix = method.split(":")[0].replace("-", "_") + "."
            if own := [key for key in space if key.removeprefix(prefix) in learner.declarations()]:
                settings = {name: getattr(self, name) for name in TuningOptions.declarations()}
                own_space = {key.removeprefix(prefix): space[key] for key in own}
                tuned[method] = Tuned(learner=learner, space=own_space, **settings)
                used.update(own)
        for name in space.keys() - used:
            known = [name for learner in learners.values() for name in learner.declarations()]
            raise InputError(
                f"--tune names {name!r}, which is no option of {', '.join(learners)}. {suggestion(name, known)}"
            )
        return tuned


def _as_text(values: Any) -> str:
    return ",".join(map(str, values)) if isinstance(values, Iterable) and not isinstance(values, str) else str(values)


def name_of(task: Task, learner: Learner) -> str:
    if isinstance(learner, Scikit):
        return type(learner.estimator).__name__
    kind = type(learner.learner if isinstance(learner, Tuned) else learner)
    return next((name for name, each in methods_of(task).items() if each is kind), kind.__name__.lower())


def chosen_method(task: Task, given: dict[str, Any], tuned: Iterable[str] = ()) -> tuple[str, Learner, list[str]]:
    """The method's name, its learner, and any note. `given` holds `method` and learners' options, and loses those used.

    Without `method`, options that the default lacks choose the one method that has them all, if there is just one.
    """
    if isinstance(learner := as_learner(given.get("method")), Learner):
        del given["method"]
        return name_of(task, learner), with_options(learner, given), []
    method, notes, methods = MethodOption.pop_from(given).method, [], methods_of(task)
    if method is None:
        method, wanted = DEFAULT_METHODS[task], [*given, *tuned]
        takers = [name for name, kind in methods.items() if kind.declarations().keys() >= set(wanted)]
        if len(takers) == 1 and takers != [method]:
            own = ", ".join(flag(name) for name in wanted if name not in methods[method].declarations())
            method, notes = takers[0], [f"The method is {takers[0]}, the only one that takes {own}."]
    return method, with_options(learner_named(task, method).pop_from(given), given), notes


def with_options(learner: Learner, given: dict[str, Any]) -> Learner:
    """The learner with those options that apply to it, which leave `given`. `auto` passes some to its candidates."""
    own = {name: given.pop(name) for name in learner.declarations() if name in given}
    learner = replace(learner, **own) if own else learner
    if isinstance(learner, Auto):
        passed = [f"{name}={given.pop(name)}" for name in Auto.candidate_options() if given.get(name) is not None]
        return replace(learner, candidate_option=(*learner.candidate_option, *passed))
    return learner


def listed_methods(task: Task, listed: Any, given: dict[str, Any]) -> dict[str, Learner]:
    """From names, each perhaps with its own options as `svm:cost=10`; from Python also learners, or a dict of either.

    Options in `given` go to every method that has them, and leave `given`.
    """
    if isinstance(listed, str):
        listed = [item.strip() for item in listed.split(",") if item.strip()]
    entries = listed.items() if isinstance(listed, Mapping) else [(None, each) for each in _as_sequence(listed)]
    learners: dict[str, Learner] = {}
    unused = set(given)
    for title, entry in entries:
        left, entry = dict(given), as_learner(entry)
        if isinstance(entry, Learner):
            name, learner = name_of(task, entry), with_options(entry, left)
        elif isinstance(entry, str):
            name, (method, *settings) = entry, entry.split(":")
            learner = configured(with_options(learner_named(task, method).pop_from(left), left), settings, method)
        else:
            raise InputError(f"--methods takes names and learners, not {entry!r}.")
        if title is None and name in learners and isinstance(entry, Learner):
            name = f"{name}-{len(learners) + 1}"
        if (name := str(title or name)) in (*learners, "baseline"):
            raise InputError(f"--methods names {name!r}, which the table has already.")
        learners[name] = learner
        unused &= left.keys()
    if not learners:
        raise InputError(f"--methods is empty. Choose from {', '.join(methods_of(task))}.")
    for name in given.keys() - unused:
        del given[name]
    return learners


def _as_sequence(listed: Any) -> Sequence[Any]:
    return list(listed) if isinstance(listed, Iterable) else [listed]
