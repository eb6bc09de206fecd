"""The method of Levenberg and Marquardt, for any nonlinear least-squares problem."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
from scipy.linalg import lapack

from .arrays import FloatArray

_Point = TypeVar("_Point")

# The dampings tried on a step, as shares of each direction's own curvature.
_DAMPINGS = 10.0 ** np.array([-9, -6, -4, -3, -2, -1, 0, 1])


def descend(
    point: _Point,
    cost: Callable[[_Point], float],
    normal_equations: Callable[[_Point], tuple[FloatArray, FloatArray]],
    move: Callable[[_Point, FloatArray], _Point],
    *,
    max_steps: int,
    tolerance: float,
    dampings: FloatArray = _DAMPINGS,
    first: int = 0,
    scale: Callable[[FloatArray], FloatArray] = np.abs,
    bend: Callable[[_Point, _Point, FloatArray], FloatArray] | None = None,
) -> Iterator[_Point]:
    """Yield `point`, and then up to `max_steps` points of ever lower cost.

    A point is whatever the callbacks share, such as parameters with their residuals.
    It should keep its `cost`, which is asked for more than once.

    `normal_equations` returns JᵀJ and Jᵀe, for the residuals e and the Jacobian J of
    the fitted values. `move` returns the point after a step, which it may shorten. A
    point that is not allowed has an infinite or NaN cost.

    Each step takes the first of the rising `dampings` that lowers the cost, from the
    one below the last step's, and at the start from place `first`. They multiply the
    `scale` of JᵀJ's diagonal. The descent ends if none does, or after a step that gains
    less than `tolerance`. A caller with a rule of its own stops iterating.

    `bend(point, trial, step)` returns Jᵀr, where r is the part of the trial's residuals
    that the linearisation didn't foresee. The step is then corrected for r, so that it
    follows a curved valley (geodesic acceleration).
    """
    yield point
    for _ in range(max_steps):
        gram, gradient = normal_equations(point)
        if not np.isfinite(gram).all():
            return
        for level in range(first, len(dampings)):
            damped = gram + np.diag(dampings[level] * scale(np.diag(gram)))
            factor, step, failed = lapack.dposv(damped, gradient)
            if failed:
                continue
            trial = move(point, step)
            if bend is not None:
                correction = lapack.dpotrs(factor, bend(point, trial, step))[0]
                if correction @ correction < step @ step:
                    trial = min(trial, move(point, step + correction), key=cost)
            if cost(trial) < cost(point):
                break
        else:
            return
        yield trial
        if cost(point) - cost(trial) < tolerance:
            return
        point, first = trial, max(level - 1, 0)
