"""An ARX model as a state-space system, in companion form."""

import numpy as np

from .arrays import ComplexArray, FloatArray
from .baselines import ARX
from .system import AffineSystem


def companion(model: ARX) -> tuple[FloatArray, FloatArray]:
    """Return A and B of z' = A z + B w, the delay vectors of states and controls."""
    m = len(model.states)
    A = np.eye(m * model.span, k=m)
    A[-m:] = model.coef[:, :, model.states].reshape(m, -1)
    gains = model.coef[:, :, model.controls].reshape(m, -1)
    return A, np.pad(gains, [(len(A) - m, 0), (0, 0)])


def eigenvalues(model: ARX, dt: float, sign: int = -1) -> ComplexArray:
    """Return the eigenvalues in continuous time, the least stable first.

    The first of a pair is the one whose frequency has this `sign`.
    """
    values = np.linalg.eigvals(companion(model)[0]).astype(np.complex128)
    values = values[np.lexsort((-sign * values.imag, -np.abs(values)))]
    with np.errstate(divide="ignore"):
        return np.log(np.abs(values)) / dt + 1j * (np.angle(values) / dt)


def affine_system(model: ARX) -> AffineSystem:
    """Return the system of the newest controls, whose past joins the state.

    The state is the states' delay vector, less what the newest controls add to its
    newest sample, and then the past controls.
    """
    A, B = companion(model)
    n, (m, n_controls) = len(A), model.direct.shape
    past = B.shape[1] - n_controls
    shift = np.eye(past, B.shape[1], k=n_controls)
    A, B = np.hsplit(np.block([[A, B], [np.zeros((past, n)), shift]]), [n + past])
    C, D = np.eye(m, len(A), k=n - m), model.direct.copy()
    return AffineSystem(A, B + A @ C.T @ D, C, D, model.intercept @ C, np.zeros(m))


def state_of(model: ARX, windows: FloatArray) -> FloatArray:
    """Return the state of `affine_system` at the last row of each window."""
    states, controls = windows[..., model.states], windows[..., model.controls]
    states[:, -1] -= controls[:, -1] @ model.direct.T
    parts = states, controls[:, :-1]
    return np.hstack([part.reshape(len(windows), -1) for part in parts])


def state_after(model: ARX, window: FloatArray) -> FloatArray:
    """Return that state at the row after one window."""
    A, B, _, _, offset, _ = affine_system(model)
    state = state_of(model, window[np.newaxis])[0]
    return A @ state + B @ window[-1, model.controls] + offset
