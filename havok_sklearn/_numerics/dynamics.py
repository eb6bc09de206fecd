"""From a fitted rate to the steps that forecast and simulate."""

from dataclasses import dataclass, replace

import numpy as np

from .arrays import FloatArray
from .decomposition import Coordinates, Decomposition
from .derivatives import Equations
from .order import Order, is_closed
from .statespace import (
    damp_spurious,
    exponential,
    flipping,
    forced_step,
    growth,
    push_gain,
    square_part,
)


@dataclass(frozen=True)
class Scheme:
    """How derivatives are taken; the fields are the parameters of ``HAVOKModel``."""

    derivative: str
    upsample: int
    structured: bool


@dataclass(frozen=True)
class Regression:
    """The equations to solve.

    `predictor` is the one-step map that predicts best, where that is another one, and
    `innovations` the second moments of its errors.
    """

    equations: Equations
    derivative_error: float = 0.0
    predictor: FloatArray | None = None
    innovations: FloatArray | None = None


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
    differences = coordinates.differences
    if scheme.derivative == "central":
        equations = differences.central(order.rank, scheme.upsample)
        errors = differences.reintegration_errors(scheme.upsample)
        error = errors[: min(order.n_states, order.n_signal)].max(initial=0)
        regression = Regression(equations, float(error))
    elif is_closed(decomposition, order):
        regression = Regression(coordinates.one_step(symmetric=True))
    else:
        equations = coordinates.one_step(symmetric=bool(order.n_forcing))
        regression = Regression(equations, 0.0, *differences.predictor(order.rank))
    if scheme.structured:
        return replace(regression, equations=regression.equations.structured())
    return regression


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
    exact = exponential(rate)
    flips: FloatArray = np.zeros(0)
    unchanged = np.array_equal(rate, equations.rate)
    change = 0.0 if unchanged else exact - exponential(equations.rate)
    if equations.step is not None:
        exact = equations.step + change
        flips = flipping(equations.step[:n])
    step = exact if regression.predictor is None else regression.predictor + change
    driven = forced_step(exact, push_gain(rate, n))
    if regression.innovations is not None and order.n_forcing:
        # The record shows how the states move with a surprise in the forcing. That
        # beats assuming it, unless the states would then run away.
        moments = regression.innovations
        learnt = forced_step(step, moments[:n, n:] @ np.linalg.pinv(moments[n:, n:]))
        if growth(square_part(learnt)) <= max(growth(square_part(driven)), 2 / n_rows):
            driven = learnt
    return Dynamics(rate, exact, step, driven, flips)
