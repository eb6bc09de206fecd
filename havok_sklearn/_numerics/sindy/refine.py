"""Fitting a map's coefficients to its free run.

Noise on the states biases a one-step regression, which reads them. A free run reads
its own output, so its error is unbiased, but is not linear in the coefficients.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from ..arrays import FloatArray, IntArray
from ..jit import compiled
from ..marquardt import descend
from ..selection import DIVERGED
from .runs import Runs, rms
from .terms import Terms, steps_in_run

# Values of the Jacobian that are held at once, which stay in the processor's cache.
_BATCH = 2**18
_MAX_STEPS = 20


class _Point(NamedTuple):
    coef: FloatArray
    path: FloatArray
    errors: FloatArray


def refine(
    terms: Terms,
    coef: FloatArray,
    basis: FloatArray,
    runs: Runs,
    tolerance: float,
) -> FloatArray:
    """Return the coefficients with the least error on `runs`, starting from `coef`.

    This is the method of Levenberg and Marquardt on the product of the states' RMS
    errors, which is their likelihood when each has its own noise. `basis`, of shape
    (directions, states, terms), holds the changes that are allowed. It stops once a
    step gains less than the share `tolerance`. A run that diverges has no slope to
    follow, and leaves `coef` as it is.
    """

    def move(point: _Point, step: FloatArray) -> _Point:
        moved = point.coef + np.tensordot(step, basis, 1)
        return _Point(moved, *runs.errors(terms, moved))

    start = _Point(coef, *runs.errors(terms, coef))
    *_, best = descend(
        start,
        _cost,
        partial(_normal_equations, terms, basis, runs),
        move,
        max_steps=_MAX_STEPS if len(basis) and _cost(start) < np.inf else 0,
        tolerance=tolerance,
    )
    return best.coef


def _cost(point: _Point) -> float:
    diverges = np.abs(point.errors).max() >= DIVERGED
    return np.inf if diverges else float(np.log(rms(point.errors)).mean())


def _normal_equations(
    terms: Terms, basis: FloatArray, runs: Runs, point: _Point
) -> tuple[FloatArray, FloatArray]:
    """Return JᵀJ and Jᵀe for the Jacobian J of the run along the `basis`."""
    coef, path, errors = point
    n_directions, n_states, _ = basis.shape
    weights = 1 / rms(errors)
    gram, gradient = np.zeros((n_directions, n_directions)), np.zeros(n_directions)
    places, ages = np.arange(len(errors)), steps_in_run(runs.rows)
    # A batch holds whole runs.
    batches = (places - ages) * n_directions * n_states // _BATCH
    for batch in np.split(places, np.flatnonzero(np.diff(batches)) + 1):
        rows = runs.rows[batch]
        jacobian = np.tensordot(terms.values(path, rows), basis.T, 1)
        _propagate(
            jacobian.reshape(-1, n_directions),
            terms.slopes(path, rows, coef),
            ages[batch],
        )
        weighted = (jacobian * weights[:, np.newaxis]).reshape(-1, n_directions)
        gram += weighted.T @ weighted
        gradient += (errors[batch] * weights).ravel() @ weighted
    return gram, gradient


@compiled(fastmath={"contract"})
def _propagate(jacobian: FloatArray, slopes: FloatArray, ages: IntArray) -> None:
    """Add to each row's own change what the changes of the rows before it cause.

    `jacobian` has a line for each state of each row, and `ages` are steps in a run.
    """
    n_rows, n_states, width = slopes.shape
    for i in range(n_rows):
        for state in range(n_states):
            change = jacobian[i * n_states + state]
            for back in range(1, min(ages[i] * n_states, width) + 1):
                slope, earlier = slopes[i, state, -back], jacobian[i * n_states - back]
                if slope != 0:
                    for k in range(len(change)):
                        change[k] += slope * earlier[k]
