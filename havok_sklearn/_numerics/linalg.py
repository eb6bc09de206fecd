"""Small pieces of dense linear algebra that several methods need."""

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
from scipy import linalg
from threadpoolctl import LibController, ThreadpoolController

from .arrays import FloatArray

_limiting = threading.Lock()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Run BLAS on one thread: on our small blocks, more only wait for each other.

    The limit holds for the whole process, and only the thread that set it may lift it.
    So a call that overlaps with another leaves it alone.
    """
    is_first = _limiting.acquire(blocking=False)
    libraries = _blas_libraries() if is_first else []
    lowered = [
        (each, n) for each in libraries if (n := each.get_num_threads() or 1) > 1
    ]
    try:
        for library, _ in lowered:
            library.set_num_threads(1)
        yield
    finally:
        for library, count in lowered:
            library.set_num_threads(count)
            # From threadpoolctl 3.8 on, OpenBLAS would ignore all other threads.
            getattr(library, "clear_controlling_thread", lambda: None)()
        if is_first:
            _limiting.release()


@cache
def _blas_libraries() -> list[LibController]:
    """Return the libraries, whose own limiter costs a tenth of a small fit."""
    return ThreadpoolController().select(user_api="blas").lib_controllers


def require_memory(n_values: int, what: str, advice: str) -> None:
    """Refuse `what` if so many floats exceed the machine's memory."""
    needed = n_values * np.dtype(np.float64).itemsize
    # Windows has no sysconf, and there an allocation fails by itself.
    sysconf = getattr(os, "sysconf", lambda _: np.inf)
    memory = sysconf("SC_PHYS_PAGES") * sysconf("SC_PAGE_SIZE")
    if needed > memory:
        raise ValueError(
            f"{what} {needed / 1e9:.0f} GB, and this machine has "
            f"{memory / 1e9:.0f} GB. {advice}"
        )


def check_memory(n_rows: int, width: int) -> None:
    """Refuse to form a Hankel matrix that is larger than the machine's memory."""
    require_memory(
        n_rows * width,
        f"The Hankel matrix would be {n_rows} × {width}, or",
        "HAVOKModel fits without forming it; or use fewer delays with a larger lag, "
        "or transform the record in parts.",
    )


def power_of_two(size: FloatArray | float) -> FloatArray:
    """Return a scale near `size` that divides without rounding; 1 for 0."""
    return np.ldexp(1.0, np.frexp(size)[1])


def gram_root(gram: FloatArray) -> FloatArray:
    """Return a square R with ``R.T @ R = gram``, each column accurate at its own size.

    This stands in for the R of a QR where the columns are nearly orthogonal.
    Directions lost in the rounding of `gram` become zero rows.
    """
    norms = np.sqrt(np.maximum(np.diag(gram), 0))
    safe = np.where(norms > 0, norms, 1.0)
    unit = gram / safe / safe[:, np.newaxis]
    root, pivots, rank, _ = linalg.lapack.dpstrf(unit, tol=1e-13)
    root[rank:] = 0
    return np.triu(root)[:, np.argsort(pivots)] * norms


def right_divide(left: FloatArray, right: FloatArray) -> FloatArray:
    """Return ``left @ pinv(right)`` for a square `right`."""
    if right.size == 1 and right.item():
        return left / right
    return left @ np.linalg.pinv(right)


def triangular_factor(blocks: Iterable[FloatArray], width: int) -> FloatArray:
    """Return the square R of a Householder QR of some row blocks, one at a time."""
    factor = np.zeros((width, width), order="F")
    for block in blocks:
        factor = linalg.lapack.dtpqrt(0, min(width, 8 + width // 32), factor, block)[0]
    return factor


def orient(vectors: FloatArray) -> FloatArray:
    """Flip rows so that the last of their large entries is positive.

    The largest entry would not do: delay modes are symmetric or antisymmetric, so
    rounding would decide between their two ends.
    """
    size = np.abs(vectors)
    large = size >= 0.6 * size.max(axis=1, keepdims=True, initial=0)
    last = vectors.shape[1] - 1 - np.argmax(large[:, ::-1], axis=1)
    return np.where(vectors[np.arange(len(vectors)), last, None] < 0, -vectors, vectors)
