"""What all simulated records share: checks, measurement noise and the result."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Bunch, check_random_state

from .._core.params import check_integer, check_number
from .._numerics.arrays import ComplexArray, FloatArray

Seed = int | np.random.RandomState | None

# A record this long fills 10 GB or more, with its clean copy and its truth.
MAX_SAMPLES = 10**8


def check_sampling(n_samples: int, dt: float, **sizes: float) -> None:
    """Check the rows and step of a dataset, and `sizes` that must not be negative."""
    check_integer("n_samples", n_samples, maximum=MAX_SAMPLES)
    check_number("dt", dt, exclude_minimum=True)
    for name, size in sizes.items():
        check_number(name, size)


def check_vector(name: str, value: ArrayLike, length: int | None = None) -> FloatArray:
    """Return `value` as a new 1-D array of finite numbers, of `length` if given."""
    vector = np.atleast_1d(np.squeeze(value))
    if vector.dtype.kind not in "iuf" or not np.isfinite(vector).all():
        raise ValueError(f"{name} must hold finite real numbers, got {value!r}.")
    if vector.ndim > 1 or not vector.size or length not in (None, len(vector)):
        wanted = (
            "one-dimensional and not empty" if length is None else f"of length {length}"
        )
        raise ValueError(f"{name} must be {wanted}, got shape {np.shape(value)}.")
    return vector.astype(np.float64)


def sorted_eigenvalues(A: FloatArray) -> ComplexArray:
    """Return the eigenvalues by rising magnitude, the lower of a pair first."""
    eigenvalues = np.linalg.eigvals(A).astype(np.complex128)
    return eigenvalues[np.lexsort((eigenvalues.imag, abs(eigenvalues)))]


def measure(
    clean: FloatArray, dt: float, noise: float, random_state: Seed, **truth: Any
) -> Bunch:
    """Add white noise, as a share of each channel's spread, and bundle the truth."""
    clean = np.ascontiguousarray(clean)
    draws = check_random_state(random_state).standard_normal(clean.shape)
    return Bunch(
        data=clean + noise * clean.std(axis=0) * draws,
        clean=clean,
        time=np.arange(len(clean)) * float(dt),
        dt=float(dt),
        **truth,
    )
