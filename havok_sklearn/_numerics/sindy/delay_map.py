"""Running a fitted map in measurement units, and its linearisation."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy import linalg

from ..arrays import BoolArray, FloatArray, IntArray
from ..baselines import ARX
from ..selection import EXACT
from ..system import FitData, System
from .ladder import fit_coefficients, ladder_of, objective
from .runs import SAMPLED_ROWS, StackedRecord
from .terms import Monomials, Terms, Window

_NEWTON_STEPS = 50
# The map's slopes resolve an eigenvalue to about this. Along one that is 1 within it,
# as an integrator's is, every place is as much at rest as any other.
_NEUTRAL = 1e-8


@dataclass
class DelayMap(System):
    """The next states are ``coef @ terms``, of samples ``(x - origin) / scale``.

    `limits` holds the least and the greatest sample of each fitted channel. The
    controls listed in `held` count as at their limit when they lie beyond it. `embed`
    gives the delay vectors of a segment's first rows. `objective` is the error that
    the refinement minimises, on the whole record.
    """

    terms: Terms
    coef: FloatArray
    origin: FloatArray
    scale: FloatArray
    limits: FloatArray
    held: IntArray = field(default_factory=lambda: np.zeros(0, dtype=np.intp))
    embed: Callable[[FloatArray], FloatArray] | None = None
    objective: float = np.nan

    def __post_init__(self) -> None:
        self.states, self.controls = (
            self.terms.window.states,
            self.terms.window.controls,
        )

    @classmethod
    def of_arx(
        cls, arx: ARX, window: Window, scale: FloatArray, limits: FloatArray
    ) -> Self:
        """Return the same linear model as a map of degree 1."""
        terms = Monomials.up_to(window, 1, interactions=False)
        taps = np.c_[arx.coef.reshape(len(arx.coef), -1), arx.direct]
        taps = taps[:, : len(window.channels)] * scale[window.channels]
        coef = np.c_[arx.intercept, taps] / scale[arx.states, np.newaxis]
        return cls(terms, coef, np.zeros(len(scale)), scale, limits).keeping(coef != 0)

    def keeping(self, support: BoolArray) -> Self:
        """Return the map with the coefficients in `support`, and only their terms."""
        kept = np.asarray(support.any(axis=0))
        coef = (self.coef * support).compress(kept, axis=1)
        return replace(self, terms=self.terms.subset(kept), coef=coef)

    @property
    def span(self) -> int:
        """The rows of a window."""
        return self.terms.window.n_delays

    def scaled(self, data: FitData) -> StackedRecord:
        """Return some rows in the map's units."""
        return StackedRecord(data.segments, self.origin, self.scale)

    def fitted_to(
        self, data: FitData, *, refined: bool, whole: FitData | None = None
    ) -> Self:
        """Return the map with the same terms in each equation that fits some rows.

        A search's quick fit to a part of the `whole` has its objective on that.
        """
        terms, support, quick = self.terms, self.coef != 0, whole is not None
        coef = fit_coefficients(
            terms, support, self.scaled(data), refined=refined, quick=quick
        )
        ladder = ladder_of(terms, support, self.scaled(whole or data), quick=quick)
        return replace(
            self, coef=coef, objective=objective(terms, coef, ladder, (1, -1))
        )

    def warm_up(self, head: FloatArray) -> FloatArray:
        """Return an estimated window for each of the first rows of a segment."""
        if self.embed is None or not len(head):
            return super().warm_up(head)
        return np.asarray(self.embed(head)).reshape(len(head), self.span, -1)

    def run(self, windows: FloatArray, plans: FloatArray) -> FloatArray:
        """Return the states after each window, under the planned controls."""
        span, held = self.span, self.held
        paths = np.zeros((len(plans), span + plans.shape[1], len(self.scale)))
        paths[:, :span] = windows
        paths[:, span:, self.controls] = plans
        paths[..., held] = np.clip(paths[..., held], *self.limits[:, held])
        paths = (paths - self.origin) / self.scale
        free = np.arange(paths[..., 0].size).reshape(len(paths), -1)[:, span:]
        self.terms.run(paths.reshape(-1, len(self.scale)), free.ravel(), self.coef)
        return (paths[:, span:] * self.scale + self.origin)[..., self.states]

    def operating_point(self, data: FitData) -> tuple[FloatArray, FloatArray]:
        """Return a record's mean row, and the covariance of its windows of the states.

        The row has controls of 0 where their range holds 0.
        """
        record, window = self.scaled(data), self.terms.window
        row = record.values.mean(axis=0) * self.scale + self.origin
        row[self.controls] *= np.sign(self.limits[:, self.controls]).prod(axis=0) > 0
        rows = record.rows(self.span, 2 * SAMPLED_ROWS)
        past = window.variables(record.values, rows)[:, window.fed_back]
        return row, np.atleast_2d(np.cov(past, rowvar=False))

    def at_rest(self, start: FloatArray) -> tuple[FloatArray, float]:
        """Return the state matrix at an equilibrium, and how far the map moves there.

        Newton's method seeks the equilibrium from the row `start`, whose controls it
        keeps, within twice the fitted range. The matrix advances a window of the
        states, in units of `scale`.
        """
        states, n = self.states, len(self.states)
        path = np.tile((start - self.origin) / self.scale, (self.span + 1, 1))
        limits = ((self.limits - self.origin) / self.scale)[:, states]
        last = np.array([self.span])
        for _ in range(_NEWTON_STEPS):
            drift = self.coef @ self.terms.values(path, last)[0] - path[0, states]
            slopes = self.terms.slopes(path, last, self.coef)[0]
            static = np.eye(n) - slopes.reshape(n, -1, n).sum(axis=1)
            step = linalg.pinv(static, atol=_NEUTRAL, rtol=0) @ drift
            path[:, states] = np.clip(
                path[0, states] + step, *(2 * limits - limits.mean(axis=0))
            )
        shift = np.eye(n * (self.span - 1), n * self.span, n)
        return np.vstack([shift, slopes]), float(np.abs(drift).max())

    def saturated(self) -> Self:
        """Return the map with controls `held` if powers above 3 outweigh their first.

        Such powers stand in for a saturation. They cancel each other within the fitted
        range, and explode just outside it, where the plant does nothing new. The powers
        of an exact map are the plant's own.
        """
        if not isinstance(self.terms, Monomials) or self.objective <= EXACT:
            return self
        powers, channels = self.terms.indices, self.terms.window.channels
        peaks = np.abs((self.limits - self.origin) / self.scale).max(axis=0)
        sizes = np.abs(self.coef).max(axis=0) * np.prod(
            peaks[channels] ** powers, axis=1
        )
        degrees = powers @ np.equal.outer(channels, self.controls)
        saturates = sizes @ (degrees > 3) > sizes @ (degrees == 1)
        return replace(self, held=np.array(self.controls, dtype=np.intp)[saturates])
