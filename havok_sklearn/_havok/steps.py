"""The six steps of HAVOK, from some rows and a spec to a system."""

from typing import Any

import numpy as np

from .._embedder import HankelEmbedder
from .._numerics.arrays import FloatArray
from .._numerics.havok.delay_model import DelayModel
from .._numerics.havok.derivatives import MIDPOINT, START, Equations
from .._numerics.havok.dynamics import Dynamics
from .._numerics.havok.order import order_of
from .._numerics.sparse import Compressed
from .._numerics.system import FitData
from .._projector import SVDProjector
from .._regressor import SparseLinearRegressor
from .regressors import as_function, fit_closure, fit_linear
from .spec import HAVOKSpec


class Steps:
    """The steps, fitted to a spec without "auto", and the `system` that they make.

    `asked` is the rank before any cut. `replay` is as for `Compressed`.
    """

    def __init__(self, data: FitData, spec: HAVOKSpec, *, replay: bool = False) -> None:
        # 1. The data.
        if not spec.fits(data, spec.n_delays):
            raise ValueError(f"X has too few rows for n_delays={spec.n_delays}.")
        record = spec.scaled(data)

        # 2. The Hankel matrix, which is never formed.
        self.embedder = HankelEmbedder(spec.n_delays, lag=spec.lag).fit(record)
        self.matrix = matrix = self.embedder._operator(record)

        # 3. Its SVD, cut to the rank. Only a forcing term may be rounding error.
        full = spec.n_delays * len(data.states)
        self.asked = {None: spec.rank, "mean": 0}.get(spec.baseline, full)
        self.n_signal, n_alive, _ = order_of(matrix, self.asked)
        most = min(self.asked, matrix.leading(self.asked).size)
        self.rank = min(n_alive + spec.n_forcing, most) if n_alive else 0
        self.n_forcing = min(spec.n_forcing, max(self.rank - 1, 0))
        self.n_states = self.rank - self.n_forcing
        self.projector = SVDProjector(self.rank, center=matrix.hankel.center).fit(
            matrix
        )
        self.coordinates = self.projector._coordinates(matrix)
        differences = self.coordinates.differences

        # 4. The derivatives of the coordinates.
        equations = self._differentiate(spec)

        # 5. Their sparse regression on the coordinates.
        rate = self._regress(equations, spec, data.dt, replay)

        # 6. The state-space model.
        self.dynamics = Dynamics(
            rate, equations, differences, self.n_states, self.n_signal, spec.stable
        )
        self.closure: tuple[Any, FloatArray] = None, np.zeros(0)
        if spec.closure is not None and self.rank:
            self.closure = fit_closure(
                spec.closure, differences.pairs(self.rank), self.dynamics.step
            )
        self.system = DelayModel(
            n_delays=spec.n_delays,
            lag=spec.lag,
            states=data.states,
            controls=data.controls,
            encoder=self.coordinates.encoder,
            step=self.dynamics.step,
            driven=self.dynamics.driven,
            output=self.coordinates.output,
            closure=as_function(*self.closure),
            **self.embedder._warm_up,
        )

    def _differentiate(self, spec: HAVOKSpec) -> Equations:
        """Return the regression for the derivatives, and keep their error."""
        differences = self.coordinates.differences
        self.derivative_error = 0.0
        if spec.derivative == "central":
            equations, errors = differences.central(self.rank, spec.upsample)
            self.derivative_error = float(
                errors[: min(self.n_states, self.n_signal)].max(initial=0)
            )
        elif self.coordinates.step is not None:
            equations = differences.of_model(self.coordinates.step)
        else:
            closed = bool(spec.baseline) or spec.method not in (
                "havok",
                "autoregression",
            )
            place = MIDPOINT if closed or self.n_forcing else START
            equations = differences.logarithmic(self.rank, place, closed=closed)
        return equations.structured() if spec.structured else equations

    def _regress(
        self, equations: Equations, spec: HAVOKSpec, dt: float, replay: bool
    ) -> FloatArray:
        """Fit the regressor in seconds, and return its rate in samples."""
        if spec.regressor is not None and self.rank:
            rows, slopes = map(np.vstack, zip(*equations.rows(), strict=True))
            self.regressor, coef = fit_linear(spec.regressor, rows, slopes / dt)
            return coef * dt
        threshold = spec.threshold
        if isinstance(threshold, tuple) and len(threshold) == self.asked:
            threshold = threshold[: self.rank]
        problem = Compressed(
            equations.root,
            equations.rate / dt,
            ((left, right / dt, None) for left, right in equations.rows()),
            replay=replay,
        )
        self.regressor = SparseLinearRegressor(
            threshold, fit_intercept=False, tolerance=spec.tolerance
        ).fit(problem, None)
        return (
            self.regressor.coef_ * dt
            if self.regressor.threshold_.any()
            else equations.rate
        )
