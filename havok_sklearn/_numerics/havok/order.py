"""How many coordinates a record has to give, and which method they call for."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from ..hankel.rank import (
    DEPTH,
    MAX_RANK,
    apply_rule,
    exact_rank,
    supported_rank,
    usable_rank,
)
from ..hankel.svd import Spectrum
from ..memo import remembered
from .decomposition import Decomposition
from .derivatives import Differences
from .predictor import PredictorSVD
from .recurrence import errors_recur

Method: TypeAlias = Literal["havok", "dmd", "autoregression", "subspace", "predictor"]

# A closed model's free run may miss by this share of a coordinate's variance.
_MISS = 0.1
# Singular values that span this much leave no room for a random force, which spares
# the costly test for one.
_CLEAN = 1e-4
# So few singular values may all be signal, with no floor to compare them to.
_FEW = 12
# The highest rank of a forced model; each further coordinate is a higher derivative.
_LONGEST_CHAIN = 15


class Order(NamedTuple):
    """How many of some leading coordinates stand out from the noise, and are alive.

    A live coordinate is more than rounding error. `noise` is the square of the largest
    singular value after the signal's.
    """

    n_signal: int
    n_alive: int
    noise: float


def rank_by_rule(
    decomposition: Decomposition, rule: float | str, n_forcing: int, reach: int
) -> int:
    """Return the rank by a share or a rule, for equations of `reach` more rows."""
    # The elbow counts states: it is the paper's r less its forcing coordinate.
    found = apply_rule(rule, decomposition.leading, decomposition.median)
    rank = max(found + n_forcing * (rule == "elbow"), n_forcing + 1)
    most = min(decomposition.most_rank(reach), MAX_RANK, decomposition.leading(1).size)
    return min(rank, most) if found else 0


@remembered
def method_of(decomposition: Decomposition, rank: int) -> Method:
    """Tell what a window and a rank make of a record without controls.

    If its coordinates run on their own it is closed, and gets Hankel DMD. Otherwise it
    gets HAVOK's forcing, unless it is random. With every coordinate kept the forcing
    would be the record itself, so then it has to be shown to be nonlinear.
    """
    spectrum = decomposition.leading(rank)
    n_signal, _, noise = order_of(decomposition, rank)
    allowed = _MISS + 4 * noise / spectrum.values[:n_signal] ** 2
    if n_signal and all(decomposition.free_run_errors(spectrum, n_signal) <= allowed):
        return "dmd"
    if n_signal <= 1:
        return "autoregression"
    is_cut = rank < spectrum.size
    is_clean = spectrum.values[-1] < _CLEAN * spectrum.values[0]
    verdict = (is_clean and is_cut) or is_nonlinear(decomposition, n_signal)
    return "havok" if verdict or (verdict is None and is_cut) else "autoregression"


def is_nonlinear(decomposition: Decomposition, rank: int) -> bool | None:
    """Tell whether what `rank` coordinates leave open follows a law, if that shows."""
    spectrum = decomposition.leading(rank)
    smooth = falls_without_end(decomposition, rank)
    exact = exact_rank(spectrum, decomposition.rounding) is not None
    return smooth or exact or errors_recur(decomposition, spectrum, rank)


def chain_length(decomposition: Decomposition) -> int:
    """Return how many coordinates a forced model can take from above the noise."""
    spectrum = decomposition.leading(_LONGEST_CHAIN).leading(_LONGEST_CHAIN + 3)
    rounding = decomposition.rounding
    rank = min(usable_rank(spectrum, rounding), supported_rank(spectrum, rounding))
    return min(rank, _LONGEST_CHAIN)


def falls_without_end(decomposition: Decomposition, rank: int = 1) -> bool:
    """Tell whether the singular values sink past `rank` with no cliff and no noise.

    Those of a clean record do so only if no linear model holds it.
    """
    spectrum = decomposition.leading(rank)
    if exact_rank(spectrum, decomposition.rounding) is not None:
        return False
    last = np.sqrt(spectrum.rest) if spectrum.n_unlisted else spectrum.values[-1]
    return bool(min(last, spectrum.values[-1] / 10) < DEPTH * spectrum.values[0])


@remembered
def order_of(decomposition: Decomposition, asked: int) -> Order:
    """Return what the record holds in the first `asked` coordinates."""
    spectrum = decomposition.leading(asked)
    most = min(asked, spectrum.size) * (not decomposition.is_constant)
    if isinstance(decomposition.svd, PredictorSVD) or not most:
        return Order(most, most, 0.0)
    found = supported_rank(spectrum, decomposition.rounding)
    if found < spectrum.size <= _FEW:
        found = max(found, _predictable(decomposition, spectrum.size))
    # One value alone is no noise floor.
    n_signal = asked if found >= spectrum.size - 1 > 0 else found
    n_alive = _alive(decomposition, spectrum, most)
    return Order(
        min(n_signal, n_alive), n_alive, spectrum.values[found:].max(initial=0) ** 2
    )


def _alive(decomposition: Decomposition, spectrum: Spectrum, rank: int) -> int:
    """Return how many of `rank` coordinates are more than rounding error."""
    values = spectrum.values
    exact = exact_rank(spectrum, decomposition.rounding)
    negligible = max(1e-10 * values[0], decomposition.rounding)
    if exact is not None and exact < rank and values[exact] <= negligible:
        return exact
    return int(np.sum(values[:rank] > 1e-16 * values[:1]))


def _predictable(decomposition: Decomposition, size: int) -> int:
    """Return how many of a narrow window's coordinates an earlier window predicts.

    Two channels of one tone have two equal singular values, just as noise would.
    """
    hankel, spectrum = decomposition.hankel, decomposition.leading(size)
    if exact_rank(spectrum, decomposition.rounding) is not None:
        return 0
    if decomposition.controls or hankel.counts.max() <= hankel.span + size + 2:
        return size
    sizes = np.maximum(spectrum.values, 1e-16 * spectrum.values[0])
    differences = Differences(hankel, spectrum.vectors.T / sizes)
    pair = differences.apart(len(sizes), hankel.span)
    before, after = (each - each.mean(axis=0) for each in pair)
    residuals = after - before @ np.linalg.lstsq(before, after, rcond=None)[0]
    chance = min(2 * (size + 8) / len(before), 0.999)
    left = np.sum(residuals**2, axis=0)
    predicted = np.flatnonzero(left < (1 - chance) * np.sum(after**2, axis=0))
    return int(predicted.max(initial=-1)) + 1
