"""The time base of a stream that arrives in chunks, each with an index of its own."""

import math
from typing import Any, NotRequired, TypedDict

from .._core.warn import warn
from .._input import Layout, Record
from .._input.stamps import current, moved
from .._input.timebase import FEW_STAMPS
from .._input.timeline import pause_before
from ..exceptions import InputWarning

# A mean of this many steps is sure enough to hold the next chunk's index against.
SETTLED = 200


class Clock(TypedDict):
    """What is known of a stream's time, as plain data."""

    dt: float | None
    n_steps: float  # the steps that dt is the mean of; infinite if it was given
    layout: Layout  # of the last chunk
    n_samples: int  # samples seen at the end of that chunk
    restarted: NotRequired[bool]  # whether its row numbers have ever gone back


def layout_now(clock: Clock, n_samples: int) -> Layout:
    """Return the last chunk's layout, its index moved past the samples since."""
    layout, n_later = clock["layout"], n_samples - clock["n_samples"]
    if not (layout["index"] and n_later):
        return layout
    return layout | {
        "index": moved(current(layout["index"]), n_later, clock["dt"] or 1.0)
    }


def tick(
    clock: Clock, record: Record, n_samples: int, *, running: bool
) -> tuple[Clock, bool]:
    """Return the clock after `record`, and whether that follows without a gap.

    The stream has seen `n_samples` before, and is `running` unless the last was a gap.
    """
    before: Any = layout_now(clock, n_samples)["index"] if running else None
    pause, gap = pause_before(
        record.timelines[0], before and current(before), _firm_dt(clock)
    )
    after = clock | {"layout": record.layout, "n_samples": n_samples + record.n_rows}
    # Samples without stamps leave the last stamp a guess, and no ground to refuse.
    stamped = n_samples == clock["n_samples"]
    if pause <= 0 and before["kind"] == "i":
        if not clock.get("restarted"):
            warn(
                f"The index of X restarts: it goes back by {abs(pause):g}, or repeats, "
                "at its first row. The rows are joined to the stream all the same; if "
                "that is right, pass arrays or an index that counts on. To start a new "
                "recording, pass a row of NaN to update first.",
                InputWarning,
            )
        after["restarted"], gap = True, False
    elif pause <= 0 and stamped:
        unit = "period(s)" if before["kind"] == "p" else "s"
        raise ValueError(
            f"The time index of X goes back by {abs(pause):g} {unit}, or repeats, at "
            "its first row: partial_fit continues the stream. To start a new "
            "recording, pass a row of NaN to update first."
        )
    is_step = pause > 0 and stamped and not gap and before["kind"] not in "ip"
    return _measured(after, record, pause if is_step else None), not gap


def after_sample(before: Clock, after: Clock) -> Clock:
    """Return the clock after `update`, whose sample changes no more than the time."""
    old, new = before["layout"]["index"] or {}, after["layout"]["index"] or {}
    # A sample's name may be a mere label, or of another kind than the stream's index.
    if "recent" not in new or (old and old["kind"] != new["kind"]):
        return before
    # The label of one row has lost what only its index knew.
    new = new | {key: old[key] for key in ("name", "dtype") if key in old}
    if "panel" in old and len(old["panel"]) == len(new.get("panel", ())):
        levels = zip(old["panel"], new["panel"], strict=True)
        new["panel"] = [(name, key) for (name, _), (_, key) in levels]
    return after | {"layout": before["layout"] | {"index": new}}


def _firm_dt(clock: Clock) -> float | None:
    """Return dt once a hole or a late stamp among the first can't have skewed it."""
    return clock["dt"] if clock["n_steps"] >= FEW_STAMPS else None


def _measured(clock: Clock, record: Record, pause: float | None) -> Clock:
    """Take the steps of a record, and a `pause` before it, into the dt of `clock`."""
    end = record.layout["index"]
    # A step of the calendar is known, not measured.
    counted = end and ("calendar" in end or end["kind"] == "p")
    exact = record.timelines[-1].dt if counted else None
    for step, count in (record.dt, record.n_rows - len(record.recordings)), (pause, 1):
        dt, n_steps = clock["dt"] or step, clock["n_steps"]
        if step and dt and count and math.isfinite(n_steps):
            # Later steps weigh more, because a logger's first stamps are often late.
            share = 1 - (n_steps / (n_steps + count)) ** 3
            clock |= {
                "dt": exact or dt + share * (step - dt),
                "n_steps": n_steps + count,
            }
    # The whole stream knows its step better than a few rows do.
    short = record.n_rows < FEW_STAMPS and not exact and _firm_dt(clock)
    if end and end["kind"] in "fmM" and short:
        clock["layout"] = record.layout | {"index": end | {"step": clock["dt"]}}
    return clock
