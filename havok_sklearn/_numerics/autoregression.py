"""One autoregression of each channel: its noise, its residual and its short gaps."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from .arrays import FloatArray, locate, runs_of, spread_evenly

# Twelve lags predict six modes, so what they leave over is mostly noise.
LAGS = 12
# The noise of this many rows is known to 1%.
_ROWS = 4096
# No channel counts as cleaner than this share of its peak. Below it the residual is
# the regression's own shortfall, and says nothing of the sensor.
_CLEANEST = 1e-4
_CHUNK = 2**18


class Autoregression:
    """Each of some `columns`, regressed on its own past and on the `controls`.

    It takes at most `lags` lags: as many as leave four rows for each coefficient.
    """

    def __init__(
        self,
        segments: Sequence[FloatArray],
        columns: Sequence[int],
        controls: Sequence[int] = (),
        lags: int = LAGS,
        *,
        n_rows: int = _ROWS,
    ) -> None:
        lengths = np.array([len(x) for x in segments])
        needed = 4 * (1 + len(controls))
        while lags and np.maximum(lengths - lags, 0).sum() < needed * (lags + 1):
            lags -= 1
        self.lags, self.columns, self.controls = lags, list(columns), list(controls)
        counts = np.maximum(lengths - lags, 0)
        owners, starts = locate(spread_evenly(int(counts.sum()), n_rows), counts)
        rows = starts[:, np.newaxis] + np.arange(lags + 1)
        self._sampled = [(segments[k], rows[owners == k]) for k in np.unique(owners)]
        inputs, self._input_mean, self._input_unit = self._windows(self.controls)
        inputs = inputs.transpose(1, 0, 2).reshape(len(rows), -1)
        size = max(_CHUNK // (len(inputs) * (lags + 1)), 1)
        parts = [
            self._regress(self.columns[first : first + size], inputs)
            for first in range(0, len(self.columns), size)
        ]
        self._mean, self._unit, self._gains, self._inverse = map(
            np.concatenate, zip(*parts, strict=True)
        )

    @property
    def noise(self) -> FloatArray:
        """The RMS of each column's innovation; 0 for a constant column."""
        left = np.hypot(self._inverse[:, -1, -1] ** -0.5, _CLEANEST)
        return left * np.where(np.isfinite(self._unit), self._unit, 0.0)

    def taps(self, place: int, *, backward: bool = False) -> FloatArray:
        """Return the filter, oldest lag first, that leaves a column's innovation.

        `backward` predicts the oldest sample of a window from the later ones.
        """
        end = 0 if backward else -1
        return self._inverse[place, end] / self._inverse[place, end, end]

    def residual(
        self, x: FloatArray, place: int, *, backward: bool = False
    ) -> FloatArray:
        """Return the innovation of one column in each window of `x`, in its units."""
        taps = self.taps(place, backward=backward)
        rest = np.correlate(x[:, self.columns[place]] - self._mean[place], taps)
        gains = (self._gains[place] @ taps).reshape(-1, self.lags + 1)
        unit = self._unit[place]  # infinite for a constant
        for k, control in enumerate(self.controls if unit < np.inf else []):
            pushes = x[:, control] - self._input_mean[k]
            rest -= np.correlate(pushes, unit / self._input_unit[k] * gains[k])
        return rest

    def _windows(self, columns: list[int]) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return sampled windows by column, with the mean and the unit taken off."""
        index = np.array(columns, dtype=np.intp)[:, np.newaxis, np.newaxis]
        rows = np.concatenate([x[picked, index] for x, picked in self._sampled], axis=1)
        mean = rows.mean(axis=(1, 2))
        rows -= mean[:, np.newaxis, np.newaxis]
        peak = np.abs(rows).max(axis=(1, 2))
        unit = np.where(peak > 1e-14 * np.abs(mean), peak, np.inf)
        rows /= unit[:, np.newaxis, np.newaxis]
        return rows, mean, unit

    def _regress(
        self, columns: list[int], inputs: FloatArray
    ) -> tuple[FloatArray, ...]:
        """Return the mean, unit, gains of the controls and inverse moments."""
        own, mean, unit = self._windows(columns)
        gram = inputs.T @ inputs + 1e-13 * len(inputs) * np.eye(inputs.shape[1])
        gains = np.linalg.solve(gram, inputs.T @ own)
        own -= inputs @ gains
        ridge = 1e-13 * np.eye(self.lags + 1)
        # The inverse of a window's moments holds the filter for each of its samples.
        inverse = np.linalg.inv(own.mT @ own / len(inputs) + ridge)
        return mean, unit, gains, inverse


def fill_gaps(pieces: Sequence[FloatArray], lags: int = LAGS) -> list[FloatArray]:
    """Return copies in which rows of NaN have the values of least squared innovation.

    This is the interpolation of Janssen, Veldhuis and Vries (1986). It suits gaps that
    are short beside the record's memory.
    """
    stretches = [
        x[start:stop]
        for x in pieces
        for start, stop in runs_of(~np.isnan(x.sum(axis=1)))
    ]
    model = Autoregression(stretches, range(pieces[0].shape[1]), lags=lags)
    mean = np.vstack(stretches).mean(axis=0)
    filled = []
    for x in pieces:
        missing = np.isnan(x.sum(axis=1))
        x = np.where(missing[:, np.newaxis], 0.0, x - mean)
        shape = len(x) - model.lags, len(x)
        for place, column in enumerate(x.T if missing.any() and shape[0] > 0 else []):
            # The backward filter also determines gaps among the first rows.
            filters = (model.taps(place, backward=way) for way in (False, True))
            offsets = list(range(model.lags + 1))
            rows = sparse.vstack(
                [sparse.diags(list(taps), offsets, shape) for taps in filters], "csc"
            )
            unknown = rows[:, missing]
            gram = unknown.T @ unknown + 1e-13 * sparse.eye(unknown.shape[1])
            column[missing] = -spsolve(gram.tocsc(), unknown.T @ (rows @ column))
        filled.append(x + mean)
    return filled
