"""A building that sways in the wind."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import expm, solve_discrete_lyapunov
from sklearn.utils import Bunch, check_random_state

from .._core.params import check_integer, check_number, check_option
from .._numerics.arrays import FloatArray
from .._numerics.statespace import run
from ._common import Seed, check_sampling, check_vector, measure, sorted_eigenvalues


def make_shear_frame(
    n_samples: int = 30_000,
    *,
    dt: float = 0.02,
    n_storeys: int = 5,
    stiffness: ArrayLike = 2000.0,
    damping_ratio: ArrayLike = 0.02,
    output: Literal["acceleration", "velocity", "displacement"] = "acceleration",
    noise: float = 0.1,
    random_state: Seed = None,
) -> Bunch:
    """Simulate a frame of unit floor masses, each pushed by its own white force.

    The forces have unit variance and are held from one row to the next. The motion is
    exact, and stationary from the first row. The default frame has five modes from 2.0
    to 13.7 Hz.

    Parameters
    ----------
    n_samples : int, default=30000
        Rows of the record.
    dt : float, default=0.02
        Seconds between rows.
    n_storeys : int, default=5
        The number of floors, and so of channels and modes.
    stiffness : float or array-like of shape (n_storeys,), default=2000
        Of each storey, from the ground up. Lower one to simulate damage.
    damping_ratio : float or array-like of shape (n_storeys,), default=0.02
        Of each mode, by rising frequency.
    output : {"acceleration", "velocity", "displacement"}, default="acceleration"
        What is measured on each floor.
    noise : float, default=0.1
        White measurement noise, as a share of each channel's standard deviation.
    random_state : int, RandomState instance or None, default=None
        Seeds the forces and the noise.

    Returns
    -------
    sklearn.utils.Bunch
        - ``data``, ``clean``: the output with and without noise, a column a floor.
        - ``time``, ``dt``: the time of each row, from 0, and its step.
        - ``force``: on each floor, at each row.
        - ``frequency``, ``damping_ratio``: of each mode, rising, in Hz.
        - ``shape``: a row for each mode, whose largest entry is 1.
        - ``A``, ``eigenvalues``: the state matrix for displacements, then
          velocities, and its eigenvalues by rising magnitude.

    Examples
    --------
    >>> from havok_sklearn.datasets import make_shear_frame
    >>> frame = make_shear_frame(1000, n_storeys=3, random_state=0)
    >>> frame.data.shape, frame.frequency.round(2)
    ((1000, 3), array([ 3.17,  8.88, 12.83]))
    """
    check_sampling(n_samples, dt, noise=noise)
    n = check_integer("n_storeys", n_storeys)
    check_option("output", output, ("acceleration", "velocity", "displacement"))
    storeys = _positive("stiffness", stiffness, n)
    ratios = _positive("damping_ratio", damping_ratio, n)
    drift = np.eye(n) - np.eye(n, k=-1)
    springs = drift.T * storeys @ drift
    squares, shapes = np.linalg.eigh(springs)
    omega = np.sqrt(squares)

    random = check_random_state(random_state)
    force = random.standard_normal((n_samples, n))
    motion = force @ shapes
    for k, push in enumerate(motion.T):
        # Displacement, velocity and the held force of one mode.
        rates = np.eye(3, k=1)
        rates[1, :2] = -squares[k], -2 * ratios[k] * omega[k]
        step = expm(rates * dt)
        A, B = step[:2, :2], step[:2, 2]
        spread = solve_discrete_lyapunov(A, np.outer(B, B))
        start = np.linalg.cholesky(spread) @ random.standard_normal(2)
        states = np.c_[np.vstack([start, run(A, start, np.outer(push[:-1], B))]), push]
        rows = {"displacement": np.eye(3)[0], "velocity": rates[0]}
        motion[:, k] = states @ rows.get(output, rates[1])

    dampers = shapes * 2 * ratios * omega @ shapes.T
    A = np.block([[np.zeros((n, n)), np.eye(n)], [-springs, -dampers]])
    largest = shapes[abs(shapes).argmax(axis=0), np.arange(n)]
    return measure(
        motion @ shapes.T,
        dt,
        noise,
        random,
        force=force,
        frequency=omega / (2 * np.pi),
        damping_ratio=ratios,
        shape=(shapes / largest).T,
        A=A,
        eigenvalues=sorted_eigenvalues(A),
    )


def _positive(name: str, value: ArrayLike, count: int) -> FloatArray:
    """Return `count` positive numbers, from one for all or one for each."""
    vector = check_vector(name, value, count if np.ndim(value) else None)
    check_number(name, vector.min(), exclude_minimum=True)
    return vector * np.ones(count)
