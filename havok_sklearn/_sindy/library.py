"""pysindy's libraries as terms of a map, and their coefficients in X's units."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core.filters import kept_filters
from .._numerics.arrays import FloatArray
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
        for row in terms.indices
    ]


def terms_of(library: Any, window: Window, scale: FloatArray) -> Terms:
    """Return a library's terms, for samples in units of `scale`."""
    if hasattr(library, "powers_"):
        return Monomials(window, np.array(library.powers_, dtype=np.intp))

    @kept_filters()
    def function(variables: FloatArray) -> FloatArray:
        return np.asarray(library.transform(variables * scale[window.channels]))

    return Functions(window, np.arange(library.n_output_features_), function)


def in_measurement_units(fitted: DelayMap, listed: Terms) -> FloatArray:
    """Return the coefficients of the `listed` terms, in measurement units."""
    terms, states = fitted.terms, fitted.states
    coef = np.zeros((len(states), len(listed)))
    scaled = fitted.coef * fitted.scale[states, np.newaxis]
    if isinstance(terms, Functions):
        coef[:, terms.indices] = scaled
        return coef
    places = {tuple(row): j for j, row in enumerate(listed.indices)}
    origin, scale = np.array([fitted.origin, fitted.scale])[:, terms.window.channels]
    for powers, column in zip(terms.indices, scaled.T, strict=True):
        # By the binomial theorem, a variable with an origin brings its lower powers.
        for lower in itertools.product(*map(range, powers * (origin == 0), powers + 1)):
            factor = math.prod(map(math.comb, powers, lower)) * np.prod(
                (-origin / scale) ** (powers - lower)
            )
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
