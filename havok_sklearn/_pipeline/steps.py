"""The model that a ForecastPipeline makes of its embedder and the steps after it."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from .._core.filters import kept_filters
from .._core.params import check_integer
from .._core.warn import warn
from .._engine.condition import Condition
from .._engine.linear import LinearDynamicalModel
from .._engine.searched import SearchedModel
from .._input import require_length
from .._numerics.arrays import FloatArray, limits_of
from .._numerics.companion import affine_system, state_after
from .._numerics.hankel.products import window_span
from .._numerics.system import AffineSystem, FitData
from ..exceptions import ForecastWarning
from .chain import ModelChain, RegressorChain


class StepSpec(NamedTuple):
    """The steps, and the rows of their window."""

    steps: list[Any]
    window: int
    feedthrough: bool = False


class StepModel(SearchedModel, LinearDynamicalModel):
    """An embedder, transformers and a last step, which are fitted in place."""

    _Spec, _CHOSEN = StepSpec, ()
    _system: Any

    def __init__(
        self,
        steps: Any = (),
        controls: Any = None,
        horizon: int = 1,
        dt: float | None = None,
    ) -> None:
        self.steps, self.controls, self.horizon, self.dt = steps, controls, horizon, dt

    @property
    def is_linear(self) -> bool:
        """Whether the steps amount to an ARX model."""
        return bool(getattr(self._system, "linear", None))

    def _affine_system(self, history: FloatArray | None = None) -> AffineSystem:
        return affine_system(self._system.arx)

    def _state_after(self, history: FloatArray) -> FloatArray:
        chain = self._system
        return state_after(chain.arx, chain.warm_up(history[-chain.span :])[-1])

    def _check_run(self, rows: FloatArray, given: FloatArray, plan: FloatArray) -> None:
        """Also warn of values beyond the fitted range, where the steps level off."""
        super()._check_run(rows, given, plan)
        if self.is_linear or not isinstance(self._system, RegressorChain):
            return
        reached = limits_of([given])
        reached[:, self._inputs] = limits_of([reached[:, self._inputs], plan])
        excess = (reached - self._limits) * [[-1], [1]]
        for side, j in np.argwhere(excess > np.ptp(self._limits, axis=0) / 4):
            far, limit = reached[side, j], self._limits[side, j]
            if self._system.ignores(j, (limit + far) / 2, far):
                warn(
                    f"{self._names([j])[0]!r} reaches {far:g}, but the steps level off "
                    f"beyond the fitted {limit:g}, as trees and clipping scalers do. "
                    "Use steps that extrapolate, or fit on a record of this range.",
                    ForecastWarning,
                )

    def _request(self) -> StepSpec:
        n_delays = check_integer("n_delays", self.steps[0].n_delays)
        lag = check_integer("lag", self.steps[0].lag)
        return StepSpec(self.steps, window_span(n_delays, lag))

    def _choose(self, request: StepSpec, condition: Condition) -> StepSpec:
        needed_by = f"learning from windows of {request.window} row(s)"
        require_length(condition.record, request.window + 1, needed_by)
        return request

    def _fit_spec(self, spec: StepSpec, condition: Condition) -> FitData:
        self._system = self._fit_system(condition.data, spec)
        return condition.data

    def _refit(self, data: FitData) -> Any:
        return self._fit_system(data, self._spec._replace(steps=clone(self.steps)))

    @staticmethod
    @kept_filters()
    def _fit_system(data: FitData, spec: StepSpec) -> Any:
        embedder, *transformers, last = spec.steps
        dynamical = hasattr(last, "forecast")
        chain = (ModelChain if dynamical else RegressorChain)(
            states=data.states,
            controls=data.controls,
            embedded=data.states if dynamical else list(range(data.n_channels)),
            embedder=embedder,
            transformers=transformers,
            last=last,
            window=spec.window,
        )
        chain.fit(data)
        return chain

    @property
    def _has_costly_twins(self) -> bool:
        return not self.is_linear
