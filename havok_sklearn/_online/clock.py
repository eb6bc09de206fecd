"""The time base of a stream that arrives in chunks, each with an index of its own."""

import math
from typing import Any, TypedDict

from .._core.extras import import_extra
from .._input import Layout, Record
from .._input.frames import TICKS_PER_SECOND, describe

# A mean of this many steps is sure enough to hold the next chunk's index against.
SETTLED = 200


class Clock(TypedDict):
    """What is known of a stream's time, as plain data."""

    dt: float | None
    n_steps: float  # the steps that dt is the mean of; infinite if it was given
    layout: Layout  # of the last chunk
    n_samples: int  # samples seen at the end of that chunk


def start_clock(dt: float | None, record: Record) -> Clock:
    """Return the clock of a stream before its first chunk, `record`."""
    layout = record.layout | {"index": {}}
    return Clock(dt=dt, n_steps=math.inf if dt else 0, layout=layout, n_samples=0)


def layout_now(clock: Clock, n_samples: int) -> Layout:
    """Return the last chunk's layout, its index moved past the samples since."""
    layout = clock["layout"]
    end = layout["index"]
    if not end or not (n_later := n_samples - clock["n_samples"]):
        return layout
    step = end["step"] or clock["dt"] or 1.0
    last: Any
    if end["kind"] == "period":
        period = import_extra("pandas", "forecast").Period(end["last"], freq=step)
        last = str(period + n_later)
    elif end["kind"] in "mM":
        last = end["last"] + round(n_later * step * TICKS_PER_SECOND[end["unit"]])
    else:
        last = end["last"] + n_later * step
    return layout | {"index": end | {"last": last}}


def tick(
    clock: Clock, record: Record, n_samples: int, *, running: bool
) -> tuple[Clock, bool]:
    """Return the clock after `record`, and whether that follows without a gap.

    The stream has seen `n_samples` before, and is `running` unless the last was a gap.
    """
    dt, n_steps = clock["dt"], clock["n_steps"]
    pause = _pause(layout_now(clock, n_samples), record) if running else None
    if pause is not None and pause <= 0 and n_samples == clock["n_samples"]:
        raise ValueError(
            f"The time index of X goes back by {-pause:g} s, or repeats, at its first "
            "row: partial_fit continues the stream. To start a new recording, pass a "
            "row of NaN to update first."
        )
    joined = pause is None or abs(pause) < 1.9 * (dt or record.dt or abs(pause))
    measured = [(record.dt, record.n_rows - len(record.recordings))]
    if joined and n_samples == clock["n_samples"]:
        measured.append((pause, 1))
    for step, count in measured:
        if step and count and math.isfinite(n_steps):
            # Later steps weigh more, because a logger's first stamps are often late.
            share = 1 - (n_steps / (n_steps + count)) ** 3
            dt, n_steps = (
                step if dt is None else dt + share * (step - dt),
                n_steps + count,
            )
    layout, n_samples = record.layout, n_samples + record.n_rows
    return Clock(dt=dt, n_steps=n_steps, layout=layout, n_samples=n_samples), joined


def _pause(layout: Layout, record: Record) -> float | None:
    """Return the seconds from the end of `layout` to the start of `record`."""
    before, kind = layout["index"], record.layout["index"].get("kind")
    if kind not in ("f", "m", "M") or before.get("kind") != kind:
        return None
    after = describe(record.sources[0].iloc[:1], False, None)["index"]
    if after.get("kind") != kind:
        return None
    if kind == "f":
        return float(after["last"] - before["last"])
    start, end = (
        e["last"] * 10**9 // TICKS_PER_SECOND[e["unit"]] for e in (after, before)
    )
    return float((start - end) / 1e9)
