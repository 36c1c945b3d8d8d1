"""Keeping a second writer out of an `--out` folder, a command's or a stream's."""

import fcntl
import os
import random
import re
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from fewlabel.errors import InputError
from fewlabel.storage import Location

LEASE_SECONDS = 60.0

_LEASE = re.compile(r"_writer(?:-([0-9a-f]{32}))?")
_CONTAINER = re.compile(r"container_(?:e\d+_)?(\d+_\d+)_(\d+)_\d+")
"""Its groups are the application and the attempt."""
_TRIES = 5
_MOST_SECONDS_BETWEEN_TRIES = 0.3


class FolderTaken(InputError):
    """The folder is another run's, so this one must leave all in it as it is."""

    def __init__(self, root: Location, is_leased: bool) -> None:
        ending = f" If it was killed, its claim ends within {LEASE_SECONDS:.0f} s." * is_leased
        super().__init__(f"Another run is writing to {root}. Wait, or choose another --out.{ending}")

    def __reduce__(self) -> tuple[object, ...]:
        return InputError.__new__, (type(self), *self.args)


@contextmanager
def sole_writer(root: Location) -> Iterator[Callable[[], None]]:
    """Gives a check to make before each commit. A folder is locked if it can be, and otherwise leased."""
    with ExitStack() as held:
        try:
            is_locked = root.is_local and _lock(root.uri, held)
        except BlockingIOError:
            raise FolderTaken(root, is_leased=False) from None
        yield (lambda: None) if is_locked else held.enter_context(_Lease(root).held())


def _lock(path: str | Path, held: ExitStack) -> bool:
    """Whether its file system has locks. Some network ones have none for folders."""
    descriptor = os.open(path, os.O_RDONLY)
    held.callback(os.close, descriptor)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise
    except OSError:
        return False
    return True


class _Lease:
    """Each run writes a file of its own and then looks for others, so of two at once at least one sees the other."""

    def __init__(self, root: Location) -> None:
        self._root, self._token = root, uuid.uuid4().hex
        self._file = root / f"_writer-{self._token}"
        self._renewing = threading.Lock()

    @contextmanager
    def held(self) -> Iterator[Callable[[], None]]:
        done = threading.Event()
        renewer = threading.Thread(target=self._renew, args=(done,), daemon=True)
        with ExitStack() as held:
            _show_life(self._token, held)
            held.callback(self._give_back)
            self._take()
            renewer.start()
            held.callback(renewer.join)
            held.callback(done.set)
            yield self._check

    def _take(self) -> None:
        for _ in range(_TRIES):
            if not self._has_rival():
                self._write()
                if not self._has_rival():
                    return
                self._file.remove()
            _pause()
        raise FolderTaken(self._root, is_leased=True)

    def _check(self) -> None:
        for _ in range(_TRIES):  # A run that is about to be refused may show for a moment.
            with self._renewing:
                if not self._file.exists():
                    break
            if not self._has_rival():
                return
            _pause()
        raise FolderTaken(self._root, is_leased=True)

    def _renew(self, done: threading.Event) -> None:
        while not done.wait(LEASE_SECONDS / 6):
            with self._renewing, suppress(OSError):
                if self._file.exists():
                    self._write()

    def _write(self) -> None:
        self._file.write(f"{self._token} {time.time()} {os.environ.get('CONTAINER_ID', '')}".encode())

    def _give_back(self) -> None:
        with suppress(OSError, InputError):  # It ends by itself, and the failure would hide the run's own.
            self._file.remove()

    def _has_rival(self) -> bool:
        """Leases that have ended are removed, which tells a holder that was only slow."""
        for name in self._root.files(recursive=False):
            if (lease := _LEASE.fullmatch(name)) and lease[1] != self._token:
                try:
                    content = (self._root / name).read()
                except FileNotFoundError:
                    continue
                try:
                    _, written, *container = content.decode().split()
                    age = time.time() - float(written)
                except ValueError:
                    age, container = LEASE_SECONDS, []
                has_ended = age >= LEASE_SECONDS or _is_earlier_attempt("".join(container))
                if not (has_ended or (lease[1] and _has_died_here(lease[1]))):
                    return True
                (self._root / name).remove()
        return False


def _is_earlier_attempt(container: str) -> bool:
    """YARN starts a driver again only once it has given up the last, and sooner than that one's lease ends."""
    theirs, ours = (_CONTAINER.fullmatch(name) for name in (container, os.environ.get("CONTAINER_ID", "")))
    return bool(theirs and ours and theirs[1] == ours[1] and int(theirs[2]) < int(ours[2]))


def _pause() -> None:
    time.sleep(random.SystemRandom().uniform(0, _MOST_SECONDS_BETWEEN_TRIES))


def _sign_of_life(token: str) -> Path:
    return Path(tempfile.gettempdir(), f"fewlabel-writer-{token}")


def _show_life(token: str, held: ExitStack) -> None:
    """A lock ends with its process, so a run that is killed and given again on this machine need not wait."""
    with suppress(OSError):
        (sign := _sign_of_life(token)).touch(0o600, exist_ok=False)
        held.callback(sign.unlink, missing_ok=True)
        _lock(sign, held)


def _has_died_here(token: str) -> bool:
    with suppress(OSError), ExitStack() as held:
        if (sign := _sign_of_life(token)).lstat().st_uid == os.getuid() and _lock(sign, held):
            sign.unlink()
            return True
    return False
