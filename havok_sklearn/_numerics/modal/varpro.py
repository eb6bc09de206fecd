"""Sums of damped sinusoids, fitted by variable projection.

A piece of a record is modelled as ``offset + Re(sum_k a_k exp(s_k t))``, with t in
samples. The poles s_k are shared by all channels and pieces. The amplitudes a_k and
the offsets enter linearly, so they are projected out, and Levenberg-Marquardt steps
move the poles alone (Golub and Pereyra's method, with Kaufman's Jacobian).
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import legendre

from ..arrays import ComplexArray, FloatArray, IntArray

MAX_DEGREE = 7
_FASTEST_DECAY = 5.0  # per sample; anything faster is a single spike


@dataclass(frozen=True)
class Piece:
    """Rows on one clock. `ticks` numbers them from 0, and skips missing samples."""

    ticks: IntArray
    values: FloatArray

    @property
    def span(self) -> int:
        """Samples from the first row to the last, missing ones included."""
        return int(self.ticks[-1]) + 1

    @cached_property
    def polynomials(self) -> FloatArray:
        """Legendre polynomials of time as rows, from 0; the first is `ticks`."""
        half = self.span / 2
        rows = half * legendre.legvander(self.ticks / half - 1, MAX_DEGREE).T[1:]
        return np.vstack([self.ticks, rows[1:] - rows[1:, :1]])

    def cut(self, bridge: int = 0) -> list["Piece"]:
        """Return the stretches between the gaps, each on a clock of its own.

        Gaps of up to `bridge` samples are filled by straight lines instead.
        """
        ends = np.flatnonzero(np.diff(self.ticks) > bridge + 1) + 1
        parts = []
        for ticks, rows in zip(
            np.split(self.ticks, ends), np.split(self.values, ends), strict=True
        ):
            every = np.arange(ticks[0], ticks[-1] + 1)
            filled = [np.interp(every, ticks, column) for column in rows.T]
            parts.append(Piece(every - ticks[0], np.column_stack(filled)))
        return parts

    def slopes(self, degree: int) -> FloatArray:
        """Return the time derivatives of the first `degree` polynomials."""
        derivatives = legendre.legder(np.eye(degree + 1))[:, 1:]
        return legendre.legval(2 * self.ticks / self.span - 1, derivatives)


@dataclass(frozen=True)
class Term:
    """One exponential, whose exponent is ``rates @ piece.polynomials``.

    A steady term has one rate, its pole. One whose frequency and damping drift, as
    they do with the amplitude of a pendulum, has a row of rates for each piece.
    """

    rates: ComplexArray

    @classmethod
    def steady(cls, pole: complex) -> "Term":
        """Return the term of a pole; one at frequency 0 or Nyquist stays there."""
        frequency = np.pi if np.pi - abs(pole.imag) < 1e-9 else abs(pole.imag)
        growth = np.clip(pole.real, -_FASTEST_DECAY, _FASTEST_DECAY)
        return cls(np.array([[complex(growth, frequency)]]))

    @property
    def has_phase(self) -> bool:
        """Whether there is a sine beside the cosine."""
        return self.degree > 1 or 0 < self.pole.imag < np.pi

    @property
    def degree(self) -> int:
        """Degree of the exponent in time."""
        return self.rates.shape[1]

    @property
    def pole(self) -> complex:
        """The rate in the mean over time and pieces."""
        return complex(self.rates[:, 0].mean())

    def with_degree(self, degree: int, n_pieces: int) -> "Term":
        """Return this term with more or less freedom to drift."""
        if degree == 1:
            return Term.steady(self.pole)
        rates = np.zeros((n_pieces, degree), dtype=np.complex128)
        rates[:, : self.degree] = self.rates[:, :degree]
        return Term(rates)

    def moved(self, step: FloatArray) -> "Term":
        """Return the term after a step in each rate's real and imaginary part."""
        if self.degree > 1:  # nothing else restrains it in a piece where it is absent
            step = step.clip(-0.1 * self.pole.imag, 0.1 * self.pole.imag)
        change = step[::2] + 1j * self.has_phase * step[1::2]
        rates = self.rates + change.reshape(self.rates.shape)
        rates.real = rates.real.clip(-_FASTEST_DECAY, _FASTEST_DECAY)
        # Negative frequencies and those above Nyquist are aliases.
        rates.imag[:, 0] = abs(np.angle(np.exp(1j * rates.imag[:, 0])))
        return Term(rates)

    def row(self, piece: int) -> int:
        """Return the row of `rates` that holds in a piece."""
        return piece if self.degree > 1 else 0

    def history(self, piece: int, slopes: FloatArray) -> ComplexArray:
        """Return the momentary pole at each row of a piece, given its slopes."""
        return self.rates[self.row(piece)] @ slopes[: self.degree]


class Projection:
    """The linear least-squares fit of some terms to one piece.

    Attributes
    ----------
    waves : ndarray of shape (n_terms, n_rows)
        Each term's exponential, scaled to a peak of 1.
    amplitudes : ndarray of shape (n_terms, n_channels)
    energies : ndarray of shape (n_terms,)
        The sum of squares that each term alone accounts for. Unlike the amplitudes,
        it stays small for terms that cancel each other.
    residual : ndarray of shape (n_rows, n_channels)
    """

    def __init__(self, piece: Piece, number: int, terms: Sequence[Term]) -> None:
        rates = [term.rates[term.row(number)] for term in terms]
        self.piece = piece
        self._degrees = [len(row) for row in rates]
        self.waves = np.empty((len(rates), len(piece.ticks)), dtype=np.complex128)
        for wave, row in zip(self.waves, rates, strict=True):
            wave[:] = _wave(piece, row)
        phaseless = [k for k, term in enumerate(terms) if not term.has_phase]
        self.waves.imag[phaseless] = 0
        columns = np.vstack(
            [self.waves.real, self.waves.imag, np.ones(piece.ticks.shape)]
        )
        self._basis, to_basis = _orthonormalise(columns)
        coordinates = self._basis @ piece.values
        self.residual = piece.values - self._basis.T @ coordinates
        cosines, sines = np.split((to_basis.T @ coordinates)[:-1], 2)
        self.amplitudes = cosines - 1j * sines
        self.amplitudes.imag[phaseless] = 0
        variances = np.sum(to_basis[:, :-1] ** 2, axis=0).reshape(2, -1).sum(axis=0)
        self.energies = 2 * np.sum(abs(self.amplitudes) ** 2, axis=1) / variances

    @property
    def rank(self) -> int:
        """Linear parameters for each channel."""
        return len(self._basis)

    def tangents(self) -> tuple[FloatArray, FloatArray]:
        """Return factors T and G of the derivatives of the fit by the rates.

        The derivative by real parameter p is ``T[r].T @ G[p, r]`` summed over the two
        rows r of its rate, where p runs over real and imaginary parts in turn.
        """
        owner = np.repeat(np.arange(len(self.waves)), self._degrees)
        order = np.concatenate([np.arange(degree) for degree in self._degrees])
        rows = np.empty((len(owner), 2, self.waves.shape[1]))
        for pair, term, power in zip(rows, owner, order, strict=True):
            np.multiply(self.waves[term].real, self.piece.polynomials[power], pair[0])
            np.multiply(self.waves[term].imag, self.piece.polynomials[power], pair[1])
        flat = rows.reshape(2 * len(owner), -1)
        flat -= (flat @ self._basis.T) @ self._basis
        gains = np.repeat(self.amplitudes[owner], 2, axis=0)
        gains[1::2] *= 1j
        return flat, np.stack([gains.real, -gains.imag], axis=1)


class Fit:
    """Some terms, with the best amplitudes and offsets for each piece.

    The parameters are the real and imaginary part of every rate of every term.
    """

    def __init__(self, pieces: Sequence[Piece], terms: Sequence[Term]) -> None:
        self.pieces, self.terms = list(pieces), list(terms)
        self.projections = [Projection(p, i, terms) for i, p in enumerate(pieces)]
        self.residual = np.vstack([each.residual for each in self.projections])
        self._starts = np.cumsum([0, *(2 * term.rates.size for term in terms)])

    @property
    def n_parameters(self) -> int:
        """Real numbers fitted, linear ones included."""
        linear = self.residual.shape[1] * sum(each.rank for each in self.projections)
        return linear + sum((1 + t.has_phase) * t.rates.size for t in self.terms)

    @property
    def span(self) -> int:
        """Samples in the longest piece."""
        return max(piece.span for piece in self.pieces)

    def blur(self, pole: complex) -> float:
        """Return a frequency that barely shows before a pole or the record ends."""
        return abs(pole.real) / 2 + 1 / self.span

    def energies(self) -> FloatArray:
        """Return each term's energy in each piece, with a row for each term."""
        return np.column_stack([each.energies for each in self.projections])

    def cost(self, weights: FloatArray) -> float:
        """Return the sum of squares of ``residual @ weights``."""
        return float(np.sum((self.residual @ weights) ** 2))

    @property
    def size(self) -> int:
        """Length of a vector of parameters."""
        return int(self._starts[-1])

    def parameters_of(self, term: int, piece: int) -> IntArray:
        """Return the positions of the parameters of a term that act in a piece."""
        size = 2 * self.terms[term].degree
        return self._starts[term] + size * self.terms[term].row(piece) + np.arange(size)

    def normal_equations(self, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return J'J and J'r, at a cost that hardly grows with the channels."""
        matrix, gradient = np.zeros((self.size, self.size)), np.zeros(self.size)
        for i, projection in enumerate(self.projections):
            rows, gains = projection.tangents()
            gains = (gains @ weights).reshape(2 * len(gains), -1)
            row_of = np.arange(len(rows)).reshape(-1, 2).repeat(2, axis=0).ravel()
            gram = (rows @ rows.T)[np.ix_(row_of, row_of)] * (gains @ gains.T)
            pull = (rows @ projection.residual @ weights)[row_of] * gains
            active = self._active(i)
            matrix[np.ix_(active, active)] += gram.reshape(-1, 2, len(rows), 2).sum(
                (1, 3)
            )
            gradient[active] += pull.reshape(len(rows), -1).sum(axis=1)
        return matrix, gradient

    def responses(self, steps: FloatArray) -> Iterator[FloatArray]:
        """Yield J @ step for each row of `steps`, shaped like the residual."""
        tangents = [each.tangents() for each in self.projections]
        for step in steps:
            parts = []
            for i, (rows, gains) in enumerate(tangents):
                scaled = step[self._active(i), None, None] * gains
                mix = (scaled[::2] + scaled[1::2]).reshape(len(rows), -1)
                parts.append(rows.T @ mix)
            yield np.vstack(parts)

    def moved(self, step: FloatArray) -> "Fit":
        """Return the fit whose parameters are `step` further."""
        pairs = zip(self.terms, np.split(step, self._starts[1:-1]), strict=True)
        return Fit(self.pieces, [term.moved(part) for term, part in pairs])

    def _active(self, piece: int) -> IntArray:
        return np.concatenate(
            [self.parameters_of(k, piece) for k in range(len(self.terms))]
        )


def refine(
    fit: Fit,
    weights: FloatArray,
    *,
    tolerance: float = 1e-4,
    goal: float = np.inf,
    max_steps: int = 40,
) -> Fit:
    """Move the rates toward the least sum of squares of ``residual @ weights``.

    It stops once a step gains less than the share `tolerance` of the cost, or so
    little that the cost `goal` is out of reach.
    """
    if not fit.terms:
        return fit
    cost, damping = fit.cost(weights), 1e-5
    matrix, gradient = fit.normal_equations(weights)
    for _ in range(max_steps):
        step = solve_scaled(matrix, gradient, damping)
        enough = max(tolerance * cost, 0.02 * (cost - goal))
        trial = fit.moved(step)
        gain = cost - trial.cost(weights)
        if gain > 0:
            fit, cost = trial, cost - gain
        if 2 * step @ gradient - step @ matrix @ step <= enough:
            break
        if gain > 0:
            matrix, gradient = fit.normal_equations(weights)
            damping = max(damping / 10, 1e-14)
        else:
            damping = max(damping * 10, 1e-4)
    return fit


def solve_scaled(matrix: FloatArray, right: FloatArray, damping: float) -> FloatArray:
    """Solve normal equations whose diagonal is raised by the share `damping`."""
    scale = np.sqrt(np.maximum(np.diag(matrix), 0))
    idle = scale < 1e-30 * scale.max() + 1e-150
    scale[idle] = np.inf
    values, vectors = np.linalg.eigh(matrix / scale / scale[:, None])
    vectors /= scale[:, None]
    return vectors / (np.maximum(values, 0) + damping) @ (vectors.T @ right)


def _wave(piece: Piece, rates: ComplexArray) -> ComplexArray:
    """Return a term's exponential over its peak."""
    if len(rates) > 1:
        polynomials = piece.polynomials[: len(rates)]
        return _scaled_exp(rates.real @ polynomials, rates.imag @ polynomials)
    pole, ticks = rates[0], piece.ticks
    if pole.real > 0:  # count back from the peak
        pole, ticks = -pole, ticks[-1] - ticks
    # exp(s (a + b)) = exp(s a) exp(s b) takes 2 sqrt(n) exponentials instead of n.
    fine = np.arange(math.isqrt(piece.span))
    coarse = np.arange(0, piece.span, len(fine))
    factors = (_scaled_exp(pole.real * t, pole.imag * t) for t in (coarse, fine))
    return np.outer(*factors).ravel()[ticks]


def _scaled_exp(growth: FloatArray, phase: FloatArray) -> ComplexArray:
    # The floor keeps squares of products clear of subnormal numbers, which are slow.
    return np.exp(np.maximum(growth - growth.max(), -100) + 1j * phase)


def _orthonormalise(rows: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return an orthonormal basis of `rows`, and the matrix that maps them to it.

    Two passes over the Gram matrix are as exact as a QR and several times faster.
    Dependent directions, such as the sine of a real pole, are left out.
    """
    transform = np.eye(len(rows))
    for _ in range(2):
        values, vectors = np.linalg.eigh(rows @ rows.T)
        kept = values > 1e-14 * values[-1]
        step = (vectors[:, kept] / np.sqrt(values[kept])).T
        rows, transform = step @ rows, step @ transform
    return rows, transform
