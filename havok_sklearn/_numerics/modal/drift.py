"""Clusters of poles that are one mode.

A mode whose frequency and damping drift with its amplitude takes several steady poles
to fit. They share one shape, and their sum is one smooth oscillation without beats.
"""

from functools import cached_property

import numpy as np
from numpy.polynomial import chebyshev

from ..arrays import ComplexArray, FloatArray
from .spectrum import peak_row

_MAX_DEGREE = 8  # of the drift: enough for a pendulum's whole swing-down


class Course:
    """How the sum of some poles goes over time; each pole has a row of `motion`.

    Attributes
    ----------
    energy : float
        The sum of squares.
    duration : float
        The standard deviation of the time, weighted by energy.
    mean : complex
        The momentary pole's mean over time, weighted by energy.
    spread : complex
        How far its real and its imaginary part drift about that, as RMS values.
    """

    def __init__(self, poles: ComplexArray, motion: ComplexArray, length: int) -> None:
        self._centre = 1j * poles[0].imag
        self._degree = min(2 * len(poles) - 2, _MAX_DEGREE)
        self._span = min(length - 1, 5 / max(-poles.real.max(), 1e-12))
        rates = poles - self._centre
        count = int(np.clip(1.5 * self._span * abs(rates).max(), 64, 2000))
        self._time = (np.arange(count) + 0.5) / count
        exponent = np.outer(self._span * self._time, rates)
        rows = np.exp(exponent - poles.real * peak_row(poles, length)) @ motion
        if rows.shape[1] > 1:
            rows = rows @ np.linalg.svd(rows, full_matrices=False)[2][:1].conj().T
        # Scaled so that the squares add up to those of the real motion over all rows.
        self._signal = rows[:, 0] * np.sqrt(self._span / count / 2) + 1e-100
        self._size = abs(self._signal)
        turning = np.angle(self._signal[1:] * self._signal[:-1].conj())
        phase = np.cumsum(np.append(np.angle(self._signal[0]), turning))
        self._log = np.log(self._size) + 1j * phase

        self.energy = float(self._size @ self._size)
        weights = self._size**2 / self.energy
        centred = self._span * (self._time - weights @ self._time)
        self.duration = float(np.sqrt(weights @ centred**2))
        self._powers = np.vander(centred / self.duration, 3, increasing=True)
        slope = weights * centred @ self._log / self.duration**2
        bend = 2 * _regress(self._powers, self._size, self._log)[2] / self.duration
        self.mean = complex(self._centre + slope)
        self.spread = complex(abs(bend.real), abs(bend.imag))

    @cached_property
    def misfit(self) -> float:
        """The part of `energy` that one drifting pole leaves unexplained.

        That pole has no more parameters than the cluster. Its exponent is a line in
        time plus a polynomial in the amplitude, as the method of averaging has it.
        """
        rate = min(self.mean.real * self._span, -0.1)
        amplitude = np.expm1(rate * self._time) / np.expm1(rate)
        powers = chebyshev.chebvander(2 * amplitude - 1, self._degree)
        return self._fit(np.column_stack([self._time, powers]))[0]

    @cached_property
    def closest(self) -> complex:
        """The steady pole that fits best."""
        return complex(
            self._centre + self._fit(self._powers[:, :2])[1][1] / self.duration
        )

    @property
    def unsteady(self) -> float:
        """The part of `energy` that a steady sinusoid at the `mean` pole leaves."""
        exponent = (self.mean - self._centre) * self._span * self._time
        wave = np.exp(exponent - exponent.real.max())
        return (
            self.energy
            - abs(np.vdot(wave, self._signal)) ** 2 / np.vdot(wave, wave).real
        )

    def _fit(self, design: FloatArray) -> tuple[float, ComplexArray]:
        """Return the least sum of squares of ``signal - exp(design @ c)``, and c."""
        trial = _regress(design, self._size, self._log)
        best = (np.inf, trial)
        for _ in range(5):  # Gauss-Newton steps, as the logarithm magnifies faint rows
            exponent = design @ trial
            size = np.exp(exponent.real.clip(-200, self._log.real.max() + 2))
            wave = size * np.exp(1j * exponent.imag)
            error = self._signal - wave
            cost = float(np.vdot(error, error).real)
            if cost > 0.97 * best[0]:
                break
            best = (cost, trial)
            trial = trial + _regress(design, size, error / wave)
        return best


def _regress(
    design: FloatArray, size: FloatArray, values: ComplexArray
) -> ComplexArray:
    """Return the least-squares coefficients, with each row weighted by its `size`."""
    weighted = design.T * (size / size.max()) ** 2
    gram = weighted @ design
    return np.linalg.solve(
        gram + 1e-14 * np.trace(gram) * np.eye(len(gram)), weighted @ values
    )
