"""Two routines of the LAPACK that SciPy ships, for compiled code. SciPy's own wrappers would hold the GIL."""

import math
from typing import Any

import numpy as np
from llvmlite.binding import add_symbol
from numba import types
from numba.extending import get_cython_function_address

from mindread.runtime.jit import jit


def _routine(name: str, n_arguments: int = 5) -> Any:
    """A routine whose arguments are addresses. It is linked by name, or its callers could not be cached."""
    add_symbol(f"mindread_{name}", get_cython_function_address("scipy.linalg.cython_lapack", name))
    return types.ExternalFunction(f"mindread_{name}", types.void(*[types.uintp] * n_arguments))


_dpotrf, _dpotri, _spotrf, _spotri = map(_routine, ["dpotrf", "dpotri", "spotrf", "spotri"])
_ssytrd = _routine("ssytrd", 10)
_LOWER = ord("L")
_TILE = 32


@jit
def invert(matrix: np.ndarray) -> float:
    """Overwrite a symmetric `matrix`, of float32 or float64, with its inverse.

    Return ½·log|matrix|, or NaN if it is not positive definite.
    """
    n = len(matrix)
    uplo, size, info = np.full(1, _LOWER, np.uint8), np.full(1, n, np.int32), np.full(1, 0, np.int32)
    arguments = uplo.ctypes.data, size.ctypes.data, matrix.ctypes.data, size.ctypes.data, info.ctypes.data
    if matrix.itemsize == 4:
        _spotrf(*arguments)
    else:
        _dpotrf(*arguments)
    if info[0]:
        return math.nan
    half_log_determinant = 0.0
    for i in range(n):
        half_log_determinant += math.log(np.float64(matrix[i, i]))
    if matrix.itemsize == 4:
        _spotri(*arguments)
    else:
        _dpotri(*arguments)
    # Reading the arguments here also keeps Numba from freeing them while LAPACK holds only their addresses.
    if info[0] or size[0] != n or uplo[0] != _LOWER:
        return math.nan
    for start in range(0, n, _TILE):  # Fortran's lower triangle is our upper one
        for i in range(start + 1, n):
            for j in range(start, min(start + _TILE, i)):
                matrix[i, j] = matrix[j, i]
    return half_log_determinant


@jit
def tridiagonalise(matrix: np.ndarray) -> np.ndarray:
    """The diagonal and the one beside it (2, n) of Qᵀ·matrix·Q, for a rotation Q that leaves the first axis alone.

    `matrix` is symmetric, of float32, and is overwritten.
    """
    n = len(matrix)
    uplo, counts = np.full(1, _LOWER, np.uint8), np.array([n, 64 * n, 0], np.int32)  # n, lwork and info
    bands, work = np.zeros((3, n), np.float32), np.empty(64 * n, np.float32)
    size, lwork, info = counts.ctypes.data, counts[1:].ctypes.data, counts[2:].ctypes.data
    outputs = bands[0].ctypes.data, bands[1].ctypes.data, bands[2].ctypes.data
    _ssytrd(uplo.ctypes.data, size, matrix.ctypes.data, size, *outputs, work.ctypes.data, lwork, info)
    if counts[2] or uplo[0] != _LOWER or math.isnan(work[0]):  # as in `invert`, this also keeps them alive
        bands[:] = math.nan
    return bands[:2]
