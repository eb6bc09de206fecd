"""What the linear models share: their exports, and their interface to a controller."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._input import to_float
from .._input.frames import library_of
from .._numerics.arrays import FloatArray
from .base import input_names
from .extras import import_extra
from .model import DynamicalModel
from .params import check_integer
from .stored import Stored

StateSpace = tuple[FloatArray, FloatArray, FloatArray, FloatArray, float | None]

# Entries of a gain matrix, which grows with the square of the steps: 2 GB.
_MAX_GAINS = 250_000_000
# A step in a control beside which any data is below rounding, so that a difference
# of an affine function is its exact slope. A power of two, so dividing is exact too.
_HUGE = 2.0**200


class AffineSystem(NamedTuple):
    """The arrays of a `LinearModel` that don't depend on the history."""

    A: FloatArray
    B: FloatArray
    C: FloatArray
    D: FloatArray
    state_offset: FloatArray
    output_offset: FloatArray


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
        return _to_scipy(self._state_space())

    def to_control(self) -> Any:
        """Return the system of `to_scipy` for python-control, with named signals.

        Returns
        -------
        control.StateSpace
            It needs the ``control`` extra. A dot in a name becomes an underscore.
        """
        inputs = self.input_names or ["constant"]
        return _to_control(self._state_space(), inputs, self.output_names)

    def _state_space(self) -> StateSpace:
        if self.input_names:
            return self.A, self.B, self.C, self.D, self.dt
        B = self.state_offset[:, np.newaxis]
        D = self.output_offset[:, np.newaxis]
        return self.A, B, self.C, D, self.dt


class LinearDynamicalModel(DynamicalModel):
    """A dynamical model that has a state-space form.

    A fitted subclass also has ``_inputs``, the control columns. A history is rows
    without gaps, oldest first, with all columns of X in their order and units.
    """

    _inputs: list[int]

    @abstractmethod
    def _state_space(self) -> StateSpace:
        """Return A, B, C, D and the time step, which is None in continuous time.

        The inputs are a constant and the forcing, as far as it has them, then controls.
        """

    @abstractmethod
    def _history(self, X: Any) -> FloatArray:
        """Return the last rows of X, or of the data so far; none after a gap."""

    @abstractmethod
    def _affine_system(self) -> AffineSystem:
        """Return the system that `forecast` steps, in arrays of its own."""

    @abstractmethod
    def _state_after(self, history: FloatArray) -> FloatArray:
        """Return the system's state at the row after `history`, and affine in it."""

    def linear_model(self, X: Any = None) -> LinearModel:
        """Return the model as a discrete affine system. Stepping it gives `forecast`.

        Parameters
        ----------
        X : array-like of shape (n_samples,) or (n_samples, n_channels), optional
            The history that sets the state. By default, the data so far.

        Returns
        -------
        LinearModel
            The matrices, offsets, state, time step and names.
        """
        check_is_fitted(self)
        history = self._history(X)
        if not len(history):
            raise ValueError(
                "The last row is a gap, so there is no state to start from. Pass an X "
                "that ends with a complete row."
            )
        return LinearModel(
            *self._affine_system(),
            state=self._state_after(history),
            dt=self.dt_,
            input_names=self._names(self._inputs),
            output_names=self._names(self._states),
        )

    def prediction_matrices(
        self, n_steps: int, state: Any, X: Any = None
    ) -> tuple[FloatArray, FloatArray]:
        """Return the forecast as an affine function of controls that are not chosen.

        The states of the `n_steps` rows after `state`, flattened, are
        ``free + gain @ plan.ravel()``. The plan has the shape (n_steps, n_controls),
        and ``plan[0]`` goes with `state`. Where a control acts on its own row, the
        plan's last row is held for the last step. The model is left as it was.

        Parameters
        ----------
        n_steps : int
            Rows to look ahead.
        state : array-like of shape (n_states,)
            The newest measurement: the columns of X that are no controls.
        X : array-like of shape (n_samples,) or (n_samples, n_channels), optional
            The rows before `state`. By default, the data so far.

        Returns
        -------
        free : ndarray of shape (n_steps * n_states,)
            The forecast if all controls are zero.
        gain : ndarray of shape (n_steps * n_states, n_steps * n_controls)
            What each planned control adds to it.
        """
        if "dt_" not in self.__dict__:  # the check is slow for a control loop
            check_is_fitted(self)
        if type(n_steps) is not int or n_steps < 1:
            n_steps = check_integer("n_steps", n_steps)
        n_gains = n_steps**2 * len(self._states) * max(len(self._inputs), 1)
        if n_gains > _MAX_GAINS:
            raise ValueError(
                f"n_steps={n_steps} makes a gain matrix of {n_gains:.3g} entries, "
                f"above the limit of {_MAX_GAINS:.3g}. Step linear_model() instead."
            )
        return self._prediction_matrices(n_steps, self._read_state(state), X)

    def to_scipy(self) -> Any:
        """Return the model as a ``scipy.signal.StateSpace``.

        Its outputs are the states in measurement units. The class's notes say what
        its inputs are, and whether its time is continuous or discrete.

        Returns
        -------
        scipy.signal.StateSpace
            The linear model.
        """
        check_is_fitted(self)
        return _to_scipy(self._state_space())

    def to_control(self) -> Any:
        """Return the model of `to_scipy` for python-control, with named signals.

        Returns
        -------
        control.StateSpace
            The linear model. It needs the ``control`` extra.
        """
        check_is_fitted(self)
        system = self._state_space()
        n_others = system[1].shape[1] - len(self._inputs)
        others = [f"forcing{k - 1}" if k else "constant" for k in range(n_others)]
        inputs = others + self._names(self._inputs)
        return _to_control(system, inputs, self._names(self._states))

    def _prediction_matrices(
        self, n_steps: int, state: FloatArray, X: Any
    ) -> tuple[FloatArray, FloatArray]:
        """Do `prediction_matrices` for checked arguments."""
        A, B, C, D, state_offset, output_offset = self._affine_system()
        n_outputs, n_controls = D.shape
        before = self._history(X)
        history = np.vstack([before, np.zeros(before.shape[1])])
        history[-1, self._states] = state
        free_state = self._state_after(history)

        # The first control is part of the history, so B need not be its whole effect.
        first = np.empty_like(B)
        for k, column in enumerate(self._inputs):
            history[-1, column] = _HUGE
            first[:, k] = (self._state_after(history) - free_state) / _HUGE
            history[-1, column] = 0.0

        free = np.empty((n_steps, n_outputs))
        gain = np.zeros((n_steps, n_outputs, n_steps, n_controls))
        later = B
        for step in range(n_steps):
            free[step] = C @ free_state + output_offset
            gain[step, :, 0] += C @ first
            gain[step, :, min(step + 1, n_steps - 1)] += D
            rows = np.arange(step + 1, n_steps)
            gain[rows, :, rows - step] += C @ later
            free_state = A @ free_state + state_offset
            first = A @ first
            later = A @ later
        return free.ravel(), gain.reshape(free.size, -1)

    def _read_state(self, state: Any) -> FloatArray:
        """Return one measurement of the states; a Series is matched by name."""
        plain = type(state) is np.ndarray and state.dtype == np.float64
        values = state if plain else to_float(np.atleast_1d(state), "state")
        named = not plain and hasattr(self, "feature_names_in_")
        if named and library_of(state) == "pandas":
            names = self._names(self._states)
            given = list(state.axes[-1])
            if all(name in given for name in names):
                values = values[..., [given.index(name) for name in names]]
            elif any(isinstance(name, str) for name in given):
                raise ValueError(f"state needs the names {names}, got {given}.")
        if values.size != len(self._states):
            raise ValueError(
                f"state needs one value for each of {self._names(self._states)}, "
                f"without the controls, got shape {values.shape}."
            )
        if not all(map(math.isfinite, values.flat)):
            raise ValueError(f"state must be finite, got {values}.")
        return values.ravel()

    def _names(self, columns: Sequence[int]) -> list[str]:
        names = input_names(self, None)
        return [str(names[j]) for j in columns]


def _to_scipy(system: StateSpace) -> Any:
    from scipy.signal import StateSpace  # slow to import, and seldom needed

    *matrices, dt = system
    return StateSpace(*matrices) if dt is None else StateSpace(*matrices, dt=dt)


def _to_control(system: StateSpace, inputs: list[str], outputs: list[str]) -> Any:
    control = import_extra("control", "to_control")
    *matrices, dt = system
    return control.StateSpace(
        *matrices, dt=dt or 0, inputs=_signals(inputs), outputs=_signals(outputs)
    )


def _signals(names: list[str]) -> list[str]:
    """Return names that python-control takes: without dots, and each only once."""
    signals: list[str] = []
    for name in names:
        signal = name.replace(".", "_")
        while signal in signals:
            signal += "_"
        signals.append(signal)
    return signals
