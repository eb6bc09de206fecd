"""Steps of the calendar, which differ in length: pandas' offsets, found and stored.

Stamps here are local times without a zone, so that a day is a day at a clock change.
pandas is imported late, since only its own indexes come here.
"""

import datetime
from typing import Any, TypeAlias

import numpy as np

from .._numerics.arrays import IntArray

# An offset as plain data: its class, its multiple and its other arguments. Unlike an
# alias such as "C", that holds holidays, and means the same in every pandas.
Rule: TypeAlias = tuple[str, int, dict[str, Any]]

# In seconds. No step of a calendar is shorter than a business hour.
HOUR = 3600.0
DAY = 24 * HOUR
# In days, from the last business day of one month to that of the next.
_SHORTEST_MONTH = 26
# Stamps that an offset must fit before its whole grid is made: three working weeks.
_PROBE = 15


def is_calendar(offset: Any) -> bool:
    """Tell a step of the calendar from a fixed time."""
    from pandas import offsets

    return isinstance(offset, offsets.Day) or not isinstance(offset, offsets.Tick)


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
    from pandas import offsets

    name, n, arguments = rule
    return getattr(offsets, name)(n, **arguments)


def mean_seconds(offset: Any) -> float:
    """Return the usual length of a step; closed hours and days don't count."""
    import pandas as pd

    if isinstance(offset, pd.offsets.BusinessHour):
        return HOUR * offset.n
    if isinstance(offset, pd.offsets.BusinessDay):
        return DAY * offset.n
    # 48 months, quarters or years span whole cycles of leap years.
    start, count = pd.Timestamp("2001-01-01").as_unit("s") + offset.base, 48
    step = (start + count * offset.base - start) / count
    return step / pd.Timedelta(seconds=1) * offset.n


def count_steps(stamps: Any, offset: Any) -> IntArray | None:
    """Return the steps from the first stamp to each, or None if one is off the grid."""
    import pandas as pd

    if not all(map(offset.is_on_offset, stamps[:_PROBE])):
        return None
    grid = pd.date_range(stamps[0], stamps[-1], freq=offset, unit=stamps.unit)
    numbers = grid.get_indexer(stamps)
    return numbers if numbers[0] == 0 and (np.diff(numbers) > 0).all() else None


def find_calendar(stamps: Any) -> tuple[Any, IntArray] | None:
    """Return the offset that leaves the fewest holes among rising stamps, and steps.

    ``pandas.infer_freq`` gives up at the first hole.
    """
    found = []
    for base in _candidates(stamps):
        numbers = count_steps(stamps, base)
        if numbers is not None and np.gcd.reduce(numbers) in np.diff(numbers):
            multiple = int(np.diff(numbers).min())
            found.append((base * multiple, numbers // multiple))
    return min(found, key=lambda calendar: calendar[1][-1], default=None)


def _candidates(stamps: Any) -> list[Any]:
    """Return offsets, the likelier first. Weeks, quarters and years are multiples."""
    from pandas import offsets

    days = np.diff(stamps.to_numpy()) / np.timedelta64(1, "D")
    if days.min() < 1:
        # A night lasts from the last of the hours 9 to 17 to the first.
        return [offsets.BusinessHour()] if days.max() * DAY >= 17 * HOUR else []
    monthly = days.min() >= _SHORTEST_MONTH
    week, weekday = (stamps[0].day - 1) // 7, stamps[0].weekday()
    weekmask = "".join(np.where(np.isin(range(7), stamps.day_of_week), "1", "0"))
    unusual_week = weekmask.count("0") in (1, 2) and weekmask != "1111100"
    table = [
        (monthly, offsets.MonthBegin()),
        (monthly, offsets.MonthEnd()),
        (monthly and week < 4, offsets.DateOffset(months=1)),
        (monthly, offsets.BusinessMonthBegin()),
        (monthly, offsets.BusinessMonthEnd()),
        (True, offsets.Day()),
        (True, offsets.BusinessDay()),
        (monthly, offsets.WeekOfMonth(week=min(week, 3), weekday=weekday)),
        (monthly, offsets.LastWeekOfMonth(weekday=weekday)),
        (days.min() >= _SHORTEST_MONTH / 2, offsets.SemiMonthBegin()),
        (days.min() >= _SHORTEST_MONTH / 2, offsets.SemiMonthEnd()),
        (unusual_week and len(stamps) >= _PROBE, offsets.CDay(weekmask=weekmask)),
    ]
    return [offset for is_possible, offset in table if is_possible]


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    return value.strftime("%H:%M") if isinstance(value, datetime.time) else value
