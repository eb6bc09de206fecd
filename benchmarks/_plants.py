"""Simulated nonlinear plants: the states, then the input as the last column."""

from collections.abc import Callable

import numpy as np
from scipy.signal import butter, lfilter

from havok_sklearn._numerics.arrays import FloatArray
from havok_sklearn.datasets import make_two_mass_oscillator

Plant = Callable[[FloatArray], FloatArray]


def oscillator(restoring: Callable[[float, float], float], dt: float = 0.3) -> Plant:
    """Return the position under ``x'' = u - restoring(x, x')``, u held for a row."""

    def respond(u: FloatArray) -> FloatArray:
        x = v = 0.0
        h = dt / 20
        positions = []
        for force in u.tolist():
            positions.append(x)
            for _ in range(20):
                v += h * (force - restoring(x, v))
                x += h * v
        return np.array(positions)

    return respond


def recursion(step: Callable[[float, float, float], float], start: float = 0) -> Plant:
    """Return the output of ``x[t+1] = step(x[t], x[t-1], u[t])``."""

    def respond(u: FloatArray) -> FloatArray:
        x = [start, start]
        for value in u[:-1].tolist():
            x.append(step(x[-1], x[-2], value))
        return np.array(x[1:])

    return respond


def resonance(u: FloatArray) -> FloatArray:
    """Return the response of a linear plant of second order."""
    return lfilter([0, 0.2, 0.1], [1, -1.5, 0.7], u)


def chain(u: FloatArray) -> FloatArray:
    """Return both positions of the two-mass chain with a cubic spring."""
    return make_two_mass_oscillator(
        dt=0.2, damping_ratio=0.1, force=u, cubic_stiffness=1.0
    ).data


def white(size: float) -> Callable[[np.random.Generator, int], FloatArray]:
    """Return a maker of white noise."""
    return lambda rng, n: size * rng.standard_normal(n)


def smooth(rng: np.random.Generator, n: int) -> FloatArray:
    """Return noise of a tenth of the band, with a deviation of about 2."""
    return 6 * lfilter(*butter(2, 0.1), rng.standard_normal(n))


def steps(rng: np.random.Generator, n: int) -> FloatArray:
    """Return levels from 0.2 to 1 that last 20 rows."""
    return np.repeat(rng.uniform(0.2, 1, n // 20 + 1), 20)[:n]


PLANTS = {
    "linear": (resonance, white(1)),
    "integrator": (recursion(lambda x, _, u: x + 0.1 * u), white(1)),
    "motor's angle": (oscillator(lambda _, v: v, 0.2), white(1)),
    "input saturates, tanh": (lambda u: resonance(np.tanh(u)), white(1.5)),
    "input saturates, clip": (lambda u: resonance(u.clip(-1, 1)), white(1)),
    "state saturates": (
        recursion(lambda x, old, u: np.tanh(1.2 * x - 0.5 * old + u)),
        white(0.6),
    ),
    "sensor saturates": (lambda u: np.tanh(resonance(u)), white(1)),
    "dead time, square": (
        lambda u: resonance(np.pad(u + 0.3 * u**2, (10, 0))[:-10]),
        white(1),
    ),
    "cubic spring": (oscillator(lambda x, v: 0.2 * v + x + x**3), white(1)),
    "pendulum": (oscillator(lambda x, v: 0.3 * v + np.sin(x)), white(0.6)),
    "van der Pol": (oscillator(lambda x, v: (x * x - 1) * v + x, 0.2), smooth),
    "quadratic drag": (oscillator(lambda x, v: (0.05 + abs(v) / 2) * v + x), white(2)),
    "dry friction": (
        oscillator(lambda x, v: 0.1 * v + 0.3 * np.tanh(20 * v) + x),
        white(2),
    ),
    "tank": (recursion(lambda x, _, u: x + 0.2 * u - 0.1 * x**0.5, 1.5), steps),
    "two masses, cubic spring": (chain, white(2)),
}


def record(name: str, n_rows: int, seed: int) -> FloatArray:
    """Return a plant's states without noise, and its input."""
    respond, excite = PLANTS[name]
    u = excite(np.random.default_rng(seed), n_rows)
    return np.c_[respond(u), u]
