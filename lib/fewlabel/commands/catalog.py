"""The commands by name. Nothing heavy is imported until one of them is used, so that `--help` is quick."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from fewlabel.errors import InputError, suggestion
from fewlabel.options import Options, flag

if TYPE_CHECKING:
    from fewlabel.learners.base import Learner

COMMANDS = {
    "label": ("fit", "give every row a class, from the few that have one"),
    "neighbors": ("neighbors", "find each row's nearest rows"),
    "cluster": ("fit", "group rows into clusters"),
    "regress": ("fit", "fit on the rows that have a target, and predict all"),
    "recommend": ("recommend", "list the items that each user is likeliest to take next"),
    "predict": ("apply", "apply a saved model to new rows"),
    "update": ("apply", "continue a saved model on new rows"),
    "compare": ("compare", "score several methods, with intervals and paired tests"),
    "stream": ("stream", "predict, score and learn each microbatch as it arrives"),
    "show": ("show", "print a saved model"),
}
"""For each command, the module that holds it under its name in capitals, and what it does."""


@dataclass(frozen=True)
class Command:
    run: Callable[..., Any]
    """Takes the arguments, then a dict of the options that were given."""
    arguments: tuple[str, ...]
    options: tuple[type[Options], ...]
    methods: "dict[str, type[Learner]] | None" = None
    """Learners whose options the command takes too."""


def command_named(name: str) -> Command:
    if name not in COMMANDS:
        raise InputError(f"There is no command {name!r}. {suggestion(name, COMMANDS)}")
    command: Command = getattr(import_module(f"fewlabel.commands.{COMMANDS[name][0]}"), name.upper())
    return command


def refuse_unknown(left_over: dict[str, Any], taker: str, known: tuple[type[Options], ...]) -> None:
    """Options that nothing took are mistakes."""
    for name in left_over:
        flags = [flag(name) for options in known for name in options.declarations()]
        raise InputError(f"{taker} has no option {flag(name)}. {suggestion(flag(name), flags)}")
