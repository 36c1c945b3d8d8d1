"""Models in other libraries' own form, which are slow to load, kept from one task of a worker to the next."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_MOST_BYTES = 512 << 20
_MOST_MODELS = 256

_kept: OrderedDict[str, tuple[Any, int]] = OrderedDict()
_lock = threading.RLock()


def loaded_once(key: str, load: Callable[[], T], size: int = 0) -> T:
    """What `load` gave when this process first met the key. `size` is the model's, unless the key is its content."""
    with _lock:
        if key not in _kept:
            _kept[key] = load(), size + len(key)
            while len(_kept) > 1 and (len(_kept) > _MOST_MODELS or sum(n for _, n in _kept.values()) > _MOST_BYTES):
                _kept.popitem(last=False)
        _kept.move_to_end(key)
        model: T = _kept[key][0]
        return model
