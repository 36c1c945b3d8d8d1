"""What Spark must be told before it starts. The launcher needs this too, so it does not import pyspark."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from fewlabel import packing
from fewlabel.errors import InputError

WORKER_PYTHON = "spark.pyspark.python"

_DYNAMIC_SLOTS = 64
"""Planned for where executors come on demand. A larger input gets more tasks anyway."""
_SMALL_CLASS_SPACE = "-XX:CompressedClassSpaceSize=256m"
_JVM_MEGABYTES = 384
_PYTHON_MEGABYTES = 1536
"""Outside the JVM's heap, for each task that runs at once. YARN kills a container that takes more than it asked for."""


def runs_on_this_machine(master: str | None) -> bool:
    return master is None or master.startswith("local")


def is_cluster_mode(given: Mapping[str, str]) -> bool:
    return given.get("spark.submit.deployMode") == "cluster"


def _pyspark_folder() -> Path:
    package = find_spec("pyspark")
    assert package
    return Path(package.origin or "").parent


def spark_home() -> Path:
    return Path(os.environ.get("SPARK_HOME") or _pyspark_folder())


def require_java() -> None:
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        raise InputError("Spark needs Java 17, and none was found. Install it, or run `fewlabel` without Spark.")


def quieten_log() -> None:
    options = os.environ.get("SPARK_SUBMIT_OPTS", "")
    if "log4j" not in options:
        logging = Path(__file__).with_name("log4j2.properties").as_uri()
        os.environ["SPARK_SUBMIT_OPTS"] = f"{options} -Dlog4j2.configurationFile={logging}"


@contextmanager
def java_without_incubator() -> Iterator[None]:
    """For starting the Spark that pip installed. Any other has scripts of its own that choose its Java."""
    home, before = Path(__file__).with_name("java_home"), os.environ.get("JAVA_HOME", "")
    is_pips = spark_home() == _pyspark_folder() and "SPARK_CONF_DIR" not in os.environ
    if not (is_pips and os.access(home / "bin" / "java", os.X_OK)):
        yield
        return
    os.environ.update(JAVA_HOME=str(home), FEWLABEL_JAVA_HOME=before)
    try:
        yield
    finally:
        del os.environ["JAVA_HOME"], os.environ["FEWLABEL_JAVA_HOME"]
        os.environ.update({"JAVA_HOME": before} if before else {})


def code_archive() -> Path:
    return packing.code_archive(Path(__file__).parent)


def environment_for_workers(given: Mapping[str, str]) -> str | None:
    """The packed environment as an entry of `--archives`; None if the user has named the workers' Python."""
    if WORKER_PYTHON in given or "PYSPARK_PYTHON" in os.environ:
        return None
    archive = packing.environment_archive()
    uri = packing.kept_for_yarn(archive) if given["spark.master"] == "yarn" else archive.as_uri()
    return f"{uri}#{packing.ENVIRONMENT}"


def cluster_defaults(given: Mapping[str, str]) -> dict[str, str]:
    """The settings for a cluster that `given` leaves open."""
    defaults = {WORKER_PYTHON: os.environ.get("PYSPARK_PYTHON", packing.PACKED_PYTHON)}
    variables = packing.storage_variables()
    if given["spark.master"] == "yarn":
        defaults |= _yarn_defaults(given)
        variables |= packing.MODEST_RESERVATIONS
    prefixes = ["spark.executorEnv", *(["spark.yarn.appMasterEnv"] if is_cluster_mode(given) else [])]
    defaults |= {f"{to}.{name}": value for to in prefixes for name, value in variables.items()}
    return {name: value for name, value in defaults.items() if name not in given}


def _yarn_defaults(given: Mapping[str, str]) -> dict[str, str]:
    """YARN also kills a container whose address space passes 2.1 times its memory, and a JVM reserves much."""
    defaults = {"spark.executor.defaultJavaOptions": _SMALL_CLASS_SPACE}
    if "spark.executor.pyspark.memory" not in given:
        cores = int(given.get("spark.executor.cores", 1))
        defaults["spark.executor.memoryOverhead"] = f"{_JVM_MEGABYTES + cores * _PYTHON_MEGABYTES}m"
    if is_cluster_mode(given):
        defaults["spark.driver.defaultJavaOptions"] = _SMALL_CLASS_SPACE
        defaults["spark.driver.memoryOverhead"] = f"{_JVM_MEGABYTES + _PYTHON_MEGABYTES}m"
    else:
        defaults["spark.yarn.am.memoryOverhead"] = "1024m"
    # Spark would zip and upload its own jars for every application, and each node would unpack them again.
    if not given.keys() & {"spark.yarn.jars", "spark.yarn.archive"}:
        defaults["spark.yarn.archive"] = packing.kept_for_yarn(packing.jar_archive(spark_home() / "jars"))
    return defaults


def slots_asked_for(given: Mapping[str, str]) -> int:
    """The cores of the executors that are on their way, or that enough tasks would bring.

    >>> slots_asked_for({"spark.executor.instances": "5", "spark.executor.cores": "4", "spark.task.cpus": "2"})
    10
    >>> slots_asked_for({"spark.dynamicAllocation.enabled": "true", "spark.dynamicAllocation.maxExecutors": "6"})
    6
    """
    if "spark.default.parallelism" in given:
        return int(given["spark.default.parallelism"])
    each = int(given.get("spark.executor.cores", 1)) // int(given.get("spark.task.cpus", 1))
    slots = each * int(given.get("spark.executor.instances", 0))
    if given.get("spark.dynamicAllocation.enabled", "").lower() != "true":
        return slots
    most = each * int(given.get("spark.dynamicAllocation.maxExecutors", _DYNAMIC_SLOTS))
    return max(slots, min(most, _DYNAMIC_SLOTS))


def appended(listing: str | None, entry: object) -> str:
    """One more entry in one of Spark's lists of files."""
    return f"{listing},{entry}" if listing else str(entry)
