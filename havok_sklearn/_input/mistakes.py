"""Records that are too short, or that look like a mistake."""

import re
import reprlib

import numpy as np

from .._core.warn import warn
from .._numerics.arrays import FloatArray
from .._numerics.autoregression import LAGS, Autoregression
from ..exceptions import InputWarning
from .record import Record

# "t", "t [s]", "t_ms" and "Time (s)", but not the temperatures "T" and "T_motor".
_TIME_NAME = re.compile(
    r"\s*(t\s*$|(?i:t[\W_]+[mµun]?s(ec)?\b"
    r"|(time(s|stamp)?|datetime|elapsed|sec(onds)?)(?![a-z])))"
)
# Fewer rows hold no more than one oscillation with its noise: they are no record.
FEWEST_ROWS = 8
# So many rows or channels show what a long or wide record is like.
PROBED = 256
# Noise rises this many times in a row once in 20! tries.
_FEWEST_TICKS = 20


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
            f"The longest has {longest} sample(s), but {need}. {_mend_gaps(record)}"
        )
    if len(record.recordings) > len(record.given):
        raise ValueError(
            f"X is a panel of {len(record.recordings)} recordings, which the outer "
            f"levels of its index name. The longest has {longest} sample(s), but "
            f"{need}. If its rows are one recording, use reset_index(drop=True)."
        )
    wide = record.n_channels >= n_rows
    raise ValueError(
        f"X is too short: it has {longest} sample(s), but {need}."
        + " Rows are time: if yours are channels, pass the transpose." * wide
    )


def check_plausible(record: Record) -> None:
    """Point out the likely mistakes in a whole record that is about to be fitted."""
    _check_not_transposed(record)
    if record.segments and _gap_share(record) > 0.5:
        warn(
            f"X is mostly gaps: {_gap_share(record):.0%} of its rows hold NaN and are "
            f"left out. {_mend_gaps(record)}",
            InputWarning,
        )
    if record.segments and record.n_channels > 1:
        _check_no_time_column(record)


def check_not_resampled(record: Record, target: Record) -> None:
    """Refuse rows that were drawn with replacement, as bagging and boosting draw them.

    Such rows repeat with their y, but not with the row after them, and neighbours are
    no more alike than any two rows.
    """
    X, y = (each.recordings[0][: 2**12, :4] for each in (record, target))
    n_rows = min(len(X), len(y))
    near, far = (np.abs(X - np.roll(X, k, axis=0)).sum() for k in (1, n_rows // 2))
    if not abs(near - far) < far / 4:
        return
    tables = X, np.hstack([X[:n_rows], y[:n_rows]]), np.hstack([X[1:], X[:-1]])
    alone, with_y, with_next = (len(t) - len(np.unique(t, axis=0)) for t in tables)
    if with_y == alone > max(_FEWEST_TICKS, 4 * with_next):
        raise ValueError(
            f"{alone} rows of X repeat at random, as when BaggingRegressor or "
            "AdaBoostRegressor draws them, so they have lost their order in time. Put "
            "the ensemble after a HankelEmbedder in a ForecastPipeline, where it draws "
            "whole windows."
        )


def check_starts_after_impact(record: Record) -> None:
    """Warn of a ring-down that was recorded from before its impact."""
    # An impact shows in any few hundred channels of a field.
    x = max(record.segments, key=len)[:, :: record.n_channels // PROBED + 1]
    x = x[: max(2**17 // x.shape[1], 4096)]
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


def _mend_gaps(record: Record) -> str:
    """Name the columns that are to blame for the gaps, if some are."""
    missing = np.isnan(record.stacked()).mean(axis=0)
    blamed = np.flatnonzero(missing > max(0.5, np.min(missing))).tolist()
    if not blamed:
        return "Interpolate short gaps, or drop the index if its skips are no gaps."
    named = reprlib.repr(record.labels(blamed) or blamed)[1:-1]
    if np.all(missing[blamed] == 1):
        return f"Drop the empty column(s) {named}: X.dropna(axis=1, how='all')."
    return (
        f"The column(s) {named} are mostly NaN: interpolate them if they were sampled "
        "more slowly, or leave them out."
    )


def _check_not_transposed(record: Record) -> None:
    """Tell a few sensors laid along the rows from a field that has many channels."""
    n_rows = max(map(len, record.recordings))
    if record.n_channels < max(50, 5 * n_rows):
        return
    message = (
        f"X has {n_rows} sample(s) of {record.n_channels} channels, which looks like "
        "channels × time. Rows are time here: pass the transpose, X.T, or for several "
        "recordings a list of 2-D arrays."
    )
    if n_rows < FEWEST_ROWS and not record.several:
        raise ValueError(message)
    x = max(record.segments, key=len, default=np.empty((0, 0)))
    if len(x) >= 2 * FEWEST_ROWS:
        # A field is smooth both ways, so only rows that follow no law give it away.
        down = _unpredictable_share(x[:PROBED, :: max(record.n_channels // 64, 1)])
        if down >= 0.25 and _unpredictable_share(x[:16, :1024].T) <= down / 2:
            warn(message, InputWarning)
    elif len(x) and record.n_rows < 2 * FEWEST_ROWS:
        warn(message, InputWarning)


def _unpredictable_share(x: FloatArray) -> float:
    """Return the share of variance that one autoregression down all columns leaves."""
    x = x - x.mean(axis=0)
    x /= np.abs(x).max() or 1.0
    noise = Autoregression(
        list(x.T[..., np.newaxis]), [0], lags=min(len(x) // 3, LAGS)
    ).noise
    return float(noise[0] / (x.std() or 1.0)) ** 2


def _check_no_time_column(record: Record) -> None:
    """Warn of a column that rises like a clock, or that rises and is named as one."""
    rows = max(record.segments, key=len)[:10_000]
    if len(rows) < _FEWEST_TICKS:
        return
    # A few rows spread over the record rule out nearly every channel.
    probe = rows[:: len(rows) // _FEWEST_TICKS]
    rising = np.flatnonzero((probe[1:] > probe[:-1]).all(axis=0))
    # Many channels of a slow field rise, and a clock stands at either end of a table.
    for j in (rising if len(rising) <= 16 else rising[[0, -1]]).tolist():
        label = record.names[j] if record.names else j
        if _TIME_NAME.match(str(label)) or _ticks_evenly(rows[:, j]):
            step = (rows[-1, j] - rows[0, j]) / (len(rows) - 1)
            warn(
                f"Column {label!r} of X looks like a time column: it rises by {step:g} "
                "a row. Make it the index with set_index, or drop it and pass dt.",
                InputWarning,
            )


def _ticks_evenly(column: FloatArray) -> bool:
    """Tell whether nearly all steps are equal, or their jitter never adds up."""
    steps = np.diff(column)
    usual = np.median(steps)
    even = bool(np.mean(np.abs(steps - usual) < 0.01 * usual) > 0.9)
    off_line = column - np.linspace(column[0], column[-1], len(column))
    # A smooth curve also stays near its chord if it is short, but has no jitter.
    return even or np.ptp(off_line) < min(4 * steps.mean(), 8 * np.diff(steps).std())
