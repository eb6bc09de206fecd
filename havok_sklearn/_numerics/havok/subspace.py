"""Coordinates and dynamics of a record with measured inputs.

A window of such a record also holds the response to the inputs within it, so its SVD
would model the forcing along with the system. Subspace identification (PO-MOESP)
decomposes only that part of the next window's outputs which the past window predicts
and the next window's inputs don't. The dynamics follow from the shift invariance of
its singular vectors, and the gains of the inputs from the simulation error.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import starmap
from typing import Literal, TypeAlias

import numpy as np
from scipy import linalg
from scipy.signal import fftconvolve

from ..arrays import FloatArray
from ..hankel.gram import LagGram
from ..hankel.matrix import Hankel
from ..hankel.svd import Spectrum, dense_spectrum
from ..linalg import gram_root, triangular_factor
from ..statespace import BLOWS_UP, growth, run
from ..system import FitData
from .stability import Stable, stable_square

MAX_WIDTH = 2000
# The gains are fitted on stretches of this length, each from its own initial state.
_STRETCH = 1024
_MAX_ROWS = 2**16
# Growth is kept if it cuts the squared error of a run to this share. Less than that, a
# mode can gain by making up for its neighbour's error.
_SHOWN = 0.5
# A record with less than this share of noise needs more digits than its squares have.
_CLEAN = 1e-4
# Whitened coordinates ``H @ encoder``, the window's regression on them, and the step
# and the states' read-out, which act on ``[1, v, u]``.
Plant: TypeAlias = tuple[FloatArray, FloatArray, FloatArray, FloatArray]


class InputOutputSVD:
    """The decomposition that all ranks share."""

    def __init__(
        self,
        data: FitData,
        n_delays: int,
        embed: Callable[..., Hankel],
        stable: Stable,
        feedthrough: bool | Literal["auto"],
    ) -> None:
        self.states, self.controls = data.states, data.controls
        self.stable, self.feedthrough = stable, feedthrough
        self.long = embed(data.segments, 2 * n_delays + 1, by_channel=True)
        self.hankel = embed(self.long.segments, n_delays, by_channel=True)
        root = gram_root(LagGram(self.long).matrix())
        self.unexplained = self._decompose(root, rcond=1e-6)
        self._rough_factor = _householder if self.unexplained < _CLEAN else _cholesky
        if self.unexplained < _CLEAN:
            # With so little noise, a sample of the rows says as much as all of them.
            rows = self.long.rows(self.long.spread(max(4 * self.long.width, 4000)))
            root = triangular_factor([rows], self.long.width)
            root *= np.sqrt(self.long.n_rows / len(rows))
            self.unexplained = self._decompose(root, rcond=1e-13)

    def plant(self, rank: int) -> Plant:
        """Return the model with `rank` states."""
        q = self.hankel.n_delays
        square, C = self._dynamics(rank)
        stretches = self._stretches(square, _MAX_ROWS)
        B, D, _ = _input_gains(square, C, stretches, self.feedthrough, _householder)
        weights = self._observer(square, B, C, D)

        spread = np.linalg.qr(self.past @ weights, mode="r") / np.sqrt(self.long.n_rows)
        spread *= np.where(np.diag(spread) < 0, -1, 1)[:, np.newaxis]
        whiten = np.linalg.pinv(spread)
        encoder = weights @ whiten
        step = whiten.T @ np.hstack([square @ spread.T, B])
        output = np.hstack([C @ spread.T, D])

        # Both maps hold for the mean window, which gives their constant terms.
        means = self.long.mean.reshape(2 * q + 1, -1)
        now, then = (
            (means[i : q + i].ravel() - self.hankel.mean) @ encoder for i in (0, 1)
        )
        point = np.append(now, means[q - 1, self.controls])
        return (
            encoder,
            (self.past @ encoder).T @ self.past / self.long.n_rows,
            np.column_stack([then - step @ point, step]),
            np.column_stack([means[q - 1, self.states] - output @ point, output]),
        )

    def free_run_residual(self, rank: int, n_rows: int) -> tuple[FloatArray, float]:
        """Return what runs on about `n_rows` inputs miss, and a channel's parameters.

        Each run has the initial state and the offsets that fit it best.
        """
        square, C = self._dynamics(rank)
        short = self._stretches(square, n_rows)
        B, D, _ = _input_gains(square, C, short, self.feedthrough, self._rough_factor)
        stretches = self._stretches(square, n_rows, n_rows)
        powers = _observability(square, C, max(len(y) for y, _ in stretches))
        parts = []
        for y, u in stretches:
            left = y - u @ D.T
            left[1:] -= run(square, np.zeros(rank), u[:-1] @ B.T) @ C.T
            left -= left.mean(axis=0)
            free = powers[: len(y)] - powers[: len(y)].mean(axis=0)
            free = free.reshape(y.size, rank)
            start = np.linalg.lstsq(free, left.ravel(), rcond=1e-13)[0]
            parts.append(left - (free @ start).reshape(y.shape))
        n_gains = C.size + B.size + len(parts) * (rank + len(C))
        return np.vstack(parts), n_gains / len(C)

    def _dynamics(self, rank: int) -> tuple[FloatArray, FloatArray]:
        """Return A and C, with growth only as `stable` allows."""
        c = len(self.states)
        modes = self.spectrum.vectors[:rank].T
        # The shift invariance of the singular vectors.
        fitted = np.linalg.lstsq(modes[:-c], modes[c:], rcond=None)[0]
        square = stable_square(fitted) if self.stable else fitted
        may_grow = self.stable == "shown" and square is not fitted
        grows = may_grow and self._shows(fitted, square, modes[:c])
        return fitted if grows else square, modes[:c]

    def _shows(self, growing: FloatArray, mirrored: FloatArray, C: FloatArray) -> bool:
        """Tell whether the record bears out growth, by runs with it and without."""
        stretches = self._stretches(growing, 2 * _STRETCH)
        with_it, without = (
            _input_gains(each, C, stretches, "auto", self._rough_factor)[-1]
            for each in (growing, mirrored)
        )
        if growth(growing) * self.long.counts.max() < BLOWS_UP:
            return with_it < _SHOWN * without
        # Only feedback keeps such a plant in range, and then no stable model fits it.
        # A mode that merely helps stands for a response ahead of a band-limited input.
        energy = sum(np.sum((y - y.mean(axis=0)) ** 2) for y, _ in stretches)
        return bool(with_it < _SHOWN**4 * without and without > 1e-3 * energy)

    def _observer(
        self, square: FloatArray, B: FloatArray, C: FloatArray, D: FloatArray
    ) -> FloatArray:
        """Return the weights that give the state at the newest row of a window.

        The model says what the window's inputs add, so the weights hold for inputs
        unlike those of the record. The rest of the state is regressed on the rest of
        the outputs, with the state that the future shows as target: a Kalman filter.
        """
        q, width, rank = self.hankel.n_delays, self.hankel.width, len(square)
        powers = _observability(square, C, q + 2)
        impulse = np.concatenate([D[np.newaxis], powers[:-1] @ B])

        def undriven(windows: FloatArray) -> FloatArray:
            length = windows.shape[1]
            inputs = windows[:, :, np.newaxis, self.controls]
            responses = fftconvolve(inputs, impulse[np.newaxis, :length], axes=1)
            driven = responses[:, :length].sum(axis=-1)
            return (windows[:, :, self.states] - driven).reshape(len(windows), -1)

        pushed = np.zeros((q, self.hankel.n_channels, rank))
        pushed[:-1, self.controls] = _observability(square.T, B.T, q - 1)[::-1]
        known = pushed.reshape(width, rank)
        free = undriven(np.eye(width).reshape(width, q, -1))

        observe = np.linalg.pinv(powers.reshape((q + 2) * len(C), rank))
        rest = undriven(self.root[:, q - 1 :]) @ observe.T - self.past @ known
        return (
            known + free @ np.linalg.lstsq(self.past @ free, rest, rcond=self.rcond)[0]
        )

    def _decompose(self, root: FloatArray, rcond: float) -> float:
        """Find the spectrum, and return the share of the future that is unexplained."""
        q = self.hankel.n_delays
        self.root, self.rcond = root.reshape(len(root), 2 * q + 1, -1), rcond
        self.past = past = root[:, : self.hankel.width]
        outputs = self.root[:, q:, self.states].reshape(len(root), -1)
        planned = self.root[:, q:, self.controls].reshape(len(root), -1)
        floor = rcond * np.linalg.norm(root, axis=0).max() * np.sqrt(q)
        inputs = _range(planned, floor)
        known = _range(past - inputs @ (inputs.T @ past), floor)
        unplanned = outputs - inputs @ (inputs.T @ outputs)
        projection = known.T @ unplanned
        size = min(len(projection), q * len(self.states))
        if size:
            # Projected noise scatters like that of a square matrix.
            self.spectrum = replace(dense_spectrum(projection, size, size), aspect=0.5)
        else:
            self.spectrum = Spectrum(np.zeros(0), outputs[:0], 0.0, 0, 0.5)
        left = np.linalg.norm(unplanned - known @ projection)
        return float(left / (np.linalg.norm(outputs) or 1.0))

    def _stretches(
        self, square: FloatArray, n_rows: int, longest: int = _STRETCH
    ) -> list[tuple[FloatArray, FloatArray]]:
        """Return outputs and inputs of stretches too short for `square` to blow up."""
        rise = max(growth(square), 1e-9)
        length = max(int(min(longest, 8 / rise)), self.long.span)
        pieces = [
            piece
            for x in self.long.segments
            for piece in np.array_split(x, max(len(x) // length, 1))
        ]
        stride = -(-sum(map(len, pieces)) // n_rows)
        normalised = map(self.long.normalise, pieces[::stride])
        return [(x[:, self.states], x[:, self.controls]) for x in normalised]


def _range(matrix: FloatArray, floor: float) -> FloatArray:
    left, values, _ = linalg.svd(matrix, full_matrices=False, check_finite=False)
    return left[:, values > floor]


def _observability(square: FloatArray, C: FloatArray, length: int) -> FloatArray:
    """Return ``C @ square**k`` for k below `length`."""
    # Step by step: repeated squaring loses all digits if the modes are nearly parallel.
    later = run(square.T, C, np.zeros((len(C), length, len(square))))
    return np.concatenate([C[np.newaxis], later.swapaxes(0, 1)])[:length]


def _input_gains(
    square: FloatArray,
    C: FloatArray,
    stretches: list[tuple[FloatArray, FloatArray]],
    feedthrough: bool | Literal["auto"],
    factor: Callable[[Iterable[FloatArray], int, int], FloatArray],
) -> tuple[FloatArray, FloatArray, float]:
    """Return the B and D of least squared simulation error, and that error.

    With "auto", D is zero unless it lowers the error by more than chance would.
    `factor` is as `_householder`.
    """
    (n_outputs, rank), n_inputs = C.shape, stretches[0][1].shape[1]
    powers = _observability(square, C, max(len(y) for y, _ in stretches))
    eye = np.eye(n_outputs)[..., np.newaxis]
    middle = n_outputs + rank * n_inputs
    width = rank + middle + n_outputs * n_inputs + 1

    def columns_of(y: FloatArray, u: FloatArray) -> FloatArray:
        """Return the responses to a first state, the offsets, B and D; and then y."""
        columns = np.zeros((width, *y.T.shape))
        free, level, of_b, of_d, target = np.split(
            columns, [rank, rank + n_outputs, rank + middle, -1]
        )
        free[:], level[:], target[0] = powers[: len(y)].T, eye, y.T
        for k, signal in enumerate(u.T):
            # The response of each output to each entry of B, by the adjoint system.
            drive = C[:, np.newaxis] * signal[:-1, np.newaxis]
            runs = run(square.T, np.zeros_like(C), drive)
            of_b[k::n_inputs, :, 1:] = runs.transpose(2, 0, 1)
            of_d[k::n_inputs] = eye * signal
        return columns.reshape(width, -1).T

    root = factor(starmap(columns_of, stretches), width, rank)
    fits = [
        linalg.lstsq(root[:, :n], root[:, -1], 1e-11, lapack_driver="gelsy")[0]
        for n in (middle, -1)
    ]
    without, with_d = (
        np.sum((root[:, : len(fit)] @ fit - root[:, -1]) ** 2) for fit in fits
    )
    chance = 10 * n_outputs * n_inputs / sum(y.size for y, _ in stretches)
    rounding = 1e-22 * np.sum(root[:, -1] ** 2)
    earned = without > (1.02 + chance) * with_d + rounding
    earned = earned if feedthrough == "auto" else feedthrough
    gains = fits[1] if earned else np.append(fits[0], np.zeros(n_outputs * n_inputs))
    B, D = np.vsplit(gains[n_outputs:].reshape(-1, n_inputs), [rank])
    return B, D, float(with_d if earned else without)


def _householder(blocks: Iterable[FloatArray], width: int, own: int) -> FloatArray:
    """Return the R of some blocks, less what each one's `own` first columns explain."""
    parts = (triangular_factor([block], width)[own:, own:] for block in blocks)
    return triangular_factor(parts, width - own)


def _cholesky(blocks: Iterable[FloatArray], width: int, own: int) -> FloatArray:
    """Do `_householder` several times faster, but to half of the digits."""
    total = np.zeros((width - own, width - own))
    for block in blocks:
        gram = block.T @ block
        gram.flat[:: width + 1] += 1e-12 * gram.diagonal() + 1e-200
        first = np.linalg.cholesky(gram[:own, :own])
        explained = linalg.blas.dtrsm(1.0, first, gram[:own, own:], lower=True)
        total += gram[own:, own:] - explained.T @ explained
    return np.linalg.cholesky(total).T
