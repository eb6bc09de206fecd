"""The rows of a least-squares fit's table, and whether they explain the record."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from .._core.modes import Modes, take_modes
from .._core.warn import warn
from .._numerics.arrays import ComplexArray, FloatArray
from .._numerics.modal.analysis import Group
from .._numerics.modal.estimates import Estimate, guess, overtone_share, with_overtones
from .._numerics.modal.noise import structured_power
from .._numerics.modal.pooling import gather, pool
from .._numerics.modal.search import MAX_POLES
from .._numerics.modal.shares import MISFIT
from .._numerics.modal.stretches import Band
from ..exceptions import FitWarning
from .prepare import Units

_STRONG_OVERTONES = 3e-4  # share of the fundamental's energy: 2% of its amplitude

# Names the estimates of some groups, given the share of the variance that they explain.
Report = Callable[[Sequence[Group], Sequence[Estimate], float], Modes]


def vetted_table(
    groups: list[Group],
    units: Units,
    band: Band | None,
    wanted: int,
    report: Report,
    *,
    forced: bool = False,
) -> Modes:
    """Choose the rows, warn where they fall short, and `report` them.

    `wanted` is the number of rows, or 0 for all.
    """
    if not any(
        len(g.fit.poles) or g.fit.noise.coloured or band or forced for g in groups
    ):
        what = "looks like white noise" if groups else "is constant"
        warn(f"X {what}: there are no dynamics to find.", FitWarning)
        return report(groups, [], 0.0)

    low, high = band or (0, np.inf)
    found = with_overtones(list(map(pool, gather([each.estimates for each in groups]))))
    modes = [mode for mode in found if low <= abs(mode.pole) <= high]
    lowest = min((each.pole.imag for each in found), default=0.0)
    total, left, unfitted, merged = np.sum(
        [_energies(each, units.weights, lowest / 2) for each in groups], axis=0
    )
    missed = min((unfitted + merged) / total, 1)
    if any(len(each.fit.poles) >= MAX_POLES for each in groups):
        warn(
            f"X has more peaks than the {MAX_POLES} poles that are fitted at once. The "
            f"table has the strongest, and leaves {missed:.1%} of the variance besides "
            "white noise. Pass a band for weaker ones.",
            FitWarning,
        )
    misfit = (merged / total if forced else missed) > MISFIT
    if forced and unfitted > total / 4:
        warn(
            f"The controls don't explain X: {missed:.0%} of its variance is neither "
            "their response nor white noise. Is a force missing from controls?",
            FitWarning,
        )
    elif misfit or overtone_share(modes) > _STRONG_OVERTONES:
        symptom = (
            f"{missed:.0%} of its variance is neither theirs nor white noise"
            if misfit
            else "its strongest tone has a series of overtones"
        )
        warn(
            f"Damped sinusoids don't describe X: {symptom}. A strong nonlinearity does "
            "that, or uneven sampling, or a force that acts during the record. Any "
            "standard errors are NaN. Use a free decay at small amplitude or a "
            "narrower band, pass the force in controls, or for a long record under a "
            "random force try excitation='ambient'.",
            FitWarning,
        )
        modes = [replace(each, radius_std=np.nan, angle_std=np.nan) for each in modes]
    elif len(modes) < wanted:
        warn(
            f"n_modes={wanted}, but X supports only {len(modes)}. Any further "
            "modes are fitted to the noise, and their standard errors are NaN.",
            FitWarning,
        )
    elif not modes:
        warn("No oscillation stands out from the noise and trends of X.", FitWarning)
    if len(modes) < wanted:
        table, guesses = guess(groups[0].table, wanted - len(modes))
        groups = [groups[0]._replace(table=table), *groups[1:]]
        modes += [each for each in guesses if low <= abs(each.pole) <= high]

    order = np.argsort([abs(each.pole) for each in modes], kind="stable")
    kept = order < (wanted or len(modes))
    left += sum(np.sum(abs(modes[k].motion @ units.weights) ** 2) for k in order[~kept])
    explained = max(1 - left / total, 0) * (1 - units.left_out)
    whole = report(groups, [modes[k] for k in order], explained)
    return take_modes(whole, kept, background=True)


def _energies(group: Group, weights: FloatArray, baseline: float) -> FloatArray:
    """Return four sums of squares, of channels that are multiplied by `weights`.

    They are that of the record, what the table leaves of it, what the fit of all poles
    leaves above white noise, and what is lost by merging those poles. The third leaves
    out the wander below the frequency `baseline`.
    """

    def energy(parts: Sequence[ComplexArray]) -> float:
        return 2 * float(np.sum(abs(np.vstack(parts) @ weights) ** 2))

    fit = group.fit
    total = energy([each.outputs for each in fit.spectra]) + 1e-300
    left = energy(group.table.residuals) if len(fit.poles) else total
    above = np.concatenate([each.omega > baseline for each in fit.spectra])
    residual = np.vstack(fit.residuals)[above] @ weights
    unfitted = 2 * len(residual) * structured_power(residual).sum() * fit.noise.coloured
    merged = max(energy(group.table.residuals) - energy(fit.residuals), 0)
    return np.array([total, left, unfitted, merged])
