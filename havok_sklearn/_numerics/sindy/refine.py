"""Fitting a map's coefficients to its free run.

Noise on the states biases a one-step regression, which reads them. A free run reads
its own output, so its error is unbiased, but is not linear in the coefficients.
"""

from functools import partial
from operator import attrgetter

import numpy as np

from ..arrays import FloatArray, IntArray
from ..jit import compiled
from ..marquardt import descend
from .runs import Runs, Simulation, rms
from .terms import Terms, steps_in_run

# Values of the Jacobian that are held at once, which stay in the processor's cache.
_BATCH = 2**18
_MAX_STEPS = 20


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

    def move(point: Simulation, step: FloatArray) -> Simulation:
        return Simulation(terms, point.coef + np.tensordot(step, basis, 1), runs)

    start = Simulation(terms, coef, runs)
    *_, best = descend(
        start,
        attrgetter("cost"),
        partial(_normal_equations, terms, basis, runs),
        move,
        max_steps=_MAX_STEPS if len(basis) and start.cost < np.inf else 0,
        tolerance=tolerance,
    )
    return best.coef


def _normal_equations(
    terms: Terms, basis: FloatArray, runs: Runs, point: Simulation
) -> tuple[FloatArray, FloatArray]:
    """Return JᵀJ and Jᵀe for the Jacobian J of the run along the `basis`."""
    n_directions, n_states, _ = basis.shape
    weights = 1 / rms(point.errors)
    gram, gradient = np.zeros((n_directions, n_directions)), np.zeros(n_directions)
    places, ages = np.arange(len(runs.rows)), steps_in_run(runs.rows)
    # A batch holds whole runs.
    batches = (places - ages) * n_directions * n_states // _BATCH
    for batch in np.split(places, np.flatnonzero(np.diff(batches)) + 1):
        rows = runs.rows[batch]
        jacobian = np.tensordot(terms.values(point.path, rows), basis.T, 1)
        _propagate(
            jacobian.reshape(-1, n_directions),
            terms.slopes(point.path, rows, point.coef),
            ages[batch],
        )
        weighted = (jacobian * weights[:, np.newaxis]).reshape(-1, n_directions)
        gram += weighted.T @ weighted
        gradient += (point.errors[batch] * weights).ravel() @ weighted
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
