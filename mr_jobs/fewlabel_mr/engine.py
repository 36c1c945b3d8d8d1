"""The mrjob engine: each job of the block engine is one step of `BlockJob`, on any runner."""

import logging
import sys
import tempfile
from collections.abc import Sequence
from functools import reduce
from pathlib import Path

import numpy as np

import fewlabel
from fewlabel.blocks import Engine
from fewlabel.blocks.scratch import FolderScratch
from fewlabel.blocks.serialization import dumps
from fewlabel.blocks.tasks import AggregateJob, Outcome, ShuffleJob
from fewlabel.blocks.threads import cores
from fewlabel.errors import InputError
from fewlabel.progress import Advance
from fewlabel.storage import Location
from fewlabel_mr.job import BlockJob, from_text

_RUNNERS_ON_THIS_MACHINE = ("inline", "local")
_CLUSTER_PARTITIONS = 16


class MRJobEngine(Engine):
    """`arguments` are mrjob's own, such as `-r hadoop`. `folder` must be on a file system that every task reaches."""

    def __init__(self, folder: Location, partitions: int | None = None, arguments: Sequence[str] = ()) -> None:
        try:
            options = BlockJob(list(arguments)).options
        except ValueError as error:
            raise InputError(f"mrjob: {error}.") from None
        if options.args:
            raise InputError(f"mrjob takes no input of its own here, but was given {options.args[0]!r}.")
        runner = options.runner or "inline"
        on_this_machine = runner in _RUNNERS_ON_THIS_MACHINE
        super().__init__(FolderScratch(folder), partitions or (cores() if on_this_machine else _CLUSTER_PARTITIONS))
        self._folder = folder
        self._arguments = list(arguments)
        if on_this_machine:
            # Tasks use this Python, whose packages are installed and compiled already.
            self._arguments.insert(0, "--no-bootstrap-mrjob")
        else:
            self._arguments += _shipping_arguments()
        if options.verbose:
            BlockJob.set_up_logging(verbose=True, stream=sys.stderr)
        else:
            logging.getLogger("mrjob").addHandler(logging.NullHandler())

    def run(self, job: AggregateJob | ShuffleJob, advance: Advance) -> Outcome:
        shipped = self._folder / "mrjob" / str(len(self.jobs))
        shipped.write(dumps(job))
        arguments = ["--block-job", shipped.uri, "--jobconf", "mapreduce.job.reduces=1"]
        if isinstance(job, ShuffleJob):
            reducers = max(self.partitions, self.task_count(max(len(job.keys), len(job.required_keys))))
            arguments = ["--block-job", shipped.uri, "--shuffle", "--jobconf", f"mapreduce.job.reduces={reducers}"]
        with tempfile.TemporaryDirectory(prefix="fewlabel-tasks-") as tasks:
            # Hadoop starts a mapper for each file.
            for number, keys in enumerate(np.array_split(job.keys, self.task_count(len(job.keys)))):
                Path(tasks, f"task-{number}").write_text(" ".join(map(str, keys)) + "\n")
            step = BlockJob([*arguments, *self._arguments, *sorted(map(str, Path(tasks).iterdir()))])
            with step.make_runner() as runner:
                runner.run()
                outcomes = (from_text(text) for _, text in step.parse_output(runner.cat_output()))
                outcome = reduce(job.merge, outcomes, Outcome())
        shipped.remove()
        return outcome


def _shipping_arguments() -> list[str]:
    """Put both packages in each task's working folder, and that on its path."""
    packages = (Path(fewlabel.__file__).parent, Path(__file__).parent)
    folders = ",".join(f"{package}#{package.name}" for package in packages)
    return ["--dirs", folders, "--setup", 'export PYTHONPATH="$PWD:$PYTHONPATH"']


def start(folder: Location, partitions: int | None, arguments: Sequence[str]) -> Engine:
    return MRJobEngine(folder, partitions, arguments)
