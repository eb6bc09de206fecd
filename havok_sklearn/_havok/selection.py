"""A record as the automatic choices see it, and the model that a choice stands for."""

from functools import cached_property
from typing import Any

import numpy as np

from .._input import Record
from .._numerics.arrays import FloatArray
from .._numerics.hankel.products import FEW_CHANNELS
from .._numerics.havok.candidates import Choice
from .._numerics.havok.decomposition import Decomposition
from .._numerics.havok.noise import channel_noise
from .._numerics.havok.order import Order, chosen_order, falls_without_end, signal_rank
from .._numerics.havok.spikes import find_spikes
from .._numerics.selection import selection_table

# A free run bridges no longer gap: the record after it may well be another.
_LONGEST_GAP = 32
# A run that misses by less than this share leaves nothing for a forcing term.
_EXACT = 1e-9


class SoundRecord:
    """A record without its spikes, and the noise of its channels."""

    def __init__(self, record: Record, states: list[int], controls: list[int]) -> None:
        self.record = record
        self.states = states
        self.controls = controls

    @cached_property
    def spikes(self) -> list[int]:
        """The rows at which a state has a faulty sample."""
        if len(self.states) > FEW_CHANNELS:
            return []
        rows: set[int] = set()
        for start, x in zip(self.record.starts, self.record.segments, strict=True):
            # A hammer's blow reaches an accelerometer as a spike, and is no fault.
            blows = [row for j in self.controls for row in find_spikes(x[:, j])]
            for j in self.states:
                found = find_spikes(x[:, j])
                rows.update(start + row for row in found if not blows)
        return sorted(rows)

    @cached_property
    def segments(self) -> list[FloatArray]:
        """The record's segments, cut at the spikes."""
        return self._pieces(0) if self.spikes else self.record.segments

    @cached_property
    def gapped(self) -> list[FloatArray] | None:
        """The segments joined by rows of NaN over short gaps, if there are any."""
        if self.controls or len(self.segments) == len(self.record.recordings):
            return None
        pieces = self._pieces(_LONGEST_GAP)
        return pieces if len(pieces) < len(self.segments) else None

    @cached_property
    def noise(self) -> FloatArray:
        """The RMS noise of each state, and 0 for the controls."""
        return channel_noise(self.segments, self.states, self.controls)

    def _pieces(self, longest_gap: int) -> list[FloatArray]:
        record = self.record
        usable = record.complete()
        usable[self.spikes] = False
        pieces = []
        parts = zip(
            record.recordings,
            record.sample_numbers(),
            record.split(usable),
            strict=True,
        )
        for values, numbers, kept in parts:
            rows = np.flatnonzero(kept)
            cuts = np.flatnonzero(np.diff(numbers[rows]) > longest_gap + 1) + 1
            for part in np.split(rows, cuts) if len(rows) else []:
                places = numbers[part] - numbers[part[0]]
                piece = np.full((places[-1] + 1, record.n_channels), np.nan)
                piece[places] = values[part]
                pieces.append(piece)
        return pieces


def order_of(
    choice: Choice, decomposition: Decomposition, n_forcing: int | None, most: int
) -> Order:
    """Return the chosen model's order, with the forcing that is given or needed."""
    hankel = decomposition.hankel
    n_states = choice.candidate.rank
    closed = choice.kind in ("closed", "controlled")
    if choice.kind == "closed" and n_states:
        if hankel.n_delays < choice.candidate.n_delays:
            # A shorter window was given, in which weak modes may sink into the noise.
            n_states = signal_rank(decomposition, min(n_states, hankel.max_rank)) or 1
        # The harmonics of a nonlinear oscillator go on past any rank.
        closed = choice.candidate.error < _EXACT or not falls_without_end(
            decomposition, n_states
        )
    if n_forcing is None:
        n_forcing = int(not closed and choice.kind != "random")
    if choice.kind == "nonlinear":
        n_states = max(n_states - n_forcing, 1)
    return chosen_order(decomposition, n_states, n_forcing, most, closed=closed)


def selection_of(choice: Choice | None) -> dict[str, Any]:
    """Return the candidates of a search as ``selection_``."""
    tried = list(dict.fromkeys(choice.tried)) if choice else []
    chosen = choice.candidate if choice else None
    return selection_table(
        [{"n_delays": each.n_delays, "rank": each.rank} for each in tried],
        tried.index(chosen) if chosen in tried else -1,
        test=[each.test for each in tried],
        error=[each.error for each in tried],
    )
