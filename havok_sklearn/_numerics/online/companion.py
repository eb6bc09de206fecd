"""A stream's model in the caller's order of samples, and as a state-space system."""

from typing import NamedTuple

import numpy as np

from ..arrays import ComplexArray, FloatArray
from .solve import plain_factor
from .stream import Stream, n_pairs, newest_pairs, total_weight

# The pairs of `recent_error`: enough for an RMS within a tenth.
_RECENT = 64


class Coefficients(NamedTuple):
    """A model, with the states before the controls inside each sample."""

    slopes: FloatArray  # (targets, delays, channels), the oldest sample first
    direct: FloatArray  # (targets, controls), for those of the target's own row
    offsets: FloatArray


def coefficients(stream: Stream, model: FloatArray) -> Coefficients:
    """Return a copy of a model that is held as `rollout` does."""
    model = model[:, : stream.n_y or stream.n_states].T.copy()
    slopes = model[:, 1 + stream.lead :].reshape(len(model), stream.n_delays, -1)
    direct = np.zeros((len(model), stream.n_channels - stream.n_states))
    direct[:, : stream.lead] = model[:, 1 : 1 + stream.lead]
    return Coefficients(slopes[:, ::-1], direct, model[:, 0])


def recent_error(stream: Stream, model: FloatArray) -> FloatArray:
    """Return the RMS residual of each target on the newest pairs of the window."""
    first, m = stream.first, stream.n_y or stream.n_states
    pairs = newest_pairs(stream, _RECENT)
    if not len(pairs):
        return np.full(m, np.nan)
    fitted = model[0, :m] + pairs[:, 1:first] @ model[1:, :m]
    residuals = np.abs(pairs[:, first : first + m] - fitted)
    return np.hypot.reduce(residuals) / np.sqrt(len(pairs))


def companion(slopes: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return A and B of z' = A z + B w, the delay vectors of states and controls."""
    m, n_delays, n_channels = slopes.shape
    A = np.eye(m * n_delays, k=m)
    B = np.zeros((len(A), n_delays * (n_channels - m)))
    A[-m:] = slopes[:, :, :m].reshape(m, -1)
    B[-m:] = slopes[:, :, m:].reshape(m, -1)
    return A, B


def multipliers(slopes: FloatArray) -> ComplexArray:
    """Return the eigenvalues of the companion matrix, the largest first."""
    values = np.linalg.eigvals(companion(slopes)[0]).astype(np.complex128)
    return values[np.lexsort((values.imag, -np.abs(values)))]


def state_space(
    model: Coefficients,
) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """Return A, B, C and D for the newest controls, whose past joins the state.

    The state is the states' delay vector, less what the newest controls add to its
    newest sample, and then the past controls.
    """
    A, B = companion(model.slopes)
    n, (m, n_controls) = len(A), model.direct.shape
    past = B.shape[1] - n_controls
    shift = np.eye(past, B.shape[1], k=n_controls)
    A, B = np.hsplit(np.block([[A, B], [np.zeros((past, n)), shift]]), [n + past])
    C = np.eye(m, len(A), k=n - m)
    return A, B + A @ C.T @ model.direct, C, model.direct


def state_of(model: Coefficients, samples: FloatArray) -> FloatArray:
    """Return the state of `state_space` for each (delays, channels) of `samples`."""
    m = len(model.offsets)
    states = samples[:, :, :m].copy()
    states[:, -1] -= samples[:, -1, m:] @ model.direct.T
    parts = states, samples[:, :-1, m:]
    return np.hstack([part.reshape(len(samples), -1) for part in parts])


def state_moments(stream: Stream, model: Coefficients) -> FloatArray:
    """Return the weighted covariance of that state over the window."""
    rows = plain_factor(stream)[1 : stream.first, 1 + stream.lead : stream.first]
    root = state_of(model, rows.reshape(len(rows), stream.n_delays, -1)[:, ::-1])
    return root.T @ root / max(total_weight(n_pairs(stream), stream.forgetting), 1.0)
