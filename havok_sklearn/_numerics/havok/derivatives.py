"""The regression of the coordinates' derivatives on the coordinates.

One pass over the record gathers the moments of a difference scheme. The coordinates
are orthonormal, so normal equations lose nothing, and the moments of a lower rank are
a corner of those of a higher one. Time counts in samples.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.linalg import lapack

from ..arrays import ComplexArray, FloatArray, IntArray
from ..hankel.matrix import Hankel
from ..hankel.moments import lagged_moments
from ..hankel.products import WindowFilter
from ..linalg import gram_root
from ..memo import remembered
from ..statespace import logarithm, run_driven, square_part, standstill

Rows = Iterator[tuple[FloatArray, FloatArray]]

# Rows past the first that each scheme needs for one equation.
REACH = {"auto": 1, "central": 4}
# The place between the two ends of a step on which its difference is regressed.
START, MIDPOINT = 0.0, 0.5
_CHECKED_ROWS = 256
_SPLINE_MARGIN = 8
_SPLINE_DEGREE = 5
_SPLINE_ROWS = 2**15


@dataclass(frozen=True)
class Equations:
    """The least-squares problem ``dv/dt = rate @ [1, v, u]``, compressed.

    `root` is the R factor of the regressors, and `rate` the solution. `rows` yields
    the regressors and the derivatives block by block. `step` is the one-step map that
    `rate` is the logarithm of, if it came from one. `predictor` is the one-step map
    that predicts best, where that is another one.
    """

    root: FloatArray
    rate: FloatArray
    rows: Callable[[], Rows]
    step: FloatArray | None = None
    predictor: "OneStep | None" = None

    def structured(self) -> "Equations":
        """Return the equations of sHAVOK (Hirsh et al. 2021), in the limit of small dt.

        sHAVOK orthonormalises the shifted coordinates anew, in order. That takes off
        the lower triangular L with L + Lᵀ = A + Aᵀ, which leaves A skew-symmetric. A
        second SVD would do the same, but turn freely where two values are equal.
        """
        rate = self.rate.copy()
        upper = np.triu(square_part(rate), 1)
        square_part(rate)[:] = upper - upper.T

        def rows() -> Rows:
            return ((x, slopes + x @ (rate - self.rate).T) for x, slopes in self.rows())

        return replace(self, rate=rate, rows=rows, step=None)


class Differences:
    """The whitened coordinates ``H @ encoder`` of a record, and their differences.

    `moments` are the coordinates' lagged moments, if they are known already.
    """

    def __init__(
        self,
        hankel: Hankel,
        encoder: FloatArray,
        controls: Sequence[int] = (),
        moments: FloatArray | None = None,
    ) -> None:
        self.hankel, self.encoder, self.controls = hankel, encoder, list(controls)
        self.width = encoder.shape[1]
        self._lagged = moments

    @remembered
    def one_step(self, rank: int, place: float) -> "OneStep":
        """Return the one-step map, from the differences regressed on some `place`.

        `START` predicts best, but mistakes measurement noise for damping. Noise leaves
        `MIDPOINT` unbiased, which gives way only where it isn't sound.
        """
        fit = OneStep(self._moments(rank), rank, place)
        return fit if place == START or fit.is_sound() else self.one_step(rank, START)

    def logarithmic(self, rank: int, place: float, *, closed: bool) -> Equations:
        """Return the equations of the logarithm of `one_step`, right at any dt.

        Unless a `closed` model explains the record, something other than measurement
        noise moves it. Forecasts then do best with plain least squares, and fade.
        """
        fit = self.one_step(rank, place)

        def rows() -> Rows:
            for regressors, following in self.pairs(rank):
                differences = following - regressors[:, 1 : 1 + rank]
                regressors[:, 1 : 1 + rank] += fit.place * differences
                yield regressors, differences + regressors @ (fit.rate - fit.fitted).T

        predictor = None if closed else self.one_step(rank, START)
        return Equations(fit.root, fit.rate, rows, fit.step, predictor)

    def driven_error(self, driven: FloatArray) -> float:
        """Return the squared error of the states over the longest segment.

        `driven` steps them from their first value, with the later coordinates given.
        """
        n = len(driven)
        rank = (driven.shape[1] + n - 1 - len(self.controls)) // 2
        error, state = 0.0, None
        with np.errstate(over="ignore", invalid="ignore"):
            for v, u in self._blocks(1, int(np.argmax(self.hankel.counts))):
                start = v[0, :n] if state is None else state
                states = run_driven(driven, start, v[:, n:rank], u)
                error += np.sum((states - v[1:, :n]) ** 2)
                state = states[-1]
        return float(np.fmin(error, np.inf))

    def central(self, rank: int, upsample: int) -> tuple[Equations, FloatArray]:
        """Return the equations of fourth-order central differences (eq. 8).

        They come with each coordinate's nMAE to the integral of its differences.
        """
        moments, errors = self._central_pass(upsample)
        kept = self._kept(rank)
        root, rate = _solve(moments[kept[: len(kept) - rank]][:, kept])
        return Equations(root, rate, partial(self._stencils, rank, upsample)), errors

    def of_model(self, step: FloatArray) -> Equations:
        """Return the equations that a given one-step map solves exactly."""
        rank, n = step.shape
        rate = logarithm(step - standstill(step))

        def rows() -> Rows:
            return ((left, left @ rate.T) for left, _ in self.pairs(rank))

        return Equations(gram_root(self._moments(rank)[:n, :n]), rate, rows, step)

    @remembered
    def sample(self, count: int, reach: int, later: int = 0) -> FloatArray:
        """Return all coordinates `later` rows after those of `Hankel.spread`."""
        rows = self.hankel.spread(count, reach) + later
        # For a short or wide record, all coordinates are less than these rows of H.
        if self.hankel.n_rows * self.width <= 2 * len(rows) * self.hankel.width:
            return self._whole[rows]
        return self.hankel.rows(rows) @ self.encoder

    def apart(self, rank: int, reach: int) -> tuple[FloatArray, FloatArray]:
        """Return the coordinates at a sample of rows, and `reach` rows after each."""
        before, after = (self.sample(_CHECKED_ROWS, reach, k) for k in (0, reach))
        return before[:, :rank], after[:, :rank]

    def pairs(self, rank: int) -> Rows:
        """Yield ``[1, v, u]`` and the next v, for each block."""
        return (
            (_regressors(v[:-1, :rank], u[:-1]), v[1:, :rank])
            for v, u in self._blocks(1)
        )

    def _blocks(self, overlap: int, only: int | None = None) -> Rows:
        return map(self._split, self.hankel.blocks(overlap, only))

    def _split(self, x: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return a block's coordinates, and the controls of each newest row."""
        return self._product(x), x[self.hankel.span - 1 :, self.controls]

    @cached_property
    def _product(self) -> WindowFilter:
        return self.hankel.filter(self.encoder)

    @cached_property
    def _whole(self) -> FloatArray:
        return np.vstack([v for v, _ in self._blocks(0)])

    def _moments(self, rank: int) -> FloatArray:
        """Return the Gram matrix of ``[1, v, u]`` and the next v."""
        if self._lagged is None:
            self._lagged = lagged_moments(
                self.hankel,
                lambda x: np.hstack(self._split(x)),
                self.width + len(self.controls),
            )
        kept = self._kept(rank)
        return self._lagged[kept][:, kept]

    def _stencils(
        self, rank: int, upsample: int, tally: FloatArray | None = None
    ) -> Rows:
        """Yield ``[1, v, u]`` and the central differences of v, for each block."""
        for block in self._blocks(REACH["central"]):
            for v, u in _upsampled(*block, upsample) if upsample > 1 else [block]:
                if tally is not None:
                    _tally_reintegration(v, tally)
                slopes = _mean_of_steps(np.diff(v[:, :rank], axis=0), upsample)
                # The stencil weighs four steps, and so the controls held during them.
                yield _regressors(v[2:-2, :rank], _mean_of_steps(u[:-1])), slopes

    @remembered
    def _central_pass(self, upsample: int) -> tuple[FloatArray, FloatArray]:
        total, count, peak = tally = np.zeros((3, self.width))
        blocks = self._stencils(self.width, upsample, tally)
        moments = np.sum([np.c_[x.T @ x, x.T @ slopes] for x, slopes in blocks], axis=0)
        return moments, total / np.where(count * peak > 0, count * peak, 1.0)

    def _kept(self, rank: int) -> IntArray:
        """Return the places of ``[1, v, u]`` and of the targets among all moments."""
        first = 1 + self.width + len(self.controls)
        return np.delete(np.arange(first + rank), slice(1 + rank, 1 + self.width))


class OneStep:
    """The regression of each difference on the point at `place` between its ends."""

    def __init__(self, moments: FloatArray, rank: int, place: float) -> None:
        self.moments, self.place = moments, place
        n, eye = len(moments) - rank, np.eye(rank)
        now, then = slice(1, 1 + rank), slice(n, None)
        mix = np.eye(len(moments))
        mix[now, now], mix[then, now] = (1 - place) * eye, place * eye
        mix[now, then] = -eye
        self.root, self.fitted = _solve(mix[:, :n].T @ moments @ mix)
        self.change = self.fitted
        if place:
            implicit = eye - place * square_part(self.fitted)
            self.change = np.linalg.lstsq(implicit, self.fitted, rcond=None)[0]
        self.step = standstill(self.change) + self.change

    def errors(self) -> FloatArray:
        """Return the second moments of what the step fails to predict."""
        misses = np.hstack([-self.step, np.eye(len(self.step))])
        return misses @ self.moments @ misses.T

    def is_sound(self) -> bool:
        """Tell whether the regressors kept their size, and the step predicts at all.

        A tone near Nyquist cancels the mean of two samples. A coordinate that lives in
        a few rows, such as a spike's, can make the implicit step nearly singular.
        """
        rank, count = len(self.step), self.moments[0, 0]
        alive = np.flatnonzero(np.diag(self.moments)[1 : 1 + rank]) + 1
        columns = self.root[:, alive]
        smallest = np.linalg.eigvalsh(columns.T @ columns).min(initial=count)
        worst = np.diag(self.errors()).max(initial=0)
        return bool(smallest > 0.02 * count and worst < 4 * count)

    @cached_property
    def rate(self) -> FloatArray:
        """The logarithm of the step."""
        return logarithm(self.change)

    @property
    def poles(self) -> ComplexArray:
        """The eigenvalues of the step."""
        return np.linalg.eigvals(square_part(self.step)).astype(np.complex128)


def _mean_of_steps(steps: FloatArray, scale: int = 1) -> FloatArray:
    """Return the mean of four steps that is a fourth-order central difference."""
    return (7 * (steps[1:-2] + steps[2:-1]) - (steps[:-3] + steps[3:])) * (scale / 12)


def _regressors(v: FloatArray, u: FloatArray) -> FloatArray:
    return np.hstack([np.ones((len(v), 1)), v, u])


def _solve(moments: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Solve normal equations, the targets' moments last; return R and the fit."""
    gram, targets = np.hsplit(moments, [len(moments)])
    root, failed = lapack.dpotrf(gram)
    if not failed and root.diagonal().min() > 1e-3 * root.diagonal().max():
        return root, lapack.dpotrs(root, targets)[0].T if targets.size else targets.T
    root = gram_root(gram)
    inverse = np.linalg.pinv(root, rcond=1e-12)
    return root, (inverse @ (inverse.T @ targets)).T


def _upsampled(v: FloatArray, u: FloatArray, factor: int) -> Rows:
    """Yield a block on a finer grid, in pieces: v by quintic spline, and u held."""
    spline = make_interp_spline(
        np.arange(len(v)), v, k=_SPLINE_DEGREE if len(v) > _SPLINE_DEGREE else 3
    )
    # A spline is least accurate near its ends.
    margin = min(_SPLINE_MARGIN, len(v) // 8) * factor
    end = (len(v) - 1) * factor + 1 - margin
    for start in range(margin, end - 4, _SPLINE_ROWS):
        ticks = np.arange(start, min(start + _SPLINE_ROWS + 4, end))
        yield spline(ticks / factor), u[ticks // factor]


def _tally_reintegration(v: FloatArray, tally: FloatArray) -> None:
    """Add a block's absolute errors, their count and the peak of |v| to `tally`.

    A fourth-order quadrature of the central differences telescopes into a short
    filter of v, so the error can be read at a sample of the rows.
    """
    taps = _mean_of_steps(np.pad([-1, 13, 13, -1], 3) / 24)
    taps[3] -= 1
    rows = np.arange(0, len(v) - len(taps) + 1, max(len(v) // 500, 1) | 1)
    errors = taps @ v[rows[:, np.newaxis] + np.arange(len(taps))]
    tally[0] += np.abs(errors).sum(axis=0)
    tally[1] += len(rows)
    tally[2] = np.maximum(tally[2], np.abs(v[rows]).max(axis=0, initial=0))
