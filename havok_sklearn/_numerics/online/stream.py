"""The state of a stream, and the O(d²) step that takes one sample in.

A pair is one row [1 | delay vector, newest sample first | targets], with the states
before the controls inside each sample. The targets are y, or else the next sample.
Its controls are not modelled, but tell `ridge` whether they feed the states back.

Pairs are summarised twice:

* **Triangular factors**, one for each leaf of consecutive pairs. Nothing is ever
  taken out of a factor: `window` merges the leaves that lie inside the window. So the
  answer is exact for ever, and a pair that has left the window leaves no trace.
* **Gram matrices** of the window, which give a well-conditioned answer faster. Pairs
  are subtracted from them, so each lives for two windows only, and carries a bound on
  its rounding errors. There are two, a window apart, so none is ever rebuilt.

Both hold pairs relative to an origin, a recent pair, so that offsets cost no digits.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..arrays import FloatArray, IntArray
from .compiling import entry, kernel
from .lanes import LANES, aligned, axpy, load, padded, store, times
from .triangular import GROUP, TINY, clear, fold

AUTO = -1.0
ENDLESS = 2**62
# Pairs that are kept even without a window, for the recent error.
RECENT = 64

# Entries of `Stream.counts`: samples, pairs, samples since the last gap, and how much
# more often than not y was the next state.
SAMPLES, PAIRS, DEPTH, ECHOES = range(4)

# A `Stream` as a plain tuple, which is quicker to hand to compiled code.
Fields = tuple[Any, ...]


class Stream(NamedTuple):
    """Settings, and arrays that are updated in place. `open_stream` makes one."""

    n_states: int
    n_channels: int
    n_delays: int
    n_y: int  # 0 without y
    first: int  # a pair's first target column
    window: int  # ENDLESS for none
    leaf: int  # pairs in one leaf
    forgetting: float
    alpha: float  # or AUTO
    one: float  # first entry of a pair: 0 without an intercept
    columns: IntArray  # where the states, the controls and y are in an incoming row
    counts: IntArray
    scratch: FloatArray  # GROUP rows, and then the delay vector as a pair would hold it
    pairs: FloatArray  # a ring
    factors: FloatArray  # a ring; the last row of each is its origin
    grams: FloatArray  # the last two rows of each: all squares ever added, origin


def open_stream(
    states: Sequence[int],
    controls: Sequence[int],
    n_y: int,
    *,
    n_delays: int,
    window: int | None,
    forgetting: float,
    alpha: float | None,
    intercept: bool,
) -> Fields:
    """Return a stream that has seen nothing; ``alpha=None`` is the automatic ridge."""
    n_channels = len(states) + len(controls)
    first = 1 + n_delays * n_channels
    width = first + (n_y or n_channels)
    stride = padded(width)
    # This size balances the leaves to merge against the loose pairs before them.
    leaf = GROUP * math.ceil(math.sqrt(window * width) / 5) if window else ENDLESS
    columns = [*states, *controls, *range(n_channels, n_channels + n_y)]
    stream = Stream(
        n_states=len(states),
        n_channels=n_channels,
        n_delays=n_delays,
        n_y=n_y,
        first=first,
        window=window or ENDLESS,
        leaf=leaf,
        forgetting=forgetting,
        alpha=AUTO if alpha is None else alpha,
        one=float(intercept),
        columns=np.array(columns, dtype=np.int64),
        counts=np.zeros(4, dtype=np.int64),
        scratch=aligned(GROUP + 1, stride),
        pairs=aligned(max((window or 0) + 1, RECENT), stride),
        factors=aligned(window // leaf + 1 if window else 1, width + 1, stride),
        grams=aligned(2 if window else 0, width + 2, stride),
    )
    return tuple(stream)


def copy_stream(fields: Fields) -> Fields:
    """Return a stream with writable arrays of its own."""
    return tuple(_copy(f) if isinstance(f, np.ndarray) else f for f in fields)


def _copy(array: Any) -> Any:
    if array.dtype.kind != "f":
        return np.array(array, dtype=np.int64)
    copy = aligned(*array.shape)
    copy[...] = array
    return copy


def history(stream: Stream) -> FloatArray:
    """Return the samples of the delay vector since the last gap, the newest first."""
    samples = stream.scratch[GROUP, 1 : stream.first].reshape(stream.n_delays, -1)
    return samples[: stream.counts.item(DEPTH)]


@entry
def learn(fields: Fields, rows: FloatArray) -> bool:
    """Learn rows up to the first infinite one, and tell whether there was none."""
    stream = Stream(*fields)
    for t in range(len(rows)):
        first_nan = rows.shape[1]
        for j in range(rows.shape[1]):
            if math.isinf(rows[t, j]):
                return False
            if math.isnan(rows[t, j]):
                first_nan = min(first_nan, j)
        stream.counts[SAMPLES] += 1
        if first_nan < stream.n_channels:
            stream.counts[DEPTH] = 0
        elif _shift(stream, rows[t], first_nan == rows.shape[1]):
            _update_grams(stream)
            _update_leaf(stream)
            stream.counts[PAIRS] += 1
    return True


@kernel
def _shift(stream: Stream, row: FloatArray, complete: bool) -> bool:
    """Move `row` into the delay vector, and tell whether it has made a pair."""
    vector, counts, columns = stream.scratch[GROUP], stream.counts, stream.columns
    first, n = stream.first, stream.n_channels
    if stream.n_y == stream.n_states and counts[DEPTH] >= stream.n_delays:
        echo = True
        for j in range(stream.n_y):
            y = vector[first + j]
            echo &= abs(row[columns[j]] - y) <= 1e-6 * abs(y)
        counts[ECHOES] += 1 if echo else -1
    counts[DEPTH] += 1
    # Without y, the sample is a target first, and only then part of the delay vector.
    paired = complete and counts[DEPTH] >= stream.n_delays + (stream.n_y == 0)
    slot = counts[PAIRS] % len(stream.pairs)
    vector[0] = stream.one
    for j in range(stream.n_y or n):
        vector[first + j] = row[columns[j + n * (stream.n_y > 0)]]
    if paired and not stream.n_y:
        _keep(stream.pairs, slot, stream.scratch)
    for j in range(first - 1, 0, -1):
        vector[j] = vector[j - n] if j > n else row[columns[j - 1]]
    if paired and stream.n_y:
        _keep(stream.pairs, slot, stream.scratch)
    return paired


@kernel
def _keep(pairs: FloatArray, slot: int, scratch: FloatArray) -> None:
    for k in range(0, pairs.shape[1], LANES):
        store(pairs, slot, k, load(scratch, GROUP, k))


@kernel
def _update_grams(stream: Stream) -> None:
    """Add the new pair. A Gram matrix fills for a window, slides for one, restarts."""
    pairs, rows, number = stream.pairs, stream.scratch, stream.counts[PAIRS]
    window, forgetting, slot = stream.window, stream.forgetting, number % len(pairs)
    for which in range(len(stream.grams)):
        gram = stream.grams[which]
        width, age = (
            len(gram) - 2,
            min((number + which * window) % (2 * window), number),
        )
        if age == 0:
            clear(gram)
            set_origin(gram, pairs, slot)
        weight = forgetting ** (window / 2) if age >= window else 0.0
        centre(rows, 1.0, pairs, slot, gram)
        centre(rows[1:], weight, pairs, (number - min(age, window)) % len(pairs), gram)
        for k in range(0, width, LANES):
            new, old = load(rows, 0, k), times(-1.0, load(rows, 1, k))
            for i in range(min(k + LANES, width)):
                kept = times(forgetting, load(gram, i, k))
                store(gram, i, k, axpy(rows[0, i], new, axpy(rows[1, i], old, kept)))
        for i in range(width):
            # TINY tells a square that underflows from a column that stands still.
            square = rows[0, i] * rows[0, i] + (TINY if rows[0, i] else 0.0)
            gram[width, i] = forgetting * gram[width, i] + square


@kernel
def _update_leaf(stream: Stream) -> None:
    """If the new pair completes a group, fold that into the newest leaf."""
    pairs, number = stream.pairs, stream.counts[PAIRS]
    if (number + 1) % GROUP:
        return
    factor = stream.factors[number // stream.leaf % len(stream.factors)]
    if number % stream.leaf < GROUP:
        clear(factor)
    elif stream.forgetting < 1:
        _fade(factor, stream.forgetting ** (GROUP / 2))
    # Of a factor, only the first row, the means, depends on the origin.
    slot = number % len(pairs)
    for j in range(1, pairs.shape[1]):
        factor[0, j] += factor[0, 0] * (factor[-1, j] - pairs[slot, j])
    set_origin(factor, pairs, slot)
    count, rows = number + 1, stream.scratch
    fold_pairs(factor, pairs, count - GROUP, count, count, stream.forgetting, rows)


@kernel
def _fade(factor: FloatArray, weight: float) -> None:
    """Scale a factor, but not its origin."""
    for i in range(len(factor) - 1):
        for k in range(i & -LANES, len(factor) - 1):
            faded = weight * factor[i, k]
            factor[i, k] = faded if abs(faded) > TINY else 0.0


@kernel
def set_origin(summary: FloatArray, pairs: FloatArray, slot: int) -> None:
    """Make a pair the origin, which is zero where there is no intercept."""
    for k in range(0, pairs.shape[1], LANES):
        store(summary, len(summary) - 1, k, times(pairs[slot, 0], load(pairs, slot, k)))
    summary[-1, 0] = 0.0


@kernel
def centre(
    out: FloatArray, weight: float, pairs: FloatArray, slot: int, summary: FloatArray
) -> None:
    """Set ``out[0]`` to a weighted pair, relative to the origin of `summary`."""
    for k in range(0, out.shape[1], LANES):
        pair = axpy(-1.0, load(summary, len(summary) - 1, k), load(pairs, slot, k))
        store(out, 0, k, times(weight, pair))


@kernel
def fold_pairs(
    factor: FloatArray,
    pairs: FloatArray,
    start: int,
    stop: int,
    count: int,
    forgetting: float,
    rows: FloatArray,
) -> None:
    """Fold the pairs `start` to `stop` in, with their weights after `count` pairs."""
    for top in range(start, stop, GROUP):
        for number in range(top, top + GROUP):
            weight = forgetting ** ((count - 1 - number) / 2) if number < stop else 0.0
            centre(rows[number - top :], weight, pairs, number % len(pairs), factor)
        fold(factor[:-1], rows)
