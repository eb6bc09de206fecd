"""The regression of the coordinates' derivatives on the coordinates.

One pass over the record gathers the moments of a difference scheme. The coordinates
are orthonormal, so normal equations lose nothing, and the moments of a lower rank are
a corner of those of a higher one. Time counts in samples.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .arrays import FloatArray
from .hankel import Hankel
from .linalg import gram_root
from .statespace import logarithm, square_part, standstill

Rows = Iterator[tuple[FloatArray, FloatArray]]

# Rows past the first that each scheme needs for one equation.
REACH = {"auto": 1, "central": 4}
_SPLINE_MARGIN = 8


@dataclass(frozen=True)
class Equations:
    """The least-squares problem ``dv/dt = rate @ [1, v, u]``, compressed.

    `root` is the R factor of the regressors. `rows` yields them block by block, with
    differences for which the plain solution is `fitted`; the derivatives are those
    differences plus ``(rate - fitted) @ [1, v, u]``. `step` is the one-step map that
    `rate` is the logarithm of, if it came from one.
    """

    root: FloatArray
    rate: FloatArray
    fitted: FloatArray
    rows: Callable[[], Rows]
    step: FloatArray | None = None

    def derivatives(self) -> Rows:
        """Yield the regressors and derivatives of each block."""
        for regressors, differences in self.rows():
            yield regressors, differences + regressors @ (self.rate - self.fitted).T

    def structured(self) -> "Equations":
        """Return the equations of sHAVOK (Hirsh et al. 2021), in the limit of small dt.

        sHAVOK orthonormalises the shifted coordinates anew, in order. That takes off
        the lower triangular L with L + Lᵀ = A + Aᵀ, which leaves A skew-symmetric. A
        second SVD would do the same, but turn freely where two values are equal.
        """
        rate = self.rate.copy()
        upper = np.triu(square_part(rate), 1)
        square_part(rate)[:] = upper - upper.T
        return replace(self, rate=rate, step=None)


class Differences:
    """The whitened coordinates ``H @ encoder`` of a record, and their differences."""

    def __init__(
        self, hankel: Hankel, encoder: FloatArray, controls: Sequence[int] = ()
    ) -> None:
        self.hankel, self.encoder, self.controls = hankel, encoder, list(controls)
        self.width = encoder.shape[1]
        self._central: dict[int, tuple[FloatArray, FloatArray]] = {}

    def one_step(self, rank: int, *, symmetric: bool) -> Equations:
        """Return the equations of the logarithm of the one-step map.

        It is right at any sampling rate. Least squares from each sample to the next
        predicts best, but mistakes measurement noise for damping. The `symmetric` form
        regresses each difference on the mean of its two ends instead, which noise
        leaves unbiased; it gives way where a tone near Nyquist cancels that mean.
        """
        gram = self._corner(self._midpoint_moments, rank)
        n = len(gram) - rank
        middles = gram[1 : 1 + rank, 1 : 1 + rank] / gram[0, 0]
        alive = np.diag(middles) + np.diag(gram)[n:] > 0
        shrunk = np.linalg.eigvalsh(middles[alive][:, alive]).min(initial=1.0)
        back = 0.0 if symmetric and shrunk > 0.02 else 0.5
        shift = np.eye(len(gram))
        shift[n:, 1 : 1 + rank] = -back * np.eye(rank)
        root, fitted = _solve(shift.T @ gram @ shift, rank)
        implicit = np.eye(rank) - (0.5 - back) * square_part(fitted)
        change = np.linalg.lstsq(implicit, fitted, rcond=None)[0]

        def rows() -> Rows:
            for regressors, differences in self._rows(self._midpoints(), rank):
                regressors[:, 1 : 1 + rank] -= back * differences
                yield regressors, differences

        step = standstill(change) + change
        return Equations(root, logarithm(change), fitted, rows, step)

    def innovations(self, step: FloatArray) -> FloatArray:
        """Return the second moments of what `step` fails to predict."""
        rank = len(step)
        change = step - standstill(step)
        misses = np.hstack([-change, np.eye(rank) + square_part(change) / 2])
        return misses @ self._corner(self._midpoint_moments, rank) @ misses.T

    def central(self, rank: int, upsample: int) -> Equations:
        """Return the equations of fourth-order central differences (eq. 8)."""
        root, rate = _solve(self._corner(self._central_pass(upsample)[0], rank), rank)
        return Equations(
            root, rate, rate, lambda: self._rows(self._stencils(upsample), rank)
        )

    def reintegration_errors(self, upsample: int) -> FloatArray:
        """Return each coordinate's nMAE to the integral of its central differences."""
        return self._central_pass(upsample)[1]

    def of_model(self, step: FloatArray) -> Equations:
        """Return the equations that a given one-step map solves exactly."""
        rank = len(step)
        root = self.one_step(rank, symmetric=True).root
        rate = logarithm(step - standstill(step))

        def rows() -> Rows:
            for regressors, _ in self._rows(self._midpoints(), rank):
                yield regressors, regressors @ rate.T

        return Equations(root, rate, rate, rows, step)

    def pairs(self, rank: int) -> Rows:
        """Yield ``[1, v, u]`` and the next v, for each block."""
        ends = ((np.hstack([v[:-1], u[:-1]]), v[1:]) for v, u in self._blocks(1))
        return self._rows(ends, rank)

    def _blocks(self, overlap: int) -> Rows:
        """Yield the coordinates, and the controls at the newest row of each window."""
        for x, v in self.hankel.project(self.encoder, overlap):
            yield v, x[self.hankel.span - 1 :, self.controls]

    def _midpoints(self) -> Rows:
        for v, u in self._blocks(1):
            middles = v[1:] + v[:-1]
            middles *= 0.5
            yield _beside(middles, u[:-1]), v[1:] - v[:-1]

    def _stencils(self, upsample: int, errors: FloatArray | None = None) -> Rows:
        for coarse, held in self._blocks(4):
            for v, u in _upsampled(coarse, held, upsample):
                slopes = (8 * (v[3:-1] - v[1:-3]) - (v[4:] - v[:-4])) * (upsample / 12)
                # The stencil weighs four steps, and so the controls held during them.
                felt = (7 * (u[1:-3] + u[2:-2]) - (u[:-4] + u[3:-1])) / 12
                if errors is not None:
                    _tally_reintegration(v, errors)
                yield _beside(v[2:-2], felt), slopes

    @cached_property
    def _midpoint_moments(self) -> FloatArray:
        return _moments(self._midpoints())

    def _central_pass(self, upsample: int) -> tuple[FloatArray, FloatArray]:
        if upsample not in self._central:
            tally = np.zeros((3, self.width))
            gram = _moments(self._stencils(upsample, tally))
            total, count, peak = tally
            errors = total / np.where(count * peak > 0, count * peak, 1.0)
            self._central[upsample] = gram, errors
        return self._central[upsample]

    def _columns(self, rank: int) -> list[int]:
        return [*range(rank), *range(self.width, self.width + len(self.controls))]

    def _corner(self, gram: FloatArray, rank: int) -> FloatArray:
        first = len(gram) - self.width
        kept = [0, *(1 + j for j in self._columns(rank)), *range(first, first + rank)]
        return gram[kept][:, kept]

    def _rows(self, blocks: Rows, rank: int) -> Rows:
        for left, right in blocks:
            ones = np.ones((len(left), 1))
            yield np.hstack([ones, left[:, self._columns(rank)]]), right[:, :rank]


def _beside(v: FloatArray, u: FloatArray) -> FloatArray:
    return np.hstack([v, u]) if u.size else v


def _moments(blocks: Rows) -> FloatArray:
    """Return the Gram matrix of ``[1, left, right]``, without stacking them."""
    totals: list = [0.0] * 6
    for left, right in blocks:
        ones = np.ones((1, len(left)))
        parts = [len(left), ones @ left, ones @ right]
        parts += [left.T @ left, left.T @ right, right.T @ right]
        totals = [total + part for total, part in zip(totals, parts, strict=True)]
    count, lefts, rights, gram, cross, outer = totals
    return np.block(
        [[count, lefts, rights], [lefts.T, gram, cross], [rights.T, cross.T, outer]]
    )


def _solve(gram: FloatArray, rank: int) -> tuple[FloatArray, FloatArray]:
    """Return the regressors' R factor, and the fit of the last `rank` columns."""
    n = len(gram) - rank
    root = gram_root(gram[:n, :n])
    inverse = np.linalg.pinv(root, rcond=1e-12)
    return root, (inverse @ (inverse.T @ gram[:n, n:])).T


def _upsampled(v: FloatArray, u: FloatArray, factor: int) -> Rows:
    """Yield a block on a finer grid, in pieces: v by quintic spline, and u held."""
    if factor == 1:
        yield v, u
        return
    from scipy.interpolate import make_interp_spline  # slow to import, seldom needed

    spline = make_interp_spline(np.arange(len(v)), v, k=5 if len(v) > 5 else 3)
    # A spline is least accurate near its ends.
    margin = min(_SPLINE_MARGIN, len(v) // 8) * factor
    end = (len(v) - 1) * factor + 1 - margin
    for start in range(margin, end - 4, 2**15):
        ticks = np.arange(start, min(start + 2**15 + 4, end))
        yield spline(ticks / factor), u[ticks // factor]


def _tally_reintegration(v: FloatArray, tally: FloatArray) -> None:
    """Add a block's absolute errors, their count and the peak of |v| to `tally`.

    A fourth-order quadrature of the central differences telescopes into a short
    filter of v, so the error can be read at a sample of the rows.
    """
    taps = np.convolve([-1, 7, 7, -1], [-1, 13, 13, -1]) / 288
    taps[3] -= 1
    rows = np.arange(0, len(v) - 6, max(len(v) // 500, 1) | 1)
    errors = np.einsum("rtk,t->rk", v[rows[:, np.newaxis] + np.arange(7)], taps)
    tally[0] += np.abs(errors).sum(axis=0)
    tally[1] += len(rows)
    tally[2] = np.maximum(tally[2], np.abs(v[rows]).max(axis=0, initial=0))
