"""The Hankel matrix of several segments, as an operator that works in blocks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, reduce
from itertools import chain, islice

import numpy as np
from numba import config

from ..arrays import FloatArray, IntArray, limits_of, locate, spread_evenly
from ..linalg import power_of_two
from ..memo import remembered
from .products import (
    FEW_CHANNELS,
    WindowFilter,
    transposed_product,
    window_span,
    windows,
)

MAX_WIDTH = 2**15
# A field of many channels may have this many delays, and this many values in all.
_FIELD_DELAYS = 256
_FIELD_WIDTH = 2**24


def block_rows(n_delays: int, lag: int) -> int:
    """Return the rows in a block: few enough for the cache, enough to fill an FFT."""
    return min(max(4096 * min(lag, 16), 12 * n_delays * lag), 2**18)


def check_width(n_delays: int, n_channels: int, limit: int | None = None) -> None:
    """Refuse a delay vector of more than `limit` values, or than any fit can take."""
    mend = (
        "Cover the same time with fewer delays and a larger lag."
        if limit is None
        else "Use fewer delays, or reduce the channels with SVDProjector first."
    )
    limit = limit or max(MAX_WIDTH, min(_FIELD_DELAYS * n_channels, _FIELD_WIDTH))
    if n_delays * n_channels > limit:
        raise ValueError(
            f"n_delays={n_delays} × {n_channels} channel(s) makes delay vectors of "
            f"{n_delays * n_channels} values, past the limit of {limit}. {mend}"
        )


class Hankel:
    """All complete windows of some segments, one a row.

    The rows are those of ``(x - offset) / scale``, less their `mean`. Taking the
    offset off first keeps the digits that a large one would cost, and the scale keeps
    squares within the range of floats. Without `center`, offset and mean are zero.
    The scales are in the proportion of the channels' `noise` where that is given. Else
    one serves all channels, unless `by_channel`.
    """

    def __init__(
        self,
        segments: Sequence[FloatArray],
        n_delays: int,
        lag: int = 1,
        *,
        center: bool = True,
        by_channel: bool = False,
        noise: FloatArray | None = None,
    ) -> None:
        self.n_delays, self.lag, self.center = n_delays, lag, center
        self.span = window_span(n_delays, lag)
        self.segments = [x for x in segments if len(x) >= self.span]
        self.counts = np.array([len(x) - self.span + 1 for x in self.segments])
        self.n_rows = int(self.counts.sum())
        self.n_channels = self.segments[0].shape[1]
        self.width = n_delays * self.n_channels
        # Whether HHᵀ takes less memory than the correlations of the channels would.
        self.is_wide = (
            self.n_channels > FEW_CHANNELS
            and self.n_rows**2 < 2 * self.width * self.n_channels
        )

        self.low, self.high = limits_of(self.segments)
        self.offset = np.zeros(self.n_channels)
        if center:
            total = sum(np.einsum("tc->c", x) for x in self.segments)
            average = total / sum(map(len, self.segments))
            self.offset = np.clip(average, self.low, self.high)
        peak = np.maximum(self.high - self.offset, self.offset - self.low)
        own = np.where(peak > 0, peak, 1.0)
        self.scale = own if by_channel else np.full_like(own, power_of_two(peak.max()))
        if noise is not None and (known := noise > 0).any():
            loudest = np.max(peak[known] / noise[known]) or 1.0
            self.scale = np.where(known, noise * loudest, own)

    @property
    def max_rank(self) -> int:
        """The number of singular values; centring costs one row."""
        return min(self.n_rows - self.center, self.width)

    def normalise(self, x: FloatArray) -> FloatArray:
        """Return samples less the offset, over the scale."""
        x = x - self.offset
        x /= self.scale
        return x

    def blocks(self, overlap: int = 0, only: int | None = None) -> Iterator[FloatArray]:
        """Yield normalised samples for the windows of one block after another.

        Each block also holds the first `overlap` windows of the next. `only` picks one
        of the segments.
        """
        step = block_rows(self.n_delays, self.lag)
        segments = self._normalised if self.is_wide else self.segments
        for x in segments if only is None else [segments[only]]:
            for start in range(0, len(x) - self.span + 1 - overlap, step):
                block = x[start : start + step + overlap + self.span - 1]
                yield block if self.is_wide else self.normalise(block)

    def each_block(
        self,
        work: Callable[[FloatArray], FloatArray],
        overlap: int = 0,
        stride: int = 1,
    ) -> Iterator[FloatArray]:
        """Yield the `work` on every `stride`-th of the `blocks`, in their order.

        BLAS can't share out such small products, so a long record gets two threads.
        """
        blocks = islice(self.blocks(overlap), 0, None, stride)
        alone = (
            self.counts.max() < 2**15 or getattr(config, "NUMBA_NUM_THREADS", 1) == 1
        )
        with ThreadPoolExecutor(1) as helper:
            # Batches bound the memory. The helper starts on its half at once.
            while batch := list(islice(blocks, 1 if alone else 16)):
                yield from chain(map(work, batch[:8]), helper.map(work, batch[8:]))

    @cached_property
    def _normalised(self) -> list[FloatArray]:
        """One copy of a wide record, which is a single block or a few in any case."""
        return [self.normalise(x) for x in self.segments]

    @cached_property
    def edges(self) -> tuple[FloatArray, FloatArray]:
        """The samples that leave and enter the columns of H from one delay to the next.

        Both have shape (strands, n_delays - 1, channels). A strand is every `lag`-th
        sample of a segment.
        """
        strands = [
            x[phase :: self.lag]
            for x, count in zip(self.segments, self.counts, strict=True)
            for phase in range(min(self.lag, count))
        ]
        n = self.n_delays - 1
        heads = np.stack([x[:n] for x in strands])
        tails = np.stack([x[len(x) - n :] for x in strands])
        return self.normalise(heads), self.normalise(tails)

    @cached_property
    def mean(self) -> FloatArray:
        """The mean window that is taken off each row."""
        if not self.center:
            return np.zeros(self.width)
        first = sum(x[: len(x) - self.span + 1].sum(axis=0) for x in self.blocks())
        heads, tails = self.edges
        changes = np.vstack([first, (tails - heads).sum(axis=0)])
        # Extended precision, or the running sum's error would be a component of H.
        sums = np.cumsum(changes, axis=0, dtype=np.longdouble)
        return (sums / self.n_rows).astype(np.float64).ravel()

    def filter(self, weights: FloatArray) -> WindowFilter:
        """Return the function from a block to its rows of ``H @ weights``."""
        return WindowFilter(weights, self.n_delays, self.lag, -self.mean @ weights)

    def transposed(self, parts: Iterable[FloatArray]) -> FloatArray:
        """Return ``H.T @ rows``, given the rows that belong to each of the `blocks`."""
        return reduce(
            np.add,
            (
                transposed_product(x, rows, self.n_delays, self.lag)
                - np.outer(self.mean, rows.sum(axis=0))
                for x, rows in zip(self.blocks(), parts, strict=True)
            ),
        )

    def rows(self, numbers: IntArray) -> FloatArray:
        """Return some rows of H, given by their rising numbers."""
        return self._picked(numbers, 0).reshape(len(numbers), self.width) - self.mean

    def samples(self, numbers: IntArray) -> FloatArray:
        """Return the newest sample of some rows, normalised."""
        return self._picked(numbers, -1)[:, 0]

    def _picked(self, numbers: IntArray, oldest: int) -> FloatArray:
        owners, local = locate(numbers, self.counts)
        firsts = np.searchsorted(owners, np.arange(len(self.segments) + 1))
        picked = [
            self._windows[s][local[firsts[s] : firsts[s + 1]], oldest:]
            for s in np.flatnonzero(firsts[1:] > firsts[:-1])
        ]
        return self.normalise(np.concatenate(picked))

    @cached_property
    def _windows(self) -> list[FloatArray]:
        return [windows(x, self.n_delays, self.lag) for x in self.segments]

    @remembered
    def spread(self, count: int, reach: int = 0) -> IntArray:
        """Return up to `count` row numbers with `reach` more rows in their segment.

        They are evenly but not periodically spread, so no tone can hide between them.
        """
        room = np.maximum(self.counts - reach, 0)
        owners, local = locate(spread_evenly(int(room.sum()), count), room)
        return (np.cumsum(self.counts) - self.counts)[owners] + local
