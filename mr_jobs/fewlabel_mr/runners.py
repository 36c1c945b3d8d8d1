"""Running one step of `BlockJob` after another: on this machine, or on a Hadoop cluster that has none of our code."""

import json
import logging
import re
import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from subprocess import CalledProcessError
from typing import Any

from mrjob.conf import find_mrjob_conf
from mrjob.util import to_lines

from fewlabel import packing
from fewlabel.errors import InputError
from fewlabel_mr.job import BlockJob

_LOG_RECORDS_KEPT = 12
_HADOOP_JOB = re.compile(r"(?:Submitting tokens for|Running) job: (job_\w+)")
# Hadoop's default container is 1 GB, which a task's Python alone may fill.
_MEMORY = {
    f"mapreduce.{task}.{name}": value
    for task in ("map", "reduce")
    for name, value in (("memory.mb", "4096"), ("java.opts", "-Xmx1536m"))
}


class StepLog(logging.Handler):
    """mrjob raises an error that names no cause, and logs the cause."""

    def __init__(self) -> None:
        super().__init__(logging.INFO)
        self.hadoop_job: str | None = None
        self._messages: deque[str] = deque(maxlen=_LOG_RECORDS_KEPT)
        self._errors: deque[str] = deque(maxlen=_LOG_RECORDS_KEPT)

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage().strip()
        if record.levelno < logging.ERROR:
            self._messages.append(message.partition("\n")[0])
        elif "\tat " not in message.partition("\n")[0]:  # a line of Java's stack
            self._errors.append(message)
        if running := _HADOOP_JOB.search(message):
            self.hadoop_job = running[1]

    def __str__(self) -> str:
        return "\n".join([*self._messages, *self._errors])

    @contextmanager
    def listening(self) -> Iterator[None]:
        logger = logging.getLogger("mrjob")
        level, propagate = logger.level, logger.propagate
        logger.propagate = False
        logger.setLevel(min(logger.getEffectiveLevel(), logging.INFO))
        logger.addHandler(self)
        try:
            yield
        finally:
            logger.removeHandler(self)
            logger.setLevel(level)
            logger.propagate = propagate


class Steps:
    """The steps of one command, on mrjob's `inline` or `local` runner."""

    def __init__(self, alias: str, arguments: Sequence[str]) -> None:
        self._alias, self._arguments = alias, list(arguments)
        self._held = ExitStack()
        self._folder = Path(self._held.enter_context(tempfile.TemporaryDirectory(prefix="fewlabel-mrjob-")))
        self.defaults: dict[str, Any] = {"bootstrap_mrjob": False, "cleanup": ["TMP"], "cleanup_on_failure": ["TMP"]}
        """Options beneath those of mrjob.conf and the command line, which mrjob merges with them."""

    def run(self, arguments: Sequence[str], tasks: Sequence[str], log: StepLog) -> list[bytes]:
        """Run a step with a mapper for each of `tasks`, and return its lines of output."""
        (listing := self._folder / "tasks").write_text("".join(f"{task}\n" for task in tasks))
        with log.listening(), self._runner(*arguments, str(listing)) as runner:
            try:
                runner.run()
            except KeyboardInterrupt:
                self._stop(runner, log)
                raise
            return self._output(runner)

    def where_logs_are(self, log: StepLog) -> str:
        return ""

    def close(self) -> None:
        self._held.close()

    def _runner(self, *arguments: str) -> Any:
        job = BlockJob([*self._arguments, *arguments])
        (defaults := self._folder / "defaults.conf").write_text(json.dumps({"runners": {self._alias: self.defaults}}))
        given = job.options.conf_paths
        job.options.conf_paths = [str(defaults), *(filter(None, [find_mrjob_conf()]) if given is None else given)]
        return job.make_runner()

    def _output(self, runner: Any) -> list[bytes]:
        return [line.rstrip(b"\r\n") for line in to_lines(runner.cat_output())]

    def _stop(self, runner: Any, log: StepLog) -> None:
        """End a step that would go on without its launcher."""


class ClusterSteps(Steps):
    """mrjob would upload everything again for each step, so one runner that runs none holds the command's uploads."""

    def __init__(self, alias: str, arguments: Sequence[str]) -> None:
        super().__init__(alias, arguments)
        self.defaults |= {
            "jobconf": _MEMORY,
            "cmdenv": packing.storage_variables(),
            "label": "fewlabel",
            "check_input_paths": False,
        }
        self._is_ready = False

    def run(self, arguments: Sequence[str], tasks: Sequence[str], log: StepLog) -> list[bytes]:
        if not self._is_ready:
            with log.listening():
                self._prepare()
            self._is_ready = True
        return super().run(arguments, tasks, log)

    def _prepare(self) -> None:
        raise NotImplementedError

    def _holder(self) -> Any:
        holder = self._runner()
        self._held.callback(holder.cleanup, mode=["TMP"])
        return holder

    def _ship(self, holder: Any) -> None:
        """Upload the code and, unless the nodes have a Python that was prepared for it, the packages."""
        folder = holder._upload_mgr.prefix
        holder.fs.mkdir(folder)

        def uploaded(archive: Path) -> str:
            holder.fs.put(str(archive), folder + archive.name)
            return f"{folder}{archive.name}"

        self.defaults["upload_files"] = [f"{uploaded(packing.code_archive(Path(__file__).parent))}#fewlabel.zip"]
        self.defaults["cmdenv"]["PYTHONPATH"] = "fewlabel.zip"
        if not self._has_python(holder):
            archive = uploaded(packing.environment_archive("hadoop"))
            self.defaults["upload_archives"] = [f"{archive}#{packing.ENVIRONMENT}"]
            self.defaults["python_bin"] = packing.PACKED_PYTHON

    def _has_python(self, holder: Any) -> bool:
        return bool(holder._opts["python_bin"] or holder._opts["task_python_bin"] or "python_bin" in self.defaults)


class HadoopSteps(ClusterSteps):
    def _prepare(self) -> None:
        holder = self._runner()
        try:
            holder.get_hadoop_version()
        except (OSError, CalledProcessError) as error:
            raise InputError(
                f"-r hadoop cannot run `hadoop` ({error}). Launch from a machine that has Hadoop's client, and set "
                "HADOOP_HOME or give --hadoop-bin."
            ) from None
        if not (jar := holder.get_hadoop_streaming_jar()):
            raise InputError("Hadoop's streaming jar was not found. Name it with --hadoop-streaming-jar.")
        self.defaults["hadoop_streaming_jar"] = jar
        self._held.callback(holder.cleanup, mode=["TMP"])
        self._ship(holder)

    def where_logs_are(self, log: StepLog) -> str:
        if log.hadoop_job is None:
            return ""
        return f"The tasks' logs: yarn logs -applicationId {log.hadoop_job.replace('job_', 'application_')}"

    def _output(self, runner: Any) -> list[bytes]:
        # mrjob would start a JVM for each reducer's file.
        text = runner.fs.hadoop.invoke_hadoop(["fs", "-text", f"{runner.get_output_dir()}/part-*"], return_stdout=True)
        return list(text.splitlines())

    def _stop(self, runner: Any, log: StepLog) -> None:
        if log.hadoop_job:
            with suppress(CalledProcessError):
                runner.fs.hadoop.invoke_hadoop(["job", "-kill", log.hadoop_job])
