"""LAPACK's QR of a triangle with rows beneath it. SciPy's own wrapper holds the GIL, which would idle other tasks."""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from fewlabel.blocks import Array


@cache
def _dtpqrt() -> Any:
    address = get_cython_function_address("scipy.linalg.cython_lapack", "dtpqrt")
    matrix = np.ctypeslib.ndpointer(np.float64, ndim=2, flags=("F_CONTIGUOUS", "WRITEABLE"))
    whole = ctypes.POINTER(ctypes.c_int)
    return ctypes.CFUNCTYPE(None, *[whole] * 4, *[matrix, whole] * 4)(address)


def fold_into(triangle: Array, rows: Array, *, triangular: bool = False) -> None:
    """Make `triangle` the R of itself stacked on `rows`, which are overwritten. Both are in Fortran order.

    >>> triangle = np.array([[3.0]])
    >>> fold_into(triangle, np.array([[4.0]]))
    >>> abs(triangle).tolist()
    [[5.0]]
    """
    if triangle.shape != (rows.shape[1],) * 2:
        raise ValueError(f"rows of shape {rows.shape} do not fit under a triangle of shape {triangle.shape}")
    shape = (min(8 if len(triangle) < 256 else 32, len(triangle)), len(triangle))
    reflectors, work = np.empty(shape, order="F"), np.empty(shape, order="F")
    count, width, panel, status = map(ctypes.c_int, (*rows.shape, shape[0], 0))
    tapering = count if triangular else ctypes.c_int(0)
    _dtpqrt()(count, width, tapering, panel, triangle, width, rows, count, reflectors, panel, work, status)
    if status.value:
        raise ValueError(f"dtpqrt refused its argument {-status.value}")
