"""What a fit takes and what it gives, on arrays in measurement units."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .arrays import FloatArray, limits_of

# Stretches of rows, oldest first, that may differ in length; or one 3-D array of them.
Histories: TypeAlias = Sequence[FloatArray] | FloatArray

# Values of runs that are held at once: 8 MB.
BATCH = 2**20


@dataclass(frozen=True, eq=False)
class FitData:
    """Stretches of a record without gaps, with all its columns.

    `shared` is for work that the fits of several specs to these rows have in common.
    """

    segments: list[FloatArray]
    states: list[int]
    controls: list[int]
    dt: float = 1.0
    shared: dict[Any, Any] = field(default_factory=dict)

    @property
    def n_rows(self) -> int:
        """Rows in all segments."""
        return sum(map(len, self.segments))

    @property
    def n_channels(self) -> int:
        """Columns of each segment."""
        return len(self.states) + len(self.controls)

    @cached_property
    def limits(self) -> FloatArray:
        """The least and the greatest sample of each channel."""
        return limits_of(self.segments)

    @cached_property
    def is_constant(self) -> bool:
        """Whether no state ever moves."""
        return not np.ptp(self.limits[:, self.states], axis=0).any()

    def n_windows(self, span: int) -> int:
        """Return how many windows of `span` rows the segments hold."""
        return sum(max(len(x) - span + 1, 0) for x in self.segments)

    def with_segments(self, segments: Sequence[FloatArray]) -> "FitData":
        """Return other rows of the same columns."""
        return FitData(list(segments), self.states, self.controls, self.dt)

    def excerpt(self, budget: int, n_blocks: int = 1) -> "FitData":
        """Return about `budget` rows in evenly spread blocks, from the first row on."""
        if self.n_rows <= budget:
            return self
        size = budget // n_blocks
        starts = np.linspace(0, self.n_rows - size, n_blocks).astype(np.intp)
        return self.with_segments(
            [x for start in starts for x in cut(self.segments, start, start + size)]
        )


def cut(segments: Sequence[FloatArray], start: int, stop: int) -> list[FloatArray]:
    """Return views of the rows from `start` to `stop`, counted through all segments."""
    firsts = accumulate(map(len, segments), initial=0)
    return [
        x[max(start - first, 0) : stop - first]
        for x, first in zip(segments, firsts, strict=False)
        if max(first, start) < min(first + len(x), stop)
    ]


class AffineSystem(NamedTuple):
    """``y = C x + D u + output_offset``, and then ``x = A x + B u + state_offset``."""

    A: FloatArray
    B: FloatArray
    C: FloatArray
    D: FloatArray
    state_offset: FloatArray
    output_offset: FloatArray


class System(ABC):
    """A fitted model. A family writes `run`, and may write faster forms of the rest.

    A run starts from `span` rows of all channels. `states` and `controls` are columns.
    """

    states: list[int]
    controls: list[int]

    @property
    @abstractmethod
    def span(self) -> int:
        """The rows of a full history."""

    @abstractmethod
    def run(self, windows: FloatArray, plans: FloatArray) -> FloatArray:
        """Return the states after each window, of shape (runs, steps, states).

        `windows` has the shape (runs, span, channels). `plans` holds the controls of
        the forecast rows, of shape (runs, steps, controls).
        """

    def warm_up(self, head: FloatArray) -> FloatArray:
        """Return a window for each of the first rows of a segment, fewer than `span`.

        By default the first row stands for those before it.
        """
        # A view, since a forecast takes only the last of them.
        padded = np.vstack([np.resize(head[:1], (self.span, head.shape[1])), head])
        return sliding_window_view(padded, self.span, axis=0)[1:].swapaxes(1, 2)

    def uncertainty(self, n_rows: int, n_steps: int) -> float:
        """Return the share of a forecast's variance that a short history leaves open.

        It is NaN if the system can't tell.
        """
        return np.nan

    def forecast(self, histories: Histories, plans: FloatArray) -> FloatArray:
        """Do `run` from histories of 1 to `span` rows."""
        windows = [x if len(x) == self.span else self.warm_up(x)[-1] for x in histories]
        return self.run(np.array(windows), plans)

    def predict(self, x: FloatArray, horizon: int) -> FloatArray:
        """Return for each row of a segment the states `horizon` rows later."""
        head = self.warm_up(x[: self.span - 1])
        back = np.arange(1 - self.span, 1)
        # The controls of the target's own row are not known yet, so the last is held.
        ahead = np.minimum(np.arange(1, horizon + 1), horizon - 1)
        size = max(BATCH // ((self.span + horizon) * x.shape[1]), 1)
        controls = x[:, self.controls]
        estimates = np.empty((len(x), len(self.states)))
        for first in range(0, len(x), size):
            rows = np.arange(first, min(first + size, len(x)))[:, np.newaxis]
            windows = x.take(rows + back, axis=0, mode="clip")
            estimated = head[first : first + size]
            windows[: len(estimated)] = estimated
            plans = controls.take(rows + ahead, axis=0, mode="clip")
            estimates[first : first + size] = self.run(windows, plans)[:, -1]
        return estimates

    def simulate(self, x: FloatArray) -> FloatArray:
        """Return the states of a segment: its first window, and then a free run."""
        rows = x[:, self.states]
        if len(x) > self.span:
            window, later = np.split(x[np.newaxis], [self.span], axis=1)
            rows[self.span :] = self.run(window, later[..., self.controls])[0]
        return rows
