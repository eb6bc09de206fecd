"""Stochastic subspace identification of one band, with canonical variate weights.

What a window's past tells about its future passes through the state. So the canonical
correlations between the two give the order, and a shift of the future by one sample
gives the poles.

References
----------
Akaike (1975), Markovian representation of stochastic processes by canonical variables.
Van Overschee and De Moor (1996), Subspace identification for linear systems.
Reynders, Pintelon and De Roeck (2008), Uncertainty bounds on modal parameters obtained
from stochastic subspace identification.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, linalg
from scipy.signal import lfilter
from scipy.signal.windows import tukey

from ..arrays import ComplexArray, FloatArray, IntArray
from ..hankel.gram import LagGram
from ..hankel.matrix import Hankel
from ..hankel.products import WindowFilter
from .estimates import Estimate
from .octaves import Octave
from .shares import FAINT
from .spectrum import MAX_DAMPING
from .varpro import inverse_root

# The scatter between this many parts of the record gives a standard error to 13%.
PARTS = 32
# Windows stop growing at about 250 numbers, past which they cost more than they find.
_MAX_CHANCE = 1200
# A floor of white noise is assumed 20 dB below the background. The cliff of an
# anti-aliasing filter would otherwise count for more than the modes.
_FLOOR = 1e-2
# The half-power widths in a narrow-band past. Its estimate scatters more than the best
# one by the factor sqrt(1 + 1 / 4), or 12%.
_NARROW = 4
# Half widths from its peak at which a mode has fallen by 15 dB.
_SIDE = 6
# Instants at which the coordinates of different poles are compared.
_INSTANTS = 16 * PARTS


@dataclass(frozen=True, kw_only=True)
class AmbientPole(Estimate):
    """A pole in radians per row, with the figures by which it is judged.

    Its `kind` is "background" unless it stands above chance and makes a peak.

    Attributes
    ----------
    evidence : float
        How well the past predicts it; 1 is the most that noise gives.
    course : complex ndarray
        Its coordinate at some instants, which are the same for all poles.
    """

    evidence: float
    course: ComplexArray

    @property
    def damping(self) -> float:
        """The damping ratio."""
        return -self.pole.real / abs(self.pole)


def octave_poles(
    band: Octave, low: float, high: float, min_order: int = 0, memory: float = np.inf
) -> list[AmbientPole]:
    """Return the oscillating poles of an octave that lie between `low` and `high`.

    No window spans more than `memory` rows.
    """
    basis, lags = _size(band, memory)
    if lags < 2 or not basis.size:
        return []
    windows = _Windows(band, basis, lags)
    z, ahead, behind = windows.realise(min_order)
    values = np.log(z) / band.step
    wanted = (low < abs(values)) & (abs(values) < high)
    wanted &= abs(values.real) < MAX_DAMPING * abs(values)
    poles = map(windows.measure, z[wanted], ahead.T[wanted], behind.T[wanted])
    return [pole for pole in poles if pole.damping < MAX_DAMPING]


def _chance(width: int, lags: int) -> int:
    """Return the largest squared canonical correlation of noise, times the windows.

    A random matrix of this size gives ``4 * width * lags``. The rest is for the highest
    of `lags` random peaks, which noise passes in about one band of a thousand.
    """
    return (4 * width + 6) * lags


def _size(band: Octave, memory: float) -> tuple[FloatArray, int]:
    """Return the combinations of channels to use, and the samples in half a window.

    A larger window holds more modes and sees sharper peaks, but it raises the
    correlations that chance gives. Growing it as the root of the record's length lets
    both errors fall.
    """
    lengths = np.sort([span.stop - span.start for span in band.spans])
    budget = min(7 * np.sqrt(lengths.sum()), _MAX_CHANCE)
    vectors, values, _ = np.linalg.svd(
        band.lines.T @ band.lines / len(band.lines), hermitian=True
    )
    width = int(np.sum(values > 1e-13 * values[0]))
    if width > min(budget / 30, 8):  # too many for a window of useful length
        # A direction picked for the noise that it has in the octave would make a peak.
        width = int(min(_above_noise(values, len(band.lines)), width, budget / 20))
    typical = lengths[np.searchsorted(np.cumsum(lengths), lengths.sum() / 2)]
    lags = int(min(budget / _chance(width, 1), typical / 4, memory / band.step / 2))
    return vectors[:, :width] / np.sqrt(values[:width]), lags


def _above_noise(values: FloatArray, n_bins: int) -> int:
    """Return how many eigenvalues of a covariance lie above those of noise.

    Noise spreads between the edges of Marchenko and Pastur. It is at most the
    background, which is 1, and less where the small eigenvalues say so.
    """
    root = np.sqrt(len(values) / n_bins)
    level = min(np.quantile(values, 0.25) / (1 - root) ** 2, 1) if root < 1 else 1
    return int(np.sum(values > 1.2 * level * (1 + root) ** 2))


class _Windows:
    """The windows of a band: `lags` samples of past, and ``lags + 1`` of future."""

    def __init__(self, band: Octave, basis: FloatArray, lags: int) -> None:
        self.band = band
        self.basis = basis
        self.lags = lags
        self.width = basis.shape[1]
        self.samples = band.samples @ basis
        # Tapered, so that drift doesn't leak.
        self.transform = fft.rfft(self.samples.T * tukey(len(self.samples), 0.2)).T
        # The first sample of each window's future.
        self.now = np.concatenate(
            [np.arange(span.start + lags, span.stop - lags) for span in band.spans]
        )
        hankel = Hankel(
            [self.samples[s] for s in band.spans], 2 * lags + 1, center=False
        )
        count = hankel.n_rows
        self.parts = np.arange(count) * min(PARTS, count) // count
        self.far = max(int(hankel.counts.max()) // 4, 1)
        self.chance = _chance(self.width, lags) / count
        self.moments = LagGram(hankel).matrix() * hankel.scale[0] ** 2 / count
        self.moments += np.kron(np.eye(2 * lags + 1), _FLOOR * basis.T @ basis)
        # Just above rounding error, which a huge drift lifts above that floor.
        self.moments += 1e-12 * self.moments.max() * np.eye(len(self.moments))

    def realise(
        self, min_order: int
    ) -> tuple[ComplexArray, ComplexArray, ComplexArray]:
        """Return discrete poles, and the weights that read them off future and past.

        The two coordinates of a pole have the mean product 1.
        """
        size = self.lags * self.width
        future = inverse_root(self.moments[size : 2 * size, size : 2 * size], 1e-15)
        past = inverse_root(self.moments[:size, :size], 1e-15)
        cross = future @ self.moments[size : 2 * size, :size] @ past.T
        left, correlations, right = linalg.svd(cross)
        order = max(np.sum(correlations**2 > -np.expm1(-self.chance)), min_order)
        roots = np.sqrt(correlations[:order])
        ahead = future.T @ left[:, :order] / roots
        behind = past.T @ right[:order].T / roots
        shifted = self.moments[size + self.width :, :size]
        z, vectors = np.linalg.eig(ahead.T @ shifted @ behind)
        oscillating = z.imag > 0
        dual = np.linalg.inv(vectors)[oscillating].T
        return z[oscillating], ahead @ dual, behind @ vectors[:, oscillating]

    def measure(
        self, z: complex, ahead: ComplexArray, behind: ComplexArray
    ) -> AmbientPole:
        """Follow one pole's coordinates through the record."""
        now = self.now
        weights = np.c_[ahead, behind].view(np.float64)
        rows = WindowFilter(weights, self.lags, 1, np.zeros(4))(self.samples)
        series = rows[:, ::2] + 1j * rows[:, 1::2]
        future = series[now, 0]
        past = series[now - self.lags, 1]

        shift, terms = self._refine(z, future, series[now + 1, 0], past)
        value = (np.log(z) + shift) / self.band.step
        terms /= value * self.band.step
        errors = np.maximum(
            _scatter(terms, self.parts), _scatter(terms, self.band.recording[now])
        )

        shape = self._regress(past, z, 1)
        gain = self._regress(future, z, -1)
        power = shape @ gain / (z * np.sum(abs(shape) ** 2))
        evidence = self._evidence(future, past)
        # A peak stands above chance, is more symmetric than skew, and rises by 1 dB.
        kind = "background"
        symmetric = abs(np.angle(power)) < np.pi / 4
        if evidence > 1 and symmetric and self._prominence(z, shape) > 1.3:
            kind = "tone" if self._is_steady(value, errors[1], past) else "mode"

        instants = (np.arange(_INSTANTS) + 0.5) / _INSTANTS * len(self.samples)
        nearest = np.searchsorted(now, instants).clip(max=len(now) - 1)
        ahead_by = instants - now[nearest]
        return AmbientPole(
            pole=value,
            radius_std=errors[0] * abs(value),
            angle_std=errors[1],
            motion=2 * np.sqrt(abs(power)) * shape * self.band.scale,
            kind=kind,
            evidence=evidence,
            course=_narrowed(past, z, 1)[nearest] * np.exp(1j * np.angle(z) * ahead_by),
        )

    def _is_steady(self, pole: complex, angle_std: float, past: ComplexArray) -> bool:
        """Tell a steady tone, such as a machine's, from a randomly driven mode.

        A tone either keeps its phase, as no mode with a clear damping would, or wanders
        in frequency at a steady power.
        """
        rate = -pole.real * self.band.step
        decays = rate * len(past)
        energy = abs(past) ** 2
        # A random mode's power has a variance of its squared mean, in the long run.
        if rate <= 0 or energy.var() / energy.mean() ** 2 < 0.5 * decays / (
            decays + 10
        ):
            return True
        undamped = decays < 1 or -pole.real < 3 * angle_std * abs(pole)
        return (undamped or rate * self.far > 1.6) and self._coherence(rate, past) > 0.8

    def _refine(
        self,
        z: complex,
        future: ComplexArray,
        following: ComplexArray,
        past: ComplexArray,
    ) -> tuple[complex, ComplexArray]:
        """Return a correction to ``log(z)``, and the terms whose sum is its error.

        What ``z`` leaves of the next sample is uncorrelated with any of the past. The
        subspace estimate asks that of the newest past. That is the most precise if
        the model is right, but it leans on the far flanks of the peak. Asking it of a
        narrow-band past looks at the peak alone. The estimate moves to that one as far
        as the two differ by more than chance (Hausman's test), and takes its errors,
        which are the wider ones.
        """
        left = following / z - future
        narrow = _narrowed(past, z, _NARROW)
        narrow /= np.sum(future * narrow)
        shift = np.sum(left * narrow)
        terms = (left - shift * future) * narrow
        chance = np.sum(_scatter(terms - left * past / len(past), self.parts) ** 2)
        return shift * np.maximum(1 - chance / (abs(shift) ** 2 or 1.0), 0), terms

    def _evidence(self, future: ComplexArray, past: ComplexArray) -> float:
        """Return how far the two coordinates of a pole correlate beyond chance.

        Bursts raise the correlations of chance, as if the record were shorter. A pole
        must stand above those, or else show in the quiet parts of the record too.
        """
        products = [(future * past).real, abs(future) ** 2, abs(past) ** 2]
        cross, later, earlier = (np.bincount(self.parts, each) for each in products)
        whole = cross.sum() ** 2 / (later.sum() * earlier.sum())
        by_part = np.mean(cross / np.sqrt(later * earlier + 1e-300)) ** 2
        bursts = max(np.mean(products[1] * products[2]) * whole / (1 + whole), 1)
        information = -np.log1p(-np.minimum([whole, by_part], 1 - 1e-12))
        return float(max(information / [bursts, 1]) / self.chance)

    def _regress(
        self, series: ComplexArray, z: complex, direction: int
    ) -> ComplexArray:
        """Return the mean product of a coordinate with the next or the last sample.

        Further samples give the same product, times powers of `z`. They are combined
        so that drift and other modes cancel as far as they can.
        """
        count = min(self.lags, 8)
        blocks = self.moments.reshape(-1, self.width, 2 * self.lags + 1, self.width)
        spread = blocks[:count, :, :count].trace(axis1=1, axis2=3)
        powers = z ** np.arange(count)
        taps = np.linalg.solve(spread, powers.conj())
        placed = np.zeros(len(self.samples), dtype=np.complex128)
        placed[self.now - (direction < 0)] = series
        weights = lfilter(taps / (taps @ powers), 1, placed[::direction])[::direction]
        real, imaginary = np.array([weights.real, weights.imag]) @ self.band.samples
        return (real + 1j * imaginary) / len(series)

    def _coherence(self, rate: float, past: ComplexArray) -> float:
        """Return how much of its phase a coordinate keeps over a quarter of a span."""

        def correlation(lag: int) -> float:
            unbroken = self.now[lag:] - self.now[:-lag] == lag
            return abs(np.mean((past[lag:] * past[:-lag].conj())[unbroken]))

        # Past the window's length, the noise in the coordinate has no part in it.
        near = min(self.lags, self.far)
        energy = np.mean(abs(past) ** 2)
        start = np.clip(correlation(near) * np.exp(rate * near), 0.3 * energy, energy)
        return float(correlation(self.far) / start)

    def _prominence(self, z: complex, shape: ComplexArray) -> float:
        """Return the height of the peak at `z`, along its shape, less its own scatter.

        The height is read off the record, since models ripple beside a cliff.
        """
        per_radian = len(self.samples) / (2 * np.pi)
        half_width = max(-np.log(abs(z)) * per_radian, 3)
        peak = np.angle(z) * per_radian
        # The means over half-power bands, from one side of the peak to the other.
        reach = min(_SIDE * half_width, peak / 2)
        centres = peak + reach * np.linspace(-1, 1, 2 * _SIDE + 1)
        ends = np.rint(centres + half_width * np.array([[-1], [1]])).astype(int)
        ends = np.clip(ends, [[0], [1]], len(self.transform) - np.c_[[2, 1]])
        # The channels are combined so that other peaks nearby cancel.
        near = self.transform[ends.min() : ends.max() + 1]
        cross = (near.conj().T @ near).real
        cross += FAINT * cross.trace() * np.eye(self.width)
        weights = np.linalg.solve(cross, (shape @ self.basis).conj())
        summed = np.cumsum(abs(near @ weights) ** 2)[ends - ends.min()]
        level = (summed[1] - summed[0]) / (ends[1] - ends[0])
        valley = max(level[:_SIDE].min(), level[-_SIDE:].min(), 1e-300)
        return float(level[_SIDE] / (valley * (1 + 2 / np.sqrt(half_width))))


def _narrowed(past: ComplexArray, z: complex, widths: float) -> ComplexArray:
    """Pass a coordinate through a filter that is `widths` times as wide as its peak."""
    decay = widths * max(-np.log(abs(z)), 1 / len(past))
    return np.asarray(lfilter([1], [1, -np.exp(-decay - 1j * np.angle(z))], past))


def _scatter(terms: ComplexArray, groups: IntArray) -> FloatArray:
    """Return the standard errors of the real and imaginary parts of a sum of terms."""
    sums = np.array([np.bincount(groups, part) for part in (terms.real, terms.imag)])
    count = np.count_nonzero(np.bincount(groups))
    return np.sqrt(np.sum(sums**2, axis=1) * count / max(count - 1, 1))
