"""The engine that `--engine` names. Cluster engines are packages of their own, which are handed to the core."""

from collections.abc import Sequence
from importlib.metadata import entry_points
from typing import Any

from fewlabel.blocks import Engine, LocalEngine
from fewlabel.errors import InputError
from fewlabel.extras import require
from fewlabel.storage import Location

_NEEDS = {"spark": ("pyspark", "spark"), "mrjob": ("mrjob", "hadoop")}
"""The package, and the extra that installs it."""
_handed_over: dict[str, Any] = {}


def hand_over(name: str, plugin: object) -> None:
    """For a launcher that runs from an archive, where nothing is installed that could name an entry point."""
    _handed_over[name] = plugin


def plugin_named(name: str, needed_by: str) -> Any:
    """A module with `start`, and any further functions of that engine."""
    require(*_NEEDS[name], needed_by)
    if name not in _handed_over:
        if not (found := entry_points(group="fewlabel.engines", name=name)):
            raise InputError(f"{needed_by} needs fewlabel to be installed. Run `pip install .` in its folder.")
        hand_over(name, found[name].load())
    return _handed_over[name]


def start_engine(name: str, scratch: Location, partitions: int | None, arguments: Sequence[str]) -> Engine:
    if name == "local":
        return LocalEngine(scratch, partitions)
    engine: Engine = plugin_named(name, f"--engine {name}").start(scratch, partitions, arguments)
    return engine
