"""The paper's records, each simulated, embedded and fitted once."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline
from sklearn.utils import Bunch

from havok_sklearn import datasets
from havok_sklearn._numerics.arrays import ComplexArray

from .method import Embedding, Model

PERIOD = 2 * np.pi / 0.8
HARMONICS = 0.8j * np.array([1, 3])
THREE_TONES = (8, 0.8, 0.4)
PERIODS = range(1, 11)
STARTS = (0, 1, 2, 3, 5, 10, 20, 39)
DAMPINGS = (0.5, 0.9, 1, 1.01, 1.1)
# The second of the paper's longest window, q = 1,000 at 1 kHz, from fewer samples.
LONG = {"rate": 100, "q": 100, "rank": None}


@dataclass(frozen=True)
class Run:
    """A simulated record, its embedding and the rank of its models."""

    case: Bunch
    embedding: Embedding
    rank: int

    @cached_property
    def dense(self) -> Model:
        """The model with μ = 0."""
        return self.embedding.fit(self.rank)

    @cached_property
    def sparse(self) -> Model:
        """The model with the thresholds of the paper's search."""
        return self.embedding.fit(self.rank, sparse=True)

    @property
    def truth(self) -> ComplexArray:
        """The eigenvalues of the system's linear part, and of its force."""
        return np.append(self.case.eigenvalues, self.case.forcing_eigenvalues)


@cache
def chain(
    *,
    rate: int = 1000,
    q: int = 118,
    rank: int | None = 7,
    periods: int = 5,
    start: float = 0,
    mass: int = 0,
    n_masses: int = 2,
    **system: Any,
) -> Run:
    """Return the paper's main case with some changes; a rank of None is the elbow."""
    make = datasets.make_two_mass_oscillator
    if n_masses == 3:
        make = datasets.make_three_mass_oscillator
    n_rows = round(periods * PERIOD * rate)
    case = make(round(start * rate) + n_rows, dt=1 / rate, **system)
    embedding = Embedding(case.data[-n_rows:, mass], case.dt, q)
    return Run(case, embedding, rank or embedding.elbow)


def by_length() -> list[Run]:
    """Return the runs of `PERIODS`."""
    return [chain() if n == 5 else chain(periods=n) for n in PERIODS]


def by_start() -> list[Run]:
    """Return the runs that begin `STARTS` seconds after a large deflection."""
    return [chain(start=start, initial_state=(10, 10, 0, 0)) for start in STARTS]


def by_damping() -> list[Run]:
    """Return the runs with `DAMPINGS` times the damping, on the same springs."""
    stiffness = chain().case.stiffness
    return [chain(damping_ratio=0.95 * f, stiffness=stiffness) for f in DAMPINGS]


def three_tones() -> Run:
    """Return the run with three tones in the force."""
    return chain(omega=THREE_TONES, **LONG)


def sweep() -> Run:
    """Return the run with a force of rising frequency."""
    return chain(omega=0, sweep_rate=0.8, rank=10)


def cubic(stiffness: float, force: float, **changes: Any) -> Run:
    """Return a run with a cubic spring, and a force of the given amplitude."""
    return chain(cubic_stiffness=stiffness, force_amplitude=force, **LONG, **changes)


@cache
def brake(squeals: bool, *, upsampled: bool = True) -> Run:
    """Return 0.03 s of the stand-in, with the paper's upsampling, window and rank."""
    factor, q, rank = (10, 1000, 4) if squeals else (100, 100, 9)
    if not upsampled:
        q = max(q // factor, rank + 1)
        factor = 1
    case = datasets.make_friction_oscillator(
        6000, self_excitation=2 if squeals else 0.5, roughness=0.01, random_state=0
    )
    spline = CubicSpline(np.arange(1501), case.data[-1501:, 0])
    x = spline(np.arange(1500 * factor) / factor)
    return Run(case, Embedding(x, case.dt / factor, q), rank)
