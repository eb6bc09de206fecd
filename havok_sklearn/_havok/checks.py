"""What a HAVOK fit or forecast tells the user when its result can't be trusted."""

import numpy as np

from .._core.modes import modes_of_model
from .._core.warn import warn
from .._input import check_starts_after_impact
from .._numerics.arrays import FloatArray
from .._numerics.havok.candidates import Choice
from .._numerics.havok.closed import EXPLAINED, lost_poles
from .._numerics.havok.decomposition import Coordinates
from .._numerics.havok.delay_model import DelayModel
from .._numerics.havok.dynamics import Dynamics, Regression
from .._numerics.havok.order import Order
from .._numerics.havok.subspace import BLOWS_UP
from .._numerics.statespace import square_part
from ..exceptions import FitWarning, ForecastWarning
from .setup import Design, Settings, Workspace

# Section 4.2.1 of Geier, Stender and Hoffmann (2023).
_DERIVATIVE_LIMIT = 0.01
# The share of a forecast's variance that may be left open: 3% in RMS.
_DOUBT = 1e-3
# Resonances matter if they hold this share of the oscillation. Each is lightly damped,
# and its peak is far above the noise. Unlike a season or a tone, it has decayed and
# been renewed many times, in a record long enough for a modal analysis.
_STRONG = 0.3
_LIGHT = 0.1
_PROMINENT = 5
_MANY_DECAYS = 10
_MANY_CYCLES = 40


def check_fit(
    work: Workspace,
    settings: Settings,
    design: Design,
    coordinates: Coordinates,
    regression: Regression,
    dynamics: Dynamics,
) -> None:
    """Warn of all that the record of a finished fit fails to support."""
    order = design.order
    dt = work.record.dt or 1.0
    choice = design.choice if settings.rank == "auto" else None
    is_random = design.choice is not None and design.choice.kind == "random"
    n_delays = coordinates.differences.hankel.n_delays
    _check_order(order, settings.rank, n_delays)
    _check_derivative(regression.derivative_error, settings.scheme.upsample)
    if choice:
        _check_spikes(work.sound.spikes)
        _check_start(choice)
        if settings.n_delays != "auto" and order.n_signal and not order.n_forcing:
            _check_window(work.confirmed(settings), design, dt)
    if work.controls:
        _check_excitation(coordinates.excited)
        if choice:
            _check_free_run(
                choice, has_gaps=len(work.record.segments) > len(work.record.recordings)
            )
            _check_held_by_feedback(design, dynamics, dt)
    elif order.n_signal:
        check_starts_after_impact(work.record)
        if choice and is_random:
            _check_resonances(design, coordinates, dynamics, dt)
        elif order.n_signal >= order.n_states and not is_random:
            _check_continuous(dynamics, dt)


def _check_spikes(rows: list[int]) -> None:
    if rows:
        listed = ", ".join(map(str, rows[:5])) + ", ..." * (len(rows) > 5)
        warn(
            f"X has a fault such as a spike at row {listed}, which the fit has left "
            "out. Set such rows to NaN, so that no forecast starts from them either.",
            FitWarning,
        )


def _check_start(choice: Choice) -> None:
    if choice.misses_start:
        warn(
            "The model misses the first rows of X by more than any others: they hold a "
            "mode that dies within a few rows, or the end of an impact. Use "
            "identify_modes to look for that mode, or cut those rows off.",
            FitWarning,
        )


def _check_window(choice: Choice, design: Design, dt: float) -> None:
    """Warn if a given window loses a mode that a free run has confirmed."""
    lost = lost_poles(choice.poles, design.decomposition, design.order)
    if len(lost):
        warn(
            f"n_delays={design.decomposition.hankel.n_delays} misses or misplaces a "
            f"mode at {np.abs(lost[0].imag) / (2 * np.pi * dt):.4g} Hz, which "
            f"n_delays='auto' finds in X with a window of {choice.candidate.n_delays}. "
            "Use 'auto', which also bridges short gaps.",
            FitWarning,
        )


def _check_free_run(choice: Choice, *, has_gaps: bool) -> None:
    """Warn if the best candidate fails to follow the record from its controls."""
    if choice.missed > EXPLAINED:
        warn(
            "No linear model explains X from its controls: the best of "
            f"{len(choice.tried)} misses it by {np.sqrt(choice.missed):.0%} in a free "
            "run (RMS, noise aside). For a hammer test or many light modes, use "
            "identify_modes with controls; for a nonlinear plant, DelaySINDy. Or an "
            "input is missing from controls.",
            FitWarning,
        )
    elif choice.cramped and has_gaps:
        longest = max(each.n_delays for each in choice.tried)
        warn(
            f"The gaps of X allow no window beyond n_delays={longest}, "
            "where the error of the free run still fell steeply, so slow modes may be "
            "wrong. Interpolate short gaps, or use identify_modes with controls.",
            FitWarning,
        )


def _check_held_by_feedback(design: Design, dynamics: Dynamics, dt: float) -> None:
    """Warn of growth that the record itself can't have gone through."""
    rise = dynamics.eigenvalues.real.max(initial=0)
    if design.stable and rise * design.decomposition.hankel.counts.max() > BLOWS_UP:
        warn(
            f"The model grows at {rise / dt:.3g} / s, far faster than X does. That is "
            "right for an unstable plant under feedback, but long runs diverge. If the "
            "plant is stable, set stable=True.",
            FitWarning,
        )


def _check_resonances(
    design: Design, coordinates: Coordinates, dynamics: Dynamics, dt: float
) -> None:
    """Warn if a randomly driven record rings, and is no pure autoregression."""
    hankel = design.decomposition.hankel
    square = square_part(dynamics.step)
    assert design.choice
    longest = max(
        each.n_delays for each in design.choice.tried if each.test == "forecast"
    )
    if len(square) == hankel.width and hankel.n_delays < longest:
        return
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
    if any(size[rings].sum() > _STRONG * size.sum() for size in sizes):
        frequency = modes.frequency[np.argmax(power * rings)] / dt
        warn(
            f"X rings at {frequency:.4g} Hz under a random, unmeasured force. The "
            "model forecasts it, but its eigenvalues_ are not modes: they split, and "
            "their damping is off. identify_modes finds the modes of ambient "
            "vibration.",
            FitWarning,
        )


def check_unforced(n_forcing: int) -> None:
    """Warn that the eigenvalues of a forced model need not be modes."""
    if n_forcing:
        warn(
            f"The model has n_forcing_={n_forcing}, so its eigenvalues need not be "
            "modes, and their damping may mean nothing. Use identify_modes.",
            FitWarning,
        )


def check_linear(closure: object) -> None:
    """Warn that a linear form leaves the closure out."""
    if closure is not None:
        warn(
            "The linear model leaves out the closure, so it differs from forecast.",
            ForecastWarning,
        )


def check_history(model: DelayModel, n_rows: int, n_steps: int) -> None:
    """Warn if the `n_rows` since the last gap don't determine the forecast."""
    doubt = model.warm_up_doubt(n_rows, n_steps)
    if doubt > _DOUBT:
        warn(
            f"The history is short: a gap leaves {n_rows} row(s) of the {model.span} "
            f"in a window, so the forecast may be off by {np.sqrt(doubt):.0%} of the "
            "signal. Interpolate the gap, or forecast from the rows before it.",
            ForecastWarning,
        )


def _check_order(order: Order, rank: object, n_delays: int) -> None:
    """Warn of a record without signal, and of a rank that reaches into its noise."""
    if not order.n_signal:
        outcome = (
            f"The modes of rank={rank!r} describe noise."
            if order.rank
            else "The model has no states, and predicts the mean."
        )
        warn(
            f"There are no dynamics to find: with n_delays={n_delays}, X looks like a "
            f"constant or white noise. {outcome}",
            FitWarning,
        )
    elif order.asked - order.n_forcing > order.n_signal:
        named = f"rank={rank!r}" + f" ({order.asked})" * (rank != order.asked)
        outcome = (
            f"The others are rounding error, so rank_ is {order.rank}."
            if order.rank < order.asked
            else "The other modes describe noise, and are kept from growing."
        )
        warn(
            f"{named} is above the signal's own rank: with n_delays={n_delays}, only "
            f"{order.n_signal} coordinate(s) stand out from the noise. {outcome} Lower "
            "the rank, or lengthen the window.",
            FitWarning,
        )


def _check_excitation(excited: bool) -> None:
    """Warn of controls that can't determine their own gains."""
    if not excited:
        warn(
            "The controls are constant, copies of each other or hold too few "
            "frequencies to determine B_. eigenvalues_ and the response to inputs "
            "like these are unaffected; for any other input, record a broadband one.",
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


def _check_continuous(dynamics: Dynamics, dt: float) -> None:
    """Warn of a model that no real continuous-time matrix can hold."""
    if dynamics.discrete is None:
        return
    values = dynamics.eigenvalues
    if ((np.abs(values.imag) == np.pi) & (values.real > -0.1)).any():
        cause = f"a mode at the Nyquist frequency, {0.5 / dt:g} Hz"
    else:
        cause = "a part that dies within a sample or two, such as a spike"
    warn(
        f"The record has {cause}. eigenvalues_, forecasts and exports hold it, but A_ "
        "and B_ can't. Sample faster, or filter it out.",
        FitWarning,
    )


def check_bounded(
    rows: FloatArray, given: FloatArray, offset: FloatArray, scale: FloatArray
) -> None:
    """Warn if `rows` lie far outside both the `given` states and the fitted range."""
    farthest = np.maximum(given.max(axis=0) - offset, offset - given.min(axis=0)).max()
    limit = 1e6 * np.maximum(scale, farthest)
    wild = ~((rows <= offset + limit) & (rows >= offset - limit)).all(axis=1)
    if wild.any():
        warn(
            f"The model diverges: by its row {np.argmax(wild)} the output is more than "
            "a million times the range of the data. Check eigenvalues_ for growing "
            "modes, and try a lower rank or a shorter horizon.",
            ForecastWarning,
        )
