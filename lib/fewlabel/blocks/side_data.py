"""The side data that this process has fetched, so that its tasks decode each value once."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from fewlabel.storage import Location

_MOST_BYTES = 256 << 20
_MOST_VALUES = 256
_SECONDS_BETWEEN_SWEEPS = 1.0


@dataclass(frozen=True)
class _Entry:
    value: Any
    size: int


class SideDataCache:
    """Values by run and file. The longest unused go first, and the newest stays whatever its size."""

    def __init__(self) -> None:
        self._entries: OrderedDict[tuple[str, Location], _Entry] = OrderedDict()
        self._lock = threading.RLock()
        self._swept = 0.0

    def value(
        self, run: str, file: Location, fetch: Callable[[], pa.Buffer], decode: Callable[[pa.Buffer], Any]
    ) -> Any:
        with self._lock:
            if (run, file) not in self._entries:
                self._sweep(run)
                content = fetch()
                self._make_room(content.size)
                self._entries[run, file] = _Entry(decode(content), content.size)
            self._entries.move_to_end((run, file))
            return self._entries[run, file].value

    def forget(self, run: str, file: Location | None = None) -> None:
        """One value, or all of a run's."""
        with self._lock:
            for key in [key for key in self._entries if key[0] == run and file in (None, key[1])]:
                del self._entries[key]

    def _sweep(self, run: str) -> None:
        """Nobody tells a worker that a value was released, or that a run has ended."""
        if time.monotonic() - self._swept >= _SECONDS_BETWEEN_SWEEPS:
            for key in [key for key in self._entries if key[0] != run or not key[1].exists()]:
                del self._entries[key]
            self._swept = time.monotonic()

    def _make_room(self, size: int) -> None:
        size += sum(entry.size for entry in self._entries.values())
        while self._entries and (size > _MOST_BYTES or len(self._entries) >= _MOST_VALUES):
            size -= self._entries.popitem(last=False)[1].size


cache = SideDataCache()
