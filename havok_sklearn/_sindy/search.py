"""Which delays, degrees and thresholds are tried, and which of them is kept."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, Self

import numpy as np

from .._core.params import AUTO, Auto, check_flag, check_integer, check_number, refuse
from .._numerics.arrays import BoolArray
from .._numerics.selection import MARGIN, selection_table, simplest
from .._numerics.sindy.runs import EXACT, Segments
from .library import Structure, n_monomials
from .trials import Candidate, Trials

_DELAYS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
# Half decades from a third of the state down, and one that drops only rounding error.
_THRESHOLDS = (*np.logspace(-0.5, -6, 12).tolist(), EXACT)
# "auto" tries no library with more coefficients, which keeps a trial below a second,
# nor one with fewer rows for each term.
_AUTO_COEFFICIENTS = 250
_ROWS_PER_TERM = 4
# A walk ends after this many steps in a row that don't pay.
_PATIENCE = 2


@dataclass(frozen=True)
class Settings:
    """The checked parameters of a ``DelaySINDy``. With a library, `degree` is None."""

    n_delays: int | Auto
    degree: int | Auto | None
    threshold: float | Auto
    refine: bool

    @classmethod
    def of(cls, model: Any) -> Self:
        """Check the parameters of `model`."""
        library = model.library
        is_library = hasattr(library, "get_feature_names") and hasattr(library, "fit")
        if library is not None and (not is_library or isinstance(library, type)):
            refuse("library", library, "a pysindy feature library", "None")
        degree = check_integer("degree", model.degree, options=AUTO)
        return cls(
            check_integer("n_delays", model.n_delays, options=AUTO),
            degree if library is None else None,
            check_number("threshold", model.threshold, options=AUTO),
            check_flag("refine", model.refine),
        )


def delays_to_try(segments: Segments, n_delays: int | Auto) -> list[int]:
    """Return the given window, or those that keep half of the rows to learn from."""
    if not isinstance(n_delays, str):
        return [n_delays]
    return [n for n in _DELAYS if len(segments.rows(n)) > len(segments.rows(1)) / 2]


class Search:
    """Walks from simple candidates to richer ones for as long as that pays."""

    def __init__(self, trials: Trials, settings: Settings) -> None:
        self.trials = trials
        self.settings = settings
        self._tried: dict[tuple[Structure, float], Candidate] = {}
        self._paths: dict[Structure, dict[float, BoolArray]] = {}

    def choose(self) -> Candidate:
        """Return the simplest candidate that is as good as the best."""
        direct = self._shows_direct_term()
        for degree, interactions in self._polynomials():
            self._walk_delays(Structure(0, degree, interactions, direct))
        leaders = sorted(self._tried.values(), key=lambda each: each.cost)
        for leader in [self._simplest(), *leaders[:2]]:
            self._walk_thresholds(leader)
        if self.trials.controls:
            self._try(self._simplest().structure._replace(direct=not direct))
        return self._simplest()

    def table(self, chosen: Candidate) -> dict[str, Any]:
        """Return the candidates in the layout of ``cv_results_``."""
        tried = list(self._tried.values())
        return selection_table(
            [
                each.structure._asdict() | {"threshold": each.threshold}
                for each in tried
            ],
            list(self._tried).index((chosen.structure, chosen.threshold)),
            n_terms=[each.n_terms for each in tried],
            error=[each.error for each in tried],
            cost=[each.cost for each in tried],
        )

    def _polynomials(self) -> Iterator[tuple[int | None, bool]]:
        """Yield degrees, and whether different variables are multiplied."""
        degree = self.settings.degree
        if isinstance(degree, str):
            yield from [(1, False), (3, False), (2, True), (3, True)]
            # A saturation needs high powers. They are tried once lower ones have paid.
            for higher in 5, 7, 9:
                if (self._simplest().structure.degree or 0) >= higher - 3:
                    yield from [(higher, False), (higher, True)]
            return
        if degree not in (1, None) and self.settings.threshold == "auto":
            yield from [(1, False), (degree, False)]
        yield degree, degree != 1

    def _shows_direct_term(self) -> bool:
        """Tell whether a row's own controls help a modest library to predict it."""
        if not self.trials.controls:
            return False
        delays = self.trials.delays
        n_delays = max(n for n in delays if n <= max(delays[0], 4))
        probe = Structure(n_delays, 3, interactions=False, direct=True)
        if self.settings.degree is None:
            probe = probe._replace(degree=None, interactions=True)
        elif not self._affordable(probe):
            probe = probe._replace(degree=1)
        with_it, without = (
            self._most_likely(probe._replace(direct=direct))[0]
            for direct in (True, False)
        )
        return with_it < without

    def _walk_delays(self, shape: Structure) -> None:
        structures = [shape._replace(n_delays=n) for n in self.trials.delays]
        structures[1:] = takewhile(self._affordable, structures[1:])
        optional = self.settings.degree == "auto" and self._tried
        if optional and not self._affordable(structures[0]):
            return
        # A dead time or a season shows only once the window spans it, so the linear
        # model tries every window, and the others try the best one so far too.
        n_delays = self._simplest().structure.n_delays if self._tried else None
        patience = len(structures) if shape.degree == 1 else _PATIENCE
        self._walk(((each, None) for each in structures), np.inf, patience)
        self._walk([(s, None) for s in structures if s.n_delays == n_delays], np.inf, 1)

    def _walk_thresholds(self, start: Candidate) -> None:
        thresholds = list(self._path(start.structure))
        place = thresholds.index(start.threshold)
        for side in thresholds[:place][::-1], thresholds[place + 1 :]:
            steps = ((start.structure, threshold) for threshold in side)
            self._walk(steps, start.cost, _PATIENCE)

    def _walk(
        self,
        steps: Iterable[tuple[Structure, float | None]],
        least: float,
        patience: int,
    ) -> None:
        """Try candidates until `patience` in a row fail to beat the `least` cost."""
        failures = 0
        for structure, threshold in steps:
            if failures == patience or any(
                c.error <= EXACT for c in self._tried.values()
            ):
                return
            cost = self._try(structure, threshold).cost
            failures = 0 if cost < (1 - MARGIN) * least else failures + 1
            least = min(least, cost)

    def _try(self, structure: Structure, threshold: float | None = None) -> Candidate:
        """Fit a candidate; by default with its most likely threshold."""
        if threshold is None:
            threshold = self._most_likely(structure)[1]
        if (structure, threshold) not in self._tried:
            support = self._path(structure)[threshold]
            self._tried[structure, threshold] = self.trials.fit(
                structure, threshold, support, refined=self.settings.refine
            )
        return self._tried[structure, threshold]

    def _most_likely(self, structure: Structure) -> tuple[float, float]:
        """Return the least information criterion of a structure, and its threshold."""
        whole = self.trials.problem(structure).whole
        return min(
            (whole.criterion(support), threshold)
            for threshold, support in self._path(structure).items()
        )

    def _path(self, structure: Structure) -> dict[float, BoolArray]:
        if structure not in self._paths:
            given = self.settings.threshold
            thresholds = _THRESHOLDS if isinstance(given, str) else [given]
            self._paths[structure] = self.trials.problem(structure).whole.supports(
                thresholds
            )
        return self._paths[structure]

    def _simplest(self) -> Candidate:
        tried = list(self._tried.values())
        sizes = [(each.n_terms, *each.structure) for each in tried]
        return tried[simplest([each.cost for each in tried], sizes)]

    def _affordable(self, structure: Structure) -> bool:
        trials = self.trials
        if structure.degree is None:
            n_terms = trials.fitted_library(structure).n_output_features_
        else:
            n_terms = n_monomials(
                len(trials.window(structure).offsets),
                structure.degree,
                interactions=structure.interactions,
            )
        most = _AUTO_COEFFICIENTS / len(trials.states)
        return n_terms <= min(most, trials.n_fitted / _ROWS_PER_TERM)
