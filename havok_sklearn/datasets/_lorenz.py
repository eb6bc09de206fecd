"""The Lorenz attractor."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Bunch

from ._common import Seed, check_sampling, check_vector, measure
from ._solvers import Monomial, solve_polynomial

_SIGMA, _RHO, _BETA = 10.0, 28.0, 8 / 3
_LINEAR = np.pad([[-_SIGMA, _SIGMA, 0], [_RHO, -1, 0], [0, 0, -_BETA]], (0, 1))
_QUADRATIC: list[Monomial] = [(1, -1.0, (0, 2)), (2, 1.0, (0, 1))]


def make_lorenz(
    n_samples: int = 10_000,
    *,
    dt: float = 0.01,
    initial_state: ArrayLike = (-8.0, 8.0, 27.0),
    burn_in: float = 20.0,
    noise: float = 0.0,
    random_state: Seed = None,
) -> Bunch:
    """Simulate the chaotic Lorenz system with sigma 10, rho 28 and beta 8/3.

    The record is smooth to rounding error at any `dt`, and a longer record starts
    with the shorter one.

    Parameters
    ----------
    n_samples : int, default=10_000
        Rows of the record.
    dt : float, default=0.01
        Time between rows.
    initial_state : array-like of shape (3,), default=(-8, 8, 27)
        x, y and z before the burn-in. Change it to get another trajectory.
    burn_in : float, default=20
        Time that passes before the first row, in which the attractor is reached.
    noise : float, default=0
        White measurement noise, as a share of each channel's standard deviation.
    random_state : int, RandomState instance or None, default=None
        Seeds the noise. The trajectory does not depend on it.

    Returns
    -------
    sklearn.utils.Bunch
        - ``data``, ``clean``: x, y and z with and without noise, (n_samples, 3).
        - ``time``, ``dt``: the time of each row, from 0, and its step.
        - ``lyapunov_exponent``: the largest one, 0.906, from the literature.

    Examples
    --------
    >>> from havok_sklearn.datasets import make_lorenz
    >>> make_lorenz(3000, dt=0.05).data.shape
    (3000, 3)
    """
    check_sampling(n_samples, dt, noise=noise, burn_in=burn_in)
    start = check_vector("initial_state", initial_state, 3)
    n = 100  # steps of the burn-in
    settled = solve_polynomial(_LINEAR, _QUADRATIC, start, np.zeros(n + 1), burn_in / n)
    states = solve_polynomial(_LINEAR, _QUADRATIC, settled[-1], np.zeros(n_samples), dt)
    return measure(states, dt, noise, random_state, lyapunov_exponent=0.906)
