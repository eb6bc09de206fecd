"""A two-joint arm that draws a Lissajous curve under feedback control."""

import math

import numpy as np
from sklearn.utils import Bunch, check_random_state

from .._core.params import check_integer
from .._numerics.arrays import FloatArray
from ._common import Seed, check_sampling

_DT = 0.002
_COLUMNS = ("q1", "q2", "dq1", "dq2", "u1", "u2")
# Two links of this length (m) in a horizontal plane, with a point mass (kg) at the end
# of each, and viscous friction (N m s) in the joints.
_LENGTH, _MASS, _FRICTION = 0.3, 1.0, 0.05
# Of the PD controller in each joint: N m per rad, and N m s per rad.
_STIFFNESS, _DAMPING = np.array([80.0, 20.0]), np.array([8.0, 2.0])


def make_robot(
    n_samples: int = 5000,
    *,
    encoder_bits: int | None = 14,
    dither: float = 0.0,
    random_state: Seed = None,
) -> Bunch:
    """Simulate a planar two-joint arm whose tip follows a Lissajous curve, at 500 Hz.

    A PD controller acts on the measured angles, and on velocities differenced from
    them. This is the layout of Pikuliński and Malczyk's experiment, for whose five-bar
    linkage the serial arm stands in.

    Parameters
    ----------
    n_samples : int, default=5000
        Rows of the record.
    encoder_bits : int or None, default=14
        Each encoder has ``2**encoder_bits`` steps a turn; None measures exactly.
    dither : float, default=0
        The standard deviation, in N m, of white noise added to the torques.
    random_state : int, RandomState instance or None, default=None
        Seeds the dither.

    Returns
    -------
    sklearn.utils.Bunch
        - ``data``: the measured angles (rad) and velocities (rad/s), and the torques
          (N m) that are held until the next row, (n_samples, 6).
        - ``clean``: the same with the true angles and velocities.
        - ``feature_names``: q1, q2, dq1, dq2, u1 and u2.
        - ``controls``: the columns of the torques, [4, 5].
        - ``time``, ``dt``: the time of each row, from 0, and its step.

    Examples
    --------
    >>> from havok_sklearn.datasets import make_robot
    >>> robot = make_robot(1000)
    >>> robot.data.shape, robot.controls
    ((1000, 6), [4, 5])
    """
    check_sampling(n_samples, _DT, dither=dither)
    check_integer("encoder_bits", encoder_bits, options=[None])
    noise = dither * check_random_state(random_state).standard_normal((n_samples, 2))
    wanted = _lissajous(np.arange(-1, n_samples) * _DT)
    speeds = np.diff(wanted, axis=0) / _DT
    data, clean = np.empty((2, n_samples, len(_COLUMNS)))
    state, before = np.hstack([wanted[1], speeds[0]]), _encode(wanted[0], encoder_bits)
    for t in range(n_samples):
        angles = _encode(state[:2], encoder_bits)
        velocities, before = (angles - before) / _DT, angles
        torques = _STIFFNESS * (wanted[t + 1] - angles) + noise[t]
        torques += _DAMPING * (speeds[t] - velocities)
        data[t], clean[t] = (*angles, *velocities, *torques), (*state, *torques)
        state = _advance(state, torques)
    return Bunch(
        data=data,
        clean=clean,
        time=np.arange(n_samples) * _DT,
        dt=_DT,
        feature_names=list(_COLUMNS),
        controls=[_COLUMNS.index("u1"), _COLUMNS.index("u2")],
    )


def _lissajous(time: FloatArray) -> FloatArray:
    """Return the joint angles that put the tip on a 2:3 Lissajous curve."""
    centre, amplitude, hertz, phase = (0.35, 0.10), 0.12, (0.4, 0.6), (0, 0.5)
    x, y = (centre + amplitude * np.sin(2 * np.pi * np.outer(time, hertz) + phase)).T
    elbow = np.arccos((x**2 + y**2) / (2 * _LENGTH**2) - 1)
    return np.column_stack([np.arctan2(y, x) - elbow / 2, elbow])


def _encode(angles: FloatArray, bits: int | None) -> FloatArray:
    if bits is None:
        return angles
    step = 2 * np.pi / 2.0 ** min(bits, 64)
    return np.round(angles / step) * step


def _advance(state: FloatArray, torques: FloatArray) -> FloatArray:
    """Take one classical Runge-Kutta step."""
    k1 = _rates(state, torques)
    k2 = _rates(state + _DT / 2 * k1, torques)
    k3 = _rates(state + _DT / 2 * k2, torques)
    k4 = _rates(state + _DT * k3, torques)
    return state + _DT / 6 * (k1 + 2 * k2 + 2 * k3 + k4)


def _rates(state: FloatArray, torques: FloatArray) -> FloatArray:
    """Solve M q'' = u - friction - Coriolis terms, with M = m l² [[a, b], [b, 1]]."""
    _, elbow, v1, v2 = state.tolist()
    f1, f2 = ((torques - _FRICTION * state[2:]) / (_MASS * _LENGTH**2)).tolist()
    f1 += math.sin(elbow) * (2 * v1 + v2) * v2
    f2 -= math.sin(elbow) * v1 * v1
    a, b = 3 + 2 * math.cos(elbow), 1 + math.cos(elbow)
    determinant = a - b * b
    return np.array(
        [v1, v2, (f1 - b * f2) / determinant, (a * f2 - b * f1) / determinant]
    )
