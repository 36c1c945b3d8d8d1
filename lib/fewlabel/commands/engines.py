"""Starting the engine that `--engine` names."""

from collections.abc import Sequence
from importlib import import_module

from fewlabel.blocks import Engine, LocalEngine
from fewlabel.errors import InputError
from fewlabel.storage import Location

_CLUSTER_ENGINES = {
    "spark": ("fewlabel_spark.engine", "pyspark", "spark"),
    "mrjob": ("fewlabel_mr.engine", "mrjob", "hadoop"),
}
"""The module, the package that it needs, and the extra that installs that."""


def start_engine(name: str, scratch: Location, partitions: int | None, arguments: Sequence[str]) -> Engine:
    if arguments and name != "mrjob":
        raise InputError(f"The arguments after `--` are for mrjob, but the engine is {name}. Add --engine mrjob.")
    if name == "local":
        return LocalEngine(scratch, partitions)
    module, package, extra = _CLUSTER_ENGINES[name]
    try:
        import_module(package)
    except ImportError:
        raise InputError(
            f'--engine {name} needs {package}. Install it with `pip install ".[{extra}]"` in fewlabel\'s folder.'
        ) from None
    engine: Engine = import_module(module).start(scratch, partitions, arguments)
    return engine
