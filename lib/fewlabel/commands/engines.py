"""Starting the engine that `--engine` names."""

from collections.abc import Sequence
from importlib import import_module

from fewlabel.blocks import Engine, LocalEngine
from fewlabel.extras import require
from fewlabel.storage import Location

_CLUSTER_ENGINES = {
    "spark": ("fewlabel_spark.engine", "pyspark", "spark"),
    "mrjob": ("fewlabel_mr.engine", "mrjob", "hadoop"),
}
"""The module, the package that it needs, and the extra that installs that."""


def start_engine(name: str, scratch: Location, partitions: int | None, arguments: Sequence[str]) -> Engine:
    if name == "local":
        return LocalEngine(scratch, partitions)
    module, package, extra = _CLUSTER_ENGINES[name]
    require(package, extra, f"--engine {name}")
    engine: Engine = import_module(module).start(scratch, partitions, arguments)
    return engine
