"""The plain forecasters that any richer model has to beat. All are ARX models."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from scipy import fft
from scipy.stats import rankdata

from .arrays import FloatArray, IntArray, unit_range
from .hankel.gram import LagGram
from .hankel.matrix import Hankel
from .memo import remembered
from .statespace import recur
from .system import FitData, System

Baseline: TypeAlias = Literal["mean", "persistence", "drift", "season", "ridge"]

# The share of the window's slope that a drift takes, and the weight that it gives a
# season beside the one after it.
_DAMPING = 0.7
# Standard errors by which the autocorrelation of a season stands out.
_SEASONAL = 2


@dataclass(frozen=True)
class ARX(System):
    """The next states are ``coef · window + direct @ their controls + intercept``.

    `coef` has the shape (states, delays, channels), oldest sample first.
    """

    states: list[int]
    controls: list[int]
    coef: FloatArray
    direct: FloatArray
    intercept: FloatArray

    @property
    def span(self) -> int:
        """The rows of a window."""
        return self.coef.shape[1]

    def run(self, windows: FloatArray, plans: FloatArray) -> FloatArray:
        """Return the states after each window, under the planned controls."""
        n_runs, span, n_channels = windows.shape
        paths = np.empty((n_runs, span + plans.shape[1], n_channels))
        paths[:, :span] = windows
        paths[:, span:, self.controls] = plans
        paths[:, span:, self.states] = plans @ self.direct.T + self.intercept
        taps = np.array(self.coef.reshape(len(self.coef), -1), order="C")
        recur(paths.reshape(n_runs, -1), taps, np.array(self.states), n_channels)
        return paths[:, span:, self.states]


def fit_baseline(
    data: FitData, kind: Baseline, n_delays: int, alpha: float, feedthrough: bool
) -> ARX:
    """Return a plain forecaster that reads `n_delays` rows.

    "season" averages the whole seasons in the window. "drift" adds the window's damped
    slope to that, or to the last row if the record has no season.
    `alpha` and `feedthrough` belong to "ridge", whose penalty is `alpha` times each
    regressor's own sum of squares.
    """
    if kind == "ridge":
        return _ridge(data, n_delays, alpha, feedthrough)
    taps = np.zeros(n_delays)
    if kind in ("season", "drift"):
        lags = np.arange(2, n_delays + 1)
        period = find_period(data, lags[n_delays % lags == 0])
        period = period or (n_delays if kind == "season" else 1)
        seasons = taps.reshape(-1, period)
        weights = (_DAMPING if kind == "drift" else 1.0) ** np.arange(len(seasons))[
            ::-1
        ]
        # The seasons' average shape, at the level of the newest.
        seasons[:, 0] = weights / weights.sum()
        seasons -= seasons.mean(axis=1, keepdims=True)
        seasons[-1] += 1 / period
        if kind == "drift" and len(seasons) > 1:
            seasons[[0, -1]] += np.c_[[-1, 1]] * _DAMPING / (n_delays - period)
    elif kind == "persistence":
        taps[-1] = 1
    own = np.eye(data.n_channels)[data.states]
    mean = sum(x.sum(axis=0) for x in data.segments) / data.n_rows
    return ARX(
        data.states,
        data.controls,
        own[:, np.newaxis] * taps[:, np.newaxis],
        np.zeros((len(own), len(data.controls))),
        own @ mean * (kind == "mean"),
    )


def find_period(data: FitData, lags: IntArray) -> int:
    """Return the one of `lags` that is the record's season, or 0 if none shows.

    It is the highest peak of the autocorrelation, once the trend is out and each value
    is replaced by its rank. The biased estimate prefers a season to its multiples.
    """
    x = unit_range(np.vstack(data.segments)[:, data.states])
    memory = np.sum(x[1:] * x[:-1], axis=0) / (np.sum(x**2, axis=0) + 1e-300)
    ranks = rankdata(x[1:] - memory * x[:-1], axis=0) - len(x) / 2
    spectra = fft.rfft(ranks, 2 * (len(x) + lags.max(initial=0)), axis=0)
    products = fft.irfft(np.sum(np.abs(spectra) ** 2, axis=1))
    heights = products[lags] * (products[lags] > products[lags - 1])
    if heights.max(initial=0) <= _SEASONAL * products[0] / np.sqrt(len(x)):
        return 0
    return int(lags[np.argmax(heights)])


@remembered
def window_moments(data: FitData, n_rows: int) -> tuple[Hankel, FloatArray]:
    """Return the windows of `n_rows` rows, and the covariance of their entries."""
    if data.n_windows(n_rows) < 2:
        raise ValueError(f"X has no two stretches of {n_rows} rows without a gap.")
    hankel = Hankel(data.segments, n_rows, by_channel=True)
    return hankel, LagGram(hankel).matrix() / hankel.n_rows


def _ridge(data: FitData, n_delays: int, alpha: float, feedthrough: bool) -> ARX:
    hankel, moments = window_moments(data, n_delays + 1)
    width = n_delays * data.n_channels
    given = np.r_[:width, width + np.array(data.controls * feedthrough, dtype=np.intp)]
    targets = width + np.array(data.states)
    gram = moments[np.ix_(given, given)]
    # The second term settles regressors that are constant or copies of each other.
    gram += np.diag(alpha * gram.diagonal() + 1e-14)
    coef = np.zeros((len(targets), hankel.width))
    coef[:, given] = np.linalg.solve(gram, moments[np.ix_(given, targets)]).T
    scale = np.tile(hankel.scale, n_delays + 1)
    coef *= scale[targets, np.newaxis] / scale
    mean = np.tile(hankel.offset, n_delays + 1) + scale * hankel.mean
    by_row = coef.reshape(len(targets), n_delays + 1, -1)
    return ARX(
        data.states,
        data.controls,
        by_row[:, :-1],
        by_row[:, -1, data.controls],
        mean[targets] - coef @ mean,
    )
