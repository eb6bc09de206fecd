"""A stream's model in the caller's order of columns, and as a state-space system."""

import numpy as np

from ..arrays import ComplexArray, FloatArray
from .solve import solve
from .stream import PAIRS, RECENT, Stream


def coefficients(stream: Stream) -> tuple[FloatArray, FloatArray]:
    """Return slopes, (targets, delays, states + controls) oldest first, and offsets."""
    model = solve(stream)[0, :, : stream.n_y or stream.n_states].T
    slopes = model[:, 1:].reshape(len(model), stream.n_delays, stream.n_channels)
    return slopes[:, ::-1], model[:, 0].copy()


def recent_error(stream: Stream) -> FloatArray:
    """Return the RMS residual of each target on the newest pairs of the window."""
    count, first = stream.counts[PAIRS], stream.first
    model = solve(stream)[0, :, : stream.n_y or stream.n_states]
    numbers = np.arange(count - min(count, stream.window, RECENT), count)
    if not len(numbers):
        return np.full(model.shape[1], np.nan)
    pairs = stream.pairs[numbers % len(stream.pairs)]
    targets = pairs[:, first : first + model.shape[1]]
    residuals = targets - model[0] - pairs[:, 1:first] @ model[1:]
    return np.hypot.reduce(np.abs(residuals)) / np.sqrt(len(pairs))


def companion(slopes: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return A and B of z' = A z + B w, the delay vectors of states and controls."""
    m, n_delays, n_channels = slopes.shape
    A = np.eye(m * n_delays, k=m)
    B = np.zeros((len(A), n_delays * (n_channels - m)))
    A[-m:], B[-m:] = slopes[:, :, :m].reshape(m, -1), slopes[:, :, m:].reshape(m, -1)
    return A, B


def multipliers(slopes: FloatArray) -> ComplexArray:
    """Return the eigenvalues of the companion matrix, the largest first."""
    values = np.linalg.eigvals(companion(slopes)[0]).astype(np.complex128)
    return values[np.lexsort((values.imag, -np.abs(values)))]


def state_space(
    slopes: FloatArray, offsets: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """Return A, B, C and D for the newest controls, whose past joins the state.

    Without controls, the one input is a constant 1 that brings the `offsets` in.
    """
    m, n_controls = len(slopes), slopes.shape[2] - len(slopes)
    A, B = companion(slopes)
    n = len(A)
    if n_controls:
        past = B.shape[1] - n_controls
        both = np.block(
            [[A, B], [np.zeros((past, n)), np.eye(past, B.shape[1], k=n_controls)]]
        )
        A, B = np.hsplit(both, [n + past])
    else:
        B = np.pad(offsets, (n - m, 0))[:, np.newaxis]
    return A, B, np.eye(m, len(A), k=n - m), np.zeros((m, B.shape[1]))
