"""What a ``DelaySINDy`` refuses, and what it says when it can't be trusted."""

from typing import Any

import numpy as np

from .._core.params import Auto
from .._core.warn import warn
from .._numerics.arrays import FloatArray
from .._numerics.sindy.delay_map import DelayMap
from .._numerics.sindy.ladder import LONGEST_JUDGED, STRESS, run_lengths
from .._numerics.sindy.runs import DIVERGED, Runs, Segments, rms, spread_blocks
from .._numerics.sindy.terms import Terms
from ..exceptions import FitWarning, ForecastWarning
from .library import check_n_terms, n_given_monomials, n_monomials

# Enough to tell the share of the variance that a run explains to a few percent.
_CHECKED_ROWS = 2**13
# A plant's model that explains less of its free run is not one to rely on.
_LEAST_EXPLAINED = 0.5
# An equilibrium that moves less than this a row, in standard deviations, is at rest.
_STILL = 1e-3


def check_size(
    n_delays: int,
    degree: int | Auto | None,
    library: Any,
    states: list[int],
    controls: list[int],
) -> None:
    """Refuse a library that is too large, without building it."""
    n_variables = n_delays * (len(states) + len(controls)) + len(controls)
    if degree is None:
        n_terms = n_given_monomials(library, n_variables)
    else:
        least = 1 if isinstance(degree, str) else degree
        n_terms = n_monomials(n_variables, least, interactions=True)
    check_n_terms(n_terms, n_variables, len(states))


def check_fit(terms: Terms, coef: FloatArray, segments: Segments) -> None:
    """Warn of a map that its own record doesn't confirm."""
    window = terms.window
    rows = spread_blocks(segments.rows(window.n_delays), _CHECKED_ROWS)
    length = run_lengths(terms, min(segments.age.max(), LONGEST_JUDGED))[-1]
    step, run = (
        Runs.of(segments.values, rows, window.n_delays, n).errors(terms, coef)[1]
        for n in (1, length)
    )
    spread = segments.values[rows][:, window.states].std(axis=0)
    errors = rms(run if window.controls else step)
    explained = 1 - (errors[spread > 0] / spread[spread > 0]) ** 2
    share = explained.max(initial=0)
    n_terms = np.count_nonzero(coef, axis=1).max()
    # Twice what as many terms would explain of white noise, and at least 1%.
    chance = max(2 * n_terms / len(rows), 0.01)
    if n_terms >= len(rows):
        message = (
            f"X has {len(rows)} complete window(s) for {n_terms} terms, so it can't "
            "determine them. Lower n_delays or degree, or record more."
        )
    elif np.abs(run).max() >= DIVERGED:
        message = (
            f"The model diverges within {length} rows on the record that it was fitted "
            "to, so only short forecasts hold. Try a lower degree, or a higher "
            "threshold."
        )
    elif not window.controls and share <= min(chance, _LEAST_EXPLAINED):
        message = (
            "There are no dynamics to find: X looks like a constant or white noise, "
            "and the model predicts little more than its mean."
        )
    elif window.controls and share < _LEAST_EXPLAINED:
        message = (
            f"The free run explains only {share:.0%} of the variance of the record "
            "that it was fitted to. An input may be missing from controls, or the "
            "plant may be chaotic. Otherwise, try more delays or another library."
        )
    else:
        return
    warn(message, FitWarning)


def check_equilibrium(drift: float) -> None:
    """Warn of a linearisation about a point that is not at rest."""
    if drift > _STILL:
        warn(
            "The model has no equilibrium near its record. The modes are those about a "
            f"point that moves by {drift:.2g} standard deviations a row.",
            FitWarning,
        )


def check_history(n_rows: int, n_delays: int) -> None:
    """Warn of a forecast whose history a gap has cut to less than a window."""
    if n_rows < n_delays:
        warn(
            f"The forecast starts from the {n_rows} row(s) after the last gap, and the "
            f"rest of its {n_delays} delays are estimated. Pass an X that ends with a "
            "whole window, or see return_std for what that costs.",
            ForecastWarning,
        )


def check_run(fitted: DelayMap, states: FloatArray, controls: FloatArray) -> None:
    """Warn of a run that diverges, or whose saturating controls are far too large."""
    window = fitted.terms.window
    for control in fitted.held.tolist():
        low, high = fitted.limits[:, control]
        values = controls[:, window.controls.index(control)]
        farthest = values[np.argmax(np.abs(values - (low + high) / 2))]
        if abs(2 * farthest - low - high) > STRESS * (high - low):
            warn(
                f"The control in column {control} reaches {farthest:.3g}, but was "
                f"fitted from {low:.3g} to {high:.3g}. It is taken to saturate at "
                "those limits; to be sure, fit on a record that covers it.",
                ForecastWarning,
            )
    low, high = fitted.limits[:, window.states]
    reach = 1e6 * np.where(high > low, high - low, np.abs(high) + 1)
    wild = ~((states >= low - reach) & (states <= high + reach)).all(axis=1)
    if wild.any():
        warn(
            f"The model diverges: by its row {np.argmax(wild)} the output is more than "
            "a million times the range of the fitted data. The equations hold only "
            "near that range: fit on a record that covers these states and controls, "
            "or lower the degree.",
            ForecastWarning,
        )
