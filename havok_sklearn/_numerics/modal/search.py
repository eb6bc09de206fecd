"""Which damped sinusoids a record supports.

Terms are added where the residual's spectrum peaks and dropped where the record
can do without them. Every change is refitted, and then judged by a likelihood-ratio
test against the noise at its own frequencies and times.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

import numpy as np
from scipy import fft, special
from scipy.ndimage import uniform_filter1d

from ..arrays import ComplexArray, FloatArray
from .drift import FEW_PIECES, drifts, find_cluster, may_drift, merge
from .noise import RESOLUTION, Noise, predictable_variance
from .varpro import MAX_DEGREE, Fit, Piece, Term, refine

# Gives starting poles, in radians per sample, for a list of unbroken segments.
Starter = Callable[[list[FloatArray]], ComplexArray]

MAX_TERMS = 40
_SHORT_GAP = 10  # samples that may be interpolated, for the starting poles alone
MISFIT = 0.05  # share of the variance that a fit may leave unexplained, noise aside
_FALSE_ALARM = 1e-3  # chance that white noise passes for a term
_COLOUR_MARGIN = 4.0  # a local noise level is a rough one, so ask for more
_NONLINEAR_RESOLUTION = 1e-6  # below this share, a nonlinearity has terms without end
_DEGREE_STEP = 2  # costs what a second mode does, so neither wins by being cheaper
_PATIENCE = (
    4  # small additions in a row that may fail the test, as modes mask each other
)


def search(pieces: Sequence[Piece], start: Starter) -> Fit:
    """Return the best supported fit to pieces whose channels have unit variance.

    A gap may be lost samples of one motion or the seam between two, so the record
    decides whether amplitudes and phases run on across the gaps.
    """
    parts = [part for piece in pieces for part in piece.cut()]
    n_gaps = len(parts) - len(pieces)
    joined = cache(lambda: _search(pieces, start))
    # Many seams could not go unnoticed, and so many parts are slow to fit.
    if n_gaps == 0 or (n_gaps > FEW_PIECES and _describes(joined())):
        return joined()
    separate = _search(parts, start)
    if n_gaps < 5 and _describes(separate):  # a search across a seam is slow too
        bridged = Fit(pieces, [Term.steady(term.pole) for term in separate.terms])
        if not _describes(_refine(bridged)):
            return separate
    return separate if _has_seams(joined(), separate) else joined()


def _has_seams(joined: Fit, separate: Fit) -> bool:
    # Separate parts also follow a slight nonlinearity better, which is no seam.
    simple = len(joined.terms) <= len(separate.terms)
    if simple and Noise(joined).coloured and _describes(joined, 1e-3):
        return False
    return advantage(separate, joined) > 0


def _describes(fit: Fit, misfit: float = MISFIT) -> bool:
    return bool(predictable_variance(fit.residual).max() < misfit)


def _search(pieces: Sequence[Piece], start: Starter) -> Fit:
    """Return the better of two searches: from the starting poles, and from nothing.

    The first resolves crowded modes; the second keeps a drifting mode in one term.
    """
    fit = _settle(Fit(pieces, []))
    poles = start([part.values for piece in pieces for part in piece.cut(_SHORT_GAP)])
    terms = [Term.steady(pole) for pole in poles if pole.imag >= 0][:MAX_TERMS]
    if terms and _has_room(started := Fit(pieces, terms)):
        started = _refine(started)
        promising = advantage(started, fit) > 0 or not _describes(fit)
        if promising and not (drifts(fit) and Noise(started).coloured):
            started = _settle(started)
            fit = started if advantage(started, fit) > 0 else fit
    return _polish(fit)


def _settle(fit: Fit) -> Fit:
    """Grow a fit, prune it, and make each cluster of terms one mode."""
    grown = _grow(fit)
    fit = _prune(grown)
    if drifts(grown) and not drifts(fit):  # growth ended early, for a false drift
        fit = _prune(_grow(fit))
    whole = fit
    while cluster := find_cluster(whole):
        whole = _refine(Fit(fit.pieces, merge(whole, cluster, MAX_DEGREE)))
    return fit if whole is fit else _prune(whole, may_split=False)


def _polish(fit: Fit) -> Fit:
    """Refine to the last digit, with the weights that the result itself implies."""
    for _ in range(2):
        fit = refine(fit, Noise(fit).weights, tolerance=1e-12, max_steps=15)
    return fit


def fit_leftovers(fit: Fit, count: int) -> Fit:
    """Fit up to `count` oscillations to the residual of a fit, significant or not."""
    pieces = [Piece(each.piece.ticks, each.residual) for each in fit.projections]
    fit = Fit(pieces, [])
    while len(fit.terms) < count and not (noise := Noise(fit)).negligible:
        pole = _peaks(fit, noise)[0]
        term = Term.steady(_turning(fit, pole))
        fit = refine(Fit(pieces, [*fit.terms, term]), noise.weights)
    return fit


def advantage(new: Fit, old: Fit, *, local: bool = True) -> float:
    """Return how much better `new` is than chance allows; positive means prefer it.

    The unit is the noise variance: where the two differ if `local`, else overall.
    """
    noise = Noise(max(new, old, key=lambda fit: fit.n_parameters))
    change = old.residual - new.residual
    gain = old.cost(noise.weights) - new.cost(noise.weights)
    if np.mean(change**2, axis=0).max() < RESOLUTION:
        gain = 0.0
    elif local:
        gain /= noise.level(change @ noise.weights)
        gain /= _COLOUR_MARGIN if noise.coloured else 1.0
    extra = new.n_parameters - old.n_parameters
    if extra == 0:
        return gain - 1e-3
    # A term can try about as many places as there are rows.
    chance = _FALSE_ALARM / len(change)
    quantile = special.fdtri(abs(extra), noise.freedom, 1 - chance)
    return gain - extra * float(quantile)


def _refine(fit: Fit) -> Fit:
    return refine(fit, Noise(fit).weights)


def _has_room(fit: Fit) -> bool:
    return len(fit.terms) <= MAX_TERMS and fit.n_parameters < 0.8 * fit.residual.size


def _grow(fit: Fit) -> Fit:
    """Add the most helpful term or drift, for as long as that keeps paying."""
    failures = 0
    while failures < _PATIENCE and not (noise := Noise(fit)).negligible:
        small = np.mean(fit.residual**2, axis=0).max() < _NONLINEAR_RESOLUTION
        if small and (drifts(fit) or find_cluster(fit)):
            break
        trials = [
            refine(trial, noise.weights)
            for terms in _extensions(fit, noise)
            if _has_room(trial := Fit(fit.pieces, terms))
        ]
        scores = [advantage(trial, fit) for trial in trials]
        failures = 0 if max(scores, default=0) > 0 else failures + 1
        if failures:
            scores = [advantage(trial, fit, local=False) for trial in trials]
        if max(scores, default=0) <= 0:
            break
        cost, fit = fit.cost(noise.weights), trials[int(np.argmax(scores))]
        if failures and fit.cost(noise.weights) < 0.7 * cost:
            failures -= 1
    return fit


def _extensions(fit: Fit, noise: Noise) -> Iterator[list[Term]]:
    """Yield a new term for each peak, and more freedom for the term beside it."""
    for pole in _peaks(fit, noise):
        yield [*fit.terms, Term.steady(pole)]
        k = _neighbour(fit, fit.terms, pole)
        if k is None:
            continue
        term = fit.terms[k]
        if not term.has_phase:
            yield _replace(fit.terms, k, Term.steady(_turning(fit, term.pole)))
        elif may_drift(fit, term) and term.degree < MAX_DEGREE:
            freer = term.with_degree(term.degree + _DEGREE_STEP, len(fit.pieces))
            yield _replace(fit.terms, k, freer)


def _prune(fit: Fit, *, may_split: bool = True) -> Fit:
    """Simplify term after term, the weakest first, until each has earned its place."""
    for _ in range(MAX_TERMS):
        order = np.argsort(-fit.energies().sum(axis=1))
        fit = start = Fit(fit.pieces, [fit.terms[k] for k in order])
        for k in reversed(range(len(fit.terms))):
            fit = _first_better(fit, _reductions(fit, k, may_split))
        if fit is start:
            break
    return fit


def _first_better(fit: Fit, options: Iterable[list[Term]]) -> Fit:
    weights = Noise(fit).weights
    for terms in options:
        trial = refine(Fit(fit.pieces, terms), weights, goal=fit.cost(weights))
        if advantage(trial, fit) > 0:
            return trial
    return fit


def _reductions(fit: Fit, k: int, may_split: bool) -> Iterator[list[Term]]:
    """Yield the fit's terms without term k, or with something simpler in its place."""
    term, others = fit.terms[k], _replace(fit.terms, k)
    pole, blur = term.pole, fit.blur(term.pole)
    yield others
    edge = np.pi * round(pole.imag / np.pi)
    if term.has_phase and abs(pole.imag - edge) < 4 * blur:
        yield _replace(fit.terms, k, Term.steady(complex(pole.real, edge)))
    if term.degree > 1:
        stiffer = term.with_degree(term.degree - _DEGREE_STEP, len(fit.pieces))
        yield _replace(fit.terms, k, stiffer)
        if may_split:
            yield _replace(
                fit.terms, k, *(Term.steady(pole + s * blur) for s in (1j, -1j))
            )
    j = _neighbour(fit, fit.terms[:k], pole)
    if j is not None and may_drift(fit, others[j]):
        degree = min(others[j].degree + _DEGREE_STEP, MAX_DEGREE)
        yield merge(fit, [j, k], degree)


def _replace(terms: list[Term], k: int, *new: Term) -> list[Term]:
    return [*terms[:k], *new, *terms[k + 1 :]]


def _turning(fit: Fit, pole: complex) -> complex:
    """Return `pole` moved off the real axis, which refinement could never leave."""
    blur = min(fit.blur(pole), 1.0)
    return complex(pole.real, np.clip(pole.imag, blur, np.pi - blur))


def _neighbour(fit: Fit, terms: list[Term], pole: complex) -> int | None:
    """Return the nearest of the terms that `pole` may be a side band of."""
    distances = [abs(term.pole.imag - pole.imag) for term in terms]
    for k in np.argsort(distances):
        reach = 10 * fit.blur(terms[k].pole) + 0.15 * pole.imag
        if distances[k] < reach + abs(pole.real):
            return int(k)
    return None


def _peaks(fit: Fit, noise: Noise) -> list[complex]:
    """Return the pole that best matches the residual.

    In coloured noise a second follows: the one that stands out most from its
    surroundings.
    """
    decays = 2 / fit.span * 3.0 ** np.arange(max(np.log(fit.span / 4) / np.log(3), 1))
    tallest, sharpest = [], []
    for rate in (0.0, *-decays, *decays[:3]):
        frequencies, power = _damped_spectrum(fit, noise.weights, rate)
        tallest.append((power.max(), rate, frequencies[power.argmax()]))
        logarithm = np.log(power + 1e-300)
        contrast = logarithm - uniform_filter1d(logarithm, 201)
        sharpest.append((contrast.max(), rate, frequencies[contrast.argmax()]))
    first, second = (complex(*max(each)[1:]) for each in (tallest, sharpest))
    distinct = abs(first.imag - second.imag) > 8 * fit.blur(second)
    return [first, second] if noise.coloured and distinct else [first]


def _damped_spectrum(
    fit: Fit, weights: FloatArray, rate: float
) -> tuple[FloatArray, FloatArray]:
    """Return the residual's energy along ``exp((rate + 1j * frequency) * t)``."""
    length = min(fit.span, int(8 / -rate) + 1) if rate < 0 else fit.span
    size = 2 * fft.next_fast_len(length)
    power = np.zeros(size // 2 + 1)
    for piece, projection in zip(fit.pieces, fit.projections, strict=True):
        ticks = piece.ticks[: np.searchsorted(piece.ticks, length)]
        window = np.exp(rate * ticks)
        rows = np.zeros((size, len(weights)))
        rows[ticks] = projection.residual[: len(ticks)] @ weights * window[:, None]
        power += np.sum(abs(fft.rfft(rows, axis=0)) ** 2, axis=1) / (window @ window)
    return np.linspace(0, np.pi, len(power)), power
