"""Every choice of a HAVOK fit, checked, and the rows that it needs."""

from typing import Any, NamedTuple, get_args

import numpy as np

from .._core.params import (
    AUTO,
    check_flag,
    check_integer,
    check_number,
    check_option,
    check_rank,
    check_threshold,
    is_number,
    is_option,
    refuse,
)
from .._engine.condition import Condition
from .._input import require_length
from .._numerics.hankel.matrix import check_width
from .._numerics.hankel.products import window_span
from .._numerics.hankel.rank import MAX_RANK
from .._numerics.havok.decomposition import Decomposition, ScaledRecord
from .._numerics.havok.derivatives import REACH
from .._numerics.havok.order import Method
from .._numerics.havok.subspace import MAX_WIDTH
from .._numerics.system import FitData

_MAX_UPSAMPLE = 1000
_WITH_CONTROLS = "subspace", "predictor"


class HAVOKSpec(NamedTuple):
    """The parameters of a ``HAVOKModel`` that shape its system; arrays are tuples."""

    n_delays: Any
    rank: Any
    n_forcing: Any
    method: Any
    weights: Any
    repair: Any
    stable: Any
    threshold: Any
    feedthrough: Any
    baseline: Any
    alpha: float
    tolerance: float
    lag: int
    derivative: Any
    upsample: int
    center: bool
    structured: bool
    regressor: Any
    closure: Any

    @property
    def least_rank(self) -> int:
        """The fewest coordinates that these parameters can come to."""
        if isinstance(self.rank, int):
            return self.rank
        return 1 + (self.n_forcing if isinstance(self.n_forcing, int) else 0)

    @property
    def is_arx(self) -> bool:
        """Whether the coordinates are the state of an ARX model."""
        return self.method == "predictor" or self.baseline not in (None, "auto", "mean")

    def settled(self, **values: Any) -> "HAVOKSpec":
        """Return the spec with `values` for those of its fields that are "auto"."""
        left = {k: v for k, v in values.items() if getattr(self, k) == "auto"}
        return self._replace(**left)

    def scaled(self, data: FitData) -> ScaledRecord:
        """Return the rows as the embedder takes them."""
        arx: Any = (self.baseline or "ridge", self.alpha) if self.is_arx else None
        options = self.stable, self.feedthrough, self.least_rank
        return ScaledRecord(data, self.center, self.weights, arx, *options)

    def embedded(self, data: FitData, n_delays: int | None = None) -> Decomposition:
        """Return the Hankel matrix of some rows, by default in the spec's window."""
        return self.scaled(data).embedded(n_delays or self.n_delays, self.lag)

    def needs(self, data: FitData, n_delays: int) -> tuple[int, int]:
        """Return the rows that one equation spans, and the fewest equations."""
        span = window_span(n_delays, self.lag) + REACH[self.derivative]
        if self.baseline not in (None, "auto"):
            return span, 2
        n_equations = self.least_rank + 1 + len(data.controls)
        if not data.controls or self.is_arx:
            return span, n_equations
        # A subspace fit regresses the rows of a future window on those of a past one.
        both = 2 * n_delays + 1
        return max(span, both), max(n_equations, both * data.n_channels + 1)

    def fits(self, data: FitData, n_delays: int, spare: float = 1.0) -> bool:
        """Tell whether the rows give `spare` times the equations of a window."""
        span, needed = self.needs(data, n_delays)
        return data.n_windows(span) >= spare * needed


def request_of(model: Any) -> HAVOKSpec:
    """Check the parameters of `model`, before any work is done."""
    for name in "closure", "regressor":
        given = getattr(model, name)
        is_regressor = hasattr(given, "fit") and hasattr(given, "predict")
        if given is not None and (not is_regressor or isinstance(given, type)):
            refuse(name, given, "a scikit-learn regressor", "None")
    threshold = check_threshold(model.threshold)
    if model.regressor is not None and np.any(threshold != 0):
        raise ValueError(
            f"threshold={model.threshold!r} belongs to the default regressor, and has "
            "no effect on another. Set that one's own parameters, and leave it at 0."
        )
    rank = check_rank(model.rank)
    n_forcing = check_integer("n_forcing", model.n_forcing, minimum=0, options=AUTO)
    if isinstance(rank, int) and rank > MAX_RANK:
        refuse("rank", rank, f"at most {MAX_RANK}")
    if isinstance(rank, int) and isinstance(n_forcing, int) and n_forcing >= rank:
        raise ValueError(
            f"n_forcing={n_forcing} leaves no state of rank={rank}: the rank "
            "counts the forcing coordinates too."
        )
    stable = model.stable
    if not (
        isinstance(stable, bool | np.bool_) or is_option(stable, ["auto", "shown"])
    ):
        refuse("stable", stable, "True", "False", "'auto'")
    weights = model.weights
    if not is_option(weights, ["auto", "noise", None]):
        if np.ndim(weights) != 1 or not all(is_number(w) and w >= 0 for w in weights):
            wanted = "a number of at least 0 for each state"
            refuse("weights", weights, wanted, "'noise'", "'auto'", "None")
        weights = tuple(map(float, weights))
    return HAVOKSpec(
        rank=rank,
        n_forcing=n_forcing,
        method=check_option("method", model.method, ["auto", *get_args(Method)]),
        weights=weights,
        repair=check_option("repair", model.repair, ["auto", "spikes", "all", None]),
        stable=stable if isinstance(stable, str) else bool(stable),
        threshold=tuple(threshold.tolist())
        if isinstance(threshold, np.ndarray)
        else threshold,
        tolerance=check_number("tolerance", model.tolerance, exclude_minimum=True),
        lag=check_integer("lag", model.lag),
        derivative=check_option("derivative", model.derivative, list(REACH)),
        upsample=check_integer("upsample", model.upsample, maximum=_MAX_UPSAMPLE),
        center=check_flag("center", model.center),
        structured=check_flag("structured", model.structured),
        regressor=model.regressor,
        closure=model.closure,
        **model._shared_request(),
    )


def check_room(request: HAVOKSpec, condition: Condition) -> int:
    """Refuse parameters that don't suit the record, and return the fewest delays."""
    data = (request.repair == "all" and condition.gapped) or condition.data
    rank, n_states = request.least_rank, len(data.states)
    if request.lag > 1 and (data.controls or request.is_arx):
        raise ValueError(
            f"lag={request.lag} would skip samples of the controls or of a baseline, "
            "which all count. Use lag=1, and decimate the record if it is too fine."
        )
    if request.method != "auto" and (request.method in _WITH_CONTROLS) != bool(
        data.controls
    ):
        raise ValueError(
            f"method={request.method!r} doesn't suit a record with "
            f"{len(data.controls)} control(s): only {_WITH_CONTROLS} take any."
        )
    if isinstance(request.weights, tuple) and len(request.weights) != n_states:
        refuse("weights", request.weights, f"one number for each of {n_states} states")
    fewest = -(-rank // n_states)
    n_delays = fewest if request.n_delays == "auto" else request.n_delays
    if n_delays < fewest:
        asked = f"rank={rank}" if rank == request.rank else f"n_forcing={rank - 1}"
        raise ValueError(
            f"{asked} needs more than the {n_delays * n_states} coordinate(s) of "
            f"n_delays={n_delays} × {n_states} feature(s). Lower it, or raise n_delays."
        )
    limit = MAX_WIDTH if data.controls or request.is_arx else None
    check_width(n_delays, data.n_channels, limit)
    if not request.fits(data, n_delays):
        span, n_windows = request.needs(data, n_delays)
        named = f"n_delays={request.n_delays!r}, rank={request.rank!r}"
        named += f", lag={request.lag}" * (request.lag > 1)
        require_length(condition.record, span + n_windows - 1, f"HAVOKModel({named})")
    return fewest
