"""Which poles a record supports.

Poles are added where the residual's spectrum peaks, many at a time, and dropped where
the record can do without them. Each must pass a likelihood-ratio test against the noise
at its own frequencies.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy import fft
from scipy.ndimage import maximum_filter1d

from ..arrays import ComplexArray, FloatArray
from .fit import PoleFit
from .shares import SLIGHT
from .spectrum import LIFETIME, MAX_DEGREE, LineSpectrum, half_width, is_complex
from .subspace import block_poles
from .varpro import Solution, refine

MAX_POLES = 120
_MAX_ROUNDS = 30
_PATIENCE = 4  # rounds in a row that may fail, as crowded modes mask each other

# Wraps a loop over some items, to show its progress under a label.
Watch = Callable[[Sequence[Any], str], Iterable[Any]]


def unwatched(items: Sequence[Any], _: str) -> Iterable[Any]:
    """Show no progress."""
    return items


def search(
    spectra: Sequence[LineSpectrum],
    start: ComplexArray,
    degree: int,
    watch: Watch = unwatched,
) -> PoleFit:
    """Return the best supported fit to spectra whose channels have unit variance.

    `start` holds poles to try first. A background of `degree` terms may grow; with 0
    there is none.
    """
    start = start if len(start) else _starting_poles(PoleFit.empty(spectra))
    best = grown = _pruned(fit_given(spectra, start, degree))
    failures = 0.0
    for _ in watch(range(_MAX_ROUNDS), "Search for poles"):
        if failures > _PATIENCE or _room(grown) < 1 or grown.noise.negligible:
            continue  # the bar counts the rounds that weren't needed too
        before, grown = grown, extended(grown, MAX_POLES)
        pruned = _pruned(grown)
        advantage = _advantage(pruned, best)
        # A real structure's imperfections would take ever more poles.
        pays = advantage > 2 * len(pruned.poles) ** 2 * pruned.noise.coloured
        failures = 0 if pays else failures + (1 if _masked(before, grown) else np.inf)
        # A fit that went astray on some lines has taken them for noise.
        if advantage > 0 and pruned.unexplained < 2 * best.unexplained:
            best = grown = pruned
    return best.polished() if best.rough else _pruned(_simplified(best).polished())


def _starting_poles(empty: PoleFit) -> ComplexArray:
    """Return the poles that stand out in the longest spectrum, the clearest first."""
    pairs = zip(empty.spectra, empty.noise.whitened, strict=True)
    spectrum, outputs = max(pairs, key=lambda pair: len(pair[1]))
    poles = block_poles(spectrum, outputs)
    heights = np.interp(poles.imag, spectrum.omega, np.sum(abs(outputs) ** 2, axis=1))
    energies = heights * half_width(poles, empty.span)
    return poles[energies >= empty.leakage * energies.max(initial=0)]


def adapt(spectra: Sequence[LineSpectrum], other: PoleFit, degree: int) -> PoleFit:
    """Return the fit to spectra that may be much like those of another fit."""
    empty = PoleFit.empty(spectra)
    degree = degree and max(other.degree, degree)
    if other.rough and _room(empty) > len(other.poles) + degree:
        fit = empty.adopt(empty.solve(other.poles, degree)).polished()
        if fit.unexplained < 3 * other.unexplained:
            return _pruned(fit)
    return search(spectra, other.poles[: 0 if other.rough else None], degree)


def fit_given(
    spectra: Sequence[LineSpectrum], poles: ComplexArray, degree: int
) -> PoleFit:
    """Return the fit that starts from as many of `poles` as the spectra can hold."""
    empty = PoleFit.empty(spectra)
    poles = poles[: max(_room(empty) - degree, 0)]
    # A linear fit comes first, so that the refinement is weighted by the real noise.
    fit = empty.adopt(empty.solve(poles, degree))
    return fit.settled(fit.solution)


def extended(fit: PoleFit, count: int) -> PoleFit:
    """Return the fit with up to `count` more poles, where its residual peaks."""
    poles = np.append(fit.poles, peaks(fit)[: max(min(count, _room(fit)), 0)])
    return fit.settled(_with_background(fit.solve(poles, fit.degree), fit))


def _masked(before: PoleFit, after: PoleFit) -> bool:
    """Tell whether new poles help so much that missing ones may hide their worth."""
    much_left = before.unexplained > SLIGHT or not before.noise.coloured
    return much_left and after.unexplained < 0.8 * before.unexplained


def peaks(fit: PoleFit) -> ComplexArray:
    """Return the poles that match the residual best, the strongest first.

    They are those that may prove significant once refined, and at least one.
    """
    # Halfway from what noise gives on average to the test that a pole must pass.
    bar = (fit.n_responses + fit.noise.threshold(2 + 2 * fit.n_responses)) / 2
    poles, energies = map(np.concatenate, zip(*_matches(fit), strict=True))
    open_ = energies > bar * fit.noise.level_at(poles.imag)
    open_ |= (energies == energies.max()) & ~open_.any()
    open_ &= energies >= fit.leakage * energies[open_].max()
    widths = half_width(poles, fit.span)
    chosen: list[int] = []
    while open_.any() and len(chosen) < MAX_POLES // 4:
        k = int(np.argmax(energies * open_))
        chosen.append(k)
        # A match that the stronger pole's flank may have caused waits a round.
        distance = (widths + widths[k]) ** 2 + (poles.imag - poles[k].imag) ** 2
        open_ &= energies > 4 * energies[k] * 4 * widths * widths[k] / distance
    # Refinement could never leave the real axis.
    margin = np.minimum(widths[chosen] / 2, 1)
    return poles[chosen].real + 1j * poles[chosen].imag.clip(margin, np.pi - margin)


def _matches(fit: PoleFit) -> Iterator[tuple[ComplexArray, FloatArray]]:
    """Yield for some growth rates the poles and energies of the residual's peaks."""
    signals = []
    for spectrum, residual in zip(fit.spectra, fit.noise.whitened, strict=True):
        # Correlating with each input turns the residual into impulse responses.
        products = spectrum.unit_inputs.conj()[:, :, None] * residual[:, None]
        impulses = spectrum.in_time(products.reshape(len(residual), -1))
        signals.append(impulses[: spectrum.span].T.copy())
    low, high = fit.band
    n_lines = fit.span * (high - low) / (2 * np.pi)
    count = max(np.log(n_lines / 2) / np.log(3), 1)
    decays = 2 / fit.span * 3.0 ** np.arange(count)
    for rate in -0.5 / fit.span, *-decays, *decays[: 0 if fit.forced else 2]:
        # Over a line or two, the forces' responses can't be told from the transient.
        rows = slice(-len(fit.noise.whitener) if rate > -15 / fit.span else 0, None)
        length = min(fit.span, int(LIFETIME / -rate) + 1) if rate < 0 else fit.span
        size = 2 * fft.next_fast_len(length, real=True)
        window = np.exp(rate * np.arange(length))
        energy = np.zeros(size // 2 + 1)
        for signal in signals:
            own = window[: signal.shape[1]]
            matched = fft.rfft(signal[rows, :length] * own, size)
            energy += np.sum(matched.real**2 + matched.imag**2, axis=0) / (own @ own)
        grid = np.linspace(0, np.pi, len(energy))
        inside = (grid >= low - grid[1]) & (grid <= high + grid[1])
        tops = inside & (energy == maximum_filter1d(energy * inside, 3))
        yield rate + 1j * grid[tops], energy[tops]


def _room(fit: PoleFit) -> int:
    """Return how many more poles the record can hold."""
    n_values = sum(each.n_values * each.outputs.shape[1] for each in fit.spectra)
    spare = int(0.8 * n_values - fit.n_parameters) // (2 + 2 * fit.n_responses)
    return min(spare, MAX_POLES - len(fit.poles))


def _advantage(new: PoleFit, old: PoleFit) -> float:
    """Return how much better `new` is than chance allows; positive means prefer it."""
    noise = max(new, old, key=lambda fit: fit.n_parameters).noise
    size = 2 + 2 * new.n_responses
    extra = max((new.n_parameters - old.n_parameters) / size, 0.5)
    gain = noise.cost(old.residuals) - noise.cost(new.residuals)
    return gain - extra * noise.threshold(size)


def _with_background(solution: Solution, fit: PoleFit) -> Solution:
    """Return the solution with as many more terms of background as are needed."""
    for more in (2, 6) if solution.degree else ():
        if solution.degree + more <= MAX_DEGREE and _room(fit) > more + 1:
            richer = Solution(solution.cells, solution.poles, solution.degree + more)
            if solution.cost - richer.cost > fit.noise.threshold(
                2 * more * fit.n_responses
            ):
                return _with_background(richer, fit)
    return solution


def _pruned(fit: PoleFit) -> PoleFit:
    """Drop the poles that the others can make up for without moving."""
    solution = fit.solution
    bars = fit.bars
    while len(bars) and (worth := solution.gains / bars).min() < 1:
        # Of poles that stand in for each other, only the weakest may go at a time.
        near = abs(solution.poles - solution.poles[:, None]) < 3 * (
            solution.widths + solution.widths[:, None]
        )
        kept = (worth >= 1) | (near & (worth < worth[:, None])).any(axis=1)
        solution = Solution(solution.cells, solution.poles[kept], solution.degree)
        bars = bars[kept]
    if solution is fit.solution:
        return fit
    return fit.adopt(solution) if len(solution.clusters) > 1 else fit.settled(solution)


def _simplified(fit: PoleFit) -> PoleFit:
    """Drop the poles and terms that the others can make up for by moving."""
    for _ in range(_MAX_ROUNDS):
        solution = fit.solution
        parts = [_simpler(solution.part(members), fit) for members in solution.clusters]
        poles = np.concatenate([part.poles for part in parts])
        degree = parts[0].degree if len(parts) == 1 else fit.degree
        if degree == fit.degree and np.array_equal(np.sort(poles), np.sort(fit.poles)):
            break
        fit = _pruned(fit.settled(Solution(solution.cells, poles, degree)))
    return fit


def _simpler(solution: Solution, fit: PoleFit) -> Solution:
    """Return the simplest solution that is not significantly worse."""
    for pole, poles, degree, n_fewer in _reductions(solution):
        excess = fit.excess[np.argmin(abs(fit.poles - pole))] if len(fit.poles) else 1
        bar = fit.noise.threshold(n_fewer * (fit.n_responses + 1))
        goal = solution.cost + excess * bar
        trial = Solution(solution.cells, poles, degree)
        trial, _ = refine(trial, 0.5, goal=goal, max_steps=fit.max_steps)
        if trial.cost < goal:
            return _simpler(trial, fit)
    return solution


def _reductions(solution: Solution) -> Iterator[tuple[complex, ComplexArray, int, int]]:
    """Yield a doubtful pole, the model without it, and the real terms so saved."""
    poles, degree = solution.poles, solution.degree
    if degree > 2:
        yield 0, poles, degree - 2, 4
    variances = solution.covariance.diagonal().reshape(-1, 2)
    errors = np.sqrt(variances[:, 0] + variances[:, 1] * is_complex(poles))
    distances = abs(poles - poles[:, None]) + np.diag(np.full(len(poles), np.inf))
    edges = np.pi * np.round(poles.imag / np.pi)
    for k in np.argsort(solution.gains):
        # A pole that is needed is known far more closely than its neighbour is near.
        if errors[k] > 0.05 * distances[k].min():
            yield poles[k], np.delete(poles, k), degree, 2
        if 0 < abs(poles[k].imag - edges[k]) < max(10 * errors[k], 0.1 / solution.span):
            real = np.append(np.delete(poles, k), complex(poles[k].real, edges[k]))
            yield poles[k], real, degree, 1
