"""A fitted model as a state-space system, and its exports."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._numerics.arrays import FloatArray
from .._numerics.system import AffineSystem
from .extras import import_extra
from .stored import Stored

StateSpace = tuple[FloatArray, FloatArray, FloatArray, FloatArray, float | None]


@dataclass(frozen=True, eq=False, repr=False)
class LinearModel(Stored):
    """A fitted model as a discrete affine system, with its current state.

    With u the controls of a row and y its measured states, in measurement units::

        y = C @ x + D @ u + output_offset
        x = A @ x + B @ u + state_offset

    Starting from ``x = state``, these two lines give the rows of ``forecast``.

    Attributes
    ----------
    A : ndarray of shape (n, n)
        The state matrix.
    B : ndarray of shape (n, n_controls)
        One column for each control, so ``(A, B)`` goes straight into an LQR.
    C : ndarray of shape (n_outputs, n)
        The output matrix.
    D : ndarray of shape (n_outputs, n_controls)
        What a control adds to the outputs of its own row.
    state_offset : ndarray of shape (n,)
        The constant term of a step.
    output_offset : ndarray of shape (n_outputs,)
        The constant term of the outputs.
    state : ndarray of shape (n,)
        The state at the first row after the history.
    dt : float
        Seconds between rows.
    input_names, output_names : list of str
        The columns of X that are controls, and the others.

    Examples
    --------
    >>> import numpy as np
    >>> from havok_sklearn import OnlineTimeDelayDMD
    >>> model, x = OnlineTimeDelayDMD(controls=[1]), 0.0
    >>> for u in np.random.default_rng(0).normal(size=50):
    ...     model = model.update([x, u])
    ...     x = 0.5 * x + 2 * u + 3
    >>> system = model.linear_model()
    >>> system
    LinearModel(order=1, inputs=['x1'], outputs=['x0'], dt=1)
    >>> system.A.round(6), system.B.round(6), system.state_offset.round(6)
    (array([[0.5]]), array([[2.]]), array([3.]))
    """

    A: FloatArray
    B: FloatArray
    C: FloatArray
    D: FloatArray
    state_offset: FloatArray
    output_offset: FloatArray
    state: FloatArray
    dt: float
    input_names: list[str]
    output_names: list[str]

    def __repr__(self) -> str:
        return (
            f"LinearModel(order={len(self.A)}, inputs={self.input_names}, "
            f"outputs={self.output_names}, dt={self.dt:g})"
        )

    def to_scipy(self) -> Any:
        """Return A, B, C and D as a discrete ``scipy.signal.StateSpace``.

        Returns
        -------
        scipy.signal.StateSpace
            The response to changes of the controls, which the offsets don't affect.
            Without controls, its one input is a constant 1 that adds the offsets.
        """
        return as_scipy(state_space_of(self, self.dt))

    def to_control(self) -> Any:
        """Return the system of `to_scipy` for python-control, with named signals.

        Returns
        -------
        control.StateSpace
            It needs the ``control`` extra. A dot in a name becomes an underscore.
        """
        inputs = self.input_names or ["constant"]
        return as_control(state_space_of(self, self.dt), inputs, self.output_names)


def state_space_of(system: LinearModel | AffineSystem, dt: float) -> StateSpace:
    """Return the response to the controls; without any, that to a constant 1."""
    if system.B.shape[1]:
        return system.A, system.B, system.C, system.D, dt
    B, D = system.state_offset[:, np.newaxis], system.output_offset[:, np.newaxis]
    return system.A, B, system.C, D, dt


def as_scipy(system: StateSpace) -> Any:
    """Return the system as SciPy's."""
    from scipy.signal import StateSpace  # slow to import, and seldom needed

    *matrices, dt = system
    return StateSpace(*matrices) if dt is None else StateSpace(*matrices, dt=dt)


def as_control(system: StateSpace, inputs: list[str], outputs: list[str]) -> Any:
    """Return the system as python-control's, with named signals."""
    control = import_extra("control", "to_control")
    *matrices, dt = system
    return control.StateSpace(
        *matrices, dt=dt or 0, inputs=_signals(inputs), outputs=_signals(outputs)
    )


def _signals(names: list[str]) -> list[str]:
    """Return names that python-control takes: without dots, and each only once."""
    plain = [name.replace(".", "_") for name in names]
    return [name + "_" * plain[:k].count(name) for k, name in enumerate(plain)]
