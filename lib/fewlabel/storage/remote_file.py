"""A file that Arrow can read, made of requests for ranges."""

import atexit
import io
import threading
import time
from collections.abc import Callable
from weakref import WeakSet

_QUIET_SECONDS, _MOST_SECONDS_AT_EXIT = 0.3, 5.0

_open_files: "WeakSet[RemoteFile]" = WeakSet()
_last_use = -_QUIET_SECONDS


@atexit.register
def _await_arrows_threads() -> None:
    """A scan reads ahead after its caller has what it wants, and aborts Python if it calls back during the exit."""
    deadline = time.monotonic() + _MOST_SECONDS_AT_EXIT
    while time.monotonic() < deadline and (_open_files or time.monotonic() < _last_use + _QUIET_SECONDS):
        time.sleep(0.01)


class RemoteFile(io.BufferedIOBase):
    """`read_range` takes a start and a length, which lie within the file.

    >>> file = RemoteFile(5, lambda start, length: b"abcde"[start : start + length])
    >>> file.seek(-2, io.SEEK_END), file.read(9), file.read()
    (3, b'de', b'')
    """

    def __init__(self, size: int, read_range: Callable[[int, int], bytes]) -> None:
        self._size, self._read_range, self._position = size, read_range, 0
        self._is_lent = threading.current_thread().name.startswith("Dummy")  # Python did not start that thread
        if self._is_lent:
            _open_files.add(self)

    def __del__(self) -> None:
        global _last_use
        if self._is_lent:
            _last_use = time.monotonic()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        left = self._size - self._position
        length = left if size is None or size < 0 else min(size, left)
        content = self._read_range(self._position, length) if length > 0 else b""
        self._position += len(content)
        return content
