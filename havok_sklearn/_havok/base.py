"""The parameters that ``HAVOKModel`` and ``HAVOKModelCV`` have in common."""

from typing import Any, Literal

from .._core.params import Auto, Rank, Threshold
from .._engine.searched import SharedParameters
from .._numerics.baselines import Baseline
from .._numerics.havok.order import Method
from .._regressor import DEFAULT_TOLERANCE


class HAVOKBase(SharedParameters):
    """Holds the parameters that ``HAVOKModel`` describes."""

    def __init__(
        self,
        n_delays: int | Auto = "auto",
        rank: Rank = "auto",
        *,
        threshold: Threshold = 0.0,
        tolerance: float = DEFAULT_TOLERANCE,
        n_forcing: int | Auto = "auto",
        lag: int = 1,
        dt: float | None = None,
        derivative: Literal["auto", "central"] = "auto",
        upsample: int = 1,
        center: bool = True,
        structured: bool = False,
        controls: Any = None,
        closure: Any = None,
        horizon: int = 1,
        stable: bool | Literal["auto", "shown"] = "auto",
        regressor: Any = None,
        feedthrough: bool | Auto = "auto",
        method: Method | Auto = "auto",
        weights: Any = "auto",
        repair: Literal["auto", "spikes", "all"] | None = "auto",
        baseline: Baseline | Auto | None = "auto",
        alpha: float = 0.0,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            n_delays=n_delays,
            controls=controls,
            horizon=horizon,
            dt=dt,
            feedthrough=feedthrough,
            baseline=baseline,
            alpha=alpha,
            verbose=verbose,
        )
        self.rank = rank
        self.threshold = threshold
        self.tolerance = tolerance
        self.n_forcing = n_forcing
        self.lag = lag
        self.derivative = derivative
        self.upsample = upsample
        self.center = center
        self.structured = structured
        self.closure = closure
        self.stable = stable
        self.regressor = regressor
        self.method = method
        self.weights = weights
        self.repair = repair
