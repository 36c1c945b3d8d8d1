"""The program that `spark-submit` runs: any command, on the Spark engine."""

import logging
import os
import sys
from typing import NoReturn

from fewlabel.commands.cli import main
from fewlabel.errors import InputError
from fewlabel.pipeline.engines import hand_over
from fewlabel_spark import paths, plugin, settings
from fewlabel_spark.session import hadoop_home_folder, submitted_settings


def submit(*fixed: str) -> NoReturn:
    """Run the command that `fixed` begins, and the command line completes."""
    # spark-submit merges a Python program's standard error into its output, so spark-submit.sh names a way around it.
    if (errors := os.environ.get("FEWLABEL_STDERR")) and os.path.exists(errors):
        os.dup2(os.open(errors, os.O_WRONLY), sys.stderr.fileno())
    # When the JVM ends, Py4J logs a traceback for each call before it raises the error.
    logging.getLogger().addHandler(logging.NullHandler())
    arguments = [*fixed, *paths.with_secrets(sys.argv[1:])]
    if not arguments or arguments[0] == "show" or arguments[0].startswith("-"):
        sys.exit(main(arguments))
    try:
        name, *rest = _as_spark_means_them(arguments)
    except InputError as error:
        print(f"fewlabel: {error}", file=sys.stderr)
        sys.exit(2)
    hand_over("spark", plugin)
    sys.exit(main([name, "--engine", "spark", *rest]))


def _as_spark_means_them(arguments: list[str]) -> list[str]:
    given = submitted_settings()
    if settings.runs_on_this_machine(given.get("spark.master")):
        return arguments
    if not (home := hadoop_home_folder()).startswith("file:"):
        return paths.on_default_file_system(arguments, home)
    if settings.is_cluster_mode(given):
        paths.refuse_relative_paths(arguments)
    return arguments


if __name__ == "__main__":
    submit()
