"""From a fitted rate to the steps that forecast and simulate."""

import numpy as np

from ..arrays import FloatArray
from ..linalg import right_divide
from ..statespace import (
    by_frequency,
    exponential,
    forced_step,
    growth,
    push_gain,
    square_part,
)
from .derivatives import Differences, Equations
from .stability import Stable, stable_rate, stable_step

# A rate with entries this large, in 1 / samples, is the logarithm of a singular step.
_WILD = 100


class Dynamics:
    """The model of `rate`, the thresholded solution of `equations`, in all its forms.

    `step` forecasts, and `driven` advances the first `n` coordinates when the
    others are given. `discrete` is the step of a closed model that `rate` fails to
    hold: a mode at the Nyquist frequency has no real logarithm, and a pure delay has
    none at all. The first `n_signal` coordinates may show growth.
    """

    def __init__(
        self,
        rate: FloatArray,
        equations: Equations,
        differences: Differences,
        n: int,
        n_signal: int,
        stable: Stable,
    ) -> None:
        self.rate = rate = rate.copy()
        states = rate[:n, 1 : 1 + n]
        if stable is True:
            states[:] = stable_rate(states)
        elif stable and n > n_signal:
            states[:] = stable_rate(states, n_signal, differences.hankel.n_rows)
        self.eigenvalues = by_frequency(np.linalg.eigvals(states))

        tame = np.abs(square_part(equations.rate)).max(initial=0) < _WILD
        stepped = (
            exponential(rate) if tame or equations.step is None else equations.step
        )
        # Where thresholds or damping changed the rate, the steps change along with it.
        is_changed = tame and not np.array_equal(rate, equations.rate)
        change = stepped - exponential(equations.rate) if is_changed else 0.0
        exact = stepped if equations.step is None else equations.step + change
        predictor = equations.predictor
        step = exact if predictor is None else predictor.step + change
        self.step = stable_step(step) if stable is True else step

        self.discrete: FloatArray | None = None
        if n < len(rate):
            gain = push_gain(rate, n) if tame else np.zeros((n, len(rate) - n))
            steps = [forced_step(exact, gain)]
            if predictor is not None:
                # The record shows how the states move with a surprise in the forcing.
                moments = predictor.errors()
                gain = right_divide(moments[:n, n:], moments[n:, n:])
                steps.insert(0, forced_step(self.step, gain))
            self.driven = _steadiest(steps, differences, stable)
        else:
            self.driven = stable_step(exact) if stable is True else exact
            if not (tame and np.allclose(stepped, self.driven, atol=1e-6)):
                self.discrete = self.driven
                poles = np.linalg.eigvals(square_part(self.driven)).astype(complex)
                self.eigenvalues = by_frequency(
                    np.log(np.where(poles == 0, 1e-300, poles))
                )


def _steadiest(
    candidates: list[FloatArray], differences: Differences, stable: Stable
) -> FloatArray:
    """Return the first step for simulation, unless its states would run away.

    A record that ends within a burst looks as if it grew, and that growth would blow
    up every small error. Only a run on the record tells it from real growth.
    """
    if stable is True:
        return stable_step(candidates[0])
    n_rows = differences.hankel.counts.max()
    if not stable or growth(square_part(candidates[0])) * n_rows < 3:
        return candidates[0]
    steady = [stable_step(each, mirror=False) for each in candidates]
    return min([*candidates, *steady], key=differences.driven_error)
