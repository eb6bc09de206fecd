"""The terms of a map from a delay window to the next states, and the map's run.

A path is a C-ordered array of rows × channels. The variables of a row are the
`n_delays` rows before it, oldest first, and with a direct term its own controls.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..arrays import BoolArray, FloatArray, IntArray
from ..jit import compiled

# The cube root of the rounding error balances the two errors of a central difference.
_STEP = 6e-6

# Unsigned, so that the compiled loops don't check each index for a negative value.
_Places: TypeAlias = NDArray[np.uintp]


class Window:
    """Which values of a path the map reads, and which it writes.

    `offsets` are the variables' places in the flat path, counted from the start of the
    window, and `channels` their channels. Those that are states are `fed_back`.
    """

    def __init__(
        self, n_delays: int, states: list[int], controls: list[int], *, direct: bool
    ) -> None:
        self.n_delays, self.states, self.controls = n_delays, states, controls
        self.n_channels = len(states) + len(controls)
        self.width = n_delays * self.n_channels
        own_row = self.width + np.array(controls * direct, dtype=np.intp)
        self.offsets = np.append(np.arange(self.width), own_row)
        self.channels = self.offsets % self.n_channels
        self.fed_back = (
            self.offsets[: self.width].reshape(n_delays, -1)[:, states].ravel()
        )

    def starts(self, rows: IntArray) -> _Places:
        """Return where the window of each row begins in the flat path."""
        return ((rows - self.n_delays) * self.n_channels).astype(np.uintp)

    def variables(self, path: FloatArray, rows: IntArray) -> FloatArray:
        """Return the variables of some rows."""
        return path.ravel()[
            np.add.outer(self.starts(rows), self.offsets.astype(np.uintp))
        ]


@dataclass(frozen=True)
class _Selection:
    """Some terms of a library, each named by an entry of `indices`."""

    window: Window
    indices: IntArray

    def __len__(self) -> int:
        return len(self.indices)

    def subset(self, kept: BoolArray) -> Self:
        """Return some of the terms."""
        return replace(self, indices=self.indices[kept])


class Monomials(_Selection):
    """Products of the variables. A term's multi-index holds the power of each."""

    @classmethod
    def up_to(cls, window: Window, degree: int, *, interactions: bool) -> Self:
        """Return the terms of pysindy's ``PolynomialLibrary``, in its order."""
        n = len(window.offsets)
        products = [
            factors
            for order in range(degree + 1)
            for factors in (
                combinations_with_replacement(range(n), order)
                if interactions or not order
                else ((j,) * order for j in range(n))
            )
        ]
        return cls(window, np.array([np.bincount(p, minlength=n) for p in products]))

    @property
    def sizes(self) -> FloatArray:
        """The different variables in each term. A linear term is safe: it counts ½."""
        return np.where(
            self.indices.sum(axis=1) > 1, (self.indices > 0).sum(axis=1), 0.5
        )

    def values(self, path: FloatArray, rows: IntArray) -> FloatArray:
        """Return the terms of some rows, of shape (rows, terms)."""
        values = np.ones((len(self), len(rows)))
        _multiply(values, path.ravel(), self.window.starts(rows), *self._factors)
        return values.T

    def slopes(self, path: FloatArray, rows: IntArray, coef: FloatArray) -> FloatArray:
        """Return the map's derivatives by the past states: (rows, states, fed back)."""
        powers = self.indices[:, self.window.fed_back]
        # Each derivative of a term is a multiple of a term with one power less.
        terms, places = np.nonzero(powers)
        varied = np.eye(self.indices.shape[1], dtype=np.intp)[
            self.window.fed_back[places]
        ]
        lowered = Monomials(self.window, self.indices[terms] - varied)
        weights = coef[:, terms, np.newaxis] * (
            varied[:, self.window.fed_back] * powers[terms]
        )
        return np.tensordot(lowered.values(path, rows), weights, (1, 1))

    def run(self, path: FloatArray, rows: IntArray, coef: FloatArray) -> None:
        """Overwrite the states of `rows`, which rise, by the map's."""
        targets = np.add(self.window.states, self.window.width).astype(np.uintp)
        _run(path.ravel(), self.window.starts(rows), *self._factors, coef, targets)

    @cached_property
    def _factors(self) -> tuple[_Places, _Places]:
        """The term of every factor, and its place in a window."""
        pairs = np.argwhere(self.indices)
        terms, variables = np.repeat(pairs, self.indices[self.indices > 0], axis=0).T
        return terms.astype(np.uintp), self.window.offsets[variables].astype(np.uintp)


@dataclass(frozen=True)
class Functions(_Selection):
    """Columns of any `function` from a table of variables to one of terms."""

    function: Callable[[FloatArray], FloatArray]

    @property
    def sizes(self) -> FloatArray:
        """1 for each term, since what it reads is not known."""
        return np.ones(len(self))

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
        step = steps_in_run(rows)
        in_order = rows[np.argsort(step, kind="stable")]
        for now in np.split(in_order, np.cumsum(np.bincount(step))[:-1]):
            path[now[:, np.newaxis], self.window.states] = (
                self.values(path, now) @ coef.T
            )

    def _terms(self, variables: FloatArray) -> FloatArray:
        terms = np.full((len(variables), len(self)), np.nan)
        # A library may refuse the values of a run that has diverged.
        finite = np.isfinite(variables).all(axis=1)
        if finite.any():
            terms[finite] = self.function(variables[finite])[:, self.indices]
        return terms


Terms: TypeAlias = Monomials | Functions


def steps_in_run(rows: IntArray) -> IntArray:
    """Return how many of the rising `rows` come before each without a break."""
    return rows - np.maximum.accumulate(rows * (np.diff(rows, prepend=-1) > 1))


@compiled()
def _multiply(
    values: FloatArray,
    flat: FloatArray,
    starts: _Places,
    terms: _Places,
    places: _Places,
) -> None:
    for k in range(len(terms)):
        term, place = values[terms[k]], places[k]
        for i in range(len(starts)):
            term[i] *= flat[starts[i] + place]


@compiled()
def _run(
    flat: FloatArray,
    starts: _Places,
    terms: _Places,
    places: _Places,
    coef: FloatArray,
    targets: _Places,
) -> None:
    values = np.empty(coef.shape[1])
    for start in starts:
        values[:] = 1
        for k in range(len(terms)):
            values[terms[k]] *= flat[start + places[k]]
        for state in range(len(targets)):
            total = 0.0
            for term in range(len(values)):
                total += coef[state, term] * values[term]
            flat[start + targets[state]] = total
