"""Whether a record is under feedback, and whether it shows its controls' effect.

Both questions are put to one long ARX model, which is consistent under feedback too
(Forssell and Ljung 1999).
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from .arrays import BoolArray, ComplexArray, FloatArray, IntArray, spread_evenly
from .baselines import window_moments
from .statespace import BLOWS_UP
from .system import FitData

_LAGS = 24
_ROWS = 2**14
_STATES = 16
# Moments in double precision hide a residual variance below this share.
_ROUNDING = 1e-12
# Deviations of a χ² that chance doesn't reach, even with few rows or heavy tails.
_SURE = 8
# A control that its own past predicts to this share is designed, and what is left is
# its sensor's noise. The states then help as a second sensor, and not by feedback.
_DESIGNED = 1e-4
# Feedback biases a model by about the noise's share of the states times its share of
# the control's innovation. Below this product it doesn't matter.
_FED_BACK = 5e-4
# A relation is exact if it leaves this share of an innovation's variance.
_EXACT = 1e-3
# The largest standard error of a response that counts as known. Under feedback, or
# between controls that are alike, an error biases every use of the model; otherwise
# it is mostly that of the long model's many coefficients.
_STRICT = 0.1
_LENIENT = 0.5
# Lines of a spectrum that hold three tones, under a Hann window.
_FEW_LINES = 12


class ControlTest(NamedTuple):
    """The findings, each with one entry for each control.

    A control has `feedback` if it answers to the states' noise. It is `determined` if
    it is a fixed function of the states and its own past, as under a controller with a
    constant setpoint. It is `narrow` if it is a constant or a few tones, and `alike` if
    it follows from the other controls. `error` is the standard error of the response
    to it, as a share of the response to all.
    """

    feedback: BoolArray
    determined: BoolArray
    narrow: BoolArray
    alike: BoolArray
    error: FloatArray

    @property
    def identified(self) -> BoolArray:
        """Whether the record shows the effect of each control."""
        limit = np.where(self.feedback.any(), _STRICT, _LENIENT)
        limit = np.where(self.alike, _STRICT / 3, limit)
        return ~self.determined & ~self.narrow & (self.error < limit)


def check_controls(data: FitData) -> ControlTest:
    """Test the controls of a record."""
    # A few states of a wide record show as much as all of them.
    states = [data.states[k] for k in spread_evenly(len(data.states), _STATES)]
    columns = [*states, *data.controls]
    segments = [x[:, columns] for x in data.excerpt(_ROWS, n_blocks=4).segments]
    m, c = len(data.controls), len(columns)
    data = FitData(segments, list(range(c - m)), list(range(c - m, c)))
    lags = next(
        (q for q in range(_LAGS, 1, -1) if data.n_windows(q + 1) >= 8 * c * q), 1
    )
    if data.n_windows(lags + 1) <= 2 * c:
        none = np.zeros(m, dtype=bool)
        return ControlTest(none, none, none, none, np.ones(m))
    hankel, moments = window_moments(data, lags + 1)
    moments = moments + _ROUNDING * np.eye(len(moments))
    places = np.arange(hankel.width).reshape(-1, c)
    y, u = places[:, data.states], places[:, data.controls]
    inputs = hankel.normalise(np.vstack(data.segments))[:, data.controls]

    feedback, determined = _find_feedback(moments, y, u, hankel.n_rows)
    # A controller's output changes at every row, and a designed input is often held.
    determined &= np.mean(np.diff(inputs, axis=0) == 0, axis=0) < 0.5
    now = moments[np.ix_(u[-1], u[-1])]
    alike = np.linalg.inv(now).diagonal() * now.diagonal() > 1 / _STRICT

    taper = np.hanning(len(inputs))[:, np.newaxis]
    centred = inputs - inputs.mean(axis=0)
    power, tapered = (
        np.abs(fft.rfft(w * centred, axis=0)[1:]) ** 2 for w in (1, taper)
    )
    others = np.sort(tapered, axis=0)[:-_FEW_LINES].sum(axis=0)
    # A short record has few lines whatever it holds, and a blow at its start has many.
    narrow = (others < _EXACT * tapered.sum(axis=0)) & (len(power) > 4 * _FEW_LINES)
    narrow &= tapered.sum(axis=0) > _STRICT * power.sum(axis=0)
    narrow |= np.ptp(inputs, axis=0) == 0
    error = _response_error(moments, y, u, hankel.n_rows, power, bool(feedback.any()))
    return ControlTest(feedback, determined, narrow, alike, error)


def _regress(
    moments: FloatArray, targets: IntArray, *regressors: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return the coefficients, and the covariance of the residual."""
    given = np.concatenate(regressors, axis=None)
    cross = moments[np.ix_(given, targets)]
    coef = np.linalg.solve(moments[np.ix_(given, given)], cross)
    return coef, moments[np.ix_(targets, targets)] - cross.T @ coef


def _find_feedback(
    moments: FloatArray, y: IntArray, u: IntArray, n: int
) -> tuple[BoolArray, BoolArray]:
    """Tell which controls answer to the states, and which are determined by them.

    In an open loop, earlier states don't help to predict a control (Granger 1969). A
    loop without excitation passes that test, as its two sides are one signal. It looks
    like a quiet plant with a direct term; but such a plant has a white or designed
    input, or smooths it and so is easier to predict.
    """

    def left(targets: IntArray, *regressors: IntArray) -> FloatArray:
        residual = _regress(moments, targets, *regressors)[1]
        return residual.diagonal() / moments.diagonal()[targets]

    def chance(count: int) -> float:
        return (count + _SURE * np.sqrt(2 * count)) / (n - u.size)

    recent = y[-1 - max(len(y) // 4, 1) : -1]
    own, joint = left(u[-1], u[:-1]), left(u[-1], u[:-1], recent)
    gain = np.log(own / joint)
    coef, residual = _regress(moments, y[-1], y[:-1], u)
    omegas = np.linspace(np.pi, 0, 512, endpoint=False)
    spectra = _noise_spectra(_inverse(coef[: y[:-1].size], omegas), residual)
    noise = np.mean(spectra / moments.diagonal()[y[-1]])
    # Only feedback keeps an unstable plant in range, however little noise it has.
    companion = np.vstack(
        [np.eye(y[:-2].size, y[:-1].size, y.shape[1]), coef[: y[:-1].size].T]
    )
    rise = np.linalg.eigvals(companion).real.max() - 1
    matters = (gain * noise > _FED_BACK) | (rise * n > BLOWS_UP)
    feedback = (gain > chance(recent.size)) & (own > _DESIGNED) & matters

    rest = left(u[-1], u[:-1], recent, y[-1]) / joint
    smooths = left(y[-1], u[:-1], recent).max() < joint / 3
    is_coloured = (-np.log(own) > chance(u[:-1].size)) & (own > _DESIGNED)
    is_near = (
        (rest < np.where(feedback, _EXACT, 2 * _STRICT)) & ~smooths & (own > _STRICT**2)
    )
    return feedback, is_coloured & (is_near | (rest < _EXACT**2))


def _inverse(coef: FloatArray, omegas: FloatArray) -> NDArray[Any]:
    """Return A(ω)⁻¹, from the coefficients of the states' own past."""
    n_states = coef.shape[1]
    by_lag = coef.reshape(-1, n_states, n_states)[::-1]
    delays = np.exp(-1j * np.outer(omegas, np.arange(1, len(by_lag) + 1)))
    return np.linalg.inv(
        (1 + _ROUNDING) * np.eye(n_states) - np.tensordot(delays, by_lag, 1).mT
    )


def _noise_spectra(inverse: ComplexArray, residual: FloatArray) -> FloatArray:
    return np.sum((inverse @ residual) * inverse.conj(), axis=2).real


def _response_error(
    moments: FloatArray,
    y: IntArray,
    u: IntArray,
    n: int,
    power: FloatArray,
    feedback: bool,
) -> FloatArray:
    """Return the standard error of each control's part of the states, as a share.

    With A(ω) y = B(ω) u + e, an error in the coefficients changes the response G by
    A⁻¹ (δA G + δB): by the model's own regressors, as they are when u is a tone. The
    frequencies count by the controls' `power`, or under `feedback` by their logarithm.
    """
    n_states, m = y.shape[1], u.shape[1]

    def akaike(lags: int) -> float:
        left = _regress(moments, y[-1], y[-1 - lags : -1], u[-1 - lags :])[1].diagonal()
        return float(np.mean(np.log(np.abs(left))) + 2 * lags * (n_states + m) / n)

    lags = min({max((len(y) - 1) >> k, 1) for k in range(4)}, key=akaike)
    y, u = y[-1 - lags :], u[-1 - lags : len(u) - feedback]
    given = np.append(y[:-1], u)
    coef, residual = _regress(moments, y[-1], given)

    edges = (
        np.unique(np.geomspace(1, len(power), 64, endpoint=False).astype(np.intp)) - 1
    )
    lines = np.arange(1, len(power) + 1) * np.pi / len(power)
    bands = np.add.reduceat(power, edges) + 1e-300
    omegas = np.add.reduceat(power.sum(axis=1) * lines, edges) / bands.sum(axis=1)
    if feedback:
        # The slowest lines are too few to show an integrator's response in any record.
        bands = np.outer(edges > _FEW_LINES // 2, bands.mean(axis=0))

    delays = np.exp(-1j * np.outer(omegas, np.arange(lags, -1, -1)))
    past, driving = delays[:, :-1], delays[:, : len(u)]
    a, b = np.split(coef, [y[:-1].size])
    inverse = _inverse(a, omegas)
    response = inverse @ np.tensordot(driving, b.reshape(-1, m, n_states), 1).mT
    regressors = np.concatenate(
        [
            np.einsum("wk,wij->kiwj", past, response).reshape(len(a), -1),
            np.einsum("wk,ij->kiwj", driving, np.eye(m)).reshape(len(b), -1),
        ]
    )
    solved = np.linalg.solve(moments[np.ix_(given, given)], regressors)
    leverage = np.sum(regressors.conj() * solved, axis=0).real.reshape(-1, m)
    noise = _noise_spectra(inverse, residual).sum(axis=1)
    errors = np.abs(noise @ (leverage * bands)) / max(n - len(given), 1)
    total = np.einsum("wij,wj->", np.abs(response) ** 2, bands)
    return np.sqrt(errors / (total + 1e-300))
