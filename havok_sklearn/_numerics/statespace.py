"""Affine models ``[1, v, u] -> v``, in continuous and in discrete time.

A model is one matrix with a row for each coordinate, and columns for the bias, the
coordinates v and the controls u. Time counts in samples, and controls are held from
one sample to the next. A `rate` gives dv/dt; a `step` gives the next v.
"""

import numpy as np
from scipy import linalg

from .arrays import ComplexArray, FloatArray, IntArray
from .jit import compiled
from .linalg import right_divide

# A record can't have grown by e to this power of its own accord, and stayed in range.
BLOWS_UP = 16


def square_part(model: FloatArray) -> FloatArray:
    """Return a view of the columns that multiply the coordinates."""
    return model[:, 1 : 1 + len(model)]


def split(model: FloatArray, n_states: int) -> tuple[FloatArray, FloatArray]:
    """Return the columns of the first `n_states` coordinates, and all the others."""
    states = slice(1, 1 + n_states)
    return model[:, states].copy(), np.delete(model, states, axis=1)


def standstill(model: FloatArray) -> FloatArray:
    """Return the step of the same shape that leaves v as it is."""
    return np.eye(len(model), model.shape[1], k=1)


def exponential(rate: FloatArray) -> FloatArray:
    """Return the exact step of a rate."""
    full = np.zeros((rate.shape[1], rate.shape[1]))
    full[1 : 1 + len(rate)] = rate
    return linalg.expm(full)[1 : 1 + len(rate)]


def logarithm(change: FloatArray) -> FloatArray:
    """Return the rate whose step is ``standstill + change``.

    It is ``g(Δ) @ change`` with g(δ) = log(1 + δ) / δ. Only the small remainder of g
    goes through eigenvectors, so nearly defective maps, such as those of trends, keep
    their digits. A negative eigenvalue of the step has no real logarithm, and yields
    that of its magnitude.
    """
    square = square_part(change)
    values, vectors = np.linalg.eig(square)
    values = values.astype(complex)
    small = np.abs(values) < 1e-3
    safe = np.where(small, 1.0, values)
    multipliers = np.where(np.abs(1 + safe) < 1e-12, 1e-12, 1 + safe)
    series = values**2 * (1 / 3 - values / 4 + values**2 / 5)
    remainder = np.where(small, series, np.log(multipliers) / safe - 1 + safe / 2)
    rest = from_modes(vectors, remainder)
    return change - square @ change / 2 + rest @ change


def by_frequency(values: ComplexArray | FloatArray) -> ComplexArray:
    """Sort continuous-time eigenvalues by rising frequency, the positive one first."""
    order = np.lexsort((-values.imag, -values.real, np.abs(values.imag)))
    return values[order].astype(np.complex128)


def push_gain(rate: FloatArray, n_states: int) -> FloatArray:
    """Return how the states move when the other coordinates miss their forecast.

    Between two samples those follow their own equations, plus the constant push that
    lands them on the next. That is exact for a closed model at any sampling rate,
    where holding or interpolating them is not.
    """
    push = exponential(np.hstack([rate, np.eye(len(rate))[:, n_states:]]))
    push = push[:, rate.shape[1] :]
    return right_divide(push[:n_states], push[n_states:])


def forced_step(step: FloatArray, gain: FloatArray) -> FloatArray:
    """Return the step of the states when the coordinates after them are given.

    Its columns are those of `step`, then the given coordinates at the next sample.
    """
    return np.hstack([step[: len(gain)] - gain @ step[len(gain) :], gain])


def growth(square: FloatArray) -> float:
    """Return the logarithm of a step's spectral radius, or 0 if it is stable."""
    return float(np.log(np.abs(np.linalg.eigvals(square)).max(initial=1.0)))


def run(square: FloatArray, start: FloatArray, drive: FloatArray) -> FloatArray:
    """Return the states after `start` of ``v' = square @ v + drive[t]``.

    `start` and `drive` may have one more axis in front, for several runs.
    """
    *runs, n_steps, n = drive.shape
    paths = np.empty((*runs, 1 + n_steps, n))
    paths[..., 0, :], paths[..., 1:, :] = start, drive
    flat = paths.reshape(len(np.atleast_2d(start)), -1)
    recur(flat, np.array(square, order="C"), np.arange(n), max(n, 1))
    return paths[..., 1:, :]


def run_driven(
    driven: FloatArray, start: FloatArray, forcing: FloatArray, u: FloatArray
) -> FloatArray:
    """Return the states at all rows of `forcing` but the first, by a `forced_step`."""
    bias, square, pushes = np.hsplit(driven, [1, 1 + len(driven)])
    given = np.hstack([forcing[:-1], u[:-1], forcing[1:]])
    return run(square, start, bias.T + given @ pushes.T)


@compiled(fastmath={"reassoc", "contract"})
def recur(
    paths: FloatArray, taps: FloatArray, states: IntArray, n_channels: int
) -> None:
    """Add ``taps @ the window before it`` to the `states` of one sample after another.

    Each row of `paths` holds the samples of one run, flattened, and is overwritten.
    """
    width = taps.shape[1]
    # Iterating over `paths` would hide from numba that its rows are contiguous.
    for k in range(len(paths)):
        for start in range(0, paths.shape[1] - width, n_channels):
            window = paths[k, start : start + width]
            for i in range(len(states)):
                total = 0.0
                for j in range(width):
                    total += taps[i, j] * window[j]
                paths[k, start + width + states[i]] += total


def from_modes(vectors: ComplexArray, values: ComplexArray) -> FloatArray:
    """Return the real part of the matrix with these eigenvectors and eigenvalues."""
    return np.linalg.lstsq(vectors.T, (vectors * values).T, rcond=1e-15)[0].T.real
