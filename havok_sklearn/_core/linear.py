"""What the linear models share: their exports."""

from abc import abstractmethod
from typing import Any

from sklearn.utils.validation import check_is_fitted

from .._numerics.arrays import FloatArray
from .extras import import_extra
from .model import DynamicalModel

StateSpace = tuple[FloatArray, FloatArray, FloatArray, FloatArray, float | None]


class LinearDynamicalModel(DynamicalModel):
    """A dynamical model that has a state-space form."""

    @abstractmethod
    def _state_space(self) -> StateSpace:
        """Return A, B, C, D and the time step, which is None in continuous time."""

    def to_scipy(self) -> Any:
        """Return the model as a ``scipy.signal.StateSpace``.

        Its outputs are the states in measurement units. The class's notes say what
        its inputs are, and whether its time is continuous or discrete.

        Returns
        -------
        scipy.signal.StateSpace
            The linear model.
        """
        from scipy.signal import StateSpace  # slow to import, and seldom needed

        check_is_fitted(self)
        *matrices, dt = self._state_space()
        return StateSpace(*matrices) if dt is None else StateSpace(*matrices, dt=dt)

    def to_control(self) -> Any:
        """Return the model of `to_scipy` as a python-control ``StateSpace``.

        Returns
        -------
        control.StateSpace
            The linear model. It needs the ``control`` extra.
        """
        control = import_extra("control", "to_control")
        check_is_fitted(self)
        *matrices, dt = self._state_space()
        return control.StateSpace(*matrices, dt=dt or 0)
