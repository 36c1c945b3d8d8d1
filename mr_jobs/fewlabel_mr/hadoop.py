"""A Hadoop cluster, through its `hadoop` program. Each call starts a JVM, so a step makes only one."""

import logging
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT, CalledProcessError, Popen, run
from typing import Any

from mrjob.fs.hadoop import HadoopFilesystem
from mrjob.step import StepFailedException
from mrjob.util import to_lines

from fewlabel import packing
from fewlabel.errors import InputError
from fewlabel.storage import Location, Unreachable
from fewlabel_mr.runners import ClusterSteps, StepLog

_SUBMITTED = re.compile(r"(?:Submitting tokens for|Running) job: (job_\w+)")
_ENDED = re.compile(r"Job job_\w+ (?:completed (successfully)|failed with state (\w+))")
_CHUNK_BYTES = 8 << 20

_log = logging.getLogger("mrjob")


class _FilesWithoutJVM(HadoopFilesystem):  # type: ignore[misc]
    """What mrjob asks of HDFS in a step."""

    def mkdir(self, path: str) -> None:
        Location.of(path).make_folder()

    def put(self, src: str, path: str) -> None:
        Location.of(path).copy_from(Location.of(src))

    def rm(self, path_glob: str) -> None:
        Location.of(path_glob).remove()


class HadoopSteps(ClusterSteps):
    def __init__(self, alias: str, arguments: Sequence[str]) -> None:
        super().__init__(alias, arguments)
        self._version: str | None = None
        self._needs_jvm_for_files = True
        self._job: str | None = None
        """The latest that Hadoop has named."""
        self._ending: str | None = None
        """How it ended, in Hadoop's word."""

    @contextmanager
    def running(
        self, arguments: Sequence[str], tasks: Sequence[str], reducers: int, keys: bytes, log: StepLog
    ) -> Iterator[Iterator[bytes]]:
        """A lone task runs in the job's master, which saves a container. Hadoop gives it only one attempt there."""
        with log.listening():
            self._get_ready()
        with ExitStack() as step:
            lines = None
            if len(tasks) == 1 and reducers <= 1 and (in_master := self._in_master()):
                try:
                    lines = step.enter_context(super().running([*arguments, *in_master], tasks, reducers, keys, log))
                except StepFailedException:
                    if self._ending == "KILLED":
                        raise
            yield lines or step.enter_context(super().running(arguments, tasks, reducers, keys, log))

    def _in_master(self) -> list[str]:
        """The arguments for Hadoop's uber mode, which needs a master of a task's size; none if the user has chosen."""
        given = self._uploader._opts["jobconf"]
        settings = {
            "mapreduce.job.ubertask.enable": "true",
            "yarn.app.mapreduce.am.resource.mb": given["mapreduce.map.memory.mb"],
            "yarn.app.mapreduce.am.command-opts": given["mapreduce.map.java.opts"],
        }
        if settings.keys() & given.keys() or None in settings.values():
            return []
        return [f"--jobconf={name}={value}" for name, value in settings.items()]

    def where_logs_are(self) -> str:
        if self._job is None:
            return ""
        return f"The tasks' logs: yarn logs -applicationId {self._job.replace('job_', 'application_')}"

    def _runner(self, *arguments: str) -> Any:
        # A cluster may compress all jobs' output by default.
        runner = super()._runner("--jobconf=mapreduce.output.fileoutputformat.compress=false", *arguments)
        runner._run_hadoop = self._submit
        self._choose_files(runner)
        return runner

    def _choose_files(self, runner: Any) -> None:
        if not self._needs_jvm_for_files:
            runner.fs.hadoop = _FilesWithoutJVM(runner.get_hadoop_bin())
        runner.fs.hadoop._hadoop_version = self._version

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
        # It will hold the run's secrets and each step's output, which HDFS would let all read.
        folder = holder._hadoop_tmp_dir
        holder.fs.hadoop.invoke_hadoop(["fs", "-D", "fs.permissions.umask-mode=077", "-mkdir", "-p", folder])
        self._arguments += ["--hadoop-tmp-dir", folder]
        self._needs_jvm_for_files = not _is_within_reach(folder)
        self._choose_files(holder)
        self._ship(holder)

    def _uploaded_packages(self, archive: Path) -> str:
        if not self._needs_jvm_for_files and (kept := packing.kept_for_yarn(archive)) != archive.as_uri():
            return kept
        return self._uploaded(archive)

    def _submit(self, command: list[str], environment: dict[str, str], **_: object) -> tuple[int, dict[str, Any]]:
        """In place of mrjob's way, which learns of a job only some lines later, and too late to kill it."""
        self._job = self._ending = None
        environment = environment | {"HADOOP_ROOT_LOGGER": "INFO,console"}
        with Popen(command, env=environment, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT) as client:
            assert client.stdout
            try:
                self._follow(client.stdout)
            except BaseException:
                client.kill()  # first, or it could submit the job after the search for it
                self._follow(client.stdout)
                raise
            finally:
                if client.wait() and self._job and not self._ending:
                    self._kill(command[: command.index("jar")], self._job)
        return client.returncode, {}

    def _follow(self, lines: Any) -> None:
        for line in (line.decode(errors="replace").rstrip() for line in lines):
            if submitted := _SUBMITTED.search(line):
                self._job = submitted[1]
            if ended := _ENDED.search(line):
                self._ending = ended[1] or ended[2]
            # Java's stacks and the counters are indented, and would crowd out the cause of a failure.
            _log.log(logging.INFO if line[:1].strip() else logging.DEBUG, "%s", line)

    def _kill(self, hadoop: list[str], job: str) -> None:
        # In a session of its own it outlasts a second Ctrl-C.
        killing = run([*hadoop, "job", "-kill", job], capture_output=True, start_new_session=True)
        if killing.returncode and b"Could not find job" not in killing.stdout:
            print(f"fewlabel: {job} may still be running. End it with `mapred job -kill {job}`.", file=sys.stderr)

    def _output(self, runner: Any) -> Iterator[bytes]:
        if self._needs_jvm_for_files:
            yield from _lines_printed([*runner.get_hadoop_bin(), "fs", "-cat", f"{runner.get_output_dir()}/part-*"])
            return
        folder = Location.of(runner.get_output_dir())
        for name in sorted(name for name in folder.names() if name.startswith("part-")):
            with (folder / name).open() as file:
                yield from to_lines(iter(lambda: file.read(_CHUNK_BYTES), b""))


def _is_within_reach(folder: str) -> bool:
    """Whether `Location` can use what `hadoop` has made: it lacks encryption zones, and Hadoop's keys to a bucket."""
    with suppress(Unreachable):
        if folder.startswith(("hdfs:", "viewfs:")) and Location.of(folder).is_folder():
            (Location.of(folder) / "trial").write(b"")
            return True
    return False


def _lines_printed(command: list[str]) -> Iterator[bytes]:
    """mrjob would start a JVM for each task's file, or else hold them all at once."""
    with tempfile.TemporaryFile() as errors:
        with Popen(command, stdout=PIPE, stderr=errors) as reader:
            yield from reader.stdout or ()
        if reader.returncode:
            errors.seek(0)
            _log.error(errors.read().decode(errors="replace"))
            raise CalledProcessError(reader.returncode, command)
