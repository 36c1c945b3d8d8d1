"""A file that Arrow can read, made of requests for ranges."""

import io
from collections.abc import Callable


class RemoteFile(io.BufferedIOBase):
    """`read_range` takes a start and a length, which lie within the file.

    >>> file = RemoteFile(5, lambda start, length: b"abcde"[start : start + length])
    >>> file.seek(-2, io.SEEK_END), file.read(9), file.read()
    (3, b'de', b'')
    """

    def __init__(self, size: int, read_range: Callable[[int, int], bytes]) -> None:
        self._size, self._read_range, self._position = size, read_range, 0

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
