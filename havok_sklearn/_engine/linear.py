"""The exports of a model with a state-space form, and its interface to a controller."""

import math
from abc import abstractmethod
from itertools import accumulate, repeat
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._core.linear import LinearModel, StateSpace, as_control, as_scipy, state_space_of
from .._core.params import check_integer
from .._input import to_float
from .._input.frames import library_of
from .._numerics.arrays import FloatArray
from .._numerics.system import AffineSystem
from .model import DynamicalModel

# Entries of a gain matrix, which grows with the square of the steps: 2 GB.
_MAX_GAINS = 250_000_000
# A step in a control beside which any data is below rounding, so that a difference
# of an affine function is its exact slope. A power of two, so dividing is exact too.
_HUGE = 2.0**200


class LinearDynamicalModel(DynamicalModel):
    """A dynamical model that has a state-space form.

    A history is rows without gaps, oldest first, with all columns of X in their order
    and units.
    """

    def _state_space(self) -> StateSpace:
        """Return A, B, C, D and the time step, which is None in continuous time.

        The inputs are a constant and the forcing, as far as it has them, then controls.
        """
        return state_space_of(self._affine_system(), self.dt_)

    def _history(self, X: Any) -> FloatArray:
        """Return the last rows of X, or of the data so far; none after a gap."""
        return self._tail if X is None else self._read(X).tail

    @abstractmethod
    def _affine_system(self, history: FloatArray | None = None) -> AffineSystem:
        """Return the system that `forecast` steps, in arrays of its own.

        A nonlinear model gives its tangent after `history`, or after its own last rows.
        """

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
            *self._affine_system(history),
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
        return as_scipy(self._state_space())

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
        return as_control(system, inputs, self._names(self._states))

    def _prediction_matrices(
        self, n_steps: int, state: FloatArray, X: Any
    ) -> tuple[FloatArray, FloatArray]:
        """Do `prediction_matrices` for checked arguments."""
        system = self._affine_system()
        before = self._history(X)
        history = np.vstack([before, np.zeros(before.shape[1])])
        history[-1, self._states] = state
        free_state = self._state_after(history)

        # The first control is part of the history, so B need not be its whole effect.
        first = np.empty_like(system.B)
        for k, controls in enumerate(_HUGE * np.eye(len(self._inputs))):
            history[-1, self._inputs] = controls
            first[:, k] = (self._state_after(history) - free_state) / _HUGE

        return affine_forecast(system, free_state, first, n_steps)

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


def affine_forecast(
    system: AffineSystem, free_state: FloatArray, first: FloatArray, n_steps: int
) -> tuple[FloatArray, FloatArray]:
    """Return `prediction_matrices` from the state ``free_state + first @ plan[0]``."""
    A, B, C, D, state_offset, output_offset = system
    # C Aᵏ, by which a state shows in the outputs k steps later.
    seen = np.array(list(accumulate(repeat(A, n_steps - 1), np.matmul, initial=C)))
    free = seen @ free_state + output_offset
    free[1:] += np.cumsum(seen[:-1] @ state_offset, axis=0)
    gain = np.zeros((n_steps, len(C), n_steps, B.shape[1]))
    for step in range(n_steps):
        gain[step:, :, step] = seen[: n_steps - step] @ (B if step else first)
    steps = np.arange(n_steps)
    gain[steps, :, np.minimum(steps + 1, n_steps - 1)] += D
    return free.ravel(), gain.reshape(free.size, -1)
