"""What a ``DelaySINDy`` refuses, and what it says when it can't be trusted."""

import numpy as np

from .._core.warn import warn
from .._numerics.arrays import FloatArray
from .._numerics.selection import DIVERGED
from .._numerics.sindy.delay_map import DelayMap
from .._numerics.sindy.ladder import STRESS, run_lengths
from .._numerics.sindy.runs import SAMPLED_ROWS, Runs, Simulation, rms
from .._numerics.system import FitData
from ..exceptions import FitWarning, ForecastWarning

# A plant's model that explains less of its free run is not one to rely on.
_LEAST_EXPLAINED = 0.5


def check_fit(system: DelayMap, data: FitData, *, feedback: bool) -> None:
    """Warn of a map that its own record doesn't confirm.

    Under `feedback` only one step is judged, since the plant alone may be unstable.
    """
    terms, coef, record = system.terms, system.coef, system.scaled(data)
    rows = record.rows(system.span, SAMPLED_ROWS)
    length = 1 if feedback else run_lengths(terms, record, quick=True)[-1]
    step, run = (
        Simulation(terms, coef, Runs(record.values, rows, system.span, n)).errors
        for n in (1, length)
    )
    spread = record.values[rows][:, system.states].std(axis=0)
    share = np.max(1 - (rms(run if system.controls else step) / spread) ** 2, initial=0)
    n_terms = np.count_nonzero(coef, axis=1).max()
    # Twice what as many terms would explain of white noise, and at least 1%.
    chance = max(2 * n_terms / len(rows), 0.01)
    if n_terms >= len(rows):
        warn(
            f"X has {len(rows)} complete window(s) for {n_terms} terms, so it can't "
            "determine them. Lower n_delays or degree, or record more.",
            FitWarning,
        )
    elif np.abs(run).max() >= DIVERGED:
        warn(
            f"The model diverges within {length} rows on the record that it was fitted "
            "to, so only short forecasts hold. Try a lower degree, or a higher "
            "threshold.",
            FitWarning,
        )
    elif not system.controls and share <= min(chance, _LEAST_EXPLAINED):
        warn(
            "There are no dynamics to find: X looks like a constant or white noise, "
            "and the model predicts little more than its mean.",
            FitWarning,
        )
    elif system.controls and share < _LEAST_EXPLAINED:
        warn(
            f"The free run explains only {share:.0%} of the variance of the record "
            "that it was fitted to. An input may be missing from controls, or the "
            "plant may be chaotic. Otherwise, try more delays or another library.",
            FitWarning,
        )


def check_saturation(system: DelayMap, controls: FloatArray) -> None:
    """Warn of saturating controls that are far beyond their fitted range."""
    for control in system.held.tolist():
        low, high = system.limits[:, control]
        values = controls[:, system.controls.index(control)]
        farthest = values[np.argmax(np.abs(values - (low + high) / 2))]
        if abs(2 * farthest - low - high) > STRESS * (high - low):
            warn(
                f"The control in column {control} reaches {farthest:.3g}, but was "
                f"fitted from {low:.3g} to {high:.3g}. It is taken to saturate at "
                "those limits; to be sure, fit on a record that covers it.",
                ForecastWarning,
            )
