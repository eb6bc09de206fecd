"""The state of a stream: its settings, and the newest samples and pairs.

A pair is one row [1 | next controls | delay vector | targets]. The delay vector has its
newest sample first, and the states before the controls inside each sample. The next
controls are there only with feedthrough. The targets are y, or else the next sample,
whose controls are not modelled, but tell `ridge` whether they feed the states back.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..arrays import FloatArray, IntArray
from .compiling import jitable
from .lanes import aligned, padded
from .triangular import GROUP, SPARE

AUTO = -1.0
ENDLESS = 2**62
# The newest pairs, on which `ridge` compares models; kept even without a window.
RECENT = 128
# Up to this many coefficients, a new ridge for each sample costs less than its call.
_SMALL = 24
# Rows that are kept to measure forecast errors on: twenty runs of fifty steps, and
# enough for each coefficient that a model of them is within 6% of one of many more.
_ROWS, _ROWS_EACH = 1024, 8

# Entries of `Stream.counts`. The first three count samples, pairs, and the samples
# since the last gap. MATCHES is how much more often than not y was the next state.
# FOLDED pairs are in the summary, those before OLDEST were never in the ring of pairs,
# and ROWS have been written to the ring of rows.
SAMPLES, PAIRS, DEPTH, MATCHES, FOLDED, OLDEST, ROWS = range(7)

# A named tuple as a plain one, which is quicker to hand to compiled code.
Fields = tuple[Any, ...]


class Stream(NamedTuple):
    """Settings, and arrays that are updated in place. `open_stream` makes one."""

    n_states: int
    n_channels: int
    n_delays: int
    n_y: int  # 0 without y
    n_targets: int  # those that are modelled: y, or else the states
    lead: int  # the next controls in a pair: 0 without feedthrough
    first: int  # a pair's first target column
    width: int  # and its length
    window: int  # ENDLESS for none
    block: int  # the longest time for which a factor is kept, in pairs
    period: int  # pairs from one choice of the ridge to the next
    forgetting: float
    alpha: float  # or AUTO
    one: float  # first entry of a pair: 0 without an intercept
    prior_pairs: float  # the total weight of the pairs in `prior`
    columns: IntArray  # where the states, the controls and y are in an incoming row
    counts: IntArray
    scratch: FloatArray  # the delay vector as a pair would hold it, and rows to fold
    pairs: FloatArray  # a ring
    rows: FloatArray  # a ring of incoming rows, with NaN before each segment
    summary: FloatArray  # without a window, the factor of the first pairs
    prior: FloatArray  # rows that every solution fits too; there may be none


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
    feedthrough: bool,
) -> Stream:
    """Return a stream that has seen nothing; ``alpha=None`` is the automatic ridge."""
    n_channels = len(states) + len(controls)
    lead = len(controls) if feedthrough and not n_y else 0
    first = 1 + lead + n_delays * n_channels
    width = first + (n_y or n_channels)
    stride = padded(width)

    # A ridge costs first / 3 pairs' arithmetic, and holds for a quarter of the memory.
    longest = min(first / 2, memory(window, forgetting) / 4)
    period = _level(longest) if alpha is None and first > _SMALL else 1
    block = _level(window) if window else max(period, GROUP)

    columns = [*states, *controls, *range(n_channels, n_channels + n_y)]
    return Stream(
        n_states=len(states),
        n_channels=n_channels,
        n_delays=n_delays,
        n_y=n_y,
        n_targets=n_y or len(states),
        lead=lead,
        first=first,
        width=width,
        window=window or ENDLESS,
        block=block,
        period=period,
        forgetting=forgetting,
        alpha=AUTO if alpha is None else alpha,
        one=float(intercept),
        prior_pairs=0.0,
        columns=np.array(columns, dtype=np.int64),
        counts=np.zeros(ROWS + 1, dtype=np.int64),
        scratch=aligned(1 + GROUP + SPARE, stride),
        pairs=aligned(window or RECENT + block, stride),
        rows=np.full((max(_ROWS, _ROWS_EACH * first), len(columns)), np.nan),
        summary=aligned(width + 1, stride),
        prior=aligned(0, stride),
    )


def blank_stream(stream: Stream) -> Stream:
    """Return a stream with the same settings and prior that has seen nothing."""
    return stream._replace(
        counts=np.zeros_like(stream.counts),
        scratch=aligned(*stream.scratch.shape),
        pairs=aligned(*stream.pairs.shape),
        rows=np.full_like(stream.rows, np.nan),
        summary=aligned(*stream.summary.shape),
    )


def _level(limit: float) -> int:
    """Return the largest power of two up to `limit`, or 1 if that is below a group."""
    return 1 << int(limit).bit_length() - 1 if limit >= GROUP else 1


def copy_stream(stream: Stream) -> Stream:
    """Return a stream that can learn without changing the original."""
    copy = blank_stream(stream)
    for name in "counts", "scratch", "pairs", "rows", "summary":
        getattr(copy, name)[...] = getattr(stream, name)
    return copy


def with_prior(stream: Stream, rows: FloatArray, weight: float) -> Stream:
    """Return a stream whose solutions also fit `rows`, worth `weight` pairs."""
    prior = aligned(-(-len(rows) // GROUP) * GROUP, stream.pairs.shape[1])
    prior[: len(rows), : stream.width] = rows
    return stream._replace(prior=prior, prior_pairs=float(weight))


def delay_vector(stream: Stream) -> FloatArray:
    """Return a view of the newest samples; those beyond `DEPTH` are out of date."""
    vector = stream.scratch[0, 1 + stream.lead : stream.first]
    return vector.reshape(stream.n_delays, -1)


def n_pairs(stream: Stream) -> int:
    """Return the number of pairs in the window."""
    return min(stream.counts.item(PAIRS), stream.window)


@jitable
def total_weight(count: int, forgetting: float) -> float:
    """Return the sum of the weights of the newest `count` pairs."""
    if forgetting == 1:
        return float(count)
    return (1 - forgetting ** float(count)) / (1 - forgetting)


def memory(window: int | None, forgetting: float) -> float:
    """Return the number of pairs that count in the long run."""
    return min(window or ENDLESS, 1 / max(1 - forgetting, 1 / ENDLESS))


def newest_pairs(stream: Stream, most: int = ENDLESS) -> FloatArray:
    """Return the pairs that the ring holds, oldest first."""
    stop = stream.counts.item(PAIRS)
    start = max(stop - min(most, len(stream.pairs)), stream.counts.item(OLDEST))
    return stream.pairs.take(np.arange(start, stop), 0, mode="wrap")[:, : stream.width]


def newest_rows(stream: Stream) -> FloatArray:
    """Return the ring of incoming rows, oldest first, and NaN before there were any."""
    return np.roll(stream.rows, -stream.counts.item(ROWS), axis=0)
