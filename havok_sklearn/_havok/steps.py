"""The six steps of HAVOK, from some rows and a spec to a system."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._embedder import HankelEmbedder
from .._numerics.arrays import FloatArray
from .._numerics.havok.decomposition import Coordinates, Decomposition
from .._numerics.havok.delay_model import DelayModel
from .._numerics.havok.derivatives import Equations
from .._numerics.havok.dynamics import Dynamics, assemble, set_up
from .._numerics.havok.order import Order, order_of
from .._numerics.sparse import Compressed
from .._numerics.system import FitData
from .._projector import SVDProjector
from .._regressor import SparseLinearRegressor
from .regressors import as_function, fit_closure, fit_linear
from .spec import HAVOKSpec


class Steps(NamedTuple):
    """The fitted steps, what passed between them, and the system that they make."""

    embedder: HankelEmbedder
    projector: SVDProjector
    regressor: Any
    matrix: Decomposition
    order: Order
    coordinates: Coordinates
    derivative_error: float
    dynamics: Dynamics
    closure: tuple[Any, FloatArray] | None
    system: DelayModel


def fit_steps(data: FitData, spec: HAVOKSpec, *, replay: bool = False) -> Steps:
    """Fit a spec without "auto". `replay` is as for `Compressed`."""
    # 1. The data.
    if not spec.fits(data, spec.n_delays):
        raise ValueError(f"X has too few rows for n_delays={spec.n_delays}.")
    record = spec.scaled(data)

    # 2. The Hankel matrix, which is never formed.
    embedder = HankelEmbedder(spec.n_delays, lag=spec.lag).fit(record)
    matrix = embedder._operator(record)

    # 3. Its SVD, cut to the rank.
    rank = {None: spec.rank, "mean": 0}.get(
        spec.baseline, spec.n_delays * len(data.states)
    )
    order = order_of(
        matrix, rank, spec.n_forcing, "dmd" if spec.baseline else spec.method
    )
    projector = SVDProjector(order.rank, center=matrix.hankel.center).fit(matrix)
    coordinates = projector._coordinates(matrix)

    # 4. The derivatives of the coordinates.
    problem = set_up(
        order, coordinates, spec.derivative, spec.upsample, spec.structured
    )

    # 5. Their sparse regression on the coordinates.
    regressor, rate = _regress(problem.equations, spec, order, data.dt, replay)

    # 6. The state-space model.
    differences = coordinates.differences
    dynamics = assemble(rate, problem, order, differences, spec.stable)
    system = DelayModel(
        n_delays=spec.n_delays,
        lag=spec.lag,
        states=data.states,
        controls=data.controls,
        encoder=coordinates.encoder,
        step=dynamics.step,
        driven=dynamics.driven,
        output=coordinates.output,
        **embedder._warm_up,
    )
    closure = None
    if spec.closure is not None and order.rank:
        closure = fit_closure(
            spec.closure, differences.pairs(order.rank), dynamics.step
        )
        system = replace(system, closure=as_function(*closure))
    error = problem.derivative_error
    return Steps(
        embedder,
        projector,
        regressor,
        matrix,
        order,
        coordinates,
        error,
        dynamics,
        closure,
        system,
    )


def _regress(
    equations: Equations, spec: HAVOKSpec, order: Order, dt: float, replay: bool
) -> tuple[Any, FloatArray]:
    """Fit the regressor in seconds, and return it with its rate in samples."""
    if spec.regressor is not None and order.rank:
        rows, slopes = map(np.vstack, zip(*equations.derivatives(), strict=True))
        regressor, coef = fit_linear(spec.regressor, rows, slopes / dt)
        return regressor, coef * dt
    threshold = spec.threshold
    if isinstance(threshold, tuple) and len(threshold) == order.asked:
        threshold = threshold[: order.rank]
    problem = Compressed(
        equations.root,
        equations.rate / dt,
        ((left, right / dt, None) for left, right in equations.derivatives()),
        replay=replay,
    )
    regressor = SparseLinearRegressor(
        threshold, fit_intercept=False, tolerance=spec.tolerance
    )
    is_sparse = regressor.fit(problem, None).threshold_.any()
    return regressor, regressor.coef_ * dt if is_sparse else equations.rate
