"""A guard for calls into libraries that swap the process's warning filters."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_lock = threading.Lock()
_n_inside = 0
_threads: set[int] = set()
_before: tuple[Any, list[Any]] = ([], [])


@contextmanager
def kept_filters() -> Iterator[None]:
    """Put the warning filters back when the last of overlapping threads leaves.

    scikit-learn's input checks and pysindy save and restore the filters. Of two threads
    that overlap there, the later one restores what the first had set for a moment.
    Without an overlap, any change is the user's own and stays.
    """
    global _n_inside, _before
    with _lock:
        if not _n_inside:
            _before = warnings.filters, list(warnings.filters)
            _threads.clear()
        _n_inside += 1
        _threads.add(threading.get_ident())
    try:
        yield
    finally:
        with _lock:
            _n_inside -= 1
            filters, entries = _before
            changed = len(_threads) > 1 and filters != entries
            if not _n_inside and (changed or warnings.filters is not filters):
                warnings.filters = filters
                # This also makes Python forget what it decided under other filters.
                warnings.resetwarnings()
                filters[:] = entries
