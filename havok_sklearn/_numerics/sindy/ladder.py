"""Fitting a map to ever longer runs, and keeping the best stage."""

from collections.abc import Sequence
from copy import deepcopy
from itertools import product

import numpy as np

from ..arrays import BoolArray, FloatArray
from ..selection import DIVERGED, EXACT, MARGIN
from .refine import refine
from .regression import OneStepRegression
from .runs import SAMPLED_ROWS, Runs, Simulation, StackedRecord, rms
from .terms import Monomials, Terms

# Each run is a good start for the next longer one.
_LENGTHS = 8 ** np.arange(5)
# A library that is not compiled takes a millisecond for each step of a run.
_SLOW_LENGTHS = np.array([1, 32])
# A fit takes as many rows as this many multiplications a step allow, a tenth of a
# second, and goes on until the error's third digit stands.
_WORK = 1e9
_TOLERANCE = 5e-4
# Smaller errors count as this. On a smooth record without noise, any long window takes
# one step to within 1e-8, which would outweigh how a map does over many.
NEGLIGIBLE = 1e-4
# The peaks of two records of one kind differ by up to this factor. A map that diverges,
# if only under controls so much larger, counts as having the error times `FRAGILE`.
STRESS = 1.3
FRAGILE = 3.0


def run_lengths(terms: Terms, record: StackedRecord, *, quick: bool) -> list[int]:
    """Return rising lengths of runs, up to the first that spans a whole segment.

    A `quick` fit leaves out the longest, of which a search's rows hold too few.
    """
    lengths = (
        _LENGTHS[: 4 if quick else None]
        if isinstance(terms, Monomials)
        else _SLOW_LENGTHS
    )
    return list(lengths[: np.searchsorted(lengths, record.age.max()) + 1])


def ladder_of(
    terms: Terms, support: BoolArray, record: StackedRecord, *, quick: bool
) -> list[Runs]:
    """Cut as many rows as the `support` can afford into runs of each length."""
    n_delays = terms.window.n_delays
    n_rows = int(_WORK / (len(support) * max(support.sum(), 1) ** 2))
    rows = record.rows(n_delays, max(n_rows, SAMPLED_ROWS))
    return [
        Runs(record.values, rows, n_delays, length)
        for length in run_lengths(terms, record, quick=quick)
    ]


def fit_coefficients(
    terms: Terms,
    support: BoolArray,
    record: StackedRecord,
    *,
    refined: bool,
    quick: bool,
) -> FloatArray:
    """Return the coefficients in `support`, from the stage with the least `objective`.

    Least squares on one step is `refined` on runs of each length in turn. A `quick` fit
    skips the steps that gain too little to change a search's choice.
    """
    regression = OneStepRegression(
        terms, record.values, record.rows(terms.window.n_delays)
    )
    best = coef = regression.solve(support)
    if not refined:
        return best
    ladder = ladder_of(terms, support, record, quick=quick)
    least, basis = objective(terms, coef, ladder), regression.basis(support)
    for runs in ladder[1:] if least > EXACT else []:
        coef = refine(terms, coef, basis, runs, MARGIN / 4 if quick else _TOLERANCE)
        error = objective(terms, coef, ladder)
        # Long runs are few, so they gain a little even by following noise.
        if error < (1 - MARGIN) * least:
            best, least = coef, error
    return best


def objective(
    terms: Terms, coef: FloatArray, ladder: Sequence[Runs], ways: Sequence[int] = (1,)
) -> float:
    """Return the geometric mean of the RMS errors over the runs of each length.

    No single length would do: one step can't tell a good model of a plant from a
    useless one, and a long run can't tell those of a chaotic or noisy record apart.
    Each longer rung of the `ladder` counts twice as much where controls drive the run,
    and else half as much. The longest runs are also tried under larger controls, which
    are played in each of the `ways`, in time and in sign: 1 as they are, -1 reversed.
    """
    controls = terms.window.controls
    errors = [Simulation(terms, coef, runs).errors for runs in ladder]
    sizes = np.array([rms(each) for each in errors])
    # An exact map of a chaotic record would be judged by its amplified rounding.
    if sizes[:2].max() <= EXACT:
        return EXACT
    weights = (2.0 if controls else 0.5) ** np.arange(len(ladder))
    logarithms = np.log(np.hypot(sizes, NEGLIGIBLE)).mean(axis=1)
    longest = [] if controls else errors[-1:]
    for order, sign in product(ways, ways) if controls else ():
        stressed = deepcopy(ladder[-1])
        centre = stressed.path[:, controls].mean(axis=0)
        stressed.path[:, controls] = centre + sign * STRESS * (
            stressed.path[::order, controls] - centre
        )
        longest.append(Simulation(terms, coef, stressed).errors)
    diverges = np.abs(longest).max() >= DIVERGED
    return float(np.exp(np.average(logarithms, weights=weights)) * FRAGILE**diverges)
