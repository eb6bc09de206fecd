"""What a stream knows, as named plain data: the stored form of the online model."""

from typing import Any, TypedDict

import numpy as np

from .._numerics.arrays import FloatArray
from .._numerics.online.stream import (
    DEPTH,
    ENDLESS,
    FOLDED,
    MATCHES,
    OLDEST,
    PAIRS,
    ROWS,
    SAMPLES,
    Stream,
    delay_vector,
    newest_pairs,
    newest_rows,
    with_prior,
)


class Summary(TypedDict):
    """The first pairs of a stream that has no window."""

    n_pairs: int
    # R is triangular, and RᵀR the weighted Gram matrix of the pairs less `origin`. The
    # columns are a constant 1 (or 0, without an intercept), and then those of `pairs`.
    R: FloatArray
    origin: FloatArray


class Prior(TypedDict):
    """The pairs of `fit`, about their means."""

    weight: float  # of them all
    R: FloatArray  # RᵀR is their weighted Gram matrix, in the columns of `pairs`


class Checkpoint(TypedDict):
    """A stream. A sample has its states before its controls, except in `rows`."""

    n_samples: int
    n_pairs: int
    n_since_gap: int
    n_matches: int  # how much more often than not y was the next state
    history: FloatArray  # the newest samples since the last gap, the newest first
    last_y: FloatArray
    # The newest pairs, oldest first: the next controls if there is feedthrough, the
    # delay vector with its newest sample first, and then y or the next sample.
    pairs: FloatArray
    summary: Summary | None
    prior: Prior | None
    n_rows: int  # that have been through `rows`
    rows: FloatArray  # the newest rows of X and y, with NaN before each segment


def checkpoint(stream: Stream) -> Checkpoint:
    """Return a copy of what a stream knows."""
    counts, width = stream.counts.tolist(), stream.width
    summary = Summary(
        n_pairs=counts[FOLDED],
        R=np.triu(stream.summary[:width, :width]),
        origin=stream.summary[width, 1:width].copy(),
    )
    prior = Prior(
        weight=stream.prior_pairs, R=stream.prior[: width - 1, 1:width].copy()
    )
    return Checkpoint(
        n_samples=counts[SAMPLES],
        n_pairs=counts[PAIRS],
        n_since_gap=counts[DEPTH],
        n_matches=counts[MATCHES],
        history=delay_vector(stream)[: counts[DEPTH]].copy(),
        last_y=stream.scratch[0, stream.first : stream.first + stream.n_y].copy(),
        pairs=newest_pairs(stream)[:, 1:].copy(),
        summary=summary if stream.window == ENDLESS else None,
        prior=prior if len(stream.prior) else None,
        n_rows=counts[ROWS],
        rows=newest_rows(stream),
    )


def resume(stream: Stream, known: Checkpoint) -> Stream:
    """Fill a blank stream of the same settings with what was `known`."""
    counts, width = stream.counts, stream.width
    counts[SAMPLES] = known["n_samples"]
    counts[PAIRS] = known["n_pairs"]
    counts[DEPTH] = known["n_since_gap"]
    counts[MATCHES] = known["n_matches"]
    counts[OLDEST] = known["n_pairs"] - len(known["pairs"])
    counts[ROWS] = known["n_rows"]
    delay_vector(stream)[: counts[DEPTH]] = known["history"]
    stream.scratch[0, stream.first : stream.first + stream.n_y] = known["last_y"]
    _fill_ring(stream.pairs[:, 1:width], known["pairs"], known["n_pairs"])
    stream.pairs[:, 0] = stream.one
    _fill_ring(stream.rows, known["rows"], known["n_rows"])
    if summary := known["summary"]:
        counts[FOLDED] = summary["n_pairs"]
        stream.summary[:width, :width] = summary["R"]
        stream.summary[width, 1:width] = summary["origin"]
    if prior := known["prior"]:
        return with_prior(stream, np.pad(prior["R"], [(0, 0), (1, 0)]), prior["weight"])
    return stream


def _fill_ring(ring: FloatArray, newest: FloatArray, count: int) -> None:
    newest = newest[-len(ring) :]
    ring[np.arange(count - len(newest), count) % len(ring)] = newest


def from_format_1(fields: tuple[Any, ...]) -> Checkpoint:
    """Read a stream of format 1, which was a tuple of settings and padded buffers."""
    _, n_channels, n_delays, n_y, first, window, *_ = fields
    counts, scratch, ring, factors, _ = fields[-5:]
    n_samples, n_pairs, n_since_gap, n_matches = counts.tolist()
    width = first + (n_y or n_channels)
    numbers = np.arange(n_pairs - min(n_pairs, len(ring), window), n_pairs)
    # Without a window, pairs went into the one factor in groups of four.
    summary = Summary(
        n_pairs=n_pairs - n_pairs % 4,
        R=np.triu(factors[0, :width, :width]),
        origin=factors[0, width, 1:width],
    )
    return Checkpoint(
        n_samples=n_samples,
        n_pairs=n_pairs,
        n_since_gap=n_since_gap,
        n_matches=n_matches,
        history=scratch[-1, 1:first].reshape(n_delays, -1)[:n_since_gap],
        last_y=scratch[-1, first : first + n_y],
        pairs=ring[numbers % len(ring), 1:width],
        summary=summary if window == 2**62 else None,
        prior=None,
        n_rows=0,
        rows=np.empty((0, n_channels + n_y)),
    )
