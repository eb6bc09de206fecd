"""A guard for calls into libraries that swap the process's warning filters."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_lock = threading.Lock()
_n_inside = 0
_before: tuple[Any, list[Any]] = ([], [])


@contextmanager
def kept_filters() -> Iterator[None]:
    """Put the warning filters back when the last thread leaves such a block.

    scikit-learn's input checks and pysindy save and restore the filters. Of two threads
    that overlap there, the later one restores what the first had set for a moment.
    """
    global _n_inside, _before
    with _lock:
        if not _n_inside:
            _before = warnings.filters, list(warnings.filters)
        _n_inside += 1
    try:
        yield
    finally:
        with _lock:
            _n_inside -= 1
            if not _n_inside:
                _restore(*_before)


def _restore(filters: Any, entries: list[Any]) -> None:
    if warnings.filters is not filters or filters != entries:
        warnings.filters = filters
        # This also makes Python forget what it decided under the other filters.
        warnings.resetwarnings()
        filters[:] = entries
