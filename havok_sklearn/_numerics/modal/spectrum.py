"""A record in the frequency domain, and the spectrum of a damped sinusoid.

At the frequencies of the discrete Fourier transform, the response of a linear system
with the poles s is exactly ``sum((residue * force + transient) / (1 - exp(s - iw)))``,
whether or not it has died away (Pintelon, Schoukens and Vandersteen). A ring-down is
the case without a force. Time counts in samples, and frequencies in radians per sample.

References
----------
Pintelon, Schoukens and Vandersteen (1997). Frequency domain system identification
using arbitrary signals. IEEE Transactions on Automatic Control 42(12).
"""

import cmath
import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.polynomial import legendre
from scipy import fft
from scipy.ndimage import uniform_filter1d

from ..arrays import BoolArray, ComplexArray, FloatArray, IntArray
from ..jit import compiled
from .shares import FAINT

MIN_ROWS = 8  # one mode and an offset have five parameters
MAX_DEGREE = 16  # of the smooth background; more would begin to imitate modes
MAX_DAMPING = 0.2  # a ratio above which a pole makes no peak, and may be background
_NEARBY = 200  # lines over which a force is averaged
LEAST_EXPONENT = -100.0  # keeps products clear of subnormal numbers, which are slow
# Time constants after which a pole has spent all but 0.005% of its energy.
LIFETIME = 5


@dataclass(frozen=True)
class LineSpectrum:
    """Some frequency lines of one stretch of a record; never line 0, the offset.

    Attributes
    ----------
    length : int
        Samples in the stretch, missing ones included.
    lines, omega : ndarray of shape (n_lines,)
        The number and the frequency of each line. A measured frequency response may
        lie between the lines of the transform, and then has the nearest numbers.
    outputs : complex ndarray of shape (n_lines, n_channels)
    inputs : complex ndarray of shape (n_lines, n_inputs)
        The forces, and last a column of ones for the transient.
    observed : bool ndarray of shape (length,)
    """

    length: int
    lines: IntArray
    omega: FloatArray
    outputs: ComplexArray
    inputs: ComplexArray
    observed: BoolArray

    @cached_property
    def span(self) -> int:
        """The samples that set the resolution: one period of a periodic force."""
        if self.inputs.shape[1] == 1:
            return self.length
        power = np.sum(abs(self.inputs[:, :-1]) ** 2, axis=1)[:, None]
        carries = power > FAINT * self._around(power, _NEARBY)
        share = 1.05 * np.median(self._around(carries, _NEARBY))
        return max(int(self.length * min(float(share), 1)), min(self.length, 32))

    @cached_property
    def unit_inputs(self) -> ComplexArray:
        """The inputs, scaled to a mean power of 1 around each line."""
        power = abs(self.inputs) ** 2
        smooth = self._around(power, 25 * self.length // self.span)
        return self.inputs / np.sqrt(np.maximum(smooth, 1e-12 * power.max()))

    def _around(self, values: FloatArray | BoolArray, width: int) -> FloatArray:
        """Return a moving average, in which the lines that were left out count as 0."""
        every = np.zeros((self.lines[-1] - self.lines[0] + 1, values.shape[1]))
        every[self.lines - self.lines[0]] = values
        return uniform_filter1d(every, width, axis=0)[self.lines - self.lines[0]]

    @cached_property
    def missing(self) -> float:
        """The share of the samples that is missing."""
        return 1 - float(self.observed.mean())

    @property
    def n_values(self) -> int:
        """Independent real numbers in each channel."""
        return min(2 * len(self.lines), int(np.count_nonzero(self.observed)) - 1)

    @property
    def gain(self) -> float:
        """The factor by which the observed residual stands in for the missing samples.

        From 2 on, fits would overshoot by as much as they gain, and never settle.
        """
        return 1 / max(1 - self.missing, 0.6)

    def polynomials(self, omega: FloatArray, degree: int) -> FloatArray:
        """Return the first `degree` Legendre polynomials over these lines, as rows."""
        low = self.omega[0]
        place = 2 * (omega - low) / max(self.omega[-1] - low, 1e-12) - 1
        return legendre.legvander(place.clip(-1, 1), degree).T[:degree]

    def residual(self, poles: ComplexArray, weights: FloatArray) -> ComplexArray:
        """Return the outputs less the model, with no error at the missing samples.

        Until there are poles to fill them, those keep the values that they came with.
        `weights` are those of `Cells.plus`.
        """
        if abs(self.omega * self.length / (2 * np.pi) - self.lines).max() > 1e-8:
            # A measured response between the lines has no transform, and no gaps.
            lines = Cells(self, self.omega, self.inputs.T, self.outputs.T)
            return lines.plus(poles, -weights).outputs.T
        flat = weights.reshape(-1, 2, math.prod(weights.shape[2:]))
        motion, smooth = np.split(flat[:, 0] + 1j * flat[:, 1], [len(poles)])
        responses = transform(synthesise(poles, motion, self.length))[self.lines]
        if len(smooth):
            responses += self.polynomials(self.omega, len(smooth)).T @ smooth
        error = self.outputs - np.einsum(
            "li,lic->lc", self.inputs, responses.reshape(*self.inputs.shape, -1)
        )
        if not self.missing or not len(poles):
            return error
        rows = self.in_time(error)
        rows -= rows[self.observed].mean(axis=0)
        rows[~self.observed] = 0
        return transform(rows)[self.lines] * self.gain

    def drive(self, poles: ComplexArray) -> ComplexArray:
        """Return a square root of the inputs' mean cross power over each peak."""
        count = self.inputs.shape[1]
        if count == 1:
            return np.ones((len(poles), 1, 1), dtype=np.complex128)
        peaks = (
            2 * width / ((self.omega - pole.imag) ** 2 + width**2) / self.length
            for pole, width in zip(poles, half_width(poles, self.span), strict=True)
        )
        power = [(self.inputs.conj().T * peak) @ self.inputs for peak in peaks]
        values, vectors = np.linalg.eigh(np.reshape(power, (-1, count, count)))
        return np.sqrt(np.maximum(values, 0))[:, :, None] * vectors.conj().mT

    def energies(self, poles: ComplexArray) -> FloatArray:
        """Return the sum of squares of each pole's sinusoid, whose peak is 1."""
        rates = -2 * abs(poles.real) - 1e-18
        return np.expm1(rates * self.length) / np.expm1(rates) / 2

    def in_time(self, values: ComplexArray) -> FloatArray:
        """Return the rows whose spectrum is `values` on these lines, else 0."""
        whole = np.zeros((self.length // 2 + 1, values.shape[1]), dtype=np.complex128)
        whole[self.lines] = values
        return fft.irfft(whole, self.length, axis=0, norm="ortho")


@dataclass(frozen=True)
class Cells:
    """A spectrum at any frequencies, as a rule those of a few averaged lines.

    `outputs` has a row for each channel, and `inputs` one for each input.
    """

    spectrum: LineSpectrum
    omega: FloatArray
    inputs: ComplexArray
    outputs: ComplexArray

    def terms(self, poles: ComplexArray, degree: int) -> tuple[FloatArray, FloatArray]:
        """Return a model's terms as rows, and the derivatives of those of the poles.

        They are the `sinusoids`, and then `degree` Legendre polynomials times 1 and i,
        each times each input. A row has the real and the imaginary part at each
        frequency in turn.
        """
        plain = np.zeros((len(poles) + degree, 2, *self.inputs.shape), np.complex128)
        timed = np.zeros_like(plain[: len(poles)])
        sinusoids(poles, self.omega, self.inputs, self.spectrum.length, plain, timed)
        if degree:
            smooth = self.spectrum.polynomials(self.omega, degree)[:, None, None]
            plain[len(poles) :] = smooth * [self.inputs, 1j * self.inputs]
        shape = -1, 2 * len(self.omega)
        return plain.view(float).reshape(shape), timed.view(float).reshape(shape)

    def plus(self, poles: ComplexArray, weights: FloatArray) -> "Cells":
        """Return the cells with a model's response added to the outputs.

        `weights` multiply the `terms`, as (poles + degree, 2, inputs, channels).
        """
        columns, _ = self.terms(poles, len(weights) - len(poles))
        fitted = weights.reshape(-1, len(self.outputs)).T @ columns
        return replace(self, outputs=self.outputs + fitted.view(np.complex128))


def transform(rows: FloatArray) -> ComplexArray:
    """Return the spectrum of each column, in which white noise keeps its variance."""
    return fft.rfft(rows, axis=0, norm="ortho")


def peak_row(poles: ComplexArray, length: int) -> FloatArray:
    """Return the row at which each pole's sinusoid is largest, and is scaled to 1."""
    return np.where(poles.real > 0, length - 1.0, 0.0)


def synthesise(poles: ComplexArray, motion: ComplexArray, length: int) -> FloatArray:
    """Return the sum of ``Re(motion[k] * exp(poles[k] * t))``, from `peak_row`."""
    # exp(s (a + b)) = exp(s a) exp(s b) takes 2 sqrt(n) exponentials instead of n. No
    # pole may grow so far over b that the floor of exp(s a) would show.
    growth = poles.real.max(initial=1e-9)
    fine = np.arange(int(min(math.sqrt(length), -LEAST_EXPONENT / 2 / growth)))
    inner = _exp(np.outer(fine, poles))
    coarse = np.outer(np.arange(0, length, len(fine)), poles)
    outer = _exp(coarse - poles.real * peak_row(poles, length))
    scaled = (inner[:, None] * motion.T).reshape(len(fine) * motion.shape[1], -1)
    rows = outer.conj().view(float) @ np.ascontiguousarray(scaled).view(float).T
    return rows.reshape(-1, motion.shape[1])[:length]


@compiled(fastmath=True)
def sinusoids(
    poles: ComplexArray,
    omega: FloatArray,
    inputs: ComplexArray,
    n: int,
    plain: ComplexArray,
    timed: ComplexArray,
) -> None:
    """Add each input times the spectra of ``Re(a exp(s t))`` and of t times that.

    `plain` and `timed` have the shape (poles, 2, inputs, frequencies), where the second
    axis is a = 1 and a = i. Between the lines of `n` samples, the spectra are
    interpolated smoothly.
    """
    delays = np.exp(-1j * omega)
    for k, pole in enumerate(poles):
        start = max(pole.real, 0.0) * (n - 1)
        first = math.exp(max(-start, LEAST_EXPONENT)) / math.sqrt(4 * n)
        end = math.exp(max(pole.real * n - start, LEAST_EXPONENT)) / math.sqrt(4 * n)
        for sign in 1j, -1j:  # the pole, and its conjugate
            last = end * cmath.exp(sign * pole.imag * n)
            step = cmath.exp(pole.real + sign * pole.imag)
            sine = sign if 0 < pole.imag < np.pi else 0j
            for j in range(len(omega)):
                gap = 1 - step * delays[j]
                square = gap.real**2 + gap.imag**2
                if square * n * n > 1e-8:
                    inverse = gap.conjugate() * (1 / square)
                    total = (first - last) * inverse
                    moment = (total - n * last) * inverse - total
                else:  # the geometric sum is 0 / 0 for a steady tone on a line
                    total = first * n * cmath.exp(-gap * (n - 1) / 2)
                    moment = total * (n - 1) / 2
                for i in range(len(inputs)):
                    plain[k, 0, i, j] += total * inputs[i, j]
                    plain[k, 1, i, j] += total * inputs[i, j] * sine
                    timed[k, 0, i, j] += moment * inputs[i, j]
                    timed[k, 1, i, j] += moment * inputs[i, j] * sine


def is_complex(poles: ComplexArray) -> BoolArray:
    """Tell which poles have a sine beside their cosine: all but 0 and Nyquist."""
    return (poles.imag > 0) & (poles.imag < np.pi)


def half_width(poles: ComplexArray, span: int) -> FloatArray:
    """Return the half width of each pole's peak, which a short record widens."""
    return abs(poles.real) + 2 / span


def _exp(exponent: ComplexArray | FloatArray) -> ComplexArray:
    return np.exp(np.maximum(exponent.real, LEAST_EXPONENT) + 1j * exponent.imag)
