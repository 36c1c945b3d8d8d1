"""Numba kernels that release the GIL, compile once for each dtype, and are cached where a cache can be written."""

import inspect
import os
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numba
import numpy as np

F = TypeVar("F", bound=Callable[..., Any])


def inlined(function: F) -> F:
    """A piece of a kernel, called from kernels of the same file only: the cache notices changes to that file alone."""
    return cast(F, numba.njit(inline="always", error_model="numpy")(function))


def kernel(*, writes: tuple[str, ...] = (), **numba_options: Any) -> Callable[[F], F]:
    """A compiled function, called from Python with positional arguments. Only arrays named in `writes` are writable.

    Without that, Numba would compile again for each mix of memory-mapped and ordinary arrays.
    """

    def compile_on_first_call(function: F) -> F:
        written = [name in writes for name in inspect.signature(function).parameters]
        options = {"nogil": True, "error_model": "numpy", **numba_options}
        try:
            # For code in a zip, Numba would write under the home folder without asking whether it can.
            compiled = numba.njit(cache=os.path.isfile(inspect.getfile(function)), **options)(function)
        except RuntimeError:  # no cache folder is writable, as in a YARN container
            compiled = numba.njit(**options)(function)

        @wraps(function)
        def call(*arguments: Any) -> Any:
            return compiled(*(a if write else _read_only(a) for a, write in zip(arguments, written, strict=True)))

        return cast(F, call)

    return compile_on_first_call


def _read_only(argument: Any) -> Any:
    if isinstance(argument, np.ndarray) and argument.flags.writeable:
        argument = argument.view()
        argument.flags.writeable = False
    return argument
