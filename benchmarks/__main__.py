"""Run benchmarks: `python -m benchmarks [NAME ...]`. Each function `bench_NAME(settings)` in this folder is one."""

import argparse
import importlib
import os
import pkgutil
from pathlib import Path

import benchmarks
from benchmarks.harness import Settings

os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
known = {
    name.removeprefix("bench_"): function
    for module in pkgutil.iter_modules(benchmarks.__path__)
    if module.name != "__main__"
    for name, function in vars(importlib.import_module(f"benchmarks.{module.name}")).items()
    if name.startswith("bench_")
}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(known)}; by default all")
parser.add_argument("--data", type=Path, default=os.environ.get("FEWLABEL_DATA"), help="folder of public data sets")
parser.add_argument("--fashion", type=Path, default="/usr/share/datasets/fashion-mnist", help="Fashion-MNIST's folder")
parser.add_argument("--repeats", type=int, default=3, help="timed calls of which the median is taken")
arguments = parser.parse_args()
if unknown := set(arguments.names) - set(known):
    parser.error(f"no benchmark is called {', '.join(sorted(unknown))}")
for name in arguments.names or known:
    known[name](Settings(arguments.data, arguments.fashion, arguments.repeats))
