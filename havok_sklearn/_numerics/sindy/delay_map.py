"""Running a fitted map in measurement units, and its linearisation."""

from dataclasses import dataclass

import numpy as np

from ..arrays import FloatArray, IntArray
from .runs import Segments, spread_blocks
from .terms import Monomials, Terms

# Values of paths that are held at once.
_BATCH = 2**20
_NEWTON_STEPS = 50
# Enough for a mode's amplitude to a few percent.
_MOMENT_ROWS = 2**14
# The map's slopes resolve an eigenvalue to about this. Along one that is 1 within it,
# as an integrator's is, every place is as much at rest as any other.
_NEUTRAL = 1e-8


@dataclass(frozen=True)
class DelayMap:
    """The next states are ``coef @ terms``, of samples ``(x - origin) / scale``.

    `limits` holds the least and the greatest sample of each fitted channel. The
    controls listed in `held` count as at their limit when they lie beyond it.
    """

    terms: Terms
    coef: FloatArray
    origin: FloatArray
    scale: FloatArray
    limits: FloatArray
    held: IntArray

    def forecast(self, windows: FloatArray, plans: FloatArray) -> FloatArray:
        """Return the states after each window, of shape (windows, steps, states).

        `windows` has the shape (windows, delays, channels), and `plans` holds the
        controls of the forecast rows: (windows, steps, controls).
        """
        window = self.terms.window
        n_runs, n_steps, _ = plans.shape
        paths = np.zeros((n_runs, window.n_delays + n_steps, window.n_channels))
        paths[:, : window.n_delays] = windows
        paths[:, window.n_delays :, window.controls] = plans
        paths[:, :, self.held] = np.clip(
            paths[:, :, self.held], *self.limits[:, self.held]
        )
        paths -= self.origin
        paths /= self.scale
        rows = np.arange(n_runs * paths.shape[1]).reshape(n_runs, -1)
        free = rows[:, window.n_delays :].ravel()
        with np.errstate(over="ignore", invalid="ignore"):
            self.terms.run(paths.reshape(-1, window.n_channels), free, self.coef)
            paths *= self.scale
            paths += self.origin
        return paths[:, window.n_delays :, window.states]

    def predict(self, x: FloatArray, head: FloatArray, horizon: int) -> FloatArray:
        """Return for each row of `x` the states `horizon` rows later.

        `head` holds the windows of the first rows, which lack a complete one.
        """
        window = self.terms.window
        controls = x[:, window.controls]
        back = np.arange(1 - window.n_delays, 1)
        # The controls of the target's own row are not known yet, so the last is held.
        ahead = np.minimum(np.arange(1, horizon + 1), horizon - 1)
        size = max(_BATCH // ((window.n_delays + horizon) * window.n_channels), 1)
        estimates = np.empty((len(x), len(window.states)))
        for first in range(0, len(x), size):
            rows = np.arange(first, min(first + size, len(x)))[:, np.newaxis]
            windows = x.take(rows + back, axis=0, mode="clip")
            estimated = head[first : first + size]
            windows[: len(estimated)] = estimated
            plans = controls[np.minimum(rows + ahead, len(x) - 1)]
            estimates[first : first + size] = self.forecast(windows, plans)[:, -1]
        return estimates

    def near_rest(self, segments: Segments) -> FloatArray:
        """Return a record's mean row, with controls of 0 where their range holds 0."""
        row = segments.values.mean(axis=0) * self.scale + self.origin
        controls = list(self.terms.window.controls)
        low, high = self.limits[:, controls]
        row[controls] *= (low > 0) | (high < 0)
        return row

    def state_moments(self, segments: Segments) -> FloatArray:
        """Return the covariance of a record's windows of the states."""
        window = self.terms.window
        rows = spread_blocks(segments.rows(window.n_delays), _MOMENT_ROWS)
        past = window.variables(segments.values, rows)[:, window.fed_back]
        return np.atleast_2d(np.cov(past, rowvar=False))

    def at_rest(self, start: FloatArray) -> tuple[FloatArray, float]:
        """Return the state matrix at an equilibrium, and how far the map moves there.

        Newton's method seeks the equilibrium from the row `start`, whose controls it
        keeps, and stays near the `limits`. The matrix advances a window of the
        states, in units of `scale`.
        """
        window = self.terms.window
        states = list(window.states)
        n = len(states)
        path = np.tile((start - self.origin) / self.scale, (window.n_delays + 1, 1))
        low, high = ((self.limits - self.origin) / self.scale)[:, states]
        margin = (high - low) / 2
        last = np.array([window.n_delays])
        for _ in range(_NEWTON_STEPS):
            drift = self.coef @ self.terms.values(path, last)[0] - path[0, states]
            slopes = self.terms.slopes(path, last, self.coef)[0]
            static = np.eye(n) - slopes.reshape(n, -1, n).sum(axis=1)
            left, values, right = np.linalg.svd(static)
            kept = values > _NEUTRAL
            step = (drift @ left[:, kept] / values[kept]) @ right[kept]
            path[:, states] = np.clip(
                path[0, states] + step, low - margin, high + margin
            )
        shift = np.eye(n * (window.n_delays - 1), n * window.n_delays, n)
        return np.vstack([shift, slopes]), float(np.abs(drift).max())


def saturating_controls(terms: Terms, coef: FloatArray, segments: Segments) -> IntArray:
    """Return the controls whose powers above 3 outweigh their linear terms at the peak.

    Such powers stand in for a saturation. They cancel each other within the fitted
    range, and explode just outside it, where the plant does nothing new.
    """
    window = terms.window
    found = []
    if isinstance(terms, Monomials):
        peaks = np.abs(segments.values).max(axis=0)[window.channels]
        sizes = np.abs(coef).max(axis=0) * np.prod(peaks**terms.powers, axis=1)
        for control in window.controls:
            power = terms.powers[:, window.channels == control].sum(axis=1)
            if sizes[power > 3].sum() > sizes[power == 1].sum():
                found.append(control)
    return np.array(found, dtype=np.intp)
