"""Prints what the tests need, with each package that has a stated minimum pinned to it. Spark is installed apart."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = (lines for name, lines in project["optional-dependencies"].items() if name not in ("lint", "bench"))
for line in [*project["dependencies"], *(line for lines in extras for line in lines)]:
    if Requirement(line).name not in ("fewlabel", "pyspark"):
        print(line.replace(">=", "==", 1) if Requirement(line).specifier else line)
