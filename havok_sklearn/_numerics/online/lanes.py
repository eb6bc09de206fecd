"""Four floats at a time, in the processor's vector registers.

The loops of this package are a few dozen floats long, too short for the compiler's
own vectoriser; written with these functions they run twice as fast. `intrinsics` ties
them to vector instructions. Where numba's internals don't allow that, or compilation
is switched off, the plain bodies below serve.
"""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from ..arrays import FloatArray

LANES = 4

Lanes = tuple[Any, Any, Any, Any]


def whole_lanes(n_columns: int) -> int:
    """Return a row length that lets `load` go through `n_columns` from the first."""
    return -(-n_columns // LANES) * LANES


def padded(n_columns: int) -> int:
    """Return a row length that lets `load` start at any of `n_columns`."""
    return whole_lanes(n_columns + LANES - 1)


def aligned(*shape: int) -> FloatArray:
    """Return zeros that start on a cache line, so that no `load` straddles two."""
    size = math.prod(shape)
    buffer = np.zeros(size + 8)
    start = -buffer.ctypes.data % 64 // 8
    return buffer[start : start + size].reshape(shape)


def load(A: FloatArray, i: int, k: int) -> Lanes:
    """Return the lanes of row `i` from column `k` on; rows must be `padded`."""
    return A[i, k], A[i, k + 1], A[i, k + 2], A[i, k + 3]


def store(A: FloatArray, i: int, k: int, x: Lanes) -> None:
    """Write what `load` would read."""
    A[i, k], A[i, k + 1], A[i, k + 2], A[i, k + 3] = x


def lane(x: Lanes, k: int) -> Any:
    """Return one of the lanes."""
    return x[k]


def times(a: float, x: Lanes) -> Lanes:
    """Return a x."""
    return a * x[0], a * x[1], a * x[2], a * x[3]


def squares(x: Lanes) -> Lanes:
    """Return x²."""
    return x[0] * x[0], x[1] * x[1], x[2] * x[2], x[3] * x[3]


def axpy(a: float, x: Lanes, y: Lanes) -> Lanes:
    """Return a x + y."""
    return a * x[0] + y[0], a * x[1] + y[1], a * x[2] + y[2], a * x[3] + y[3]


try:
    from .intrinsics import vectorise
except (ImportError, AttributeError, TypeError):
    for _function in load, store, lane, times, squares, axpy:
        register_jitable(_function)  # type: ignore[no-untyped-call]
else:
    vectorise(load, store, lane, times, squares, axpy)
