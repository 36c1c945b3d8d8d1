"""Starting Spark for a command, and getting the project's code to its workers."""

import os
import shutil
import sys
import zipfile
from pathlib import Path

from pyspark import SparkConf, SparkContext
from pyspark.sql import SparkSession

import fewlabel
from fewlabel.commands.run import temporary_folder
from fewlabel.errors import InputError

_SHIPPED = "spark.fewlabel.shipped"


def runs_on_this_machine(master: str | None) -> bool:
    return master is None or master.startswith("local")


def quiet_builder() -> SparkSession.Builder:
    """A builder without log noise. With a local master, Spark listens on loopback only and workers use this Python."""
    if not (shutil.which("java") or os.environ.get("JAVA_HOME") or "PYSPARK_GATEWAY_PORT" in os.environ):
        raise InputError("Spark needs Java 17 or 21, and none was found. Install it, or use --engine local.")
    java_options = os.environ.get("SPARK_SUBMIT_OPTS", "")
    if "log4j" not in java_options:
        logging = Path(__file__).with_name("log4j2.properties").as_uri()
        os.environ["SPARK_SUBMIT_OPTS"] = f"{java_options} -Dlog4j2.configurationFile={logging}"
    # Only a running JVM knows what spark-submit and spark-defaults.conf have set.
    SparkContext._ensure_initialized()
    given = SparkConf()
    defaults = {"spark.ui.showConsoleProgress": "false"}
    if runs_on_this_machine(given.get("spark.master")):
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        loopback = {
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.ui.enabled": "false",
        }
        defaults |= {name: value for name, value in loopback.items() if not given.contains(name)}
    return SparkSession.builder.appName("fewlabel").config(map=dict(defaults))


def ship_code(spark: SparkSession) -> None:
    """Send both packages to a cluster's workers, once an application."""
    context = spark.sparkContext
    if runs_on_this_machine(context.master) or context.getConf().contains(_SHIPPED):
        return
    packages = (Path(fewlabel.__file__).parent, Path(__file__).parent)
    if all(package.is_dir() for package in packages):  # else they came in an archive, which workers have too
        archive = Path(temporary_folder().uri, f"fewlabel-{fewlabel.__version__}.zip")
        with zipfile.ZipFile(archive, "w") as content:
            for package in packages:
                for file in package.rglob("*.py"):
                    content.write(file, file.relative_to(package.parent))
        context.addPyFile(str(archive))
    context._conf.set(_SHIPPED, "true")
