"""Keeping a second writer out of a stream's folder."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from fewlabel.errors import InputError
from fewlabel.storage import Location
from fewlabel.store.results import ResultFolder

LEASE_SECONDS = 60.0


@contextmanager
def sole_writer(root: Location) -> Iterator[Callable[[], None]]:
    """Gives a check to make before each commit. A local folder is locked; a remote one has no locks, and is leased."""
    if root.is_local:
        with ResultFolder(root).locked():
            yield lambda: None
        return
    lease, token, done = root / "_writer", uuid.uuid4().hex, threading.Event()

    def holder() -> str | None:
        with suppress(FileNotFoundError):
            name, renewed = lease.read().decode().split()
            return name if name == token or time.time() - float(renewed) < LEASE_SECONDS else None
        return None

    def check() -> None:
        if holder() not in (None, token):
            raise InputError(
                f"Another run is writing to {root}. Stop it, or choose another --out. If it was killed, its claim "
                f"ends within {LEASE_SECONDS:.0f} s."
            )

    def renew() -> None:
        while not done.wait(LEASE_SECONDS / 6):
            with suppress(OSError):
                if holder() in (None, token):
                    lease.write(f"{token} {time.time()}".encode())

    check()
    lease.write(f"{token} {time.time()}".encode())
    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield check
    finally:
        done.set()
        renewer.join()
        if holder() == token:
            lease.remove()
