"""Fitting a map to ever longer runs, and its error over runs of all lengths."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..arrays import BoolArray, FloatArray
from ..selection import MARGIN
from .refine import refine
from .regression import Regression
from .runs import DIVERGED, EXACT, Runs, Segments, rms, spread_blocks
from .terms import Monomials, Terms

# Each run is a good start for the next longer one.
_LENGTHS = (1, 8, 64, 512, 4096)
# A library that is not compiled takes a millisecond for each step of a run.
_SLOW_LENGTHS = (1, 32)
# Longer runs would be too few to judge a candidate by.
LONGEST_JUDGED = 512
# The last fit takes as many rows as this many multiplications a step allow, a tenth
# of a second, and goes on until the error's third digit stands.
_WORK = 1e9
_LEAST_ROWS = 2**13
_FINAL_TOLERANCE = 5e-4
# Smaller errors count as this. On a smooth record without noise, any long window takes
# one step to within 1e-8, which would outweigh how a map does over many.
_NEGLIGIBLE = 1e-4
# The peaks of two records of one kind differ by up to this factor. A map that diverges,
# if only under controls so much larger, counts as having the error times `_FRAGILE`.
STRESS = 1.3
_FRAGILE = 3.0


class Fit(NamedTuple):
    """Coefficients, and their `run_error`."""

    coef: FloatArray
    error: float


def run_lengths(terms: Terms, longest: int) -> list[int]:
    """Return the lengths of runs, up to the first that reaches `longest`."""
    lengths = _LENGTHS if isinstance(terms, Monomials) else _SLOW_LENGTHS
    return list(lengths[: np.searchsorted(lengths, longest) + 1])


def climb(
    terms: Terms,
    regression: Regression,
    support: BoolArray,
    fitted: Sequence[Runs],
    judged: Sequence[Runs],
    held: BoolArray,
    tolerance: float,
) -> Fit:
    """Solve the regression, refine it on each of the `fitted` runs, and keep the best.

    `terms` are those that `support` keeps of the regression's.
    """
    kept = support.any(axis=0)
    coef = np.ascontiguousarray(regression.solve(support)[:, kept])
    best = Fit(coef, run_error(terms, coef, judged, held))
    if not fitted or best.error <= EXACT:
        return best
    basis = regression.basis(support)[:, :, kept]
    for runs in fitted:
        start = coef
        coef = refine(terms, start, basis, runs, tolerance)
        if coef is not start:
            error = run_error(terms, coef, judged, held)
            # Long runs are few, so they gain a little even by following noise.
            if error < (1 - MARGIN) * best.error:
                best = Fit(coef, error)
    return best


def fit_to_all(
    terms: Terms,
    support: BoolArray,
    segments: Segments,
    *,
    refined: bool,
    known: FloatArray | None = None,
) -> FloatArray:
    """Return the coefficients in `support` for a whole record; it uses all `terms`.

    `known` coefficients, from a part of the record, are kept if they do better.
    """
    n_delays = terms.window.n_delays
    rows = segments.rows(n_delays)
    regression = Regression.of(terms, segments.values, rows)
    if not refined:
        return regression.solve(support)
    n_rows = int(_WORK / (len(support) * max(support.sum(), 1) ** 2))
    rows = spread_blocks(rows, max(n_rows, _LEAST_ROWS))
    ladder = [
        Runs.of(segments.values, rows, n_delays, length)
        for length in run_lengths(terms, segments.age.max())
    ]
    none = np.zeros(len(segments.age), dtype=bool)
    best = climb(terms, regression, support, ladder[1:], ladder, none, _FINAL_TOLERANCE)
    # Least squares on other rows may start a map that no refinement keeps bounded.
    if (
        known is not None
        and run_error(terms, known, ladder, none) < (1 - MARGIN) * best.error
    ):
        return known
    return best.coef


def run_error(
    terms: Terms, coef: FloatArray, ladder: Sequence[Runs], held: BoolArray
) -> float:
    """Return the geometric mean of the RMS errors over the runs of each length.

    No single length would do: one step can't tell a good model of a plant from a
    useless one, and a long run can't tell those of a chaotic or noisy record apart.
    Each longer rung of the `ladder` counts twice as much where controls drive the run,
    and else half as much. The rows that `held` marks count as much as all together.
    """
    sizes = []
    for runs in ladder:
        errors = runs.errors(terms, coef)[1]
        unseen = held[runs.source]
        sizes.append([rms(errors), rms(errors[unseen] if unseen.any() else errors)])
        # An exact map of a chaotic record would be judged by its amplified rounding.
        if len(sizes) == min(2, len(ladder)) and np.max(sizes) <= EXACT:
            return EXACT
    weights = (2.0 if terms.window.controls else 0.5) ** np.arange(len(ladder))
    logarithms = np.log(np.hypot(sizes, _NEGLIGIBLE)).mean(axis=(1, 2))
    error = float(np.exp(np.average(logarithms, weights=weights)))
    if terms.window.controls:
        errors = _stressed(ladder[-1], terms.window.controls).errors(terms, coef)[1]
    return error * _FRAGILE if np.abs(errors).max() >= DIVERGED else error


def _stressed(runs: Runs, controls: Sequence[int]) -> Runs:
    """Return the same runs under larger controls."""
    path = runs.path.copy()
    centre = path[:, controls].mean(axis=0)
    path[:, controls] = centre + STRESS * (path[:, controls] - centre)
    return replace(runs, path=path)
