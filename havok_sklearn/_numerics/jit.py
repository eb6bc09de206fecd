"""Compilation on first use, cached on disk wherever that is possible."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])


def thread_limit() -> int:
    """Return the threads that compiled code may use: the cores, unless set lower."""
    return int(getattr(numba.config, "NUMBA_NUM_THREADS", 1))


def compiled(**options: Any) -> Callable[[_Function], _Function]:
    """Return ``numba.njit`` with our defaults; `options` go to numba.

    numba caches beside the source, else in the user's cache folder. Where it can
    write to neither, each process compiles for itself instead of failing to import.
    """
    settings: dict[str, Any] = {"nogil": True, "error_model": "numpy", **options}

    def decorate(function: Any) -> Any:
        try:
            return numba.njit(cache=True, **settings)(function)
        except RuntimeError:
            return numba.njit(**settings)(function)

    return decorate
