"""How many coordinates a model keeps, and how many of them are forcing."""

from dataclasses import dataclass

import numpy as np

from ..hankel.rank import (
    MAX_RANK,
    Signal,
    apply_rule,
    exact_rank,
    find_signal,
    supported_rank,
)
from ..hankel.svd import Spectrum
from .decomposition import Decomposition

# A closed model's free run may miss by this share of a coordinate's variance.
_MISS = 0.1
# So few singular values may all be signal, with no floor to compare them to.
_FEW = 12


@dataclass(frozen=True)
class Order:
    """The size of a model.

    `asked` is the rank before any cut, `n_signal` the coordinates that hold signal and
    `n_alive` those that are more than rounding error. `noise` is the square of the
    largest singular value of the noise.
    """

    spectrum: Spectrum
    asked: int
    rank: int
    n_forcing: int
    n_signal: int
    n_alive: int
    noise: float

    @property
    def n_states(self) -> int:
        """The coordinates that are not forcing."""
        return self.rank - self.n_forcing


def choose_order(
    decomposition: Decomposition,
    rank: int | float | str,
    n_forcing: int | str,
    most: int,
) -> Order:
    """Resolve `rank` and `n_forcing`; a rule's rank is at most `most`."""
    svd, given = decomposition.svd, n_forcing if isinstance(n_forcing, int) else None
    if decomposition.is_constant:
        return Order(svd.leading(1), 0, 0, 0, 0, 0, 0.0)
    if isinstance(rank, int):
        return _given(decomposition, rank, given)
    most = min(most, MAX_RANK, svd.leading(1).size)
    if rank == "auto":
        return _automatic(decomposition, given, most)
    # The elbow counts states: it is the paper's r less its forcing coordinate.
    found = apply_rule(rank, svd.leading, svd.median)
    extra = (given or 0) * (rank == "elbow")
    rank = min(max(found + extra, (given or 0) + 1), most) if found else 0
    return _given(decomposition, rank, given)


def is_closed(decomposition: Decomposition, order: Order) -> bool:
    """Tell whether the signal's coordinates predict themselves, up to their noise."""
    return _is_closed(decomposition, order.spectrum, order.n_signal, order.noise)


def _automatic(decomposition: Decomposition, given: int | None, most: int) -> Order:
    found = find_signal(decomposition.svd.leading, decomposition.rounding)
    signal = _confirmed(decomposition, decomposition.svd.leading(1), found)
    n = min(signal.rank, most)
    spectrum = decomposition.svd.leading(n + (given or 1))
    if not n:
        return Order(spectrum, 0, 0, 0, 0, 0, signal.noise)
    closed = signal.ends and _is_closed(decomposition, spectrum, n, signal.noise)
    if not closed and spectrum.size > 4:
        # With every coordinate kept, the forcing would be the record itself.
        most = min(most, max(spectrum.size - 1, (given or 0) + 1))
        n = min(n, most)
    n_forcing = given
    if n_forcing is None:
        n_forcing = int(not closed and n > 1 and not decomposition.controls)
    # A finite signal needs all its coordinates as states. Otherwise the last ones are
    # the forcing, but the states stay even in number, so as not to split a pair.
    n_states = n if closed or not n_forcing else max(n - n_forcing, 1)
    n_states += n_states % 2 * (n_states < n)
    rank = min(n_states + n_forcing, most)
    n_signal = min(n if signal.ends else rank, rank)
    n_alive = _alive(decomposition, spectrum, rank)
    n_forcing = min(n_forcing, rank - 1)
    return Order(spectrum, rank, rank, n_forcing, n_signal, n_alive, signal.noise)


def _given(decomposition: Decomposition, asked: int, given: int | None) -> Order:
    spectrum = decomposition.svd.leading(asked)
    supported = supported_rank(spectrum, decomposition.rounding)
    signal = _confirmed(decomposition, spectrum, supported)
    # One value alone is no noise floor.
    n_signal = (
        asked if signal.rank >= spectrum.size - 1 > 0 else min(signal.rank, asked)
    )
    n_alive = _alive(decomposition, spectrum, min(asked, spectrum.size))
    n_signal = min(n_signal, n_alive)
    n_forcing = given
    if n_forcing is None:
        n_forcing = int(
            n_signal > 1
            and not decomposition.controls
            and not _is_closed(decomposition, spectrum, n_signal, signal.noise)
        )
    n_forcing *= n_alive > 0
    rank = min(asked, n_alive + n_forcing, spectrum.size)
    n_forcing = min(n_forcing, max(rank - 1, 0))
    return Order(spectrum, asked, rank, n_forcing, n_signal, n_alive, signal.noise)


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
        return Signal(size, True)
    encoder = spectrum.vectors.T / np.maximum(
        spectrum.values, 1e-16 * spectrum.values[0]
    )
    before, after = decomposition.windows_apart(encoder, hankel.span)
    before, after = before - before.mean(axis=0), after - after.mean(axis=0)
    residuals = after - before @ np.linalg.lstsq(before, after, rcond=None)[0]
    chance = min(2 * (size + 8) / len(before), 0.999)
    left = np.sum(residuals**2, axis=0)
    predicted = np.flatnonzero(left < (1 - chance) * np.sum(after**2, axis=0))
    rank = int(predicted[-1]) + 1 if len(predicted) else 0
    if rank <= signal.rank:
        return signal
    return Signal(rank, True, spectrum.values[rank] ** 2 if rank < size else 0.0)
