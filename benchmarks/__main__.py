"""Run benchmarks, and rewrite their parts of the benchmark pages. Each `bench_NAME` in this folder is one."""

import argparse
import os
import sys
from pathlib import Path

from benchmarks import runner
from benchmarks.harness import Settings

known = runner.discover()
parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(known)}; by default all")
parser.add_argument(
    "--data", type=Path, default=os.environ.get("FEWLABEL_DATA", "public-data"), help="folder of public data sets"
)
parser.add_argument("--fashion", type=Path, default="/usr/share/datasets/fashion-mnist", help="Fashion-MNIST's folder")
parser.add_argument("--repeats", type=int, default=3, help="timed calls of which the median is taken")
parser.add_argument("--page", type=Path, help="write all to this one file; a new file starts without figures")
parser.add_argument("--text-only", action="store_true", help="run nothing, and bring the pages' methods up to date")
arguments = parser.parse_args()
if unknown := set(arguments.names) - set(known):
    parser.error(f"no benchmark is called {', '.join(sorted(unknown))}")
if arguments.repeats < 1:
    parser.error("--repeats must be at least 1")

os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
for pinned in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":  # both sides get the kernels that suit the processor
    os.environ.pop(pinned, None)
names = [] if arguments.text_only else arguments.names or list(known)
pages = runner.PAGES if not arguments.page or arguments.page.resolve() in runner.PAGES else (arguments.page,)
if not pages[0].exists():
    pages[0].write_text(runner.blank_page(known))
if failed := runner.run(names, known, Settings(arguments.data, arguments.fashion, arguments.repeats), pages):
    sys.exit(f"Failed: {', '.join(failed)}")
