"""Warnings that point at the caller's line, however deep they are raised."""

import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType

_held: ContextVar[list[Warning] | None] = ContextVar("held", default=None)
# This package, and those whose context managers wrap its functions as decorators.
_INSIDE = "havok_sklearn.", "contextlib", "numpy."


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the first frame outside this package."""
    held = _held.get()
    if held is not None:
        held.append(category(message))
        return
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith(_INSIDE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def held_warnings() -> Iterator[list[Warning]]:
    """Collect this thread's calls of `warn` in a list, in place of showing them.

    ``warnings.catch_warnings`` swaps the filters of the whole process, and two threads
    that overlap in it leave them changed for good.
    """
    held: list[Warning] = []
    token = _held.set(held)
    try:
        yield held
    finally:
        _held.reset(token)


def release(held: Iterable[Warning]) -> None:
    """Give warnings that `held_warnings` has collected."""
    for each in held:
        warn(str(each), type(each))
