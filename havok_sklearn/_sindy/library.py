"""pysindy's libraries as terms of a map, and their coefficients in X's units."""

import copy
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core.filters import kept_filters
from .._numerics.arrays import FloatArray, IntArray
from .._numerics.sindy.delay_map import DelayMap
from .._numerics.sindy.terms import Functions, Monomials, Terms, Window

# A step of the refinement costs rows × coefficients², and beyond this it takes minutes.
_MAX_COEFFICIENTS = 3000
# Laws are sparse about the sensor's own zero, but the powers of a channel that stays
# this many standard deviations away from it are too alike to tell apart.
_FAR = 4.0


class Structure(NamedTuple):
    """What a library is built from. The `degree` of a user's library is None."""

    n_delays: int
    degree: int | None
    interactions: bool
    direct: bool

    def window(self, states: list[int], controls: list[int]) -> Window:
        """Return the variables that the library is given."""
        return Window(self.n_delays, tuple(states), tuple(controls), self.direct)


def n_monomials(n_variables: int, degree: int, *, interactions: bool) -> int:
    """Return the size of a polynomial library, without building it."""
    if interactions:
        return math.comb(n_variables + degree, degree)
    return 1 + n_variables * degree


def n_given_monomials(library: Any, n_variables: int) -> int:
    """Return the polynomial terms within a user's library, which may be countless."""
    if getattr(library, "include_interaction", False) and not library.interaction_only:
        return n_monomials(n_variables, library.degree, interactions=True)
    # With `inputs_per_library`, a part reads only some of the variables.
    if getattr(library, "inputs_per_library", None) is not None:
        return 0
    parts = getattr(library, "libraries", ())
    return sum(n_given_monomials(part, n_variables) for part in parts)


def check_n_terms(n_terms: int, n_variables: int, n_states: int) -> None:
    """Refuse a library that has too many terms to be fitted."""
    if n_terms * n_states > _MAX_COEFFICIENTS:
        raise ValueError(
            f"The library is too large: {n_variables} variables give {n_terms} terms "
            f"for each of {n_states} state(s), and the limit is {_MAX_COEFFICIENTS} "
            "coefficients. Lower n_delays or degree, use fewer channels, or pass "
            "library=PolynomialLibrary(degree, include_interaction=False)."
        )


def origin_and_scale(
    segments: list[FloatArray], *, may_shift: bool
) -> tuple[FloatArray, FloatArray]:
    """Return each channel's origin, 0 or its mean, and its standard deviation."""
    x = np.vstack(segments)
    # Scaled first: the squares of 1e-160 or 1e160 are not floats.
    peak = np.abs(x).max(axis=0)
    peak[peak == 0] = 1
    mean = (x / peak).mean(axis=0) * peak
    spread = (x / peak).std(axis=0) * peak
    far = may_shift & (np.abs(mean) > _FAR * spread)
    return np.where(far, mean, 0.0), np.where(spread > 0, spread, peak)


def fit_library(given: Any, structure: Structure, variables: FloatArray) -> Any:
    """Return a fitted copy of the `given` library, or polynomials if it is None."""
    with kept_filters():
        from pysindy import PolynomialLibrary  # slow to import

        if given is not None:
            # scikit-learn's clone fails on libraries that rewrite their parameters.
            return copy.deepcopy(given).fit(variables)
        return PolynomialLibrary(
            structure.degree, include_interaction=structure.interactions
        ).fit(variables)


def term_names(fitted: Any, structure: Structure, variables: list[str]) -> list[str]:
    """Return the names of the terms of a `fitted` library, or of the polynomials."""
    if fitted is None:
        fitted = fit_library(None, structure, np.zeros((1, len(variables))))
    return list(fitted.get_feature_names(variables))


def terms_of(library: Any, window: Window, scale: FloatArray) -> Terms:
    """Return a library's terms, for samples in units of `scale`."""
    if hasattr(library, "powers_"):
        return Monomials(window, np.array(library.powers_, dtype=np.intp))
    units = scale[window.channels]

    def function(variables: FloatArray) -> FloatArray:
        with kept_filters():
            return np.asarray(library.transform(variables * units))

    return Functions(window, function, np.arange(library.n_output_features_))


def restored_terms(
    library: Any, window: Window, scale: FloatArray, kept: IntArray
) -> Terms:
    """Return stored terms: the powers of monomials, or the columns of a library."""
    if kept.ndim == 2:
        return Monomials(window, kept)
    return terms_of(library, window, scale).subset(
        np.isin(np.arange(library.n_output_features_), kept)
    )


def in_measurement_units(fitted: DelayMap, library: Any) -> FloatArray:
    """Return the coefficients of `library`'s terms, in measurement units."""
    terms = fitted.terms
    states = list(terms.window.states)
    coef = np.zeros((len(states), library.n_output_features_))
    scaled = fitted.coef * fitted.scale[states, np.newaxis]
    if isinstance(terms, Functions):
        coef[:, terms.columns] = scaled
        return coef
    places = {tuple(powers): j for j, powers in enumerate(library.powers_.tolist())}
    origin = fitted.origin[terms.window.channels]
    scale = fitted.scale[terms.window.channels]
    with np.errstate(all="ignore"):
        for powers, column in zip(terms.powers, scaled.T, strict=True):
            for lower, factor in _expanded(powers, origin / scale):
                coef[:, places[lower]] += column * factor / np.prod(scale**lower)
    if fitted.origin[states].any():
        coef[:, places[(0,) * len(origin)]] += fitted.origin[states]
    return coef


def written_sum(coef: FloatArray, names: Sequence[str], precision: int) -> str:
    """Return the terms that have a coefficient, as in ``-1 + 0.5 x[t]``."""
    written = ""
    for value, name in zip(coef, names, strict=True):
        if value:
            plus, minus = (" + ", " - ") if written else ("", "-")
            written += f"{minus if value < 0 else plus}{abs(value):.{precision}g}"
            written += "" if name == "1" else f" {name}"
    return written or "0"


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
