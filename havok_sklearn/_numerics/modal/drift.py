"""Whether some overlapping poles are one mode.

A fit spends several poles on one mode in two cases. Its frequency and damping may drift
with its amplitude, and the poles then share one shape and add up to one smooth
oscillation. Or the channels were measured one after another, and each has one pole, a
little apart from the others'.
"""

from functools import cached_property

import numpy as np
from numpy.polynomial import chebyshev

from ..arrays import ComplexArray, FloatArray
from .spectrum import LEAST_EXPONENT, LIFETIME, peak_row

_MAX_DEGREE = 8  # of the drift: enough for a pendulum's whole swing-down
_SAMPLES = 64, 2000  # the fewest and the most at which a sum is evaluated


class Envelope:
    """The complex envelope of a sum of poles, each of which has a row of `motion`.

    Attributes
    ----------
    energy : float
        The sum of squares of the real motion.
    duration : float
        The standard deviation of the time, weighted by energy.
    mean : complex
        The momentary pole's mean over time, weighted by energy.
    """

    def __init__(self, poles: ComplexArray, motion: ComplexArray, length: int) -> None:
        self._centre = 1j * poles[0].imag
        self._degree = min(2 * len(poles) - 2, _MAX_DEGREE)
        span = min(length - 1, LIFETIME / max(-poles.real.max(), 1e-12))
        rates = poles - self._centre
        count = int(np.clip(2 * span * abs(rates).max(), *_SAMPLES))
        time = (np.arange(count) + 0.5) * span / count
        waves = np.exp(np.outer(time, rates) - poles.real * peak_row(poles, length))
        self._columns = (waves @ motion).T * np.sqrt(span / count / 2) + 1e-100
        # The part of the columns that has one shape.
        _, sizes, courses = np.linalg.svd(self._columns, full_matrices=False)
        self._common = sizes[0] * courses[:1] + 1e-100
        self.energy = float(sizes @ sizes)
        self._other_shapes = float(sizes[1:] @ sizes[1:])

        weights = abs(courses[0]) ** 2
        centred = time - weights @ time
        self.duration = float(np.sqrt(weights @ centred**2))
        self._powers = np.vander(centred / self.duration, 3, increasing=True)
        line = _log_fit(self._powers[:, :2], self._common)[0]
        self.mean = complex(self._centre + line[1] / self.duration)

    @cached_property
    def steady(self) -> tuple[float, complex]:
        """The energy that one pole with one shape leaves, and that pole."""
        left, line = _exponential_fit(self._powers[:, :2], self._common)
        return left + self._other_shapes, self._centre + line[0, 1] / self.duration

    def left_by_drift(self) -> float:
        """Return the energy that one drifting pole leaves of the leading shape.

        That pole has no more parameters than the sum. Its exponent is a line in time
        plus a polynomial in the amplitude, as the method of averaging has it.
        """
        time = self._powers[:, 1] - self._powers[0, 1]
        amplitude = np.expm1(min(self.mean.real * self.duration, -1e-6) * time)
        powers = chebyshev.chebvander(2 * amplitude / amplitude[-1] - 1, self._degree)
        return _exponential_fit(np.column_stack([time, powers]), self._common)[0]

    def left_by_columns(self) -> float:
        """Return the energy that is left if each column has one pole of its own."""
        return _exponential_fit(self._powers[:, :2], self._columns)[0]

    def spread(self) -> FloatArray:
        """Return the mean squares by which the pole's real and imaginary part vary.

        They vary over time, and from column to column.
        """
        bend = 2 * _log_fit(self._powers, self._common)[0, 2]
        slopes = _log_fit(self._powers[:, :2], self._columns)[:, 1]
        shares = np.sum(abs(self._columns) ** 2, axis=1) / self.energy
        changes = np.append(bend, slopes - shares @ slopes) / self.duration
        return np.append(1, shares) @ changes.view(float).reshape(-1, 2) ** 2


def _log_fit(design: FloatArray, rows: ComplexArray) -> ComplexArray:
    """Return for each row the c for which ``design @ c`` is nearest its logarithm."""
    size = abs(rows)
    return _regress(design, size, np.log(size) + 1j * np.unwrap(np.angle(rows)))


def _exponential_fit(
    design: FloatArray, rows: ComplexArray
) -> tuple[float, ComplexArray]:
    """Return the least sum of squares of ``row - exp(design @ c)``, and each c."""
    trial = _log_fit(design, rows)
    costs = []
    for _ in range(3):  # Gauss-Newton steps, as the logarithm magnifies faint samples
        exponent = trial @ design.T
        size = np.exp(exponent.real.clip(LEAST_EXPONENT, np.log(abs(rows).max()) + 2))
        waves = size * np.exp(1j * exponent.imag)
        costs.append(np.sum(abs(rows - waves) ** 2, axis=1))
        trial = trial + _regress(design, size, rows / waves - 1)
    return float(np.min(costs, axis=0).sum()), trial


def _regress(
    design: FloatArray, size: FloatArray, values: ComplexArray
) -> ComplexArray:
    """Fit each row of `values` by least squares, with samples weighted by `size`."""
    weighted = design.T * (size / size.max(axis=1, keepdims=True))[:, None] ** 2
    gram = weighted @ design
    gram += 1e-14 * gram.max() * np.eye(design.shape[1])
    return np.linalg.solve(gram, weighted @ values[:, :, None])[:, :, 0]
