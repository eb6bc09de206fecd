"""What comes before a HAVOK fit: checked parameters, the record and its window."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from .._core.params import (
    check_dt,
    check_flag,
    check_horizon,
    check_integer,
    check_number,
    check_option,
    check_rank,
    check_threshold,
    refuse,
)
from .._core.readout import fit_readout
from .._input import (
    check_plausible,
    read_record,
    read_target,
    require_length,
    split_columns,
)
from .._numerics.arrays import FloatArray
from .._numerics.hankel.matrix import MAX_WIDTH, check_width
from .._numerics.hankel.products import window_span
from .._numerics.hankel.rank import MAX_RANK
from .._numerics.havok import subspace
from .._numerics.havok.decomposition import Decomposition
from .._numerics.havok.derivatives import REACH
from .._numerics.havok.dynamics import Scheme
from .._numerics.havok.window import choose_delays, choose_delays_with_controls

_MAX_UPSAMPLE = 1000


@dataclass(frozen=True)
class Settings:
    """The parameters of a ``HAVOKModel`` that may differ within one workspace."""

    n_delays: int | str
    rank: int | float | str
    n_forcing: int | str
    scheme: Scheme

    @classmethod
    def of(cls, model: Any) -> "Settings":
        """Check the parameters of `model`, before any work is done."""
        check_threshold(model.threshold)
        check_number("tolerance", model.tolerance, exclude_minimum=True)
        closure = model.closure
        is_regressor = hasattr(closure, "fit") and hasattr(closure, "predict")
        if closure is not None and (not is_regressor or isinstance(closure, type)):
            refuse("closure", closure, "a scikit-learn regressor", "None")
        scheme = Scheme(
            check_option("derivative", model.derivative, ["auto", "central"]),
            check_integer("upsample", model.upsample),
            check_flag("structured", model.structured),
        )
        if scheme.upsample > _MAX_UPSAMPLE:
            refuse("upsample", model.upsample, f"at most {_MAX_UPSAMPLE}")
        rank = check_rank(model.rank)
        n_forcing = check_integer(
            "n_forcing", model.n_forcing, minimum=0, options=["auto"]
        )
        if isinstance(rank, int) and rank > MAX_RANK:
            refuse("rank", rank, f"at most {MAX_RANK}")
        if isinstance(rank, int) and isinstance(n_forcing, int) and n_forcing >= rank:
            raise ValueError(
                f"n_forcing={n_forcing} leaves no state of rank={rank}: the rank "
                "counts the forcing coordinates too."
            )
        n_delays = check_integer("n_delays", model.n_delays, options=["auto"])
        return cls(n_delays, rank, n_forcing, scheme)

    @property
    def least_rank(self) -> int:
        """The fewest coordinates that these settings can come to."""
        if isinstance(self.rank, int):
            return self.rank
        return 1 + (self.n_forcing if isinstance(self.n_forcing, int) else 0)


class Workspace:
    """A record, read once, and what has been computed from it.

    Models may share one if they differ only in their `Settings`, thresholds or closure.
    """

    def __init__(self, model: Any, X: Any, y: Any, *, widest: int = 0) -> None:
        self.lag = check_integer("lag", model.lag)
        self.center = check_flag("center", model.center)
        self.horizon = check_horizon(model.horizon)
        self.record = record = read_record(X, dt=check_dt(model.dt))
        check_plausible(record)
        self.target = None if y is None else read_target(y, record)
        self.states, self.controls = split_columns(
            model.controls, record.n_channels, record.layout["labels"]
        )
        if self.controls and self.lag > 1:
            raise ValueError(
                f"lag={self.lag} would skip samples of the controls, which all move "
                "the system. Use lag=1, and decimate the record if it is too fine."
            )
        self._widest = widest
        self._decompositions: dict[int, Decomposition] = {}
        self._chosen: dict[int, int] = {}

    @cached_property
    def readout(self) -> dict[str, FloatArray] | None:
        """The affine map from the states to y, if there is a y."""
        if self.target is None:
            return None
        return fit_readout(
            self.record, self.target.stacked(), self.states, self.horizon
        )

    def decomposition(self, settings: Settings) -> Decomposition:
        """Return the decomposition with the window that `settings` ask for."""
        rank, n_states = settings.least_rank, len(self.states)
        fewest = -(-rank // n_states)
        n_delays = fewest if isinstance(settings.n_delays, str) else settings.n_delays
        if n_delays < fewest:
            asked = f"rank={rank}" if rank == settings.rank else f"n_forcing={rank - 1}"
            raise ValueError(
                f"{asked} needs more than the {n_delays * n_states} coordinate(s) of "
                f"n_delays={n_delays} × {n_states} feature(s). Lower it, or raise "
                "n_delays."
            )
        limit = subspace.MAX_WIDTH if self.controls else MAX_WIDTH
        check_width(n_delays, self.record.n_channels, limit)
        if not self._fits(settings, n_delays):
            span, n_windows = self._needs(settings, n_delays)
            named = f"n_delays={settings.n_delays!r}, rank={settings.rank!r}"
            named += f", lag={self.lag}" * (self.lag > 1)
            require_length(self.record, span + n_windows - 1, f"HAVOKModel({named})")
        if isinstance(settings.n_delays, str):
            n_delays = self._choose(settings, fewest)
        return self._decompose(n_delays)

    def most_coordinates(self, settings: Settings, decomposition: Decomposition) -> int:
        """Return the highest rank that leaves as many equations as unknowns."""
        counts = decomposition.hankel.counts - REACH[settings.scheme.derivative]
        return int(counts[counts > 0].sum()) - 1 - len(self.controls)

    def _needs(self, settings: Settings, n_delays: int) -> tuple[int, int]:
        """Return the rows that one equation spans, and the fewest equations."""
        span = window_span(n_delays, self.lag) + REACH[settings.scheme.derivative]
        n_equations = settings.least_rank + 1 + len(self.controls)
        if not self.controls:
            return span, n_equations
        both, n_windows = subspace.rows_needed(n_delays, self.record.n_channels)
        return max(span, both), max(n_equations, n_windows)

    def _fits(self, settings: Settings, n_delays: int) -> bool:
        """Tell whether the record gives enough equations with this window."""
        span, needed = self._needs(settings, n_delays)
        return sum(max(len(x) - span + 1, 0) for x in self.record.segments) >= needed

    def _choose(self, settings: Settings, fewest: int) -> int:
        segments = self.record.segments
        if fewest not in self._chosen:
            self._chosen[fewest] = (
                choose_delays_with_controls(segments, self.states, fewest)
                if self.controls
                else choose_delays(segments, self.lag, fewest)
            )
        for n_delays in range(self._chosen[fewest], fewest, -1):
            if self._fits(settings, n_delays):
                return n_delays
        return fewest

    def _decompose(self, n_delays: int) -> Decomposition:
        if n_delays not in self._decompositions:
            self._decompositions[n_delays] = Decomposition(
                self.record.segments,
                n_delays,
                self.lag,
                self.states,
                self.controls,
                center=self.center,
                widest=self._widest,
            )
        return self._decompositions[n_delays]
