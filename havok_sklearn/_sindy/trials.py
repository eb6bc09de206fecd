"""Fitting one candidate to part of a record, and judging it by its free runs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._numerics.arrays import BoolArray, FloatArray, IntArray
from .._numerics.selection import MARGIN
from .._numerics.sindy.ladder import LONGEST_JUDGED, climb, run_lengths
from .._numerics.sindy.regression import Regression
from .._numerics.sindy.runs import (
    Runs,
    Segments,
    held_rows,
    spread_blocks,
)
from .._numerics.sindy.terms import Terms, Window
from .._regressor import SparseLinearRegressor
from .library import Structure, check_n_terms, fit_library, terms_of

# The terms are chosen on this many rows of a longer record.
_SEARCH_ROWS = 2**13
# Doubling the terms of a large equation has to cut its error by 16%, while a few terms
# come nearly free. More terms always fit a little better, but are harder to read and
# sooner diverge outside the record.
_FREE_TERMS = 10
_TERM_PRICE = 0.25


@dataclass(frozen=True)
class Candidate:
    """A structure and threshold that was tried, and how it did.

    `cost` is the error with a price on the terms.
    """

    structure: Structure
    threshold: float
    coef: FloatArray
    n_terms: int
    error: float
    cost: float


@dataclass(frozen=True)
class Problem:
    """The terms of one structure, and their regression with and without held rows."""

    terms: Terms
    whole: Regression
    fitted: Regression


class Trials:
    """What the candidates for one record share: its rows, runs and regressions.

    `delays` are the windows that may be asked for, rising, and `scale` is the unit of
    each channel of `segments`.
    """

    def __init__(
        self,
        segments: Segments,
        scale: FloatArray,
        states: list[int],
        controls: list[int],
        delays: list[int],
        library: Any,
    ) -> None:
        self.segments = segments
        self.scale = scale
        self.states = states
        self.controls = controls
        self.delays = delays
        self.library = library
        self._sampled = spread_blocks(segments.rows(delays[0]), _SEARCH_ROWS)
        self._held = held_rows(segments.values[:, states], self._sampled)
        self._problems: dict[Structure, Problem] = {}
        self._runs: dict[tuple[int, int, bool], Runs] = {}

    @property
    def n_fitted(self) -> int:
        """The rows that a candidate is fitted to."""
        return len(self._sampled) - int(self._held.sum())

    def window(self, structure: Structure) -> Window:
        """Return the variables that a structure reads."""
        return structure.window(self.states, self.controls)

    def fitted_library(self, structure: Structure) -> Any:
        """Return the pysindy library of a structure."""
        window = self.window(structure)
        rows = self._rows(structure.n_delays)
        variables = window.variables(self.segments.values, rows)
        return fit_library(
            self.library, structure, variables * self.scale[window.channels]
        )

    def problem(self, structure: Structure) -> Problem:
        """Return the one-step regression of a structure."""
        if structure not in self._problems:
            library = self.fitted_library(structure)
            window = self.window(structure)
            check_n_terms(
                library.n_output_features_, len(window.offsets), len(self.states)
            )
            terms = terms_of(library, window, self.scale)
            rows = self._rows(structure.n_delays)
            held = self._held[rows]
            fitted = Regression.of(terms, self.segments.values, rows[~held])
            whole = fitted.joined(
                Regression.of(terms, self.segments.values, rows[held])
            )
            if not np.isfinite(whole.factor).all():
                raise ValueError(
                    f"Some terms of the {type(library).__name__} are NaN or infinite "
                    "on the rows of X."
                )
            self._problems[structure] = Problem(terms, whole, fitted)
        return self._problems[structure]

    def fit(
        self,
        structure: Structure,
        threshold: float,
        support: BoolArray,
        *,
        refined: bool,
    ) -> Candidate:
        """Fit the terms of `support` without the held rows, and judge them."""
        problem = self.problem(structure)
        terms = problem.terms.subset(np.asarray(support.any(axis=0)))
        n_delays = structure.n_delays
        lengths = run_lengths(terms, min(self.segments.age.max(), LONGEST_JUDGED))
        judged = [self._cut(n_delays, n, judged=True) for n in lengths]
        fitted = [self._cut(n_delays, n, judged=False) for n in lengths[1:] if refined]
        # A step that gains less than a quarter of the margin changes no choice.
        best = climb(
            terms, problem.fitted, support, fitted, judged, self._held, MARGIN / 4
        )
        coef = np.zeros(support.shape)
        coef[:, support.any(axis=0)] = best.coef
        size = np.mean(support @ problem.terms.sizes)
        cost = best.error * (1 + size / _FREE_TERMS) ** _TERM_PRICE
        return Candidate(
            structure, threshold, coef, int(support.sum()), best.error, float(cost)
        )

    def sparsest(self, chosen: Candidate) -> tuple[Terms, BoolArray, FloatArray]:
        """Return the terms that STLSQ keeps, their support and their coefficients."""
        problem = self.problem(chosen.structure)
        regressor = SparseLinearRegressor(chosen.threshold, fit_intercept=False)
        support = regressor.fit(*problem.whole.standardised()).coef_ != 0
        kept = support.any(axis=0)
        return (
            problem.terms.subset(kept),
            support[:, kept],
            (chosen.coef * support).compress(kept, axis=1),
        )

    def _rows(self, n_delays: int) -> IntArray:
        """Return the sampled rows that have a complete window."""
        return self._sampled[self.segments.age[self._sampled] >= n_delays]

    def _cut(self, n_delays: int, length: int, *, judged: bool) -> Runs:
        """Return the runs to fit to, or the runs on which all candidates are judged."""
        key = n_delays, length, judged
        if key not in self._runs:
            rows = self._rows(self.delays[-1] if judged else n_delays)
            rows = rows if judged else rows[~self._held[rows]]
            self._runs[key] = Runs.of(self.segments.values, rows, n_delays, length)
        return self._runs[key]
