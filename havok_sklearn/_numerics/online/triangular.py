"""Triangular factors R of a least-squares problem [regressors | targets].

A factor is the upper triangle of an array with padded rows. Only rounding errors lie
below the diagonal, and the padding is zero.

References
----------
Golub and Van Loan, Matrix Computations, 4th edition, sections 5.2 and 6.5.
"""

import math

import numpy as np

from ..arrays import FloatArray
from .compiling import kernel
from .lanes import LANES, axpy, lane, load, squares, store, times

# Rows that one pass over a factor takes in.
GROUP = 4
# Smaller numbers count as zero, which keeps the slow subnormal ones out.
TINY = 1e-300
# A sum of squares in this range has neither overflowed nor lost digits to underflow.
_LOW, _HIGH = 1e-280, 1e280


@kernel
def column_norm(R: FloatArray, j: int, start: int, stop: int) -> float:
    """Return the norm of ``R[start:stop, j]``, also where its square is no float."""
    total = 0.0
    for i in range(start, stop):
        total += R[i, j] * R[i, j]
    if _LOW < total < _HIGH:
        return np.sqrt(total)
    total = 0.0
    for i in range(start, stop):
        total = np.hypot(total, R[i, j])
    return total


@kernel
def column_norms(R: FloatArray, width: int, start: int, out: FloatArray) -> None:
    """Set `out` to the norms of a factor's columns, from row `start` on."""
    for k in range(0, width, LANES):
        total = squares(load(R, start, k))
        for i in range(start + 1, min(k + LANES, width)):
            total = axpy(1.0, squares(load(R, i, k)), total)
        for j in range(k, min(k + LANES, width)):
            square = lane(total, j - k)
            safe = _LOW < square < _HIGH
            out[j] = np.sqrt(square) if safe else column_norm(R, j, start, j + 1)


@kernel
def clear(A: FloatArray) -> None:
    """Set `A` to zero."""
    for i in range(len(A)):
        for k in range(A.shape[1]):
            A[i, k] = 0.0


@kernel
def fold(R: FloatArray, width: int, rows: FloatArray) -> None:
    """Add four rows, which get used up; their leading zeros cost nothing.

    One Householder reflection for each column makes RᵀR grow by rowsᵀrows. That is
    the textbook rank-one recursion in square-root form: it needs no inverse, so it
    starts from nothing and doesn't mind dependent columns.
    """
    for j in range(width):
        top = R[j, j]
        a, b, c, d = rows[0, j], rows[1, j], rows[2, j], rows[3, j]
        if abs(a) + abs(b) + abs(c) + abs(d) < TINY:
            continue
        square = top * top + (a * a + b * b) + (c * c + d * d)
        if _LOW < square < _HIGH:
            norm = np.sqrt(square)
        else:
            norm = np.hypot(top, math.hypot(math.hypot(a, b), math.hypot(c, d)))
        scale = 1 / (top + norm)
        tau = (top + norm) / norm
        a, b, c, d = a * scale, b * scale, c * scale, d * scale
        for k in range(j & -LANES, width, LANES):
            p, q = load(rows, 0, k), load(rows, 1, k)
            r, s = load(rows, 2, k), load(rows, 3, k)
            old = load(R, j, k)
            step = times(tau, axpy(a, p, axpy(b, q, axpy(c, r, axpy(d, s, old)))))
            # The reflection's row is negated, so that the diagonal stays positive.
            store(R, j, k, axpy(-1.0, old, step))
            store(rows, 0, k, axpy(-a, step, p))
            store(rows, 1, k, axpy(-b, step, q))
            store(rows, 2, k, axpy(-c, step, r))
            store(rows, 3, k, axpy(-d, step, s))


@kernel
def leverage(R: FloatArray, n: int, floors: FloatArray, row: FloatArray) -> float:
    """Return ``z (RᵀR)⁻¹ zᵀ`` for the first `n` values z of ``row[0]``, and use it up.

    No pivot counts as smaller than its floor.
    """
    total = 0.0
    for j in range(n):
        coordinate = row[0, j] / max(R[j, j], floors[j])
        total += coordinate * coordinate
        for k in range(j & -LANES, n, LANES):
            store(row, 0, k, axpy(-coordinate, load(R, j, k), load(row, 0, k)))
    return total


@kernel
def back_substitute(
    R: FloatArray, n: int, first: int, m: int, floors: FloatArray, out: FloatArray
) -> None:
    """Regress `m` columns, from `first` on, on the leading `n`; fill those of `out`.

    A regressor whose pivot is under half its floor depends on others, and is left out.
    """
    for k in range(0, m, LANES):
        for left in range(n):
            i = max(n - 1 - left, 0)
            # Two sums, and the latest coefficient last, so that few products must wait.
            even = load(R, i, first + k)
            odd = times(0.0, even)
            for j in range(n - 1, i + 1, -2):
                odd = axpy(-R[i, np.uint64(j)], load(out, j, k), odd)
                even = axpy(-R[i, np.uint64(j - 1)], load(out, j - 1, k), even)
            if left % 2:
                odd = axpy(-R[i, i + 1], load(out, i + 1, k), odd)
            inverse = 1 / R[i, i] if 2 * R[i, i] > floors[i] else 0.0
            store(out, i, k, times(inverse, axpy(1.0, odd, even)))
