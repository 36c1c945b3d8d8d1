"""Benchmarks that a fresh process can import."""

import os


def bench_process(settings):
    """Names its process.

    | this table | is no figure |
    |---|---|
    | 1 | 2 |
    """
    yield {"process": str(os.getpid())}


def bench_crash(settings):
    """Dies without a traceback."""
    yield {"reached": "this"}
    os._exit(9)
