"""Spikes and jumps, told from real shocks by their pattern in an autoregression.

A shock that the system answers to leaves one large innovation. A faulty sample leaves
the whole prediction filter, and correcting it removes all that (Fox 1972). Where two
recordings are joined, each side predicts itself up to the very last row, and fails on
the first row of the other.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .arrays import FloatArray
from .autoregression import LAGS, Autoregression

# A spike is at most this many rows wide. A record with more faults in a segment is
# spiky or stepped by nature.
_WIDEST = 4
_MOST = 20
# A jump is this many deviations of the innovation, which chance reaches once in 1e9.
_RARE = 6
# As shares of a channel's range: a gap too small to matter, and one that a change of
# velocity between two rows seldom explains.
_SMALL, _LARGE = 0.01, 0.1
# The growth of the steps that shows added energy.
_LOUDER = 1.2
# NumPy applies a filter of up to this many lags several times faster than a longer one.
_JUMP_LAGS = 10
# The rows on each side of a burst that it takes to judge it.
_MARGIN = 3 * _JUMP_LAGS
# A rough fit to this many windows shows the bursts.
_SCREENED_ROWS = 256
_BLOCK = 2**16


def find_spikes(x: FloatArray) -> list[int]:
    """Return the rows of one channel's spikes."""
    if len(x) < 8 * LAGS or not np.ptp(x):
        return []
    # The first rows have no past, so they are predicted from their future. The very
    # first can't be told from a mode that dies at once.
    head = x[:_BLOCK][::-1]
    early = [len(head) - 1 - row for row in _spikes(head, 1, len(head) - LAGS - 2)]
    return [row for row in early if row >= _WIDEST] + _spikes(x, _WIDEST, LAGS + 1)


def _spikes(x: FloatArray, widest: int, first: int) -> list[int]:
    """Return the spikes from row `first` on."""
    rows = x[:, np.newaxis] / np.ptp(x)
    model = Autoregression([rows], [0])
    residual = model.residual(rows, 0)
    # Ten deviations of Gaussian noise, and enough to matter beside the signal.
    limit = max(10 * _deviation(residual), 0.2 * rows.std())
    large = np.flatnonzero(np.abs(residual) > limit)
    onsets = large[np.diff(large, prepend=-2 * LAGS) > LAGS]
    found: list[int] = []
    for onset in onsets[onsets + LAGS >= first] if len(onsets) <= _MOST else []:
        width = _spike_width(residual, onset, model.taps(0), widest, limit)
        found += range(onset + LAGS, min(onset + LAGS + width, len(x)))
    return found


def _spike_width(
    residual: FloatArray, onset: int, taps: FloatArray, widest: int, limit: float
) -> int:
    """Return how many samples have to be corrected to remove a burst; 0 if none do."""
    near = np.arange(max(onset - LAGS, 0), min(onset + 2 * LAGS, len(residual)))
    burst = residual[near]
    for width in range(1, widest + 1):
        places = np.arange(onset, onset + width) + LAGS - near[:, np.newaxis]
        pattern = np.interp(places, np.arange(LAGS + 1), taps, left=0, right=0)
        left = burst - pattern @ np.linalg.lstsq(pattern, burst, rcond=None)[0]
        peak = max(limit, 0.1 * np.abs(burst).max())
        if left @ left < 0.1 * burst @ burst and np.abs(left).max() < peak:
            return width
    return 0


def _deviation(residual: FloatArray) -> float:
    """Return the standard deviation, from sizes that a few faults don't reach.

    The upper decile counts too, or the peaks of a spiky record would pass for faults.
    """
    sizes = np.abs(residual[:: len(residual) // 1000 + 1])
    return 1.5 * float(np.max(np.quantile(sizes, [0.5, 0.9]) / [1, 2]))


def find_jumps(
    segments: Sequence[FloatArray], states: list[int], controls: list[int]
) -> list[list[int]]:
    """Return for each segment the rows at which another recording seems to start."""
    # A join moves every channel, so a few of a wide record show it.
    columns = states[:: -(-len(states) // 4)]
    if not any(_is_rough(x[:, j]) for x in segments for j in columns):
        return [[] for _ in segments]
    n_rows = _SCREENED_ROWS * (1 + len(controls))
    model = Autoregression(segments, columns, controls, _JUMP_LAGS, n_rows=n_rows)
    bursts = [_bursts(model, x) if len(x) >= 2 * _MARGIN else {} for x in segments]
    if not any(bursts):
        return [[] for _ in segments]
    # The bursts have bent that fit, so a second one leaves them out.
    calm = [
        piece[_MARGIN * (k > 0) :]
        for x, rows in zip(segments, bursts, strict=True)
        for k, piece in enumerate(
            np.split(x, [row - _JUMP_LAGS for row in sorted(rows)])
        )
    ]
    model = Autoregression(calm, columns, controls, _JUMP_LAGS)
    return [_joins(model, *pair) for pair in zip(segments, bursts, strict=True)]


def _is_rough(x: FloatArray) -> bool:
    """Tell whether a channel's third differences are large enough to hide a jump."""
    starts = range(0, len(x) - 2 * _MARGIN + 1, _BLOCK // 4)
    blocks = (x[start : start + _BLOCK // 4 + 2 * _MARGIN] for start in starts)
    return any(np.abs(np.diff(b, 3)).max() > _SMALL * np.ptp(b) for b in blocks)


def _bursts(model: Autoregression, x: FloatArray) -> dict[int, bool]:
    """Return rows near the few bursts of innovations that stand out, the largest first.

    Each comes with whether it is twice as large as all that follow.
    """
    peaks = np.zeros(len(x) // _JUMP_LAGS + 1)
    starts = range(0, len(x) - model.lags, _BLOCK)
    for start, place in product(starts, range(len(model.columns))):
        block = x[start : start + _BLOCK + model.lags]
        sizes = np.abs(model.residual(block, place))
        width = np.ptp(block[:, model.columns[place]]) or np.inf
        limit = max(_RARE * _deviation(sizes), _SMALL * width)
        rows = np.flatnonzero(sizes > limit / 2)
        np.maximum.at(peaks, (start + rows) // _JUMP_LAGS, sizes[rows] / limit)
    found: dict[int, bool] = {}
    while (height := peaks.max()) > 1 and len(found) < min(_MOST, len(peaks) // 4):
        place = int(np.argmax(peaks))
        peaks[max(place - 1, 0) : place + 2] = 0
        found[_JUMP_LAGS * (place + 1)] = peaks.max() < height / 2
    while found and not next(reversed(found.values())):
        found.popitem()
    return found


def _joins(model: Autoregression, x: FloatArray, bursts: dict[int, bool]) -> list[int]:
    """Return the first row after each of the bursts that is a join.

    By chance a join can look like an impact, and a record's own burst like a join. So
    the largest bursts count only if at least half of them are joins beyond doubt.
    """
    edges = [0, *sorted(bursts), len(x)]
    starts: list[int] = []
    count = lead = 0
    for row, stands_out in bursts.items():
        before, _, after = edges[edges.index(row) - 1 :][:3]
        sure = False
        if min(row - before, after - row) >= _MARGIN and model.lags == _JUMP_LAGS:
            first = max(before, row - _BLOCK)
            start, sure = _judge(
                model, x[first : min(after, row + _BLOCK)], row - first
            )
            starts += [first + start] if start else []
        lead += 1 if sure else -1
        count = len(starts) if stands_out and lead >= 0 else count
    return sorted(starts[:count])


def _judge(model: Autoregression, x: FloatArray, row: int) -> tuple[int, bool]:
    """Return the row of a possible join near `row`, or 0, and whether it is sure."""
    start, gaps, quiet = _sharpest(model, x, row)
    # The sides end before any other burst.
    left, right = x[_JUMP_LAGS:start], x[start:-_JUMP_LAGS]
    motion = np.maximum(_off_line(left), _off_line(right))
    left, right = left[-3 * _MARGIN :], right[: 3 * _MARGIN]
    size = np.ptp(np.vstack([left, right]), axis=0)
    # A control that rests on both sides, and moves only here, is the cause.
    steps = np.abs(np.diff(x[start - _JUMP_LAGS : start + 2], axis=0)).max(axis=0)
    pushed = ((motion < _LARGE * size) & (steps > size / 2))[model.controls].any()
    # A square wave or a sawtooth has no motion to break.
    moving = motion[model.columns] > 2 * model.noise
    low, high = np.sort(np.abs(gaps), axis=0)
    broken = moving & (high > 3 * quiet)
    if pushed or 2 * broken.sum() < max(moving.sum(), 1):
        return 0, False
    # An impact changes the velocity and adds energy, but the two motions meet.
    size, clear = size[model.columns], moving & (low > 2 * quiet)
    apart = clear & (np.sign(gaps[0]) == np.sign(gaps[1])) & (low > _SMALL * size)
    column = model.columns[np.argmax(broken * high / quiet)]
    before, after = (np.abs(np.diff(side[:, column])).mean() for side in (left, right))
    louder = after > _LOUDER * before
    large = broken & (high > _LARGE * size)
    sure = 2 * apart.sum() > moving.sum() or (not louder and any(large & clear))
    return start if sure or (louder and any(large)) else 0, sure


def _sharpest(
    model: Autoregression, x: FloatArray, row: int
) -> tuple[int, FloatArray, FloatArray]:
    """Return the row near `row` at which the record breaks most sharply, and how.

    The gaps are by how much each side misses the other's nearest sample, for each
    column. They come with the size of the innovations within the two sides.
    """
    lags, reach = model.lags, model.lags // 2
    near = x[row - _MARGIN : row + _MARGIN]
    places = range(len(model.columns))
    ahead = np.array([model.residual(near, k) for k in places])
    behind = np.array([-model.residual(near, k, backward=True) for k in places])
    # For each row that could be the first after a join: its miss, and those before it.
    n = len(near) - 2 * (lags + reach) + 1
    ahead, behind = sliding_window_view(np.array([ahead, behind]), reach + 1, axis=2)
    misses = np.array([ahead[:, :n, ::-1], behind[:, -n:]])
    quiet = np.abs(misses[..., 1:]).max(axis=(0, 3))
    quiet = np.maximum(quiet, 2 * model.noise[:, np.newaxis] + 1e-300)
    j = int(np.argmax(np.sum(np.abs(misses[..., 0]) / quiet, axis=(0, 1))))
    return row - _MARGIN + lags + reach + j, misses[:, :, j, 0], quiet[:, j]


def _off_line(x: FloatArray) -> FloatArray:
    """Return the mean distance of each column from its straight line."""
    line = np.linalg.qr(np.vander(np.arange(len(x)), 2))[0]
    return np.abs(x - line @ (line.T @ x)).mean(axis=0)
