"""Opening HDFS. Arrow does it through libhdfs, which starts a JVM and learns where all is from the environment."""

import glob
import os
import shutil
import subprocess
from pathlib import Path

from pyarrow import fs

_HOME_VARIABLES = ("HADOOP_HOME", "HADOOP_COMMON_HOME", "HADOOP_HDFS_HOME")
_HDFS_JARS = ("hadoop-hdfs", "hadoop-client-api")


def connect(scheme: str, authority: str) -> fs.FileSystem:
    """Without an authority, as in `hdfs:///path`, Hadoop's own configuration names the server."""
    homes = _hadoop_homes()
    folders = (home / below for home in homes for below in ("lib/native", "../../lib64"))
    if native := next((folder for folder in folders if (folder / "libhdfs.so").exists()), None):
        os.environ.setdefault("ARROW_LIBHDFS_DIR", str(native))
    if java := shutil.which("java"):
        os.environ.setdefault("JAVA_HOME", str(Path(java).resolve().parents[1]))
    # Left alone, the JVM would reserve a quarter of the node's memory, for which YARN may kill the container.
    os.environ.setdefault("LIBHDFS_OPTS", "-Xmx512m")
    host, _, port = authority.partition(":")
    inherited = os.environ.get("CLASSPATH", "")
    os.environ["CLASSPATH"] = _class_path(inherited, homes)
    try:
        # Zero leaves the port and the replication to the cluster; a name service has no port.
        return fs.HadoopFileSystem(f"{scheme}://{host}" if host else "default", int(port or 0), replication=0)
    finally:
        os.environ["CLASSPATH"] = inherited


def _hadoop_homes() -> list[Path]:
    stated = [Path(os.environ[name]) for name in _HOME_VARIABLES if os.environ.get(name)]
    program = shutil.which("hadoop")
    return [*stated, *([Path(program).resolve().parents[1]] if program else []), Path("/usr/lib/hadoop")]


def _class_path(inherited: str, homes: list[Path]) -> str:
    """A YARN container inherits one with wildcards, which JNI does not expand. A shell inherits none."""
    entries = _expanded(inherited)
    if not any(Path(entry).name.startswith(_HDFS_JARS) for entry in entries):
        program = shutil.which("hadoop", path=os.pathsep.join(str(home / "bin") for home in homes))
        if program is None:
            raise OSError("no `hadoop` program was found on PATH or under HADOOP_HOME")
        entries += _expanded(subprocess.run([program, "classpath"], capture_output=True, text=True).stdout.strip())
    return os.pathsep.join(entries)


def _expanded(class_path: str) -> list[str]:
    return [
        path
        for entry in filter(None, class_path.split(os.pathsep))
        for path in (sorted(glob.glob(glob.escape(entry[:-1]) + "*.jar")) if entry.endswith("*") else [entry])
    ]
