"""Whether a linear model's errors follow a nonlinear law, or are the work of chance."""

import numpy as np
from scipy import fft
from scipy.spatial import KDTree

from ..arrays import BoolArray, FloatArray, IntArray
from ..hankel.matrix import Hankel
from ..hankel.svd import Spectrum
from ..memo import remembered
from ..statespace import square_part
from .decomposition import Decomposition
from .derivatives import START
from .residuals import periodogram

# Rows whose errors are compared, and the nearest among which to find three analogues.
_ORIGINS = 1024
_NEIGHBOURS = 16
# Errors are taken where they first matter, and where the model has lost track: at
# these shares of the variance.
_LARGE = (0.05, 0.5)
# Three analogues leave 4/3 of random errors. If they leave this share, there is a law.
_LAW = 0.75


def errors_recur(matrix: Decomposition, spectrum: Spectrum, rank: int) -> bool | None:
    """Tell whether like states are followed by like errors (Lorenz 1969).

    The answer is None if they aren't, but the record shows no sign of chance either.
    """
    hankel = matrix.hankel
    reach = int(hankel.counts.max()) // _NEIGHBOURS
    rows = hankel.spread(_ORIGINS, reach)
    if len(rows) < 2 * _NEIGHBOURS or not reach:
        return None
    coordinates = matrix.coordinates(spectrum, rank, rank)
    step = coordinates.differences.one_step(rank, START).step
    start = coordinates.differences.sample(_ORIGINS, reach)[:, :rank]
    bias, jump, horizon = step[:, 0], square_part(step), 1
    output = coordinates.output[:, 1:]
    for level in _LARGE:
        while True:
            truth = hankel.samples(rows + horizon) - coordinates.output[:, 0]
            errors = np.clip(truth - (bias + start @ jump.T) @ output.T, -1e30, 1e30)
            is_large = np.mean(errors**2) > level * np.mean(truth**2)
            if is_large or 2 * horizon > reach:
                break
            bias, jump, horizon = bias + jump @ bias, jump @ jump, 2 * horizon
        if _have_analogues(hankel, reach, errors, horizon):
            return True
        if not is_large:
            return None
    # Tones that the window fails to resolve stay correlated for good.
    x = hankel.normalise(max(hankel.segments, key=len)[: _ORIGINS * _NEIGHBOURS])
    products = np.abs(fft.irfft(periodogram(x - x.mean(axis=0), 2 * len(x))))
    late = products[len(x) // _NEIGHBOURS : len(x) // 4]
    return None if late.max() > products[0] / 3 else False


def _have_analogues(
    hankel: Hankel, reach: int, errors: FloatArray, horizon: int
) -> bool:
    """Tell whether the errors after the nearest states at other times predict these."""
    near, used = _analogues(hankel, reach, horizon)
    errors = errors[-len(near) :] - errors[-len(near) :].mean(axis=0)
    counts = np.maximum(used.sum(axis=1, keepdims=True), 1)
    guesses = np.einsum("tk,tkc->tc", used, errors[near]) / counts
    # Few rows may agree by chance.
    share = _LAW - 2 / np.sqrt(len(near))
    return bool(np.sum((errors - guesses) ** 2) < share * np.sum(errors**2))


@remembered
def _analogues(hankel: Hankel, reach: int, horizon: int) -> tuple[IntArray, BoolArray]:
    """Return the neighbours of each origin that has a state, and which to use."""
    # A state is four samples, which span as many rows as the errors take to grow.
    delay, rows = max(horizon // 3, 1), hankel.spread(_ORIGINS, reach)
    rows = rows[rows >= 3 * delay]
    states = np.hstack([hankel.samples(rows - k * delay)[:, :4] for k in range(4)])
    near = KDTree(states).query(states, _NEIGHBOURS)[1]
    apart = np.abs(rows[near] - rows[:, np.newaxis]) > horizon + 4 * delay
    return near, apart & (np.cumsum(apart, axis=1) <= 3)
