"""The program that `spark-submit` runs: any command, on the Spark engine."""

import os
import sys
from typing import NoReturn

from fewlabel.commands.cli import main


def submit(*fixed: str) -> NoReturn:
    """Run the command that `fixed` begins, and the command line completes."""
    # spark-submit merges a Python program's standard error into its output, so spark-submit.sh names a way around it.
    if (errors := os.environ.get("FEWLABEL_STDERR")) and os.path.exists(errors):
        os.dup2(os.open(errors, os.O_WRONLY), sys.stderr.fileno())
    arguments = [*fixed, *sys.argv[1:]]
    computes = arguments and arguments[0] != "show" and not arguments[0].startswith("-")
    sys.exit(main([arguments[0], "--engine", "spark", *arguments[1:]] if computes else arguments))


if __name__ == "__main__":
    submit()
