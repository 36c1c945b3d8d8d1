"""One BLAS thread for each task, since the tasks themselves fill the cores."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from threadpoolctl import ThreadpoolController


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@lru_cache(maxsize=1)
def _controller(modules_loaded: int) -> ThreadpoolController:
    # Finding the libraries takes milliseconds, and only an import can add one.
    return ThreadpoolController()


_limiting: set[ThreadpoolController] = set()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Within another such block it does nothing, which matters to a stream of small batches."""
    controller = _controller(len(sys.modules))
    if controller in _limiting:
        yield
        return
    with controller.limit(limits=1, user_api="blas"):
        _limiting.add(controller)
        try:
            yield
        finally:
            _limiting.discard(controller)
