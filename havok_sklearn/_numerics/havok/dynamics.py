"""From a fitted rate to the steps that forecast and simulate."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..arrays import ComplexArray, FloatArray
from ..linalg import right_divide
from ..statespace import (
    by_frequency,
    exponential,
    forced_step,
    growth,
    push_gain,
    square_part,
)
from .decomposition import Coordinates
from .derivatives import MIDPOINT, START, Differences, Equations, OneStep
from .order import Order
from .stability import Stable, stable_rate, stable_step

# A rate with entries this large, in 1 / samples, is the logarithm of a singular step.
_WILD = 100


@dataclass(frozen=True)
class RateProblem:
    """The equations to solve.

    `predictor` is the one-step map that predicts best, where that is another one.
    """

    equations: Equations
    derivative_error: float
    predictor: OneStep | None


@dataclass(frozen=True)
class Dynamics:
    """A model in all its forms.

    `step` forecasts, and `driven` advances the states under given forcing. `discrete`
    is the step of a closed model that `rate` fails to hold: a mode at the Nyquist
    frequency has no real logarithm, and a pure delay has none at all.
    """

    rate: FloatArray
    eigenvalues: ComplexArray
    step: FloatArray
    driven: FloatArray
    discrete: FloatArray | None = None


def set_up(
    order: Order,
    coordinates: Coordinates,
    derivative: Literal["auto", "central"],
    upsample: int,
    structured: bool,
) -> RateProblem:
    """Return the regression for the derivatives of `coordinates`.

    Where no closed model explains the record, something other than measurement noise
    moves it, and forecasts do best with plain least squares, which lets them fade.
    """
    differences, error, predictor = coordinates.differences, 0.0, None
    if derivative == "central":
        equations, errors = differences.central(order.rank, upsample)
        error = float(errors[: min(order.n_states, order.n_signal)].max(initial=0))
    elif coordinates.step is not None:
        equations = differences.of_model(coordinates.step)
    else:
        place = MIDPOINT if order.closed or order.n_forcing else START
        equations = differences.logarithmic(order.rank, place)
        predictor = None if order.closed else differences.one_step(order.rank, START)
    equations = equations.structured() if structured else equations
    return RateProblem(equations, error, predictor)


def assemble(
    rate: FloatArray,
    regression: RateProblem,
    order: Order,
    differences: Differences,
    stable: Stable,
) -> Dynamics:
    """Return the dynamics of `rate`, the thresholded solution of `regression`."""
    equations, n = regression.equations, order.n_states
    rate = rate.copy()
    states = rate[:n, 1 : 1 + n]
    if stable is True:
        states[:] = stable_rate(states)
    elif stable and n > order.n_signal:
        states[:] = stable_rate(states, order.n_signal, differences.hankel.n_rows)

    tame = np.abs(square_part(equations.rate)).max(initial=0) < _WILD
    stepped = exponential(rate) if tame or equations.step is None else equations.step
    exact = stepped if equations.step is None else equations.step
    step = exact if regression.predictor is None else regression.predictor.step
    if tame and not np.array_equal(rate, equations.rate):
        # Thresholds and damping changed the rate; the steps change along with it.
        change = stepped - exponential(equations.rate)
        exact = stepped if equations.step is None else exact + change
        step = exact if regression.predictor is None else step + change

    if stable is True:
        step = stable_step(step)
        exact = exact if order.n_forcing else stable_step(exact)
    eigenvalues = by_frequency(np.linalg.eigvals(states))
    if not order.n_forcing:
        if tame and np.allclose(stepped, exact, atol=1e-6):
            return Dynamics(rate, eigenvalues, step, exact)
        multipliers = np.linalg.eigvals(square_part(exact)).astype(complex)
        logarithms = np.log(np.where(multipliers == 0, 1e-300, multipliers))
        return Dynamics(rate, by_frequency(logarithms), step, exact, exact)

    gain = push_gain(rate, n) if tame else np.zeros((n, order.n_forcing))
    candidates = [forced_step(exact, gain)]
    if regression.predictor is not None:
        # The record shows how the states move with a surprise in the forcing.
        moments = regression.predictor.errors()
        gain = right_divide(moments[:n, n:], moments[n:, n:])
        candidates.insert(0, forced_step(step, gain))
    if stable is True:
        driven = stable_step(candidates[0])
    else:
        driven = _steadiest(candidates, differences) if stable else candidates[0]
    return Dynamics(rate, eigenvalues, step, driven)


def _steadiest(candidates: list[FloatArray], differences: Differences) -> FloatArray:
    """Return the first step for simulation, unless its states would run away.

    A record that ends within a burst looks as if it grew, and that growth would blow
    up every small error. Only a run on the record tells it from real growth.
    """
    if growth(square_part(candidates[0])) * differences.hankel.counts.max() < 3:
        return candidates[0]
    steady = [stable_step(each, mirror=False) for each in candidates]
    return min([*candidates, *steady], key=differences.driven_error)
