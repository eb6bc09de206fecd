"""Running a fitted HAVOK model on a segment: coordinates, forecasts and simulation."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from ..arrays import FloatArray
from ..hankel.matrix import block_rows
from ..hankel.products import WindowFilter, window_span
from ..hankel.warmup import factor_scores, score_weights
from ..statespace import run, run_driven, square_part
from ..system import BATCH, Histories, System

Closure = Callable[[FloatArray], FloatArray]


@cache
def compile_all() -> None:
    """Compile, or load from the cache, the loops that a fitted model will call."""
    one = np.ones((1, 1))
    run(one, one[0], one)
    factor_scores(one, np.ones(2), np.ones((1, 2)), 1.0, 1)


@dataclass(frozen=True)
class DelayModel(System):
    """The arrays of a fitted model. Segments go in and out in measurement units.

    Within, samples are ``(x - offset) / scale``, and the coordinates of a window are
    ``(window - mean) @ encoder``. `factors` and `noise` complete warm-up windows.
    `step` forecasts the next coordinates from ``[1, v, u]``, and `output` reads the
    states off the same. `driven` is the step of the states alone when the forcing is
    given. A `closure` adds to the step.
    """

    n_delays: int
    lag: int
    states: list[int]
    controls: list[int]
    offset: FloatArray
    scale: FloatArray
    mean: FloatArray
    factors: FloatArray
    noise: float
    encoder: FloatArray
    step: FloatArray
    driven: FloatArray
    output: FloatArray
    closure: Closure | None = None

    @property
    def span(self) -> int:
        """The rows from the first sample of a window to its last."""
        return window_span(self.n_delays, self.lag)

    def coordinates(self, x: FloatArray, columns: slice = slice(None)) -> FloatArray:
        """Return some of the coordinates at each row."""
        return np.vstack([v for _, v in self._filtered(x, self.encoder[:, columns])])

    def predict(self, x: FloatArray, horizon: int) -> FloatArray:
        """Return for each row the states `horizon` rows later."""
        rows = np.empty((len(x), len(self.states)))
        if self.closure is not None:
            for span, v in self._filtered(x, self.encoder):
                u = self._planned(x, span, horizon)
                for ahead in range(horizon):
                    v = self._advance(v, u[ahead : ahead + len(v)])
                rows[span] = _apply(self.output, v, u[horizon - 1 :])
            return self._to_units(rows)

        constant, gain, taps = self._unrolled(horizon)
        planned = (
            WindowFilter(taps, horizon, 1, constant, causal=True) if taps.size else None
        )
        # The filter costs by its columns: the states or the coordinates, if fewer.
        by_state = len(gain) <= len(self.step)
        weights = self.encoder @ gain.T if by_state else self.encoder
        for span, block in self._filtered(x, weights):
            rest = planned(self._planned(x, span, horizon)) if planned else constant
            rows[span] = (block if by_state else block @ gain.T) + rest
        return self._to_units(rows)

    def run(self, windows: FloatArray, plans: FloatArray) -> FloatArray:
        """Return the states after each window, under the planned controls."""
        return self.forecast(windows, plans)

    def forecast(self, histories: Histories, plans: FloatArray) -> FloatArray:
        """Return the states after each history, which may be short of a window."""
        (n_runs, n_steps, _), rank = plans.shape, len(self.step)
        last = np.array([x[-1] for x in histories])[:, np.newaxis, self.controls]
        u = self._inputs(np.concatenate([last, plans], axis=1))
        rows = np.empty((n_runs, n_steps, len(self.states)))
        size = max(BATCH // max(n_steps * rank, len(self.mean)), 1)
        for first in range(0, n_runs, size):
            batch = slice(first, first + size)
            v, held = self._newest(histories[batch]), u[batch, :-1]
            path: FloatArray = self.step[:, 0] + held @ self.step[:, 1 + rank :].T
            if self.closure is None:
                path = run(square_part(self.step), v, path)
            for t in range(n_steps if self.closure else 0):
                v = path[:, t] = self._advance(v, held[:, t])
            rows[batch] = _apply(self.output, path, u[batch, 1:])
        return self._to_units(rows)

    def simulate(self, x: FloatArray) -> FloatArray:
        """Return the states from the first window on, driven by forcing and controls.

        The rows before the end of that window are the measured ones.
        """
        rows = np.zeros((len(x), len(self.states)))
        n, last = len(self.driven), np.empty((0, len(self.step)))
        for span, block in self._filtered(x, self.encoder, warm_up=False):
            # Each block goes on from the last row of the one before.
            start, v = span.start - len(last), np.vstack([last, block])
            u = self._inputs(x[start : span.stop, self.controls])
            if self.closure is None:
                v[1:, :n] = run_driven(self.driven, v[0, :n], v[:, n:], u)
            else:
                self._run_closed(v, u)
            rows[start : span.stop], last = _apply(self.output, v, u), v[-1:]
        self._to_units(rows)
        rows[: self.span - 1] = x[: self.span - 1, self.states]
        return rows

    def next_coordinates(self, x: FloatArray) -> FloatArray:
        """Return the coordinates one row after `x`, by the linear step alone."""
        v = self._newest([x[-self.span :]])
        return _apply(self.step, v, self._inputs(x[-1:, self.controls]))[0]

    def uncertainty(self, n_rows: int, n_steps: int) -> float:
        """Return the share of a forecast's variance that `n_rows` leave open.

        It is 0 where that is within the noise.
        """
        known = self.factors[:, -len(self.offset) * ((n_rows - 1) // self.lag + 1) :]
        gains = score_weights(self.factors, self.noise, self.encoder)
        open_part = np.linalg.inv(np.eye(len(known)) + known @ known.T / self.noise)
        covariance = gains.T @ open_part @ gains
        square = square_part(self.step)
        output = self.output[:, 1 : 1 + len(square)]
        moments = output.T @ output
        worst = 0.0
        for _ in range(min(n_steps, self.span)):
            covariance = square @ covariance @ square.T
            worst = max(worst, float(np.sum(covariance * moments)))
        is_noise = worst <= 4 * self.noise * len(output)
        return 0.0 if is_noise else min(worst / np.trace(moments), 1.0)

    def control_spectra(self, omegas: FloatArray) -> FloatArray:
        """Return the fitted controls' power at `omegas`, in radians per row."""
        shape = len(self.factors), self.n_delays, len(self.offset)
        taper = np.hanning(self.n_delays + 2)[1:-1]
        waves = taper * np.exp(1j * np.outer(omegas, np.arange(self.n_delays)))
        return np.sum(
            np.abs(waves @ self.factors.reshape(shape)[..., self.controls]) ** 2, axis=0
        )

    def for_measured_controls(self, model: FloatArray) -> FloatArray:
        """Return a map of ``[1, v, u]`` that takes u in measurement units."""
        model, first = model.copy(), 1 + len(self.step)
        model[:, first:] /= self.scale[self.controls]
        model[:, 0] -= model[:, first:] @ self.offset[self.controls]
        return model

    def output_in_units(self) -> FloatArray:
        """Return `output` with the controls and the states in measurement units."""
        output = self.for_measured_controls(self.output)
        output *= self.scale[self.states, np.newaxis]
        output[:, 0] += self.offset[self.states]
        return output

    def _newest(self, histories: Histories) -> FloatArray:
        """Return the coordinates at the last row of each history."""
        span = self.span
        full = np.array([len(x) == span for x in histories])
        v = np.empty((len(full), len(self.step)))
        windows = [x[:: self.lag] for x in histories if len(x) == span]
        samples = (
            np.reshape(windows, (-1, len(self.offset))) - self.offset
        ) / self.scale
        v[full] = (samples.reshape(-1, len(self.mean)) - self.mean) @ self.encoder
        for k in np.flatnonzero(~full).tolist():
            v[k] = self.coordinates(histories[k])[-1]
        return v

    def _filtered(
        self, x: FloatArray, weights: FloatArray, *, warm_up: bool = True
    ) -> Iterator[tuple[slice, FloatArray]]:
        """Yield rows of `x` and ``(window - mean) @ weights`` at them, in blocks."""
        first = self.span - 1
        if warm_up and first:
            head = (x[:first] - self.offset) / self.scale
            scores = factor_scores(head, self.mean, self.factors, self.noise, self.lag)
            gains = score_weights(self.factors, self.noise, weights)
            yield slice(0, len(head)), scores @ gains
        constant, size = -self.mean @ weights, block_rows(self.n_delays, self.lag)
        product = WindowFilter(weights, self.n_delays, self.lag, constant, causal=True)
        for start in range(first, len(x), size):
            samples = (x[start - first : start + size] - self.offset) / self.scale
            yield slice(start, min(start + size, len(x))), product(samples)

    def _unrolled(self, horizon: int) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the forecast's constant, and its gains on v and on the controls."""
        rank = len(self.step)
        constant, gain = self.output[:, 0].copy(), self.output[:, 1 : 1 + rank]
        taps = np.zeros((horizon, len(self.controls), len(self.states)))
        # The controls of the target's own row are not known yet, so the last is held.
        taps[-1] = self.output[:, 1 + rank :].T
        for ahead in reversed(range(horizon)):
            through = gain @ self.step
            constant += through[:, 0]
            gain = through[:, 1 : 1 + rank]
            taps[ahead] += through[:, 1 + rank :].T
        return constant, gain, taps.reshape(-1, len(self.states))

    def _planned(self, x: FloatArray, span: slice, horizon: int) -> FloatArray:
        rows = np.minimum(np.arange(span.start, span.stop + horizon - 1), len(x) - 1)
        return self._inputs(x[np.ix_(rows, np.array(self.controls, dtype=np.intp))])

    def _advance(self, v: FloatArray, u: FloatArray) -> FloatArray:
        following = _apply(self.step, v, u)
        # A regressor refuses values that a diverged forecast has made.
        sane = (np.abs(v) < 1e30).all(axis=1)
        if self.closure and sane.any():
            following[sane] += self.closure(np.hstack([v, u])[sane])
        return following

    def _run_closed(self, v: FloatArray, u: FloatArray) -> None:
        """Overwrite the states of `v` after its first row, under its forcing."""
        n = len(self.driven)
        # How the states move when the forcing misses its own forecast.
        gain = self.driven[:, self.step.shape[1] :]
        for t in range(len(v) - 1):
            following = self._advance(v[t : t + 1], u[t : t + 1])[0]
            v[t + 1, :n] = following[:n] + gain @ (v[t + 1, n:] - following[n:])

    def _inputs(self, u: FloatArray) -> FloatArray:
        return (u - self.offset[self.controls]) / self.scale[self.controls]

    def _to_units(self, rows: FloatArray) -> FloatArray:
        rows *= self.scale[self.states]
        rows += self.offset[self.states]
        return rows


def _apply(model: FloatArray, v: FloatArray, u: FloatArray) -> FloatArray:
    """Return ``model @ [1, v, u]`` for each row."""
    split = 1 + v.shape[-1]
    return model[:, 0] + v @ model[:, 1:split].T + u @ model[:, split:].T
