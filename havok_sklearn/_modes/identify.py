"""Modal analysis of a free response."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
from sklearn.base import clone

from .._core.modes import Modes, modes_of_motion
from .._core.params import AUTO, check_dt, check_integer, refuse
from .._core.warn import warn
from .._havok import HAVOKModel
from .._input import Record, check_plausible, read_record, require_length
from .._numerics.arrays import ComplexArray, FloatArray
from .._numerics.modal.estimates import (
    Estimate,
    estimate,
    guess,
    overtone_share,
    without_drift,
)
from .._numerics.modal.noise import Noise, predictable_variance
from .._numerics.modal.search import MISFIT, search
from .._numerics.modal.varpro import Fit, Piece
from ..exceptions import FitWarning, HavokWarning

_MIN_ROWS = 8
_STRONG_OVERTONES = 3e-4  # share of the fundamental's energy: 2% of its amplitude


def identify_modes(
    X: Any,
    *,
    dt: float | None = None,
    n_modes: int | Literal["auto"] = "auto",
    model: HAVOKModel | None = None,
) -> Modes:
    """Find the frequencies, damping ratios and shapes in a free response.

    HAVOK's eigenvalues are the starting values of a least-squares fit of damped
    sinusoids to the record itself. Modes that the record doesn't support are dropped,
    and missed ones are added. Offsets and plain decays are fitted but not reported. A
    steady tone, such as that of a harmonic force, appears as a mode without damping.

    Parameters
    ----------
    X : array-like of shape (n_samples,) or (n_samples, n_channels), or a list of them
        Rows are time, and a row with NaN is a gap. Several recordings share their
        modes, each with its own amplitudes and offsets.
    dt : float, default=None
        Seconds between rows. None takes it from `model`, else from a time or float
        index, else 1.
    n_modes : int or "auto", default="auto"
        "auto" reports every mode that stands out from the noise. A number reports
        that many, the strongest first in line.
    model : HAVOKModel, default=None
        A clone of it gives the starting values. None is ``HAVOKModel()``.

    Returns
    -------
    Modes
        One entry for each oscillating mode, by rising frequency.

    Warns
    -----
    FitWarning
        If there are no dynamics to find; if damped sinusoids don't describe the
        record, as under random excitation or a strong nonlinearity; or if it supports
        fewer than `n_modes`. Standard errors that it can't back are then NaN.

    Examples
    --------
    >>> from havok_sklearn import identify_modes
    >>> from havok_sklearn.datasets import make_two_mass_oscillator
    >>> chain = make_two_mass_oscillator(
    ...     1200, dt=0.05, damping_ratio=0.1, omega=1.35, noise=0.01, random_state=0
    ... )
    >>> modes = identify_modes(chain.data, dt=0.05)
    >>> modes.frequency.round(3)
    array([0.159, 0.215, 0.276])
    >>> modes.shape[0].real.round(1)
    array([1., 1.])
    """
    n_modes = check_integer("n_modes", n_modes, options=AUTO)
    record = read_record(X, dt=_given_dt(dt, model))
    check_plausible(record)
    wanted = 0 if n_modes == "auto" else n_modes
    needed = max(_MIN_ROWS, 5 * wanted + 2)
    require_length(record, needed, f"identify_modes with n_modes={n_modes!r}")

    pieces, scales = _standardise(record)
    if not scales.any():
        warn("X is constant: there are no dynamics to find.", FitWarning)
        return _report([], record, scales, explained=0.0)
    fit = search(pieces, partial(_starting_poles, model, record.dt or 1.0))
    if not fit.terms and not Noise(fit).coloured:
        warn("X looks like white noise: there are no dynamics to find.", FitWarning)
        return _report([], record, scales, explained=0.0)

    explained, missed = _shares(without_drift(fit), scales)
    estimates = _vetted(estimate(fit), missed, wanted)
    if wanted:
        estimates = estimates[:wanted] + guess(fit, wanted - len(estimates))
    return _report(estimates, record, scales, explained)


def _given_dt(dt: float | None, model: HAVOKModel | None) -> float | None:
    """Check `model`, and return the sampling interval that it or `dt` gives."""
    dt = check_dt(dt)
    if model is None:
        return dt
    if not isinstance(model, HAVOKModel):
        refuse("model", model, "a HAVOKModel", "None")
    if np.size(model.controls) and model.controls is not None:
        raise ValueError(
            f"model has controls={model.controls!r}, so X is a driven response, which "
            "is no sum of damped sinusoids. Fit the model itself and read its "
            "eigenvalues_, or pass a stretch of free response without the controls."
        )
    own = check_dt(model.dt)
    if dt and own and not np.isclose(dt / own, 1):
        raise ValueError(f"dt={dt:g} contradicts the model's dt={own:g}. Give one.")
    return dt or own


def _standardise(record: Record) -> tuple[list[Piece], FloatArray]:
    """Return each recording without its offsets, at unit variance, and the scales.

    Channels that only vary by rounding have the scale 0 and are left out.
    """
    kept = [
        (ticks[valid], values[valid])
        for ticks, values in zip(
            record.sample_numbers(), record.recordings, strict=True
        )
        if (valid := ~np.isnan(values).any(axis=1)).any()
    ]
    centred = [values - np.median(values, axis=0) for _, values in kept]
    peak = abs(np.vstack(centred)).max(axis=0)
    size = np.max([abs(values).max(axis=0) for _, values in kept], axis=0)
    moving = peak > 4 * np.finfo(float).eps * np.maximum(size, 10 * peak.max())
    centred = [values[:, moving] / peak[moving] for values in centred]
    spread = np.vstack(centred).std(axis=0)
    scales = np.zeros(record.n_channels)
    scales[moving] = peak[moving] * spread
    pairs = zip(kept, centred, strict=True)
    return [
        Piece(ticks - ticks[0], rows / spread) for (ticks, _), rows in pairs
    ], scales


def _starting_poles(
    model: HAVOKModel | None, dt: float, segments: list[FloatArray]
) -> ComplexArray:
    """Return HAVOK's eigenvalues in radians per sample."""
    starter = (HAVOKModel() if model is None else clone(model)).set_params(dt=dt)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        # They speak of the starting values, which the search doesn't trust anyway.
        warnings.simplefilter("ignore", HavokWarning)
        try:
            starter.fit(segments)
        except ValueError:
            if model is not None:
                raise
            return np.empty(0, dtype=np.complex128)  # the search can do without
    return starter.eigenvalues_[np.isfinite(starter.eigenvalues_)] * dt


def _shares(fit: Fit, scales: FloatArray) -> tuple[float, float]:
    """Return the share of variance explained, and that of the structure missed."""
    weights = (scales[scales > 0] / scales.max()) ** 2
    total = np.mean(Fit(fit.pieces, []).residual ** 2, axis=0) @ weights
    left = np.mean(fit.residual**2, axis=0) @ weights
    missed = predictable_variance(fit.residual) @ weights
    return float(1 - left / total), missed / total * Noise(fit).coloured


def _vetted(estimates: list[Estimate], missed: float, wanted: int) -> list[Estimate]:
    """Warn where the record falls short, and withdraw errors that it can't back."""
    symptom = None
    if missed > MISFIT:
        symptom = f"{missed:.0%} of its variance is neither theirs nor white noise"
    elif overtone_share(estimates) > _STRONG_OVERTONES:
        symptom = "its strongest tone has a series of overtones"
    if symptom:
        outcome = (
            "standard errors are NaN" if estimates or wanted else "result is empty"
        )
        warn(
            f"Damped sinusoids don't describe X: {symptom}. Random excitation, a "
            "strong nonlinearity or an impact after the first row does that. The "
            f"{outcome}. Use a stretch of free decay at small amplitude.",
            FitWarning,
        )
        return [replace(e, radius_std=np.nan, angle_std=np.nan) for e in estimates]
    if len(estimates) < wanted:
        warn(
            f"n_modes={wanted}, but X supports only {len(estimates)}. Any further "
            "modes are fitted to the noise, and their standard errors are NaN.",
            FitWarning,
        )
    elif not estimates:
        warn("No oscillation stands out from the noise and trends of X.", FitWarning)
    return estimates


def _report(
    estimates: list[Estimate], record: Record, scales: FloatArray, explained: float
) -> Modes:
    """Name the results, in seconds and in the units of the channels."""
    estimates = sorted(estimates, key=lambda each: abs(each.pole))
    dt = record.dt or 1.0
    eigenvalue = np.array([each.pole for each in estimates], dtype=np.complex128) / dt
    motion = np.zeros((len(estimates), len(scales)), dtype=np.complex128)
    for row, each in zip(motion, estimates, strict=True):
        row[scales > 0] = each.motion * scales[scales > 0]
    columns = list(range(record.n_channels))
    return modes_of_motion(
        eigenvalue,
        motion,
        dt=dt,
        excitation="free",
        frequency_std=np.array([e.radius_std for e in estimates]) / (2 * np.pi * dt),
        damping_ratio_std=np.array(
            [e.angle_std * np.sin(np.angle(e.pole)) for e in estimates]
        ),
        explained=explained,
        channels=record.labels(columns) or columns,
    )
