"""Starting each kind of engine in a test."""

import pytest

from fewlabel.blocks import LocalEngine
from fewlabel.storage import Location
from support.hostile import HostileEngine

ENGINES = ["memory", "folder", "hostile", "mrjob", pytest.param("spark", marks=pytest.mark.jvm)]


def start(kind, request, folder):
    folder = Location.of(folder)
    if kind == "spark":
        from fewlabel_spark.engine import SparkEngine

        return SparkEngine(request.getfixturevalue("spark"), folder)
    if kind == "mrjob":
        from fewlabel_mr.engine import MRJobEngine

        return MRJobEngine(folder)
    return HostileEngine(folder) if kind == "hostile" else LocalEngine(folder if kind == "folder" else None)
