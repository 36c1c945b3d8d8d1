"""Running one step of `BlockJob` after another: on this machine, or on a Hadoop cluster that has none of our code."""

import json
import logging
import re
import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from subprocess import PIPE, CalledProcessError, Popen
from typing import Any

from mrjob.conf import find_mrjob_conf
from mrjob.util import to_lines

from fewlabel import packing
from fewlabel.errors import InputError
from fewlabel_mr.job import BlockJob

_LOG_RECORDS_KEPT = 12
_KEYS_FILE = "fewlabel.keys"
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
        # mrjob's own folder, which holds the rows that are shuffled, would be readable by all.
        self.defaults["local_tmp_dir"] = str(self._folder)
        # Tasks use one BLAS thread, and so need not start one for each core.
        self.defaults["cmdenv"] = {} if alias == "inline" else {"OPENBLAS_NUM_THREADS": "1"}

    @contextmanager
    def running(
        self, arguments: Sequence[str], tasks: Sequence[str], reducers: int, keys: bytes, log: StepLog
    ) -> Iterator[Iterator[bytes]]:
        """Run a step with a mapper for each of `tasks`, and give its lines of output one at a time.

        `keys` are the run's secrets, which tasks get as a private file.
        """
        with log.listening():
            self._get_ready()
            arguments = [*arguments, *self._handing_over(keys)]
        (listing := self._folder / "tasks").write_text("".join(f"{task}\n" for task in tasks))
        arguments = [*arguments, "--jobconf", f"mapreduce.job.reduces={reducers}", str(listing)]
        with log.listening(), self._runner(*arguments) as runner:
            # On this machine mrjob ignores that setting, and starts two reducers for each that this counts.
            runner._num_reducers = lambda step: reducers / 2
            try:
                runner.run()
            except KeyboardInterrupt:
                self._stop(runner, log)
                raise
            yield self._output(runner)

    def where_logs_are(self, log: StepLog) -> str:
        return ""

    def close(self) -> None:
        self._held.close()

    def _get_ready(self) -> None:
        """Whatever must precede a step."""

    def _handing_over(self, keys: bytes) -> list[str]:
        """The arguments by which tasks find them."""
        return ["--keys-file", str(self._private_file(keys))]

    def _private_file(self, content: bytes) -> Path:
        (file := self._folder / _KEYS_FILE).touch(0o600)
        file.write_bytes(content)
        return file

    def _runner(self, *arguments: str) -> Any:
        job = BlockJob([*self._arguments, *arguments])
        (defaults := self._folder / "defaults.conf").write_text(json.dumps({"runners": {self._alias: self.defaults}}))
        given = job.options.conf_paths
        job.options.conf_paths = [str(defaults), *(filter(None, [find_mrjob_conf()]) if given is None else given)]
        return job.make_runner()

    def _output(self, runner: Any) -> Iterator[bytes]:
        yield from to_lines(runner.cat_output())

    def _stop(self, runner: Any, log: StepLog) -> None:
        """End a step that would go on without its launcher."""


class ClusterSteps(Steps):
    """mrjob would upload everything again for each step, so one runner that runs none holds the command's uploads."""

    def __init__(self, alias: str, arguments: Sequence[str]) -> None:
        super().__init__(alias, arguments)
        self.defaults |= {
            "jobconf": _MEMORY,
            "cmdenv": self.defaults["cmdenv"] | packing.storage_variables(),
            "label": "fewlabel",
            "check_input_paths": False,
        }
        self._is_ready = False
        self._uploader: Any = None
        self._handed_over: dict[bytes, str] = {}

    def _get_ready(self) -> None:
        if not self._is_ready:
            self._prepare()
            self._is_ready = True

    def _prepare(self) -> None:
        raise NotImplementedError

    def _handing_over(self, keys: bytes) -> list[str]:
        if keys not in self._handed_over:
            uri = f"{self._uploader._upload_mgr.prefix}{len(self._handed_over)}-{_KEYS_FILE}"
            self._upload_privately(self._private_file(keys), uri)
            self._handed_over[keys] = uri
        return ["--files", f"{self._handed_over[keys]}#{_KEYS_FILE}", "--keys-file", _KEYS_FILE]

    def _upload_privately(self, file: Path, uri: str) -> None:
        """A bucket's policy says who reads it."""
        self._uploader.fs.put(str(file), uri)

    def _holder(self) -> Any:
        holder = self._runner()
        self._held.callback(holder.cleanup, mode=["TMP"])
        return holder

    def _ship(self, holder: Any) -> None:
        """Upload the code and, unless the nodes have a Python that was prepared for it, the packages."""
        self._uploader, folder = holder, holder._upload_mgr.prefix
        holder.fs.mkdir(folder)

        def uploaded(archive: Path) -> str:
            holder.fs.put(str(archive), folder + archive.name)
            return f"{folder}{archive.name}"

        self.defaults["upload_files"] = [f"{uploaded(packing.code_archive(Path(__file__).parent))}#fewlabel.zip"]
        self.defaults["cmdenv"]["PYTHONPATH"] = "fewlabel.zip"
        if not self._has_python(holder):
            archive = uploaded(packing.environment_archive())
            self.defaults["upload_archives"] = [f"{archive}#{packing.ENVIRONMENT}"]
            self.defaults["python_bin"] = packing.PACKED_PYTHON

    def _has_python(self, holder: Any) -> bool:
        return bool(holder._opts["python_bin"] or holder._opts["task_python_bin"] or "python_bin" in self.defaults)


class HadoopSteps(ClusterSteps):
    _version: str | None = None

    def _runner(self, *arguments: str) -> Any:
        runner = super()._runner(*arguments)
        runner.fs.hadoop._hadoop_version = self._version  # mrjob would start a JVM to ask at every step
        return runner

    def _prepare(self) -> None:
        holder = self._runner()
        try:
            self._version = holder.get_hadoop_version()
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

    def _upload_privately(self, file: Path, uri: str) -> None:
        """HDFS would let all read it."""
        self._uploader.fs.hadoop.invoke_hadoop(["fs", "-D", "fs.permissions.umask-mode=077", "-put", str(file), uri])

    def where_logs_are(self, log: StepLog) -> str:
        if log.hadoop_job is None:
            return ""
        return f"The tasks' logs: yarn logs -applicationId {log.hadoop_job.replace('job_', 'application_')}"

    def _output(self, runner: Any) -> Iterator[bytes]:
        # mrjob would start a JVM for each task's file, or else hold them all at once.
        command = [*runner.get_hadoop_bin(), "fs", "-text", f"{runner.get_output_dir()}/part-*"]
        with tempfile.TemporaryFile() as errors:
            with Popen(command, stdout=PIPE, stderr=errors) as reader:
                yield from reader.stdout or ()
            if reader.returncode:
                errors.seek(0)
                logging.getLogger("mrjob").error(errors.read().decode(errors="replace"))
                raise CalledProcessError(reader.returncode, command)

    def _stop(self, runner: Any, log: StepLog) -> None:
        if log.hadoop_job:
            with suppress(CalledProcessError):
                runner.fs.hadoop.invoke_hadoop(["job", "-kill", log.hadoop_job])
