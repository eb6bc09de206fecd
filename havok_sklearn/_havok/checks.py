"""What a HAVOK fit or forecast tells the user when its result can't be trusted."""

import numpy as np

from .._core.warn import warn
from .._input import check_starts_after_impact
from .._numerics.arrays import FloatArray
from .._numerics.havok.decomposition import Coordinates
from .._numerics.havok.dynamics import Dynamics, Regression
from .._numerics.havok.order import Order
from ..exceptions import FitWarning, ForecastWarning
from .setup import Settings, Workspace

# Section 4.2.1 of Geier, Stender and Hoffmann (2023).
_DERIVATIVE_LIMIT = 0.01


def check_fit(
    work: Workspace,
    settings: Settings,
    order: Order,
    coordinates: Coordinates,
    regression: Regression,
    dynamics: Dynamics,
) -> None:
    """Warn of all that the record of a finished fit fails to support."""
    _check_order(order, settings.rank, coordinates.differences.hankel.n_delays)
    _check_derivative(regression.derivative_error, settings.scheme.upsample)
    if work.controls:
        _check_excitation(coordinates.excited)
    elif order.n_signal:
        check_starts_after_impact(work.record)
        if order.n_signal >= order.n_states:
            _check_continuous(dynamics, work.record.dt or 1.0)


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
