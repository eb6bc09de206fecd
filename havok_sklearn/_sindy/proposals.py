"""Which windows, polynomials and thresholds are put to the search, and their cost."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np

from .._engine.condition import Condition
from .._engine.heldout import SHORT
from .._engine.search import Search
from .._numerics.selection import EXACT, simplest
from .._numerics.sindy.delay_map import DelayMap
from .._numerics.sindy.ladder import FRAGILE, NEGLIGIBLE
from .._numerics.sindy.runs import SAMPLED_ROWS
from .._numerics.system import FitData
from .fitting import MapSpec, count_terms, fit_map, regression_of

# The powers of 2 up to 32, and the numbers halfway between them.
_WINDOWS = sorted({n * 2**k for n in (1, 3, 4) for k in range(4)})
# Half decades from a third of the state down, and one that drops only rounding error.
_THRESHOLDS = (*np.logspace(-0.5, -6, 12).tolist(), EXACT)
# "auto" tries no library with more coefficients, which keeps a trial below a second,
# nor one with fewer rows for each term.
_AUTO_COEFFICIENTS = 250
_ROWS_PER_TERM = 5
# Doubling the terms of a large equation has to cut its error by 16%, while a few terms
# come nearly free. More terms always fit a little better, but are harder to read and
# sooner diverge outside the record.
_FREE_TERMS = 10


class MapProposals:
    """Fills in each "auto" of a `request`. `start` makes the engine's search."""

    def __init__(
        self, request: MapSpec, condition: Condition, start: Callable[..., Search[Any]]
    ) -> None:
        data = self.data = condition.data
        self.feedback = condition.feedback
        self.is_open = "auto" in (request.n_delays, request.degree)
        # A step of the refinement grows with the fifth power of the channels.
        wide = self.is_open and len(data.states) * data.n_channels > _AUTO_COEFFICIENTS
        # Too few rows for the smallest library can choose no terms, direct or other.
        self.is_short = data.n_rows < _ROWS_PER_TERM * (
            1 + data.n_channels + len(data.controls)
        )
        clips, direct = request.clip_controls, request.feedthrough
        self.request = request._replace(
            refine=request.refine and not self.feedback and not wide,
            clip_controls=request.degree == "auto" if clips == "auto" else clips,
            feedthrough=False if direct == "auto" and self.is_short else direct,
        )
        windows = [n for n in _WINDOWS if data.n_windows(n + 1) > data.n_windows(2) / 2]
        self.windows = windows if request.n_delays == "auto" else [request.n_delays]
        self.search = start(
            data,
            condition,
            fit=self._fit,
            history=self.windows[-1],
            hold="extremes",
            n_rows=SAMPLED_ROWS,
            floor=0.0 if self.feedback else NEGLIGIBLE,
        )
        self._maps: dict[MapSpec, DelayMap] = {}

    def choose(self) -> MapSpec:
        """Return the map of least cost, unless a plain forecaster is as good."""
        request, search = self.request, self.search
        plain = request._replace(
            degree=1, interactions=False, threshold=0.0, library=None
        )
        if request.baseline not in ("auto", None):
            return search.walk([plain._replace(feedthrough=plain.feedthrough is True)])
        best = self._best_map()
        free = request.threshold == "auto" and request.library is None
        if request.baseline and self.is_open and free:
            search.try_baselines(
                plain, None if plain.n_delays == "auto" else self.windows
            )
        # A small gain in one step can mean a large one in the plant's response. So
        # under feedback terms have no price, and otherwise a ridge has to pay it too.
        price = self._price(best)
        rivals = [
            spec
            for spec in search.trials
            if self.feedback
            or spec.baseline not in (None, "ridge")
            or (
                spec.baseline
                and search.error(spec) * max(self._price(spec), price)
                < search.error(best) * price
            )
        ]
        return search.best([best, *rivals])

    def table(self, chosen: MapSpec) -> dict[str, Any]:
        """End the search, and return ``selection_``."""
        trials = self.search.trials
        table = self.search.table(
            chosen,
            ("n_delays", "degree", "interactions", "feedthrough", "threshold", "alpha"),
        )
        return table | {
            "params": np.array(
                [row | {"direct": row["feedthrough"]} for row in table["params"]]
            ),
            "param_direct": table["param_feedthrough"],
            "n_terms": np.array([trial.size for trial in trials.values()]),
            "cost": np.array([self._cost(spec) for spec in trials]),
        }

    def _best_map(self) -> MapSpec:
        """Try libraries, then the leaders' other thresholds, then no direct term."""
        search = self.search
        for specs in self._libraries():
            # A dead time or a season shows only once the window spans it. So the window
            # that predicts best goes first, and later the leader's is always tried.
            if not search.trials:
                search.error(self._likeliest(min(specs, key=self._step_error)))
            hopeful = list(filter(self._has_chance, specs))
            alike = [s for s in hopeful if s.n_delays == self._leader.n_delays]
            for steps in filter(None, [hopeful, alike]):
                patience = len(steps) if steps[0].degree == 1 else 2
                search.walk(map(self._likeliest, steps), patience, self._cost)
        # With controls, more libraries have had a trial, and more come close.
        n_leaders = 4 if self.data.controls else 2
        for leader in sorted(search.trials, key=self._cost)[:n_leaders]:
            path = self._thresholds(leader)
            for side in path[path.index(leader) :: -1], path[path.index(leader) :]:
                search.walk(side, cost=self._cost)
        if self.request.feedthrough == "auto":
            search.error(self._leader._replace(feedthrough=False))
        leaders = [self._leader, *sorted(search.trials, key=self._cost)[:4]]
        return next(filter(self._is_confirmed, leaders), leaders[0])

    def _libraries(self) -> Iterator[list[MapSpec]]:
        """Yield for ever richer libraries the windows that are worth a trial."""
        base = self.request._replace(
            baseline=None, feedthrough=bool(self.request.feedthrough)
        )
        most = min(
            _AUTO_COEFFICIENTS / len(self.data.states),
            self.data.n_rows / _ROWS_PER_TERM,
        )
        # Parameters that ask for too large a library are refused before any trial.
        regression_of(
            self.data,
            base._replace(
                n_delays=self.windows[0],
                degree=1 if base.degree == "auto" else base.degree,
                interactions=bool(base.interactions),
            ),
        )
        known: list[MapSpec] = []
        for degree, interactions in _polynomials(base):
            specs = []
            for n_delays in self.windows:
                spec = base._replace(
                    n_delays=n_delays, degree=degree, interactions=interactions
                )
                least = spec._replace(feedthrough=self.request.feedthrough is True)
                if (
                    n_delays > self.windows[0] or (known and base.degree == "auto")
                ) and count_terms(self.data, least) > most:
                    break
                parts = [
                    s
                    for s in known
                    if s.n_delays == n_delays and s.interactions <= interactions
                ]
                best = min(parts, key=self._step_error, default=spec)
                if self._is_due(spec, best):
                    known.append(spec)
                    # A library has to predict one step better than its parts, which
                    # one factorisation shows. But noise on the states hides a gain
                    # from one step that a run under controls brings out.
                    if self.data.controls or self._step_error(spec) <= self._step_error(
                        best
                    ):
                        specs.append(spec)
            yield specs

    def _is_due(self, spec: MapSpec, part: MapSpec) -> bool:
        """Tell whether a degree is low, or follows one that has paid.

        That is the leader's, or that of the best `part` of the library. A symmetric
        plant has no use for even powers, so one degree may be skipped.
        """
        return (
            self.request.degree != "auto"
            or spec.degree <= 3
            or (self.data.controls and spec.degree <= self._leader.degree + 3)
            or (spec.degree <= part.degree + 3 and self._has_chance(part))
        )

    def _step_error(self, spec: MapSpec) -> float:
        return regression_of(self.data, spec)[1].prediction_error

    def _has_chance(self, spec: MapSpec) -> bool:
        """Tell whether a library's error of one step is low enough to beat the leader.

        Only a run under controls forgets the noise of its window, and may do better.
        """
        least = min(map(self._cost, self.search.trials))
        return self._step_error(spec) < least * (2 if self.data.controls else 1)

    def _thresholds(self, spec: MapSpec) -> list[MapSpec]:
        """Return a spec with each threshold that keeps other terms, largest first."""
        regression, given = regression_of(self.data, spec)[1], self.request.threshold
        found: dict[bytes, float] = {}
        automatic = [EXACT] if self.is_short else _THRESHOLDS
        for threshold in automatic if given == "auto" else [given]:
            found.setdefault(regression.support(threshold).tobytes(), threshold)
        return [spec._replace(threshold=threshold) for threshold in found.values()]

    def _likeliest(self, spec: MapSpec) -> MapSpec:
        """Return the threshold and direct term of least information criterion."""
        kinds = {spec.feedthrough, self.request.feedthrough is True}
        variants = [spec._replace(feedthrough=each) for each in sorted(kinds)]
        # A direct term that STLSQ drops gives a tie, which rounding must not break.
        return min(
            (each for variant in variants for each in self._thresholds(variant)),
            key=lambda s: (
                regression_of(self.data, s)[1].criterion(s.threshold)
                + EXACT * s.feedthrough
            ),
        )

    def _fit(self, fold: FitData, spec: MapSpec) -> DelayMap:
        """Fit the whole record's terms to a fold, as those are the ones to be used.

        In a short record they would give away the held rows, so there a fold picks its
        own.
        """
        source = fold if self.data.n_rows < SHORT else self.data
        full, regression = regression_of(source, spec)
        self._maps[spec] = full.keeping(regression.support(spec.threshold)).fitted_to(
            fold, refined=spec.refine, whole=self.search.data
        )
        return self._maps[spec]

    def _is_confirmed(self, spec: MapSpec) -> bool:
        """Tell whether the fit to all rows is about as good as the trial's.

        Least squares on other rows may start a map that no refinement keeps bounded.
        """
        trial = None if self.feedback else self._maps.get(spec)
        return not trial or fit_map(self.data, spec).objective < FRAGILE / 2 * max(
            trial.objective, NEGLIGIBLE
        )

    @property
    def _leader(self) -> MapSpec:
        """The spec with the fewest terms, of those that cost about the least."""
        trials = self.search.trials
        sizes = [(trial.size, *spec[:4]) for spec, trial in trials.items()]
        return list(trials)[simplest(list(map(self._cost, trials)), sizes)]

    def _cost(self, spec: MapSpec) -> float:
        """Return a spec's error, with a price on its terms.

        The held rows are few. So the error of long runs on all rows counts as
        much, unless the record is under feedback.
        """
        error = self.search.error(spec)
        if spec in self._maps and not self.feedback:
            error = np.sqrt(error * max(self._maps[spec].objective, NEGLIGIBLE))
        return float(error * self._price(spec))

    def _price(self, spec: MapSpec) -> float:
        # A baseline's terms are linear, and its intercept is one of them.
        size = (self.search.trials[spec].size / len(self.data.states) + 1) / 2
        if system := self._maps.get(spec):
            size = float(np.mean((system.coef != 0) @ system.terms.sizes))
        # If no rows can be held out, nothing shows that a polynomial holds elsewhere.
        unproven = self.search.held_out.is_seen and spec.degree != 1
        return float((1 + size / _FREE_TERMS) ** 0.25 * (FRAGILE if unproven else 1))


def _polynomials(request: MapSpec) -> list[tuple[int | None, bool]]:
    """Return rising degrees, and whether different variables are multiplied."""
    degree, given = request.degree, request.interactions
    if degree is None or "auto" not in (degree, request.threshold):
        return [(degree, degree != 1 and bool(given))]
    kinds = (False, True) if given == "auto" else [given]
    higher = (2, *range(3, 12, 2)) if degree == "auto" else {degree} - {1}
    return [(1, False), *product(higher, kinds)]
