"""The k-nearest-neighbour join. Called as a function, the package runs the `neighbors` command."""

import importlib
import sys
from types import ModuleType
from typing import Any

from fewlabel.neighbors.found import Joined, Neighbors
from fewlabel.neighbors.in_task import nearest
from fewlabel.neighbors.search import Search
from fewlabel.neighbors.twins import distinct_rows, row_hashes

__all__ = ["Joined", "Neighbors", "Search", "distinct_rows", "nearest", "row_hashes"]


class _CallablePackage(ModuleType):
    """`fewlabel.neighbors` names both this package and the command's function."""

    def __call__(self, data: Any, **options: Any) -> Any:
        return importlib.import_module("fewlabel").run("neighbors", data, **options)


sys.modules[__name__].__class__ = _CallablePackage
