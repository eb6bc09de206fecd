"""Trajectories that are smooth to rounding error.

Delay models see singular values down to 1e-13 of the largest. The error of an
adaptive solver and of its interpolant jumps from step to step and buries them.
"""

from collections.abc import Sequence

import numpy as np
from scipy.integrate import DOP853
from scipy.linalg import expm

from .._numerics.arrays import FloatArray, IntArray
from .._numerics.jit import compiled

# (i, c, (j, k, ...)) adds c z[j] z[k] ... to dz[i]/dt; three factors at most.
Monomial = tuple[int, float, tuple[int, ...]]

# On the fifth-order error estimate: the eighth-order step is then exact to rounding.
_TOLERANCE = 1e-12
_MAX_SUBSTEPS = 2**22


def solve_linear(
    A: FloatArray, start: FloatArray, held: FloatArray, dt: float
) -> FloatArray:
    """Sample dz/dt = A z + u e, where u is held between samples, in closed form.

    The last row and column of `A` belong to u, which `start` leaves out. Each of
    the log2(n) passes adds what lies one power of two further back, through its own
    matrix exponential, so that rounding errors do not pile up along the record.
    """
    states = np.vstack([start, np.outer(held[:-1], expm(A * dt)[:-1, -1])])
    for shift in 2 ** np.arange((len(held) - 1).bit_length()):
        states[shift:] += states[:-shift] @ expm(A[:-1, :-1] * (shift * dt)).T
    return states


def solve_polynomial(
    A: FloatArray,
    monomials: Sequence[Monomial],
    start: FloatArray,
    held: FloatArray,
    dt: float,
) -> FloatArray:
    """Sample the system of `solve_linear` with monomials added to its rates.

    The steps of the eighth-order Runge-Kutta method divide `dt` evenly, and are
    halved for good wherever their error would exceed rounding.
    """
    terms = [*((i, A[i, j], (j,)) for i, j in np.argwhere(A)), *monomials]
    one = len(A)  # index of a constant 1 behind the state and u
    indices = np.array([(i, *factors, one, one, one)[:4] for i, _, factors in terms])
    weights = np.array([weight for _, weight, _ in terms], dtype=np.float64)
    states = np.tile(start, (len(held), 1))
    tableau = np.ascontiguousarray(np.vstack([DOP853.A, DOP853.B, DOP853.E5[:-1]]))
    reached = _integrate(indices, weights, tableau, np.array(held), dt, states)
    if reached < len(held):
        raise ValueError(
            f"The motion is too fast to follow after {reached} samples. "
            "Use a smaller dt, initial state or force."
        )
    return states


@compiled()
def _integrate(
    indices: IntArray,
    weights: FloatArray,
    tableau: FloatArray,
    held: FloatArray,
    dt: float,
    states: FloatArray,
) -> int:
    """Fill `states` from its first row on, and return how many rows are valid."""
    n_states = states.shape[1]
    rates = np.zeros((tableau.shape[1], n_states))
    point = np.ones(n_states + 2)
    substeps, row = 1, 1
    while row < len(states) and substeps <= _MAX_SUBSTEPS:
        state = states[row]
        state[:] = states[row - 1]
        point[n_states] = held[row - 1]
        for _ in range(substeps):
            if not _step(indices, weights, tableau, dt / substeps, state, point, rates):
                substeps *= 2
                break
        else:
            row += 1
    return row


@compiled()
def _step(
    indices: IntArray,
    weights: FloatArray,
    tableau: FloatArray,
    step: float,
    state: FloatArray,
    point: FloatArray,
    rates: FloatArray,
) -> bool:
    """Advance `state` in place, and tell whether the step was accurate enough.

    The rows of `tableau` weigh the rates for each stage, the step and its error.
    """
    for stage in range(len(rates)):
        for i in range(len(state)):
            point[i] = state[i] + step * _weigh(tableau, stage, rates, i, stage)
            rates[stage, i] = 0.0
        for term in range(len(weights)):
            i, j, k, m = indices[term]
            rates[stage, i] += weights[term] * point[j] * point[k] * point[m]
    size = error = 0.0
    for i in range(len(state)):
        state[i] += step * _weigh(tableau, -2, rates, i, len(rates))
        error += abs(step * _weigh(tableau, -1, rates, i, len(rates)))
        size += abs(state[i])
    return error <= _TOLERANCE * size < np.inf


@compiled()
def _weigh(
    tableau: FloatArray, row: int, rates: FloatArray, column: int, n_stages: int
) -> float:
    total = 0.0
    for stage in range(n_stages):
        total += tableau[row, stage] * rates[stage, column]
    return total
