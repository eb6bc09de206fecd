"""Triangular factors R of a least-squares problem [regressors | targets].

A factor is the upper triangle of an array with padded rows. What lies below the
diagonal is scratch, and the padding is zero.
"""

import math

import numpy as np

from ..arrays import FloatArray
from .compiling import kernel
from .lanes import LANES, axpy, lane, load, store, times

# Rows that one pass over a factor takes in.
GROUP = 4
# Smaller numbers count as zero, which keeps the slow subnormal ones out.
TINY = 1e-300


@kernel
def column_norm(R: FloatArray, j: int) -> float:
    """Return the norm of ``R[:, j]``, also where its square is no float."""
    total = 0.0
    for i in range(len(R)):
        total += R[i, j] * R[i, j]
    if 1e-280 < total < 1e280:
        return math.sqrt(total)
    total = 0.0
    for i in range(len(R)):
        total = math.hypot(total, R[i, j])
    return total


@kernel
def clear(A: FloatArray) -> None:
    """Set `A` to zero."""
    for i in range(len(A)):
        for k in range(A.shape[1]):
            A[i, k] = 0.0


@kernel
def copy_triangle(out: FloatArray, source: FloatArray, n: int) -> None:
    """Copy the upper triangle of the first `n` rows."""
    for k in range(0, out.shape[1], LANES):
        for i in range(min(k + LANES, n)):
            store(out, i, k, load(source, i, k))


@kernel
def fold(R: FloatArray, rows: FloatArray) -> None:
    """Add four rows, which get used up; their leading zeros cost nothing.

    One Householder reflection for each column makes RᵀR grow by rowsᵀrows. That is
    the textbook rank-one recursion in square-root form: it needs no inverse, so it
    starts from nothing and doesn't mind dependent columns.
    """
    for j in range(len(R)):
        top, a, b, c, d = R[j, j], rows[0, j], rows[1, j], rows[2, j], rows[3, j]
        if abs(a) + abs(b) + abs(c) + abs(d) < TINY:
            continue
        norm = math.sqrt(top * top + (a * a + b * b) + (c * c + d * d))
        if not 1e-140 < norm < 1e140:
            norm = math.hypot(top, math.hypot(math.hypot(a, b), math.hypot(c, d)))
        scale, tau = 1 / (top + norm), (top + norm) / norm
        a, b, c, d = a * scale, b * scale, c * scale, d * scale
        for k in range(j & -LANES, len(R), LANES):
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
def cholesky(G: FloatArray, n_rows: int) -> None:
    """Turn at least `n_rows` rows of a Gram matrix into those of its factor.

    A matrix that is not positive definite leaves NaN.
    """
    whole = len(G) & -GROUP
    for j in range(0, min(n_rows, whole), GROUP):
        _factor_group(G, j)
    for j in range(max(whole, 0), n_rows):
        rest = load(G, j, whole)
        for i in range(j):
            rest = axpy(-G[i, j], load(G, i, whole), rest)
        store(G, j, whole, rest)
        store(G, j, whole, times(1 / np.sqrt(G[j, j]), rest))


@kernel
def _factor_group(G: FloatArray, j: int) -> None:
    """Finish the four rows from `j` on, in one pass over the finished ones."""
    a = b = c = d = ab = ac = ad = bc = bd = cd = 0.0
    for k in range(j, len(G), LANES):
        p, q = load(G, j, k), load(G, j + 1, k)
        r, s = load(G, j + 2, k), load(G, j + 3, k)
        for i in range(j):
            above = load(G, i, k)
            p, q = axpy(-G[i, j], above, p), axpy(-G[i, j + 1], above, q)
            r, s = axpy(-G[i, j + 2], above, r), axpy(-G[i, j + 3], above, s)
        if k == j:
            # The block on the diagonal: pivots a to d, and multipliers between them.
            a = 1 / lane(p, 0)
            ab, ac, ad = -a * lane(p, 1), -a * lane(p, 2), -a * lane(p, 3)
            q1 = axpy(ab, p, q)
            b = 1 / lane(q1, 1)
            bc, bd = -b * lane(q1, 2), -b * lane(q1, 3)
            r1 = axpy(bc, q1, axpy(ac, p, r))
            c = 1 / lane(r1, 2)
            cd = -c * lane(r1, 3)
            d = 1 / lane(axpy(cd, r1, axpy(bd, q1, axpy(ad, p, s))), 3)
            a, b, c, d = np.sqrt(a), np.sqrt(b), np.sqrt(c), np.sqrt(d)
        q = axpy(ab, p, q)
        r = axpy(bc, q, axpy(ac, p, r))
        s = axpy(cd, r, axpy(bd, q, axpy(ad, p, s)))
        store(G, j, k, times(a, p))
        store(G, j + 1, k, times(b, q))
        store(G, j + 2, k, times(c, r))
        store(G, j + 3, k, times(d, s))


@kernel
def back_substitute(R: FloatArray, n: int, first: int, m: int, out: FloatArray) -> None:
    """Regress `m` columns, from `first` on, on the leading `n`; fill those of `out`."""
    for k in range(0, m, LANES):
        for i in range(n):
            store(out, i, k, load(R, i, first + k))
        for left in range(n):
            j = max(n - 1 - left, 0)
            found = times(1 / R[j, j], load(out, j, k))
            store(out, j, k, found)
            for i in range(j):
                store(out, i, k, axpy(-R[i, j], found, load(out, i, k)))
