"""The fit of a model with an "auto": condition the record, search, and fit the spec."""

import copy
from abc import abstractmethod
from typing import Any, ClassVar, Self, get_args

from sklearn.utils import Tags

from .._core.params import (
    AUTO,
    check_dt,
    check_flag_or_auto,
    check_horizon,
    check_integer,
    check_number,
    check_option,
)
from .._core.stored import State
from .._core.warn import warn
from .._numerics.baselines import Baseline
from .._numerics.linalg import one_blas_thread
from .._numerics.system import FitData, System
from ..exceptions import FitWarning
from .bands import ErrorTable, Sample, calibrate
from .base import Estimator, all_or_nothing, check_channels
from .condition import Condition, unidentified_message
from .model import DynamicalModel
from .search import Search, baseline_of


class SharedParameters(Estimator):
    """The parameters that every searched model takes, and a search over one."""

    def __init__(
        self,
        *,
        n_delays: Any,
        controls: Any,
        horizon: int,
        dt: float | None,
        feedthrough: Any,
        baseline: Any,
        alpha: float,
        verbose: bool,
    ) -> None:
        self.n_delays = n_delays
        self.controls = controls
        self.horizon = horizon
        self.dt = dt
        self.feedthrough = feedthrough
        self.baseline = baseline
        self.alpha = alpha
        self.verbose = verbose


class SearchedModel(DynamicalModel, SharedParameters):
    """A dynamical model that is fitted in one go, from a spec.

    A spec is a NamedTuple of constructor arguments. A family names its class in
    `_Spec`, and writes the three abstract methods, and `_size` if it searches.
    """

    _Spec: ClassVar[Any]
    # The fields of the spec that may be "auto", and so make up `chosen_params_`.
    _CHOSEN: ClassVar[tuple[str, ...]]

    selection_: dict[str, Any]
    _spec: Any
    _sample: Sample | None = None
    _bands: ErrorTable | None = None

    @abstractmethod
    def _request(self) -> Any:
        """Check the parameters, and return them as a spec that may hold "auto"."""

    @abstractmethod
    def _choose(self, request: Any, condition: Condition) -> Any:
        """Return a spec without "auto", and set `selection_`. See `_search`."""

    @abstractmethod
    def _fit_system(self, data: FitData, spec: Any) -> System:
        """Return the system of some rows. This depends on nothing else."""

    @staticmethod
    def _size(system: Any) -> float:
        """Return how many coefficients a system has, as `_search` needs."""
        raise NotImplementedError

    def _fit_spec(self, spec: Any, condition: Condition) -> FitData:
        """Set `_system` and the family's attributes, and return the rows it used."""
        self._system = self._refit(condition.data)
        return condition.data

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # y is read off a forecast, and a table of independent rows has none.
        tags.regressor_tags.poor_score = True
        return tags

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Make the automatic choices, and fit the model to the complete windows of X.

        Parameters
        ----------
        X : array-like of shape (n_samples,) or (n_samples, n_channels), or list
            One recording, or a list of them. A row with NaN is a gap.
        y : array-like of shape (n_samples,) or (n_samples, n_targets), optional
            What `predict` is to estimate: the states `horizon` rows later, in any
            units or in part. The dynamics come from X alone.

        Returns
        -------
        self
            The fitted model.
        """
        request = self._request()
        with one_blas_thread():
            return self._fit_conditioned(request, self._condition(X, y))

    def _condition(self, X: Any, y: Any, *, find_boundaries: bool = True) -> Condition:
        return Condition(
            X,
            y,
            controls=self.controls,
            dt=check_dt(self.dt),
            horizon=check_horizon(self.horizon),
            find_boundaries=find_boundaries,
        )

    def _shared_request(self) -> dict[str, Any]:
        """Return the checked fields that every spec has."""
        check_integer("verbose", int(self.verbose), minimum=0)
        n_delays = check_integer("n_delays", self.n_delays, options=AUTO)
        kinds = ("auto", None, *get_args(Baseline))
        baseline = check_option("baseline", self.baseline, kinds)
        if baseline not in ("auto", None) and n_delays == "auto":
            raise ValueError(f"baseline={baseline!r} needs a number for n_delays.")
        return {
            "n_delays": n_delays,
            "baseline": baseline,
            "alpha": check_number("alpha", self.alpha),
            "feedthrough": check_flag_or_auto("feedthrough", self.feedthrough),
        }

    def _search(self, data: FitData, condition: Condition, **options: Any) -> Search:
        """Return a search of this family's specs; `options` go to `Search`.

        Among them may be a `fit` that is cheaper than `_fit_system`.
        """
        label = type(self).__name__ if self.verbose else ""
        return Search(
            data,
            options.pop("fit", self._fit_system),
            self._size,
            one_step=condition.feedback,
            responds=bool(
                condition.controls and condition.control_test.identified.any()
            ),
            label=label,
            **options,
        )

    def _fit_conditioned(self, request: Any, condition: Condition) -> Self:
        record = condition.record
        check_channels(self, record, reset=True)
        self.dt_, self._timed = condition.data.dt, record.dt is not None
        self._states, self._inputs = condition.states, condition.controls
        self._horizon, self._layout = condition.horizon, record.layout
        self._target = None if condition.target is None else condition.target.layout
        self.boundaries_ = condition.boundaries

        # A controller answers within its row, and would pass for a direct term.
        if request.feedthrough == "auto" and (not self._inputs or condition.feedback):
            request = request._replace(feedthrough=False)
        self._spec = self._choose(request, condition)
        data = self._fit_spec(self._spec, condition)
        self.chosen_params_ = {name: getattr(self._spec, name) for name in self._CHOSEN}
        self._readout = condition.readout
        self._tail = record.tail[-self._system.span :].copy()
        self._limits = data.limits
        if condition.is_fold:
            return self
        if self._inputs:
            self._check_controls(condition, request.feedthrough is True)

        rows, targets = data.segments, None
        if condition.target is not None:
            y = condition.target.stacked()
            rows, targets = record.segments, [y[span] for span in record.spans]
        self._bands = None
        self._sample = Sample(
            rows,
            self._states,
            self._inputs,
            self.dt_,
            targets=targets,
            readout=self._readout,
            span=self._system.span,
            horizon=self._horizon,
        ).newest()
        return self

    def _check_controls(self, condition: Condition, feedthrough: bool) -> None:
        test = condition.control_test
        test = test._replace(determined=test.determined & (not feedthrough))
        self.controls_identified_ = test.identified
        if not test.identified.all():
            warn(unidentified_message(test, self._names(self._inputs)), FitWarning)

    def _refit(self, data: FitData) -> System:
        """Return the chosen spec's system for some rows, as the bands' twins need."""
        fit = baseline_of if self._spec.baseline else self._fit_system
        return fit(data, self._spec)

    @property
    def _has_costly_twins(self) -> bool:
        """Whether a pickle should rather hold rows than wait for their errors."""
        return False

    def _errors(self) -> ErrorTable | None:
        sample = self._sample
        if sample is not None:
            self._bands = calibrate(sample, self._system, self._refit)
            self._sample = None
        return self._bands

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # By default a copy goes through the stored state, which measures the errors.
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__dict__.update(copy.deepcopy(self.__dict__, memo))
        return twin

    def _stored_state(self) -> State:
        if "_spec" not in vars(self):
            return super()._stored_state()
        if not self._has_costly_twins:
            self._errors()
        sample = self._sample and vars(self._sample)
        return super()._stored_state() | {
            "_spec": self._spec._asdict(),
            "_sample": sample,
        }

    def _restore(self, state: State) -> None:
        super()._restore(state)
        if "_spec" in state:
            self._spec = self._Spec(**state["_spec"])
        if state.get("_sample"):
            added = {"dt": self.dt_, "readout": self._readout}
            self._sample = Sample(**added | state["_sample"])
