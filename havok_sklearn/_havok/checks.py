"""What a HAVOK fit tells the user when its result can't be trusted."""

import numpy as np

from .._core.modes import modes_of_model
from .._core.warn import warn
from .._engine.condition import Condition, warn_of_spikes
from .._input import check_starts_after_impact
from .._numerics.arrays import ComplexArray
from .._numerics.havok.closed import EXPLAINED, lost_poles
from .._numerics.havok.runs import Run
from .._numerics.statespace import BLOWS_UP, square_part
from ..exceptions import FitWarning
from .proposals import Choice
from .spec import HAVOKSpec
from .steps import Steps

ABOVE_SIGNAL = "is above the signal's own rank"
# Section 4.2.1 of Geier, Stender and Hoffmann (2023).
_DERIVATIVE_LIMIT = 0.01
# Resonances matter if they hold this share of the oscillation. Each is lightly damped,
# and its peak is far above the noise. Unlike a season or a tone, it has decayed and
# been renewed many times, in a record long enough for a modal analysis.
_STRONG = 0.3
_LIGHT = 0.1
_PROMINENT = 5
_MANY_DECAYS = 10
_MANY_CYCLES = 40


def check_fit(
    request: HAVOKSpec,
    spec: HAVOKSpec,
    condition: Condition,
    steps: Steps,
    choice: Choice | None,
) -> None:
    """Warn of all that the record of a finished fit fails to support."""
    dt = condition.data.dt
    is_searched = request.rank == "auto"
    # A rank that comes with its method is as well considered as a search's.
    is_considered = is_searched or request.method != "auto" or spec.baseline
    # Controls that aren't identified may hide the dynamics, and have their own warning.
    is_hidden = condition.controls and condition.control_test.determined.any()
    if not (is_considered if steps.rank else is_hidden):
        _check_order(steps, request.rank)
    _check_derivative(steps.derivative_error, spec.upsample)
    if spec.repair or (is_searched and request.repair):
        warn_of_spikes(condition.spikes, left_out=bool(spec.repair))
    if is_searched and choice and choice.run and steps.rank:
        _check_run(choice.run, steps, dt, is_given=request.n_delays != "auto")
    if condition.controls:
        if is_searched and choice and steps.rank:
            _check_free_run(choice, steps, condition)
    elif steps.n_signal:
        check_starts_after_impact(condition.record)
        if spec.method != "autoregression":
            if steps.n_signal >= steps.n_states and steps.dynamics.discrete is not None:
                _warn_of_discrete(steps.dynamics.eigenvalues, dt)
        elif is_searched:
            _check_resonances(steps, dt)


def _check_run(run: Run, steps: Steps, dt: float, *, is_given: bool) -> None:
    """Warn of a mode that the free run misses, or a window that `is_given` loses."""
    if run.misses_start:
        warn(
            "The model misses the first rows of X by more than any others: they hold a "
            "mode that dies within a few rows, or the end of an impact. Use "
            "identify_modes to look for that mode, or cut those rows off.",
            FitWarning,
        )
    if is_given and not steps.n_forcing:
        lost = lost_poles(run.poles, steps.matrix, steps.rank)
        if len(lost):
            warn(
                f"n_delays={steps.system.n_delays} misses or misplaces a mode at "
                f"{np.abs(lost[0].imag) / (2 * np.pi * dt):.4g} Hz, which "
                f"n_delays='auto' finds in X with a window of {run.n_delays}. "
                "Use 'auto', which also bridges short gaps.",
                FitWarning,
            )


def _check_free_run(choice: Choice, steps: Steps, condition: Condition) -> None:
    """Warn if the model fails to follow the record from its controls."""
    rise = steps.dynamics.eigenvalues.real.max(initial=0)
    if rise * steps.matrix.hankel.counts.max() > BLOWS_UP:
        warn(
            f"The model grows at {rise / condition.data.dt:.3g} / s, far faster than X "
            "does. That is right for an unstable plant under feedback, but long runs "
            "diverge. If the plant is stable, set stable=True.",
            FitWarning,
        )
    elif choice.missed > EXPLAINED:
        warn(
            "No linear model explains X from its controls: the best misses it by "
            f"{np.sqrt(choice.missed):.0%} in a free run (RMS, noise aside). For a "
            "hammer test or many light modes, use "
            "identify_modes with controls; for a nonlinear plant, NonlinearHAVOK or "
            "DelaySINDy. Or an input is missing from controls.",
            FitWarning,
        )
    elif condition.has_gaps and choice.is_cramped:
        warn(
            f"The gaps of X allow no window beyond n_delays={steps.system.n_delays}, "
            "where the error of the free run still fell steeply, so slow modes may be "
            "wrong. Interpolate short gaps, or use identify_modes with controls.",
            FitWarning,
        )


def _check_resonances(steps: Steps, dt: float) -> None:
    """Warn if a randomly driven record rings, and is no pure autoregression."""
    hankel, coordinates = steps.matrix.hankel, steps.coordinates
    square = square_part(steps.dynamics.step)
    C = coordinates.output[:, 1:]
    modes = modes_of_model(square, C, np.eye(len(square)), dt=1.0)
    power = modes.amplitude**2 * np.sum(np.abs(modes.shape) ** 2, axis=1) / 2
    innovation = np.sum(C**2) - np.sum((C @ square) ** 2)
    decay = -modes.eigenvalue.real
    rings = (
        (modes.damping_ratio < _LIGHT)
        & (power > _PROMINENT * decay * innovation)
        & (decay * hankel.n_rows > _MANY_DECAYS)
        & (modes.frequency * hankel.n_rows > _MANY_CYCLES)
    )
    # A drift can hide a resonance in the signal, and noise can in its slope.
    sizes = power, power * modes.frequency**2
    is_pure = len(square) <= 3 * rings.sum()
    if not is_pure and any(size[rings].sum() > _STRONG * size.sum() for size in sizes):
        frequency = modes.frequency[np.argmax(power * rings)] / dt
        warn(
            f"X rings at {frequency:.4g} Hz under a random, unmeasured force. The "
            "model forecasts it, but its eigenvalues_ are not modes: they split, and "
            "their damping is off. identify_modes finds the modes of ambient "
            "vibration.",
            FitWarning,
        )


def _check_order(steps: Steps, rank: object) -> None:
    """Warn of a record without signal, and of a rank that reaches into its noise."""
    if not steps.n_signal:
        outcome = (
            f"The modes of rank={rank!r} describe noise."
            if steps.rank
            else "The model has no states, and predicts the mean."
        )
        warn(
            f"There are no dynamics to find: with n_delays={steps.system.n_delays}, "
            f"X looks like a constant or white noise. {outcome}",
            FitWarning,
        )
    elif steps.asked - steps.n_forcing > steps.n_signal:
        named = f"rank={rank!r}" + f" ({steps.asked})" * (rank != steps.asked)
        outcome = (
            f"The others are rounding error, so rank_ is {steps.rank}."
            if steps.rank < steps.asked
            else "The other modes describe noise, and are kept from growing."
        )
        warn(
            f"{named} {ABOVE_SIGNAL}: with n_delays={steps.system.n_delays}, only "
            f"{steps.n_signal} coordinate(s) stand out from the noise. {outcome} Lower "
            "the rank, or lengthen the window.",
            FitWarning,
        )


def _check_derivative(error: float, upsample: int) -> None:
    """Warn if central differences don't integrate back to the coordinates."""
    if error > _DERIVATIVE_LIMIT:
        warn(
            f"The derivatives are inaccurate: integrated again, they miss the "
            f"coordinates by {error:.1%} (nMAE), above {_DERIVATIVE_LIMIT:.0%}. The "
            "record is sampled too coarsely for central differences, so frequencies "
            f"come out low. Use derivative='auto', or upsample={10 * upsample}.",
            FitWarning,
        )


def _warn_of_discrete(values: ComplexArray, dt: float) -> None:
    """Warn of eigenvalues that no real continuous-time matrix can have."""
    cause = (
        f"a mode at the Nyquist frequency, {0.5 / dt:g} Hz"
        if ((np.abs(values.imag) == np.pi) & (values.real > -0.1)).any()
        else "a part that dies within a sample or two, such as a spike"
    )
    warn(
        f"The record has {cause}. eigenvalues_, forecasts and exports hold it, but A_ "
        "and B_ can't. Sample faster, or filter it out.",
        FitWarning,
    )
