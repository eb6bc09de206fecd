"""How many coordinates a model keeps, and how many of them are forcing."""

from dataclasses import dataclass

import numpy as np

from ..hankel.rank import (
    DEPTH,
    MAX_RANK,
    Signal,
    apply_rule,
    exact_rank,
    supported_rank,
    usable_rank,
)
from ..hankel.svd import Spectrum
from .decomposition import Decomposition
from .derivatives import Differences

# A closed model's free run may miss by this share of a coordinate's variance.
_MISS = 0.1
# So few singular values may all be signal, with no floor to compare them to.
_FEW = 12
# The highest rank of a forced model; each further coordinate is a higher derivative.
_LONGEST_CHAIN = 15


@dataclass(frozen=True)
class Order:
    """The size of a model.

    `asked` is the rank before any cut, `n_signal` the coordinates that hold signal and
    `n_alive` those that are more than rounding error. The model is `closed` if the
    signal's coordinates predict themselves, up to their noise.
    """

    spectrum: Spectrum
    asked: int
    rank: int
    n_forcing: int
    n_signal: int
    n_alive: int
    closed: bool

    @property
    def n_states(self) -> int:
        """The coordinates that are not forcing."""
        return self.rank - self.n_forcing


def no_order(decomposition: Decomposition) -> Order:
    """Return the order of a model without states."""
    return Order(decomposition.svd.leading(1), 0, 0, 0, 0, 0, closed=False)


def given_order(
    decomposition: Decomposition,
    rank: int | float | str,
    n_forcing: int | None,
    most: int,
) -> Order:
    """Resolve a number or a rule; a rule's rank is at most `most`."""
    svd = decomposition.svd
    if isinstance(rank, int):
        return _given(decomposition, rank, n_forcing)
    most = min(most, MAX_RANK, svd.leading(1).size)
    # The elbow counts states: it is the paper's r less its forcing coordinate.
    found = apply_rule(rank, svd.leading, svd.median)
    extra = (n_forcing or 0) * (rank == "elbow")
    rank = min(max(found + extra, (n_forcing or 0) + 1), most) if found else 0
    return _given(decomposition, rank, n_forcing)


def chosen_order(
    decomposition: Decomposition,
    n_states: int,
    n_forcing: int,
    most: int,
    *,
    closed: bool,
) -> Order:
    """Return the order of a search's model, as far as this window has room for it."""
    spectrum = decomposition.svd.leading(n_states + n_forcing)
    rank = min(n_states + n_forcing, most, spectrum.size)
    n_alive = _alive(decomposition, spectrum, rank)
    rank = min(rank, n_alive + n_forcing)
    if not n_states or not n_alive:
        return no_order(decomposition)
    n_forcing = min(n_forcing, rank - 1)
    return Order(
        spectrum, rank, rank, n_forcing, min(n_states, n_alive), n_alive, closed
    )


def signal_rank(decomposition: Decomposition, most: int) -> int:
    """Return how many of `most` coordinates stand out from the noise."""
    return _signal(decomposition, decomposition.svd.leading(most), most)[0]


def chain_length(decomposition: Decomposition) -> int:
    """Return how many coordinates a forced model can take from above the noise."""
    spectrum = decomposition.svd.leading(_LONGEST_CHAIN).leading(_LONGEST_CHAIN + 3)
    rounding = decomposition.rounding
    rank = min(usable_rank(spectrum, rounding), supported_rank(spectrum, rounding).rank)
    return min(rank, _LONGEST_CHAIN)


def falls_without_end(decomposition: Decomposition, rank: int = 1) -> bool:
    """Tell whether the singular values sink past `rank` with no cliff and no noise.

    Those of a clean record do so only if no linear model holds it.
    """
    spectrum = decomposition.svd.leading(rank)
    if exact_rank(spectrum, decomposition.rounding) is not None:
        return False
    last = np.sqrt(spectrum.rest) if spectrum.n_unlisted else spectrum.values[-1]
    return bool(min(last, spectrum.values[-1] / 10) < DEPTH * spectrum.values[0])


def _signal(
    decomposition: Decomposition, spectrum: Spectrum, asked: int
) -> tuple[int, int, float]:
    """Return how many of `asked` coordinates are signal and alive, and the noise."""
    supported = supported_rank(spectrum, decomposition.rounding)
    signal = _confirmed(decomposition, spectrum, supported)
    # One value alone is no noise floor.
    n_signal = (
        asked if signal.rank >= spectrum.size - 1 > 0 else min(signal.rank, asked)
    )
    n_alive = _alive(decomposition, spectrum, min(asked, spectrum.size))
    return min(n_signal, n_alive), n_alive, signal.noise


def _given(decomposition: Decomposition, asked: int, given: int | None) -> Order:
    spectrum = decomposition.svd.leading(asked)
    n_signal, n_alive, noise = _signal(decomposition, spectrum, asked)
    closed = _is_closed(decomposition, spectrum, n_signal, noise)
    n_forcing = int(n_signal > 1 and not closed) if given is None else given
    n_forcing *= n_alive > 0
    rank = min(asked, n_alive + n_forcing, spectrum.size)
    n_forcing = min(n_forcing, max(rank - 1, 0))
    return Order(spectrum, asked, rank, n_forcing, n_signal, n_alive, closed)


def _alive(decomposition: Decomposition, spectrum: Spectrum, rank: int) -> int:
    """Return how many of `rank` coordinates are more than rounding error."""
    values = spectrum.values
    exact = exact_rank(spectrum, decomposition.rounding)
    if exact is not None and exact < rank:
        negligible = max(1e-10 * values[0], decomposition.rounding)
        if values[exact] <= negligible:
            return exact
    return int(np.sum(values[:rank] > 1e-16 * values[:1]))


def _is_closed(
    decomposition: Decomposition, spectrum: Spectrum, rank: int, noise: float
) -> bool:
    if decomposition.controls or not rank:
        return bool(rank)
    allowed = _MISS + 4 * noise / spectrum.values[:rank] ** 2
    return bool(np.all(decomposition.free_run_errors(spectrum, rank) <= allowed))


def _confirmed(
    decomposition: Decomposition, spectrum: Spectrum, signal: Signal
) -> Signal:
    """Count as signal, in a narrow window, all that an earlier window predicts.

    Two channels of one tone have two equal singular values, just as noise would.
    """
    hankel, size = decomposition.hankel, spectrum.size
    if size > _FEW or signal.rank >= size:
        return signal
    spectrum = decomposition.svd.leading(size)
    if exact_rank(spectrum, decomposition.rounding) is not None:
        return signal
    if decomposition.controls or hankel.counts.max() <= hankel.span + size + 2:
        return Signal(size)
    encoder = spectrum.vectors.T / np.maximum(
        spectrum.values, 1e-16 * spectrum.values[0]
    )
    before, after = decomposition.windows_apart(
        Differences(hankel, encoder), encoder.shape[1], hankel.span
    )
    before, after = before - before.mean(axis=0), after - after.mean(axis=0)
    residuals = after - before @ np.linalg.lstsq(before, after, rcond=None)[0]
    chance = min(2 * (size + 8) / len(before), 0.999)
    left = np.sum(residuals**2, axis=0)
    predicted = np.flatnonzero(left < (1 - chance) * np.sum(after**2, axis=0))
    rank = int(predicted[-1]) + 1 if len(predicted) else 0
    if rank <= signal.rank:
        return signal
    return Signal(rank, spectrum.values[rank] ** 2 if rank < size else 0.0)
