"""Steps of the calendar, which differ in length: pandas' offsets, found and stored.

Stamps here are local times without a zone, so that a day is a day at a clock change.
pandas is imported late, since only its own indexes come here.
"""

import datetime
from collections.abc import Iterator
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np

from .._numerics.arrays import IntArray

# An offset as plain data: its class, its multiple and its other arguments. Unlike an
# alias such as "C", that holds holidays, and means the same in every pandas.
Rule: TypeAlias = tuple[str, int, dict[str, Any]]

_DAY = 86400.0
# No step of a calendar is shorter than a business hour.
SHORTEST_STEP = 3600.0
_WEEKDAYS = np.array(["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"])
# Stamps that an offset must fit before its whole grid is made: three working weeks.
_PROBE = 15


def is_calendar(offset: Any) -> bool:
    """Tell a step of the calendar from a fixed time, and from None."""
    offsets = import_module("pandas").offsets
    fixed = isinstance(offset, offsets.Tick) and not isinstance(offset, offsets.Day)
    return offset is not None and not fixed


def to_rule(offset: Any) -> Rule:
    """Return an offset as plain data."""
    arguments = {
        name: _plain(value)
        for name, value in offset.kwds.items()
        if name != "calendar" and value != datetime.timedelta(0)
    }
    return type(offset).__name__, offset.n, arguments


def to_offset(rule: Rule) -> Any:
    """Return the offset that `to_rule` stored."""
    name, n, arguments = rule
    return getattr(import_module("pandas").offsets, name)(n, **arguments)


def mean_seconds(offset: Any) -> float:
    """Return the usual length of a step; closed hours and days don't count."""
    pandas = import_module("pandas")
    if isinstance(offset, pandas.offsets.BusinessHour):
        return SHORTEST_STEP * offset.n
    if isinstance(offset, pandas.offsets.BusinessDay | pandas.offsets.Day):
        return _DAY * offset.n
    # 48 months, quarters or years span whole cycles of leap years.
    start = pandas.Timestamp("2001-01-01").as_unit("s") + offset.base
    return (start + 48 * offset.base - start).total_seconds() / 48 * offset.n


def count_steps(stamps: Any, offset: Any) -> IntArray | None:
    """Return the steps from the first stamp to each, or None if one is off the grid."""
    if not all(map(offset.is_on_offset, stamps[:_PROBE])):
        return None
    if len(stamps) == 1:
        return np.zeros(1, dtype=np.intp)
    grid = import_module("pandas").date_range(
        stamps[0], stamps[-1], freq=offset, unit=stamps.unit
    )
    numbers = grid.get_indexer(stamps)
    return numbers if numbers[0] == 0 and (np.diff(numbers) > 0).all() else None


def find_calendar(stamps: Any) -> tuple[Any, IntArray] | None:
    """Return the offset that leaves the fewest holes among rising stamps, and steps.

    ``pandas.infer_freq`` gives up at the first hole.
    """
    best = None
    for base in _candidates(stamps):
        numbers = count_steps(stamps, base)
        if numbers is None:
            continue
        multiple = int(np.diff(numbers).min())
        if (numbers % multiple).any():
            continue
        if best is None or numbers[-1] // multiple < best[1][-1]:
            best = base * multiple, numbers // multiple
        if best[1][-1] == len(stamps) - 1:
            break
    return best


def _candidates(stamps: Any) -> Iterator[Any]:
    """Yield offsets, the likelier first. Weeks, quarters and years are multiples."""
    offsets = import_module("pandas").offsets
    first = stamps[0]
    days = np.diff(stamps.to_numpy()) / np.timedelta64(1, "D")
    shortest = days.min()
    if shortest < 1:
        if days.max() >= 17 / 24:  # from the last of the hours 9 to 17 to the first
            yield offsets.BusinessHour()
        return
    monthly = shortest >= 26  # from one last business day to the next
    if monthly:
        yield from (offsets.MonthBegin(), offsets.MonthEnd())
        if first.day <= 28:
            yield offsets.DateOffset(months=1)
        yield from (offsets.BusinessMonthBegin(), offsets.BusinessMonthEnd())
    yield from (offsets.Day(), offsets.BusinessDay())
    if monthly:
        if first.day <= 28:
            yield offsets.WeekOfMonth(
                week=(first.day - 1) // 7, weekday=first.weekday()
            )
        yield offsets.LastWeekOfMonth(weekday=first.weekday())
    if shortest >= 13:
        yield from (offsets.SemiMonthBegin(), offsets.SemiMonthEnd())
    open_days = np.unique(stamps.day_of_week)
    if len(stamps) >= _PROBE and len(open_days) in (5, 6):
        yield offsets.CustomBusinessDay(weekmask=" ".join(_WEEKDAYS[open_days]))


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    return value.strftime("%H:%M") if isinstance(value, datetime.time) else value
