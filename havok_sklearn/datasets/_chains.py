"""Chains of masses between two walls, after Geier, Stender and Hoffmann (2023)."""

import math
from inspect import signature
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import block_diag
from sklearn.utils import Bunch

from .._core.params import check_number, check_option
from .._numerics.arrays import FloatArray
from ._common import (
    MAX_SAMPLES,
    Seed,
    check_sampling,
    check_vector,
    measure,
    sorted_eigenvalues,
)
from ._solvers import Monomial, solve_linear, solve_polynomial

_OMEGA = 0.8  # of the default tone, in rad/s
_DURATION = 5 * 2 * np.pi / _OMEGA


def make_two_mass_oscillator(
    n_samples: int | None = None,
    *,
    dt: float = 0.001,
    damping_ratio: float = 0.95,
    stiffness: float | None = None,
    initial_state: ArrayLike | None = None,
    omega: ArrayLike = _OMEGA,
    force_amplitude: float = 1.0,
    sweep_rate: float = 0.0,
    force: ArrayLike | None = None,
    cubic_stiffness: float = 0.0,
    cubic_end: Literal["first", "last"] = "first",
    noise: float = 0.0,
    random_state: Seed = None,
) -> Bunch:
    """Simulate two unit masses in a chain of springs and dampers.

    Equal springs, each with a damper beside it, join the masses to each other and to
    a wall at either end. A force acts on the first mass. The defaults are the
    case of Geier, Stender and Hoffmann (2023), with values that fit their text. Tones
    and sampled forces on linear springs are solved in closed form, and the rest is
    integrated to rounding error.

    Parameters
    ----------
    n_samples : int, default=None
        Rows of the record. None is the length of `force`, or else 39.27 s, which is
        five periods of the default tone.
    dt : float, default=0.001
        Seconds between rows.
    damping_ratio : float, default=0.95
        Of the highest mode. The others' are smaller in proportion to their frequency.
    stiffness : float, default=None
        Of each spring. None puts the first mode's damped frequency at 1 rad/s.
    initial_state : array-like of shape (4,), default=None
        Positions, then velocities. None is rest.
    omega : float or array-like, default=0.8
        Angular frequency of each tone of the force, in rad/s. The force is the sum of
        ``force_amplitude * cos(omega * t + sweep_rate * t**2 / 2)`` over the tones.
    force_amplitude : float, default=1
        Of each tone. 0 gives a free response.
    sweep_rate : float, default=0
        Rise of each tone's frequency, in rad/s each second.
    force : array-like of shape (n_samples,), default=None
        A sampled force that takes the place of the tones. Row t acts, held constant,
        from row t to row t + 1.
    cubic_stiffness : float, default=0
        Hardens one wall spring to ``stiffness * (x + cubic_stiffness * x**3)``.
    cubic_end : {"first", "last"}, default="first"
        The mass whose wall spring is hardened.
    noise : float, default=0
        White measurement noise, as a share of each channel's standard deviation.
    random_state : int, RandomState instance or None, default=None
        Seeds the noise.

    Returns
    -------
    sklearn.utils.Bunch
        - ``data``, ``clean``: positions with and without noise, a column a mass.
        - ``time``, ``dt``: the time of each row, from 0, and its step.
        - ``velocity``, ``force``: at each row, without noise.
        - ``A``, ``B``, ``C``: the linear part in continuous time. Its state is
          positions, then velocities; its output is the positions.
        - ``eigenvalues``: of ``A``, by rising magnitude.
        - ``forcing_eigenvalues``: plus and minus ``1j * omega`` for steady tones,
          else empty.
        - ``stiffness``: of each spring.

    Examples
    --------
    >>> from havok_sklearn.datasets import make_two_mass_oscillator
    >>> chain = make_two_mass_oscillator()
    >>> chain.data.shape
    (39270, 2)
    >>> print(chain.eigenvalues[0].round(3))
    (-0.656-1j)
    """
    return _make_chain(2, Bunch(**locals()))


def make_three_mass_oscillator(n_samples: int | None = None, **settings: Any) -> Bunch:
    """Simulate three unit masses in a chain of springs and dampers.

    The middle mass stands still in the second mode, so its record holds one mode
    fewer than those of the outer masses.

    Parameters
    ----------
    n_samples : int, default=None
        Rows of the record, as for :func:`make_two_mass_oscillator`.
    **settings
        Any other argument of :func:`make_two_mass_oscillator`, with the same default.
        `initial_state` has six entries.

    Returns
    -------
    sklearn.utils.Bunch
        As from :func:`make_two_mass_oscillator`, with three channels.

    Examples
    --------
    >>> from havok_sklearn.datasets import make_three_mass_oscillator
    >>> make_three_mass_oscillator(500, dt=0.05, damping_ratio=0.1).data.shape
    (500, 3)
    """
    arguments = signature(make_two_mass_oscillator).bind(n_samples, **settings)
    arguments.apply_defaults()
    return _make_chain(3, Bunch(**arguments.arguments))


def chain_matrix(n_masses: int, stiffness: float, damping_ratio: float) -> FloatArray:
    """Return the state matrix of a chain whose highest mode has `damping_ratio`."""
    springs = 2 * np.eye(n_masses) - np.eye(n_masses, k=1) - np.eye(n_masses, k=-1)
    damping = 2 * damping_ratio * np.sqrt(stiffness) / _frequencies(n_masses)[-1]
    return np.block(
        [[0 * springs, np.eye(n_masses)], [-stiffness * springs, -damping * springs]]
    )


def _frequencies(n_masses: int) -> FloatArray:
    """Return the undamped angular frequencies of a chain with unit springs."""
    return 2 * np.sin(np.pi / 2 * np.arange(1, n_masses + 1) / (n_masses + 1))


def _make_chain(n_masses: int, settings: Bunch) -> Bunch:
    sizes = "noise", "damping_ratio", "cubic_stiffness", "force_amplitude", "sweep_rate"
    check_sampling(
        1 if settings.n_samples is None else settings.n_samples,
        settings.dt,
        **{name: settings[name] for name in sizes},
    )
    check_number("stiffness", settings.stiffness, exclude_minimum=True, options=[None])
    check_option("cubic_end", settings.cubic_end, ("first", "last"))
    omega, held = _excitation(settings)
    stiffness = settings.stiffness or _unit_stiffness(n_masses, settings.damping_ratio)
    A = chain_matrix(n_masses, stiffness, settings.damping_ratio)

    # Each tone is a rotation with three states: cosine, sine and the rise in frequency.
    system = block_diag(A, *([[0, -w, 0], [w, 0, 0], [0, 0, 0]] for w in omega), 0.0)
    system[n_masses, len(A) :: 3] = 1.0
    start = np.zeros(len(system) - 1)
    start[len(A) :: 3] = settings.force_amplitude
    if settings.initial_state is not None:
        start[: len(A)] = check_vector("initial_state", settings.initial_state, len(A))

    if monomials := _monomials(n_masses, stiffness, len(omega), settings):
        states = solve_polynomial(system, monomials, start, held, settings.dt)
    else:
        states = solve_linear(system, start, held, settings.dt)
    return measure(
        states[:, :n_masses],
        settings.dt,
        settings.noise,
        settings.random_state,
        velocity=states[:, n_masses : len(A)].copy(),
        force=held + states[:, len(A) :: 3].sum(axis=1),
        A=A,
        B=np.eye(len(A), 1, k=-n_masses),
        C=np.eye(n_masses, len(A)),
        eigenvalues=sorted_eigenvalues(A),
        forcing_eigenvalues=np.outer(
            [] if settings.sweep_rate else omega, [-1j, 1j]
        ).ravel(),
        stiffness=float(stiffness),
    )


def _excitation(settings: Bunch) -> tuple[FloatArray, FloatArray]:
    """Return the frequencies of the tones that act, and the held force of each row."""
    if settings.force is not None:
        return np.empty(0), check_vector("force", settings.force, settings.n_samples)
    omega = check_vector("omega", settings.omega)
    if settings.n_samples is None and settings.dt < _DURATION / MAX_SAMPLES:
        raise ValueError(
            f"dt={settings.dt:g} makes more than {MAX_SAMPLES} samples of the default "
            f"{_DURATION:g} s. Give n_samples."
        )
    n_samples = settings.n_samples or math.ceil(_DURATION / settings.dt)
    return omega if settings.force_amplitude else omega[:0], np.zeros(n_samples)


def _unit_stiffness(n_masses: int, damping_ratio: float) -> float:
    """Return the stiffness at which the first mode's damped frequency is 1 rad/s."""
    first, *_, highest = _frequencies(n_masses)
    first_ratio = damping_ratio * first / highest
    if first_ratio >= 1:
        raise ValueError(
            f"With damping_ratio={damping_ratio} not even the first mode oscillates, "
            "so its frequency cannot set the springs. Give stiffness as well."
        )
    return float(1 / (first**2 * (1 - first_ratio**2)))


def _monomials(
    n_masses: int, stiffness: float, n_tones: int, settings: Bunch
) -> list[Monomial]:
    """Return the terms of the cubic spring and of the sweep."""
    terms: list[Monomial] = []
    if cubic := settings.cubic_stiffness:
        mass = 0 if settings.cubic_end == "first" else n_masses - 1
        terms.append((n_masses + mass, -cubic * stiffness, (mass, mass, mass)))
    if rate := settings.sweep_rate:
        for cos, sin, rise in 2 * n_masses + np.arange(3 * n_tones).reshape(-1, 3):
            terms += [(cos, -1, (rise, sin)), (sin, 1, (rise, cos)), (rise, rate, ())]
    return terms
