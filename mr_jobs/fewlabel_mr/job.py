"""The one MRJob, which runs any job of the block engine.

Each line of input names the blocks of one map task, which opens them from the shared file system.

- To aggregate, the mapper emits the merged statistic of its blocks, and combiner and reducer merge statistics.
- To shuffle, the mapper emits `key, sort key, message`. Hadoop partitions on the first field and sorts on two, so
  the reducer streams each key's messages in order, stores the block that it makes, and emits its statistic.
"""

import base64
import threading
from collections.abc import Iterable, Iterator
from functools import cached_property, reduce
from typing import Any

from mrjob.job import MRJob
from mrjob.protocol import BytesProtocol, BytesValueProtocol
from mrjob.step import MRStep

from fewlabel.blocks.serialization import dumps, loads
from fewlabel.blocks.tasks import Outcome
from fewlabel.blocks.threads import single_threaded_blas
from fewlabel.storage import Location

_OUTCOME = b"outcome"
_SECONDS_BETWEEN_STATUS = 60

Pairs = Iterator[tuple[bytes, bytes]]


def to_text(value: Any) -> bytes:
    return base64.b64encode(dumps(value))


def from_text(text: bytes) -> Any:
    return loads(base64.b64decode(text))


def _sortable(*numbers: int) -> bytes:
    """Signed 64-bit numbers as text of fixed width, since Hadoop sorts keys as bytes."""
    return b"".join(b"%016x" % (number + 2**63) for number in numbers)


class BlockJob(MRJob):  # type: ignore[misc]
    INPUT_PROTOCOL = BytesValueProtocol
    INTERNAL_PROTOCOL = OUTPUT_PROTOCOL = BytesProtocol

    def configure_args(self) -> None:
        super().configure_args()
        self.add_passthru_arg("--block-job", help="the URI of the serialised job")
        self.add_passthru_arg("--shuffle", action="store_true", help="shuffle messages, rather than aggregate")

    def sort_values(self) -> bool:
        return bool(self.options.shuffle)

    def steps(self) -> list[MRStep]:
        if self.options.shuffle:
            return [MRStep(mapper=self.send, reducer=self.receive)]
        return [MRStep(mapper=self.summarise, combiner=self.merge, reducer=self.merge)]

    @cached_property
    def job(self) -> Any:
        return loads(Location(self.options.block_job).read())

    def summarise(self, _: None, line: bytes) -> Pairs:
        job = self.job
        with single_threaded_blas():
            yield _OUTCOME, to_text(reduce(job.merge, (job.map(int(key)) for key in line.split())))

    def merge(self, key: bytes, outcomes: Iterable[bytes]) -> Pairs:
        yield key, to_text(reduce(self.job.merge, map(from_text, outcomes), Outcome()))

    def send(self, _: None, line: bytes) -> Pairs:
        job = self.job
        with single_threaded_blas():
            for key in line.split():
                for destination, order, message in job.map(int(key)):
                    yield _sortable(destination), _sortable(*order) + b"\t" + to_text(message)

    def receive(self, key: bytes, values: Iterable[bytes]) -> Pairs:
        job, messages = self.job, (from_text(value.partition(b"\t")[2]) for value in values)
        with single_threaded_blas():
            yield _OUTCOME, to_text(job.reduce(int(key, 16) - 2**63, messages))

    def execute(self) -> None:
        """Hadoop kills a task that stays silent for ten minutes."""
        done = threading.Event()

        def report_status() -> None:
            while not done.wait(_SECONDS_BETWEEN_STATUS):
                self.set_status("working")

        threading.Thread(target=report_status, daemon=True).start()
        try:
            super().execute()
        finally:
            done.set()


if __name__ == "__main__":
    BlockJob.run()
