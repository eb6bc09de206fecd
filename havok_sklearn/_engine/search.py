"""The one search: a family proposes specs, and the simplest that holds up is kept."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np

from .._core.progress import progress
from .._numerics.arrays import FloatArray
from .._numerics.baselines import ARX, find_period, fit_baseline
from .._numerics.hankel.products import FEW_CHANNELS
from .._numerics.selection import EXACT, MARGIN
from .._numerics.system import FitData, System
from .bands import LONGEST_RUN
from .heldout import N_TESTS, SHORT, HeldOut, Hold

# A NamedTuple of constructor arguments. It has at least `n_delays`, `baseline`, `alpha`
# and `feedthrough`.
Spec = TypeVar("Spec", bound=Any)

_RIDGE_WINDOWS = (1, 2, 3, 4, 6, 9, 13, 19, 27, 38)
_RIDGE_PENALTIES = np.logspace(-10, -2, 5).tolist()


@dataclass(frozen=True)
class Trial:
    """A candidate's `size`, in coefficients, and the logarithm of its error.

    That is first over all tests, and then without each. `error_at_length` is the error
    in the last range of steps alone.
    """

    size: float
    log_errors: FloatArray
    error_at_length: float = np.inf


class Search(Generic[Spec]):
    """Judges specs by free runs on rows that they weren't fitted to.

    Parameters
    ----------
    data : FitData
        The record. A long one lends `n_rows` of its rows.
    fit : callable
        Gives the system of some rows and a spec. It may raise a ValueError.
    size : callable
        Gives the number of coefficients of a spec's system.
    history : int
        The longest window that will be proposed.
    one_step : bool
        Whether to judge one step alone. Under feedback the later controls hold the
        noise of the rows to be forecast, and would reward a model of the controller.
    responds : bool
        Whether the record shows the effect of a control.
    hold : {"end", "blocks", "extremes"}
        Where the held rows lie. See `Hold`.
    floor : float
        The least error that counts. A model whose first steps are exact has just this:
        its later ones hold only rounding error, which chaos amplifies.
    limit : int
        The most candidates that are fitted. Later ones count as failed.
    label : str
        The title of a progress bar, if there is to be one.
    """

    def __init__(
        self,
        data: FitData,
        fit: Callable[[FitData, Spec], System],
        size: Callable[[System], float],
        *,
        history: int,
        one_step: bool = False,
        responds: bool = False,
        hold: Hold = "end",
        n_rows: int = 2**14,
        floor: float = 0.0,
        limit: int = 200,
        label: str = "",
    ) -> None:
        n_blocks = 4 if n_rows > 64 * history else 1
        self.data = data.excerpt(max(n_rows, 4 * history), n_blocks)
        self.trials: dict[Spec, Trial] = {}
        self._fit, self._size, self._floor = fit, size, floor
        # One step hides a plant's faults in the noise, so there any gain counts.
        self.margin = 0.0 if one_step else MARGIN
        self._responds = responds
        self._notes: dict[tuple[Spec, str], float] = {}
        self._history, self._one_step, self._hold = history, one_step, hold
        self._bar = progress(range(limit), limit, label, show=bool(label))

    @cached_property
    def held_out(self) -> HeldOut:
        """The folds, which are cut when the first candidate needs them."""
        longest = max(map(len, self.data.segments))
        # Without controls, the record holds as many separate runs as there are tests.
        reach = max(longest // (4 if self.data.controls else 2 * N_TESTS), N_TESTS)
        reach = 1 if self._one_step else min(reach, LONGEST_RUN)
        return HeldOut(self.data, self._history, reach, self._hold)

    def note(self, spec: Spec, test: str, error: float) -> None:
        """List a candidate that the family has judged by a `test` of its own."""
        self._notes[spec, test] = error
        next(self._bar, None)

    def error(self, spec: Spec) -> float:
        """Return a spec's RMS error on the held rows, in standard deviations.

        It is infinite if the spec can't be fitted.
        """
        if spec not in self.trials:
            self.trials[spec] = Trial(np.inf, np.full(1 + N_TESTS, np.inf))
            # The plain forecasters don't count towards the limit.
            if self.held_out.folds and (
                spec.baseline or next(self._bar, None) is not None
            ):
                with suppress(ValueError):  # too few rows; LinAlgError is one too
                    self.trials[spec] = self._try(spec)
        return float(np.exp(self.trials[spec].log_errors[0]))

    def walk(
        self,
        specs: Iterable[Spec],
        patience: int = 2,
        cost: Callable[[Spec], float] | None = None,
    ) -> Spec:
        """Try specs until `patience` in a row fail to pay, and return their best.

        A family may put a `cost` of its own in place of the error.
        """
        cost = cost or self.error
        tried: list[Spec] = []
        failures = 0
        for spec in specs:
            least = min(map(cost, tried), default=np.inf)
            pays = cost(spec) < (1 - self.margin) * least
            failures = 0 if pays else failures + 1
            tried.append(spec)
            if failures == patience or self.error(spec) < 2 * EXACT:
                break
        return min(tried, key=cost)

    def try_baselines(self, spec: Spec, windows: Sequence[int] | None = None) -> None:
        """Try the plain forecasters, as variants of a `spec` that has no "auto" left.

        `windows` are those that they may have, if the user has given one.
        """
        if self.data.n_channels > FEW_CHANNELS:
            return
        longest = max(max(map(len, self.data.segments)) // 2, 1)
        period = find_period(self.data, np.arange(2, min(longest, LONGEST_RUN) + 1))
        proposals = {
            "mean": [1],
            "persistence": [1],
            "drift": [
                q
                for q in ((2 * period, 3 * period) if period else (3, 7))
                if q <= longest
            ],
            "season": [period, longest // period * period] if period else [],
        }
        plain = spec._replace(alpha=0.0, feedthrough=False)
        # Controls whose effect shows rule out the forecasters that ignore them.
        for kind, own in () if self._responds else proposals.items():
            for n_delays in windows or own:
                self.error(plain._replace(baseline=kind, n_delays=n_delays))

        most = self.data.n_rows // (4 * self.data.n_channels)
        own = sorted({1, *(q for q in (*_RIDGE_WINDOWS, period + 1) if q <= most)})
        best = spec._replace(baseline="ridge", alpha=_RIDGE_PENALTIES[2])
        if spec.feedthrough == "auto":
            probe = best._replace(n_delays=(windows or own)[len(windows or own) // 2])
            pair = [probe._replace(feedthrough=each) for each in (True, False)]
            is_direct = self.beats(pair[0], pair[1], sure=True)
            best = best._replace(feedthrough=is_direct)
            del self.trials[pair[is_direct]]
        # A dead time or a season shows only once the window spans it, so all are tried.
        best = min((best._replace(n_delays=q) for q in windows or own), key=self.error)
        best = min((best._replace(alpha=a) for a in _RIDGE_PENALTIES), key=self.error)
        for q in windows or own:
            if best.n_delays <= 2 * q <= 4 * best.n_delays:
                self.error(best._replace(n_delays=q))

    def best(self, among: Iterable[Spec] | None = None) -> Spec:
        """Return the smallest spec that no other beats by more than chance."""
        specs = list(self.trials if among is None else among)
        leader = min(specs, key=self.error)
        tied = [spec for spec in specs if not self.beats(leader, spec)]
        return min(tied, key=lambda spec: (self.trials[spec].size, self.error(spec)))

    def beats(self, one: Spec, other: Spec, *, sure: bool = False) -> bool:
        """Tell whether `one` has the lower error, by more than chance.

        The standard error of the gain comes from a jackknife over the tests. It takes
        two to be `sure`. Otherwise half of one is enough, since a model that is too
        small is biased. But the shorter the record, the more it takes to beat a
        forecaster without coefficients.
        """
        if not np.isfinite(self.error(one) + self.error(other)):
            return self.error(one) < self.error(other)
        gains = self.trials[other].log_errors - self.trials[one].log_errors
        scatter = np.sqrt((N_TESTS - 1) * np.var(gains[1:]))
        if sure:
            return bool(gains[0] > 2 * scatter + self.margin)
        needed = 0.5
        if not self.trials[other].size:
            needed = max(np.sqrt(2 * SHORT / self.data.n_rows), needed)
        # A gain that rests on one test is real all the same if that has many rows.
        scatter = min(scatter, 2 / np.sqrt(self.held_out.n_held))
        return bool(gains[0] > needed * scatter + self.margin / 4)

    def table(self, chosen: Spec, names: Sequence[str]) -> dict[str, Any]:
        """End the search, and return ``selection_`` with the parameters `names`."""
        list(self._bar)  # fills the bar
        rows = self._notes | {(s, "forecast"): self.error(s) for s in self.trials}
        specs = [spec for spec, _ in rows]
        params = [{name: getattr(spec, name) for name in names} for spec in specs]
        columns = {
            "params": params,
            **{f"param_{name}": [each[name] for each in params] for name in names},
            "baseline": [spec.baseline or "" for spec in specs],
            "test": [test for _, test in rows],
            "error": list(rows.values()),
            "chosen": np.arange(len(specs)) == [*specs, chosen].index(chosen),
        }
        return {name: np.array(values) for name, values in columns.items()}

    # Many a candidate overflows on its way to being rejected.
    @np.errstate(all="ignore")
    def _try(self, spec: Spec) -> Trial:
        fit = baseline_of if spec.baseline else self._fit
        systems = [fit(fold.fitted, spec) for fold in self.held_out.folds]
        log_errors = self.held_out.log_errors(systems)
        n_regressors = spec.n_delays * self.data.n_channels + (spec.feedthrough is True)
        n_coefficients = n_regressors * len(self.data.states)
        size = (
            n_coefficients * (spec.baseline == "ridge")
            if spec.baseline
            else self._size(systems[-1])
        )
        if self._floor:
            errors = np.exp(log_errors) * (log_errors[:3].max() > np.log(2 * EXACT))
            log_errors = np.log(np.hypot(errors, self._floor))
        if self.held_out.is_seen:
            # Twice what the coefficients gain on their own rows by chance (Akaike).
            log_errors += 2 * size / len(self.data.states) / self.data.n_rows
        at_length = float(np.exp(log_errors[-1, 0]))
        return Trial(size, self.held_out.weights @ log_errors, at_length)


def baseline_of(data: FitData, spec: Any) -> ARX:
    """Return the `ARX` model of a spec that names a baseline."""
    return fit_baseline(
        data, spec.baseline, spec.n_delays, spec.alpha, spec.feedthrough
    )
