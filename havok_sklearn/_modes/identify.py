"""Modal analysis of a record: which kind of test it is, and what it supports."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, TypeVar, get_args

import numpy as np
from sklearn.base import clone

from .._core.modes import Excitation, Modes, check_band, modes_of_motion
from .._core.params import (
    AUTO,
    check_dt,
    check_integer,
    check_n_modes,
    check_option,
    refuse,
)
from .._core.progress import progress
from .._core.warn import held_warnings, release, warn
from .._havok import HAVOKModel
from .._input import Record, check_plausible, read_record, require_length, split_columns
from .._numerics.arrays import ComplexArray, FloatArray
from .._numerics.linalg import one_blas_thread
from .._numerics.modal.analysis import MISFIT, Group, analyse
from .._numerics.modal.estimates import guess, overtone_share
from .._numerics.modal.excitation import is_stationary, is_tonal
from .._numerics.modal.noise import structured_power
from .._numerics.modal.pooling import Pooled, match, pool
from .._numerics.modal.stretches import (
    MIN_ROWS,
    Band,
    Stretch,
    after_pulse,
    ring_downs,
    whole_periods,
)
from ..exceptions import FitWarning
from .ambient import ambient_modes, driven_modes
from .prepare import Prepared, prepare
from .report import forced_modes, free_modes

_STRONG_OVERTONES = 3e-4  # share of the fundamental's energy: 2% of its amplitude
_MANY_CHANNELS = 50  # the ambient analysis costs their cube
_MANY_HITS = 8  # the ambient analysis itself turns down twice as many
_SHORT = 10_000  # values, which a search for a ring-down gets through in a moment

_Found = TypeVar("_Found", Modes, Modes | None)


def identify_modes(
    X: Any,
    *,
    dt: float | None = None,
    n_modes: int | Literal["auto"] = "auto",
    model: HAVOKModel | None = None,
    controls: int | str | Sequence[int] | Sequence[str] | None = None,
    band: tuple[float, float] | None = None,
    excitation: Excitation | Literal["auto"] = "auto",
    verbose: bool = False,
) -> Modes:
    """Find the frequencies, damping ratios and shapes in a vibration record.

    It takes raw ring-downs, hammer and shaker tests, and ambient records. Ring-downs
    and measured forces are fitted by least squares, with every pole that stands out
    from the noise. Offsets and plain decays are fitted but not reported. A steady tone
    in a ring-down, such as that of a harmonic force, appears as a mode without damping.
    Ambient records go through stochastic subspace identification.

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
        The eigenvalues of a fitted clone are tried first. The search needs none.
    controls : int, str or a list of them, default=None
        The columns of X that are measured forces, by position or name.
    band : (float, float), default=None
        The lowest and highest frequency in Hz at which modes are sought. What lies
        outside biases nothing.
    excitation : {"auto", "free", "measured", "ambient"}, default="auto"
        "free" is a ring-down, with or without rows before the hit. "measured" needs
        `controls`. "ambient" is a random force that wasn't measured. "auto" takes
        "measured" with `controls`, and "ambient" for a motion that keeps being driven
        at random.
    verbose : bool, default=False
        Whether to draw a progress bar on stderr.

    Returns
    -------
    Modes
        One entry for each oscillating mode, by rising frequency.

    Warns
    -----
    InputWarning
        If a channel is clipped or dies, or the record is padded.
    FitWarning
        If there are no dynamics to find; if damped sinusoids don't describe a
        ring-down, or the forces don't explain the response; or if the record supports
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
    wanted = 0 if n_modes == "auto" else n_modes
    record = read_record(X, dt=_given_dt(dt, model))
    states, forces = split_columns(controls, record.n_channels, record.layout["labels"])
    _check_excitation(excitation, forces)
    band = check_band(band, record.dt or 1.0)
    check_plausible(record)
    needed = max(MIN_ROWS, 5 * wanted + 2) * (1 + 2 * len(forces))
    require_length(record, needed, f"identify_modes with n_modes={n_modes!r}")
    check_n_modes(n_modes)

    data = prepare(record, states, forces)
    ambient = partial(_ambient, record, data, n_modes, band, verbose)
    if excitation == "ambient":
        return ambient(ambient_modes)
    motions = _motions(data)
    undecided = excitation == "auto" and bool(motions) and not forces
    steady = undecided and is_stationary(max(motions, key=len).outputs)
    # A row of hits, each of which dies away, would pass for a random force.
    hammered = sum(bool(motion.lead) for motion in motions) >= _MANY_HITS and not steady
    with held_warnings() as held:
        driven = ambient(driven_modes) if undecided and not hammered else None
    if driven is not None:
        # A ring-down beside steady tones can look driven: try it, if that is quick.
        short = sum(each.outputs.size for each in motions) <= _SHORT
        if not short and (len(motions) > 1 or not is_tonal(motions[0].outputs)):
            return _released(driven, held)

    limits = None if band is None else tuple(2 * np.pi * data.dt * np.array(band))
    watch = partial(progress, total=len(motions), label="identify_modes", show=verbose)
    with one_blas_thread():
        groups = (
            analyse(motions, limits, _starting_poles(model, data), watch)
            if motions
            else []
        )
        explained, missed, drift = _shares(groups, data)
        if driven is not None and missed + drift > MISFIT / 5:
            return _released(driven, held)
        if steady and missed > MISFIT:
            with held_warnings() as held:
                found = ambient(ambient_modes)
            if np.isfinite(found.frequency_std).any():
                return _released(found, held)
        groups, modes = _vetted(
            groups, limits, missed + drift, wanted, forced=bool(forces)
        )
        modes.sort(key=lambda mode: abs(mode.pole))
        if forces:
            return forced_modes(groups, modes, data, explained)
        result = free_modes(groups, modes, data, explained)
    return replace(result, _several=record.several, _flat=record.layout["flat"])


def _given_dt(dt: float | None, model: HAVOKModel | None) -> float | None:
    """Check `model`, and return the sampling interval that it or `dt` gives."""
    dt = check_dt(dt)
    if model is None:
        return dt
    if not isinstance(model, HAVOKModel):
        refuse("model", model, "a HAVOKModel", "None")
    if np.size(model.controls) and model.controls is not None:
        raise ValueError(
            f"model has controls={model.controls!r}, but it only gives starting values "
            "for a free response. For a driven one, pass controls to identify_modes."
        )
    own = check_dt(model.dt)
    if dt and own and not np.isclose(dt / own, 1):
        raise ValueError(f"dt={dt:g} contradicts the model's dt={own:g}. Give one.")
    return dt or own


def _check_excitation(excitation: object, forces: list[int]) -> None:
    check_option("excitation", excitation, ("auto", *get_args(Excitation)))
    if excitation == "measured" and not forces:
        raise ValueError("excitation='measured' needs controls: the forces' columns.")
    if excitation in ("free", "ambient") and forces:
        raise ValueError(
            f"excitation={excitation!r} has no measured force, but controls were "
            "given. Drop those columns from X, or use excitation='measured'."
        )


def _ambient(
    record: Record,
    data: Prepared,
    n_modes: int | Literal["auto"],
    band: tuple[float, float] | None,
    verbose: bool,
    analysis: Callable[..., _Found],
) -> _Found:
    """Run an ambient analysis on the record without its faults."""
    rows = data.screened
    wide = len(data.channels) > _MANY_CHANNELS and data.left_out > 0
    if wide:  # a few directions hold all the motion
        basis = np.linalg.qr(data.to_units.T)[0]
        rows = [each @ basis for each in rows]
    screened = read_record(rows, dt=record.dt)
    modes = analysis(screened, n_modes=n_modes, band=band, verbose=verbose)
    if modes is None:
        return modes
    if wide:
        motion = modes.amplitude[:, None] * modes.shape @ basis.T
        whole = modes_of_motion(
            modes.eigenvalue, motion, dt=data.dt, channels=[], excitation="ambient"
        )
        modes = replace(modes, amplitude=whole.amplitude, shape=whole.shape)
    return replace(modes, channels=data.channels)


def _released(modes: Modes, held: list[Warning]) -> Modes:
    """Return a result that was only tried at first, and give its warnings."""
    release(held)
    return modes


def _motions(data: Prepared) -> list[Stretch]:
    """Return each hit's ring-down, or the forced stretches as they are."""
    if not data.controls:
        return [part for stretch in data.stretches for part in ring_downs(stretch)]
    pulses = [pulse for stretch in data.stretches if (pulse := after_pulse(stretch))]
    if len(pulses) == len(data.stretches):
        return pulses
    return [whole_periods(stretch) for stretch in data.stretches]


def _starting_poles(model: HAVOKModel | None, data: Prepared) -> ComplexArray:
    """Return the eigenvalues of `model`, if there is one, in radians per sample."""
    if model is None:
        return np.empty(0, dtype=np.complex128)
    starter = clone(model).set_params(dt=data.dt)
    # Its warnings speak of the starting values, which the search doesn't trust anyway.
    with held_warnings(), np.errstate(all="ignore"):
        starter.fit([stretch.outputs for stretch in data.stretches])
    poles = starter.eigenvalues_ * data.dt
    return poles[(poles.imag >= 0) & (poles.imag <= np.pi) & (abs(poles.real) < 5)]


def _shares(groups: Sequence[Group], data: Prepared) -> tuple[float, float, float]:
    """Return the variance's shares: explained, missed above noise, and drifting."""
    if not groups:
        return 0.0, 0.0, 0.0
    to_units = data.to_units / abs(data.to_units).max()
    values, vectors = np.linalg.eigh(to_units @ to_units.T)
    weights: FloatArray = vectors * np.sqrt(np.maximum(values, 0))
    total = left = missed = drift = 0.0
    for group in groups:
        fit = group.fit
        residual = np.vstack(fit.residuals) @ weights
        outputs = np.vstack([each.outputs for each in fit.spectra]) @ weights
        total += float(np.sum(abs(outputs) ** 2))
        left += float(np.sum(abs(residual if len(fit.poles) else outputs) ** 2))
        missed += len(residual) * structured_power(residual).sum() * fit.noise.coloured
        drift += sum(
            e.unsteady * float(np.sum(abs(e.motion @ weights) ** 2)) / 2
            for e in group.estimates
        )
    if not total:
        return 0.0, 0.0, 0.0
    explained = max(1 - (left + drift) / total, 0) * (1 - data.left_out)
    return explained, min(missed / total, 1), drift / total


def _vetted(
    groups: list[Group], band: Band | None, missed: float, wanted: int, *, forced: bool
) -> tuple[list[Group], list[Pooled]]:
    """Choose the modes to report, and warn where the record falls short."""
    low, high = band or (0, np.inf)
    found = map(pool, match([group.estimates for group in groups]))
    modes = [mode for mode in found if low <= abs(mode.pole) <= high]
    if not groups:
        warn("X is constant: there are no dynamics to find.", FitWarning)
        return groups, []
    if not any(
        len(g.fit.poles) or g.fit.noise.coloured or band or forced for g in groups
    ):
        warn("X looks like white noise: there are no dynamics to find.", FitWarning)
        return groups, []

    poles = np.array([mode.pole for mode in modes])
    energies = np.array([np.sum(abs(mode.motion) ** 2) for mode in modes])
    symptom = None
    if missed > MISFIT and not forced:
        symptom = f"{missed:.0%} of its variance is neither theirs nor white noise"
    elif overtone_share(poles, energies) > _STRONG_OVERTONES:
        symptom = "its strongest tone has a series of overtones"
    if symptom:
        outcome = "standard errors are NaN" if modes or wanted else "result is empty"
        warn(
            f"Damped sinusoids don't describe X: {symptom}. A strong nonlinearity does "
            f"that, or a force that acts during the record. The {outcome}. Use a free "
            "decay at small amplitude, pass the force in controls, or for a long "
            "record under a random force try excitation='ambient'.",
            FitWarning,
        )
        modes = [mode._replace(radius_std=np.nan, angle_std=np.nan) for mode in modes]
    elif missed > 0.5:
        warn(
            f"The controls don't explain X: {missed:.0%} of its variance is neither "
            "their response nor white noise. Is a force missing from controls?",
            FitWarning,
        )
    elif len(modes) < wanted:
        warn(
            f"n_modes={wanted}, but X supports only {len(modes)}. Any further "
            "modes are fitted to the noise, and their standard errors are NaN.",
            FitWarning,
        )
    elif not modes:
        warn("No oscillation stands out from the noise and trends of X.", FitWarning)
    if len(modes) < wanted:
        fit, guesses = guess(groups[0].fit, wanted - len(modes))
        groups = [replace(groups[0], fit=fit), *groups[1:]]
        modes += [pool({0: each}) for each in guesses if low <= abs(each.pole) <= high]
    return groups, modes[: wanted or None]
