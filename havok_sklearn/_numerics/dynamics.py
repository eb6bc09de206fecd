"""From a fitted rate to the steps that forecast and simulate."""

from dataclasses import dataclass

import numpy as np

from .arrays import FloatArray
from .decomposition import Coordinates, Decomposition
from .derivatives import Equations
from .order import Order, is_closed
from .statespace import damp_spurious, exponential, flipping, forced_step


@dataclass(frozen=True)
class Scheme:
    """How derivatives are taken; the fields are the parameters of ``HAVOKModel``."""

    derivative: str
    upsample: int
    structured: bool


@dataclass(frozen=True)
class Regression:
    """The equations to solve, and the one-step map that predicts best, if another."""

    equations: Equations
    predictor: FloatArray | None
    derivative_error: float


@dataclass(frozen=True)
class Dynamics:
    """A model in all its forms.

    `exact` is the step of `rate`, with the `flips` that no rate can hold. `step`
    forecasts, and `driven` advances the states under given forcing.
    """

    rate: FloatArray
    exact: FloatArray
    step: FloatArray
    driven: FloatArray
    flips: FloatArray


def set_up(
    decomposition: Decomposition, order: Order, coordinates: Coordinates, scheme: Scheme
) -> Regression:
    """Return the regression for the derivatives of `coordinates`.

    Where no closed model explains the record, something other than measurement noise
    moves it, and forecasts do best with plain least squares, which lets them fade.
    """
    predictor, error = None, 0.0
    if scheme.derivative == "central":
        equations = coordinates.differences.central(order.rank, scheme.upsample)
        errors = coordinates.differences.reintegration_errors(scheme.upsample)
        error = float(errors[: min(order.n_states, order.n_signal)].max(initial=0))
    elif is_closed(decomposition, order):
        equations = coordinates.one_step(symmetric=True)
    else:
        equations = coordinates.one_step(symmetric=bool(order.n_forcing))
        predictor = coordinates.one_step(symmetric=False).step
    if scheme.structured:
        equations = equations.structured()
    return Regression(equations, predictor, error)


def assemble(
    rate: FloatArray, regression: Regression, order: Order, n_rows: int
) -> Dynamics:
    """Return the dynamics of `rate`, the thresholded solution of `regression`."""
    equations, n = regression.equations, order.n_states
    rate = rate.copy()
    if n > order.n_signal:
        states = rate[:n, 1 : 1 + n]
        states[:] = damp_spurious(states, order.n_signal, n_rows)

    # Thresholds and damping change the rate; the other maps change along with it.
    exact, flips = exponential(rate), np.zeros(0)
    unchanged = np.array_equal(rate, equations.rate)
    change = 0.0 if unchanged else exact - exponential(equations.rate)
    if equations.step is not None:
        exact = equations.step + change
        flips = flipping(equations.step[:n])
    step = exact if regression.predictor is None else regression.predictor + change
    return Dynamics(rate, exact, step, forced_step(rate, exact, n), flips)
