"""The terms of a map from a delay window to the next states, and the map's run.

A path is a C-ordered array of rows × channels. The variables of a row are the
`n_delays` rows before it, oldest first, and with a direct term its own controls.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np

from ..arrays import BoolArray, FloatArray, IntArray
from ..jit import compiled

# The cube root of the rounding error balances the two errors of a central difference.
_STEP = 6e-6


@dataclass(frozen=True)
class Window:
    """Which values of a path the map reads, and which it writes."""

    n_delays: int
    states: tuple[int, ...]
    controls: tuple[int, ...]
    direct: bool

    @property
    def n_channels(self) -> int:
        """Columns of a path."""
        return len(self.states) + len(self.controls)

    @cached_property
    def offsets(self) -> IntArray:
        """Each variable's place in the flat path, counted from the start of its row."""
        past = np.arange(-self.n_delays * self.n_channels, 0)
        return np.append(past, self.controls * self.direct).astype(np.intp)

    @cached_property
    def channels(self) -> IntArray:
        """The channel of each variable."""
        return self.offsets % self.n_channels

    @cached_property
    def fed_back(self) -> IntArray:
        """The variables that are states, oldest first."""
        return np.flatnonzero(np.isin(self.channels, self.states))

    def variables(self, path: FloatArray, rows: IntArray) -> FloatArray:
        """Return the variables of some rows."""
        return path.ravel()[rows[:, np.newaxis] * self.n_channels + self.offsets]


@dataclass(frozen=True)
class Monomials:
    """Products of the variables, with one row of `powers` for each term."""

    window: Window
    powers: IntArray

    def __len__(self) -> int:
        return len(self.powers)

    @property
    def sizes(self) -> FloatArray:
        """The different variables in each term. A linear term is safe: it counts ½."""
        linear = self.powers.sum(axis=1) <= 1
        return np.where(linear, 0.5, np.count_nonzero(self.powers, axis=1))

    def subset(self, kept: BoolArray) -> Self:
        """Return some of the terms."""
        return replace(self, powers=self.powers[kept])

    def values(self, path: FloatArray, rows: IntArray) -> FloatArray:
        """Return the terms of some rows, of shape (rows, terms)."""
        return _values(path, rows, *self._factors)

    def slopes(self, path: FloatArray, rows: IntArray, coef: FloatArray) -> FloatArray:
        """Return the map's derivatives by the past states: (rows, states, fed back)."""
        window = self.window
        slopes = _slopes(path, rows, *self._factors, coef, window.n_delays)
        return slopes.take(window.fed_back, axis=2)

    def run(self, path: FloatArray, rows: IntArray, coef: FloatArray) -> None:
        """Overwrite the states of `rows`, which rise, by the map's."""
        _run(path, rows, *self._factors, coef, np.array(self.window.states))

    @cached_property
    def _factors(self) -> tuple[IntArray, IntArray]:
        """Return the offsets of all terms' factors, and where each term's begin."""
        offsets = np.tile(self.window.offsets, len(self.powers))
        bounds = np.append(0, np.cumsum(self.powers.sum(axis=1)))
        return np.repeat(offsets, self.powers.ravel()), bounds


@dataclass(frozen=True)
class Functions:
    """The `columns` of any `function` from a table of variables to one of terms."""

    window: Window
    function: Callable[[FloatArray], FloatArray]
    columns: IntArray

    def __len__(self) -> int:
        return len(self.columns)

    @property
    def sizes(self) -> FloatArray:
        """1 for each term, since what it reads is not known."""
        return np.ones(len(self))

    def subset(self, kept: BoolArray) -> Self:
        """Return some of the terms."""
        return replace(self, columns=self.columns[kept])

    def values(self, path: FloatArray, rows: IntArray) -> FloatArray:
        """Return the terms of some rows, of shape (rows, terms)."""
        return self._terms(self.window.variables(path, rows))

    def slopes(self, path: FloatArray, rows: IntArray, coef: FloatArray) -> FloatArray:
        """Return the map's derivatives by the past states: (rows, states, fed back)."""
        variables = self.window.variables(path, rows)
        changes = [
            (self._terms(variables + step) - self._terms(variables - step)) @ coef.T
            for step in _STEP * np.eye(variables.shape[1])[self.window.fed_back]
        ]
        return np.stack(changes, axis=2) / (2 * _STEP)

    def run(self, path: FloatArray, rows: IntArray, coef: FloatArray) -> None:
        """Overwrite the states of `rows`, which rise, by the map's."""
        # A call of the function is slow, so all runs take their steps together.
        begins = np.diff(rows, prepend=-1) > 1
        step = rows - np.maximum.accumulate(np.where(begins, rows, 0))
        in_order = rows[np.argsort(step, kind="stable")]
        for now in np.split(in_order, np.cumsum(np.bincount(step))[:-1]):
            path[now[:, np.newaxis], self.window.states] = (
                self.values(path, now) @ coef.T
            )

    def _terms(self, variables: FloatArray) -> FloatArray:
        terms = np.full((len(variables), len(self.columns)), np.nan)
        # A library may refuse the values of a run that has diverged.
        finite = np.isfinite(variables).all(axis=1)
        if finite.any():
            terms[finite] = self.function(variables[finite])[:, self.columns]
        return terms


Terms: TypeAlias = Monomials | Functions


@compiled()
def _values(
    path: FloatArray, rows: IntArray, factors: IntArray, bounds: IntArray
) -> FloatArray:
    flat = path.reshape(path.size)
    values = np.empty((len(rows), len(bounds) - 1))
    for i in range(len(rows)):
        start = rows[i] * path.shape[1]
        for term in range(len(bounds) - 1):
            product = 1.0
            for k in range(bounds[term], bounds[term + 1]):
                product *= flat[start + factors[k]]
            values[i, term] = product
    return values


@compiled()
def _slopes(
    path: FloatArray,
    rows: IntArray,
    factors: IntArray,
    bounds: IntArray,
    coef: FloatArray,
    n_delays: int,
) -> FloatArray:
    """Return the derivatives by each value of the window and of the row itself."""
    flat = path.reshape(path.size)
    width = n_delays * path.shape[1]
    slopes = np.zeros((len(rows), len(coef), width + path.shape[1]))
    for i in range(len(rows)):
        start = rows[i] * path.shape[1]
        for term in range(len(bounds) - 1):
            for varied in range(bounds[term], bounds[term + 1]):
                others = 1.0
                for k in range(bounds[term], bounds[term + 1]):
                    if k != varied:
                        others *= flat[start + factors[k]]
                for state in range(len(coef)):
                    slopes[i, state, width + factors[varied]] += (
                        coef[state, term] * others
                    )
    return slopes


@compiled()
def _run(
    path: FloatArray,
    rows: IntArray,
    factors: IntArray,
    bounds: IntArray,
    coef: FloatArray,
    states: IntArray,
) -> None:
    flat = path.reshape(path.size)
    values = np.empty(len(bounds) - 1)
    for row in rows:
        start = row * path.shape[1]
        for term in range(len(values)):
            product = 1.0
            for k in range(bounds[term], bounds[term + 1]):
                product *= flat[start + factors[k]]
            values[term] = product
        for state in range(len(states)):
            total = 0.0
            for term in range(len(values)):
                total += coef[state, term] * values[term]
            flat[start + states[state]] = total
