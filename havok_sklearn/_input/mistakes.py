"""Records that are too short, or that look like a mistake."""

import numpy as np

from .._core.warn import warn
from ..exceptions import InputWarning
from .record import Record

_TIME_NAMES = {"t", "time", "times", "timestamp", "seconds", "sec", "datetime"}


def require_length(record: Record, n_rows: int, needed_by: str) -> None:
    """Refuse a record in which no segment has `n_rows` rows."""
    longest = max(map(len, record.segments), default=0)
    if longest >= n_rows:
        return
    need = f"{needed_by} needs at least {n_rows} samples in a row"
    if longest < max(map(len, record.recordings)):
        raise ValueError(
            f"X has too many gaps: {_gap_share(record):.0%} of its rows hold NaN, and "
            f"with any skips of its index it falls into {len(record.segments)} parts. "
            f"The longest has {longest} sample(s), but {need}. Drop empty channels, or "
            "interpolate short gaps."
        )
    wide = record.n_channels >= n_rows
    raise ValueError(
        f"X is too short: it has {longest} sample(s), but {need}."
        + " Rows are time: if yours are channels, pass the transpose." * wide
    )


def check_plausible(record: Record) -> None:
    """Point out the likely mistakes in a whole record that is about to be fitted."""
    n_rows = max(map(len, record.recordings))
    if record.n_channels >= max(50, 5 * n_rows):
        raise ValueError(
            f"X has {n_rows} sample(s) of {record.n_channels} channels, which looks "
            "like channels × time. Rows are time here: pass the transpose, X.T, or "
            "for several recordings a list of 2-D arrays."
        )
    if record.segments and _gap_share(record) > 0.5:
        warn(
            f"X is mostly gaps: {_gap_share(record):.0%} of its rows hold NaN and are "
            "left out. Drop empty channels, or interpolate short gaps.",
            InputWarning,
        )
    if record.segments and record.n_channels > 1:
        _check_no_time_column(record)


def check_starts_after_impact(record: Record) -> None:
    """Warn of a ring-down that was recorded from before its impact."""
    x = max(record.segments, key=len)[: max(2**17 // record.n_channels, 4096)]
    size = np.abs(x - x[0]).max(axis=1)
    peak = size.max()
    onset = int(np.argmax(size > 0.3 * peak))
    still = size[: int(0.85 * onset)].max(initial=0)
    # A lone outlier rises as abruptly, but doesn't last.
    if onset < 16 or still > 0.05 * peak or np.median(size[onset:][:16]) < 2 * still:
        return
    ringing = x[onset:] / peak
    part = len(ringing) // 4
    if (
        part > 4
        and ringing[-part:].std(axis=0).max() < 0.5 * ringing[:part].std(axis=0).max()
    ):
        warn(
            f"X is still for about {onset} rows, and then rings down. The impact is no "
            "free response, and splits the modes: cut off the rows up to it, or pass "
            "its force in controls.",
            InputWarning,
        )


def _gap_share(record: Record) -> float:
    return 1 - sum(map(len, record.segments)) / record.n_rows


def _check_no_time_column(record: Record) -> None:
    """Refuse a rising column named as time; warn of any other even ramp."""
    rows = max(record.segments, key=len)[:10_000]
    if len(rows) < 20:
        return
    steps = np.diff(rows, axis=0)
    for j in np.flatnonzero((steps > 0).all(axis=0)).tolist():
        label = record.names[j] if record.names else j
        step = np.median(steps[:, j])
        mend = (
            f"Column {label!r} of X looks like a time column: it rises by {step:g} a "
            "row. Make it the index with set_index, or drop it and pass dt."
        )
        first_word = str(label).lower().replace("_", " ").replace("[", " ").split()[:1]
        if _TIME_NAMES.intersection(first_word):
            raise ValueError(mend)
        if np.mean(np.abs(steps[:, j] / step - 1) < 0.01) > 0.9:
            warn(mend, InputWarning)
