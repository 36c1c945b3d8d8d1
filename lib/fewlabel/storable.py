"""The types that may appear in a saved model. Opening a model builds these and nothing else."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T", bound=type)

TYPES_BY_NAME: dict[str, type] = {}
NAMES_BY_TYPE: dict[type, str] = {}


def storable(name: str) -> Callable[[T], T]:
    """Let a dataclass be saved. `name` and the field names become part of the model format, so they must last.

    Fields may hold JSON values, tuples, dicts with text keys, NumPy and CSR arrays, `Blocks` and other storables.
    """

    def register(kind: T) -> T:
        if name in TYPES_BY_NAME and TYPES_BY_NAME[name].__qualname__ != kind.__qualname__:
            raise ValueError(f"two types are stored as {name!r}")
        TYPES_BY_NAME[name] = kind
        NAMES_BY_TYPE[kind] = name
        return kind

    return register
