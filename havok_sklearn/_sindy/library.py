"""pysindy's libraries as terms of a map, and their coefficients in X's units."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from .._core.filters import kept_filters
from .._numerics.arrays import FloatArray, IntArray
from .._numerics.sindy.delay_map import DelayMap
from .._numerics.sindy.terms import Functions, Monomials, Terms, Window


def n_monomials(n_variables: int, degree: int, *, interactions: bool) -> int:
    """Return the size of a polynomial library, without building it."""
    return (
        math.comb(n_variables + degree, degree)
        if interactions
        else 1 + n_variables * degree
    )


def n_given_monomials(library: Any, n_variables: int) -> int:
    """Return the polynomial terms within a user's library, which may be countless."""
    if getattr(library, "include_interaction", False) and not library.interaction_only:
        return n_monomials(n_variables, library.degree, interactions=True)
    # With `inputs_per_library`, a part reads only some of the variables.
    if getattr(library, "inputs_per_library", None) is not None:
        return 0
    return sum(
        n_given_monomials(part, n_variables)
        for part in getattr(library, "libraries", ())
    )


def monomial_names(terms: Monomials, variables: list[str]) -> list[str]:
    """Return names as pysindy writes them, such as ``x[t-1] u[t]^2``."""
    return [
        " ".join(
            variables[j] + f"^{row[j]}" * int(row[j] > 1) for j in row.nonzero()[0]
        )
        or "1"
        for row in terms.powers
    ]


def terms_of(library: Any, window: Window, scale: FloatArray) -> Terms:
    """Return a library's terms, for samples in units of `scale`."""
    if hasattr(library, "powers_"):
        return Monomials(window, np.array(library.powers_, dtype=np.intp))

    def function(variables: FloatArray) -> FloatArray:
        with kept_filters():
            return np.asarray(library.transform(variables * scale[window.channels]))

    return Functions(window, function, np.arange(library.n_output_features_))


def restored_terms(
    library: Any, window: Window, scale: FloatArray, kept: IntArray
) -> Terms:
    """Return stored terms: the powers of monomials, or the columns of a library."""
    if kept.ndim == 2:
        return Monomials(window, kept)
    return replace(cast(Functions, terms_of(library, window, scale)), columns=kept)


def in_measurement_units(fitted: DelayMap, listed: Terms) -> FloatArray:
    """Return the coefficients of the `listed` terms, in measurement units."""
    terms, states = fitted.terms, fitted.states
    coef = np.zeros((len(states), len(listed)))
    scaled = fitted.coef * fitted.scale[states, np.newaxis]
    if isinstance(terms, Functions):
        coef[:, terms.columns] = scaled
        return coef
    places = {tuple(row): j for j, row in enumerate(cast(Monomials, listed).powers)}
    origin, scale = np.array([fitted.origin, fitted.scale])[:, terms.window.channels]
    for powers, column in zip(terms.powers, scaled.T, strict=True):
        for lower, factor in _expanded(powers, origin / scale):
            coef[:, places[lower]] += column * factor / np.prod(scale**lower)
    # Only our own polynomials have an origin, and they begin with the constant.
    coef[:, 0] += fitted.origin[states]
    return coef


def written_sum(coef: FloatArray, names: Sequence[str], precision: int) -> str:
    """Return the terms that have a coefficient, as in ``-1 + 0.5 x[t]``."""
    written = " + ".join(
        f"{value:.{precision}g}" + f" {name}" * (name != "1")
        for value, name in zip(coef, names, strict=True)
        if value
    )
    return written.replace(" + -", " - ") or "0"


def _expanded(
    powers: IntArray, origin: FloatArray
) -> list[tuple[tuple[int, ...], float]]:
    """Return each term's powers and factor in ``prod((v - origin) ** powers)``."""
    ranges = [
        range(0 if shift else power, power + 1)
        for power, shift in zip(powers, origin, strict=True)
    ]
    return [
        (
            lower,
            math.prod(map(math.comb, powers, lower))
            * float(np.prod((-origin) ** (powers - lower))),
        )
        for lower in itertools.product(*ranges)
    ]
