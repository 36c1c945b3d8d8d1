"""Ending the YARN application when its launcher is stopped."""

import ctypes
import os
import re
import signal
import subprocess
import sys
import uuid
from collections.abc import Sequence

from fewlabel_spark import settings

_SECONDS_TO_ANSWER = 60
_SIGNAL_AT_PARENTS_DEATH = 1  # prctl's PR_SET_PDEATHSIG


def new_tag() -> str:
    return f"fewlabel-{uuid.uuid4().hex}"


def supervise(program: Sequence[str], tag: str) -> int:
    """Run spark-submit. When that is stopped it leaves a waiting application, or one in cluster mode, to go on."""
    stops: list[int] = []
    submitter = subprocess.Popen(program, preexec_fn=_end_with_parent, close_fds=False)

    def pass_on(number: int, frame: object) -> None:
        stops.append(number)
        submitter.terminate()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, pass_on)
    status = submitter.wait()
    if stops:
        for application in set(re.findall(r"application_\d+_\d+", _ask_yarn("-list", "-appTags", tag))):
            _ask_yarn("-kill", application)
        return 128 + stops[0]
    return status if status >= 0 else 128 - status


def _end_with_parent() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_SIGNAL_AT_PARENTS_DEATH, signal.SIGKILL)


def _ask_yarn(*arguments: str) -> str:
    """Through the client inside Spark, since the launcher need not have the `yarn` program."""
    client = [str(settings.spark_home() / "bin" / "spark-class"), "org.apache.hadoop.yarn.client.cli.ApplicationCLI"]
    environment = os.environ | {"PYSPARK_PYTHON": sys.executable}
    command = [*client, "application", *arguments]
    try:
        # In a session of its own, a second Ctrl-C does not reach it.
        return subprocess.check_output(
            command,
            stderr=subprocess.DEVNULL,
            text=True,
            env=environment,
            start_new_session=True,
            timeout=_SECONDS_TO_ANSWER,
        )
    except subprocess.SubprocessError:
        print("fewlabel: the application may still be running. See `yarn application -list`.", file=sys.stderr)
        return ""
