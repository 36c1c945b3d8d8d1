"""Failures of tasks on a cluster, which retries each one and then buries its cause in logs."""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from fewlabel.blocks.tasks import AggregateJob, Outcome, ShuffleJob
from fewlabel.errors import CANNOT_WRITE, InputError
from fewlabel.storage import Unreachable, trusting_addresses


class _CarriedError(InputError):
    """Takes another error to the driver, the way that bad input gets there."""


def not_shared(detail: object) -> InputError:
    return InputError(
        f"A task on {os.uname().nodename} cannot see the launcher's disk ({detail}). Give the input, any model and "
        "--out as hdfs:// or s3:// URIs, or as paths that every node mounts."
    )


@contextmanager
def _sorting_errors(is_first_contact: bool) -> Iterator[None]:
    try:
        with trusting_addresses():
            yield
    except Unreachable as error:
        if is_first_contact:
            raise Unreachable(f"A task on {os.uname().nodename} failed. {error}") from None
        raise OSError(str(error)) from None
    except OSError as error:
        if error.errno in CANNOT_WRITE:
            raise _CarriedError(error) from None
        if error.errno == errno.ENOENT and is_first_contact:
            raise not_shared(error.strerror) from None
        raise


def _guarded(job: AggregateJob | ShuffleJob, is_first_contact: bool) -> AggregateJob | ShuffleJob:
    def guard(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            with _sorting_errors(is_first_contact):
                return function(*arguments)

        return call

    if isinstance(job, AggregateJob):
        return replace(job, mapper=guard(job.mapper))
    messages = job.send

    def send(key: int) -> Iterator[tuple[int, int, Any]]:
        with _sorting_errors(is_first_contact):
            yield from messages(key)

    return replace(job, send=send, receive=guard(job.receive))


def run_guarded(
    run: Callable[[AggregateJob | ShuffleJob], Outcome], job: AggregateJob | ShuffleJob, is_first_contact: bool
) -> Outcome:
    """Run a job so that a full disk reaches the user as it does in process.

    When tasks first meet a path, one that they cannot open is the user's to put right. Later it is worth a retry.
    """
    outcome = run(_guarded(job, is_first_contact))
    if outcome.error and isinstance(outcome.error[1], _CarriedError):
        raise outcome.error[1].args[0]
    return outcome
