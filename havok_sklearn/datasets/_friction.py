"""A self-excited friction oscillator, which stands in for a squealing brake."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Bunch, check_random_state

from .._core.params import check_number
from ._chains import chain_matrix
from ._common import Seed, check_sampling, check_vector, measure, sorted_eigenvalues
from ._solvers import Monomial, solve_polynomial

_DAMPING_RATIO = 0.02  # of the first mode, without friction


def make_friction_oscillator(
    n_samples: int = 5120,
    *,
    dt: float = 1 / 51_200,
    frequency: float = 2000.0,
    self_excitation: float = 2.0,
    roughness: float = 0.0,
    initial_state: ArrayLike = (0.01, 0.0, 0.0, 0.0),
    noise: float = 0.0,
    random_state: Seed = None,
) -> Bunch:
    """Simulate a chain of two masses, the first of which slides on a moving belt.

    Friction falls as the sliding speed rises, which feeds the first mode until the
    curvature of the friction law holds it on a limit cycle: the squeal. The friction
    force is ``0.08 * (self_excitation * v + v**2 / 2 - v**3)``, where v is the first
    mass's velocity over ``2 * pi * frequency``, and the force is in units of one
    spring's stiffness. Without it, the first mode has a damping ratio of 2%.

    This is a stand-in for the brake of Geier, Stender and Hoffmann (2023), sampled
    as theirs was. It is not fitted to their measurements.

    Parameters
    ----------
    n_samples : int, default=5120
        Rows of the record.
    dt : float, default=1/51200
        Seconds between rows.
    frequency : float, default=2000
        Of the first mode without friction, in Hz. The second is sqrt(3) times higher.
    self_excitation : float, default=2
        Slope of the friction law. Above about 1 the oscillator squeals; below, it
        is silent and only `roughness` keeps it moving.
    roughness : float, default=0
        Standard deviation of a random force on the first mass, held between rows.
    initial_state : array-like of shape (4,), default=(0.01, 0, 0, 0)
        Positions about the steady sliding, then velocities.
    noise : float, default=0
        White measurement noise, as a share of each channel's standard deviation.
    random_state : int, RandomState instance or None, default=None
        Seeds the roughness and the noise.

    Returns
    -------
    sklearn.utils.Bunch
        - ``data``, ``clean``: positions with and without noise, (n_samples, 2).
        - ``time``, ``dt``: the time of each row, from 0, and its step.
        - ``velocity``, ``force``: at each row; the force is that of the roughness.
        - ``A``, ``B``, ``C``: the system linearised about steady sliding, in
          continuous time, from that force to the positions.
        - ``eigenvalues``: of ``A``, by rising magnitude.

    Examples
    --------
    >>> from havok_sklearn.datasets import make_friction_oscillator
    >>> squeal = make_friction_oscillator()
    >>> silent = make_friction_oscillator(self_excitation=0.5, roughness=0.01)
    >>> print(squeal.eigenvalues.real.max() > 0 > silent.eigenvalues.real.max())
    True
    """
    check_sampling(
        n_samples, dt, noise=noise, self_excitation=self_excitation, roughness=roughness
    )
    check_number("frequency", frequency, exclude_minimum=True)
    omega = 2 * np.pi * frequency
    units = np.array([1.0, 1.0, omega, omega])
    start = check_vector("initial_state", initial_state, 4) / units
    generator = check_random_state(random_state)
    force = roughness * generator.standard_normal(n_samples)

    # Time runs in radians of the first mode, so that all states are of one size.
    slope = 4 * _DAMPING_RATIO  # cancels the damping of the first mode
    system = np.pad(chain_matrix(2, 1.0, np.sqrt(3) * _DAMPING_RATIO), (0, 1))
    system[2, 2] += slope * self_excitation
    system[2, -1] = 1.0
    curvature: list[Monomial] = [(2, slope / 2, (2, 2)), (2, -slope, (2, 2, 2))]
    states = solve_polynomial(system, curvature, start, force, omega * dt) * units

    rates = omega * units[:, None] * system[:-1]
    A = rates[:, :-1] / units
    return measure(
        states[:, :2],
        dt,
        noise,
        generator,
        velocity=states[:, 2:].copy(),
        force=force,
        A=A,
        B=rates[:, -1:],
        C=np.eye(2, 4),
        eigenvalues=sorted_eigenvalues(A),
    )
