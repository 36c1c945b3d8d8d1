"""Running one step of `BlockJob` after another: on this machine, or on a cluster that has none of our code."""

import json
import logging
import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from mrjob.conf import find_mrjob_conf
from mrjob.util import to_lines

from fewlabel import packing
from fewlabel_mr.job import BlockJob

_LOG_RECORDS_KEPT = 12
_KEYS_FILE = "fewlabel.keys"
# Hadoop's default container is 1 GB, which a task's Python alone may fill.
_MEMORY = {
    f"mapreduce.{task}.{name}": value
    for task in ("map", "reduce")
    for name, value in (("memory.mb", "4096"), ("java.opts", "-Xmx1536m"))
}
# Hadoop's defaults suit jobs of hours. At each step they would add seconds of waiting for the next question.
_POLLING = {
    "mapreduce.client.progressmonitor.pollinterval": "200",
    "yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms": "200",
}


class StepLog(logging.Handler):
    """mrjob raises an error that names no cause, and logs the cause."""

    def __init__(self) -> None:
        super().__init__(logging.INFO)
        self._messages: deque[str] = deque(maxlen=_LOG_RECORDS_KEPT)
        self._errors: deque[str] = deque(maxlen=_LOG_RECORDS_KEPT)

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage().strip()
        if record.levelno < logging.ERROR:
            self._messages.append(message.partition("\n")[0])
        else:
            self._errors.append(message)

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
                self._stop(runner)
                raise
            yield self._output(runner)

    def where_logs_are(self) -> str:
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

    def _stop(self, runner: Any) -> None:
        """End a step that would go on without its launcher."""


class ClusterSteps(Steps):
    """mrjob would upload everything again for each step, so one runner that runs none holds the command's uploads."""

    def __init__(self, alias: str, arguments: Sequence[str]) -> None:
        super().__init__(alias, arguments)
        self.defaults |= {
            "jobconf": _MEMORY | _POLLING,
            "cmdenv": self.defaults["cmdenv"] | packing.storage_variables(),
            "label": "fewlabel",
            "check_input_paths": False,
            # mrjob would search HDFS for logs, and on EMR wait ten minutes for them. Tasks leave their tracebacks.
            "read_logs": False,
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
            self._uploader.fs.put(str(self._private_file(keys)), uri)
            self._handed_over[keys] = uri
        return ["--files", f"{self._handed_over[keys]}#{_KEYS_FILE}", "--keys-file", _KEYS_FILE]

    def _holder(self) -> Any:
        holder = self._runner()
        self._held.callback(holder.cleanup, mode=["TMP"])
        return holder

    def _ship(self, holder: Any) -> None:
        """Upload the code and, unless the nodes have a Python that was prepared for it, the packages."""
        self._uploader = holder
        holder.fs.mkdir(holder._upload_mgr.prefix)
        code = self._uploaded(packing.code_archive(Path(__file__).parent))
        self.defaults["upload_files"] = [f"{code}#fewlabel.zip"]
        self.defaults["cmdenv"]["PYTHONPATH"] = "fewlabel.zip"
        if not self._has_python(holder):
            archive = self._uploaded_packages(packing.environment_archive())
            self.defaults["upload_archives"] = [f"{archive}#{packing.ENVIRONMENT}"]
            self.defaults["python_bin"] = packing.PACKED_PYTHON

    def _uploaded(self, file: Path) -> str:
        self._uploader.fs.put(str(file), uri := f"{self._uploader._upload_mgr.prefix}{file.name}")
        return uri

    def _uploaded_packages(self, archive: Path) -> str:
        return self._uploaded(archive)

    def _has_python(self, holder: Any) -> bool:
        return bool(holder._opts["python_bin"] or holder._opts["task_python_bin"] or "python_bin" in self.defaults)
