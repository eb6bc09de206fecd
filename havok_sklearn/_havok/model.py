"""HAVOK: a forced linear model of a time series, in delay coordinates."""

from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import expm
from sklearn.utils.validation import check_is_fitted

from .._core.linear import StateSpace
from .._core.modes import Modes
from .._core.params import check_flag, check_number, is_integer
from .._core.stored import State
from .._core.warn import warn
from .._engine.condition import Condition
from .._engine.linear import LinearDynamicalModel
from .._engine.searched import SearchedModel
from .._input import Record
from .._numerics import statespace
from .._numerics.arrays import FloatArray, runs_of
from .._numerics.havok import events
from .._numerics.havok.delay_model import DelayModel, compile_all
from .._numerics.system import AffineSystem, FitData, System
from .._projector import coordinate_names
from ..exceptions import FitWarning, ForecastWarning
from .base import HAVOKBase
from .checks import check_fit
from .choices import choose, rows_of
from .export import state_space
from .regressors import as_function
from .spec import HAVOKSpec, request_of
from .steps import Steps


class HAVOKModel(HAVOKBase, SearchedModel, LinearDynamicalModel):
    """Hankel alternative view of Koopman: ``dv/dt = A v + B [1, forcing, controls]``.

    The coordinates v are the leading singular vectors of the record's Hankel matrix,
    which is never formed. The last `n_forcing` of them are inputs that stand for all
    that a linear model can't explain (Brunton et al. 2017; Geier, Stender and Hoffmann
    2023). The papers' own method is ``center=False, derivative="central",
    n_forcing=1``.

    Parameters
    ----------
    n_delays : int or "auto", default="auto"
        Samples in a window, the newest included (q). "auto" tries several on the
        record, and keeps the one that does best over many steps; see `selection_`.
    rank : int, float or {"auto", "elbow", "gavish-donoho"}, default="auto"
        Coordinates kept, forcing included (r). "auto" is chosen with the window, and
        weights each channel by its noise. For the others, see :class:`SVDProjector`.
    threshold : float, array-like of shape (rank,) or "auto", default=0.0
        Coefficients smaller than this, in 1/s, are dropped (μ). "auto" tries 100
        values that span the sizes of the derivatives, and takes for each equation the
        largest whose nMAE stays below `tolerance`.
    tolerance : float, default=1e-4
        The nMAE of a derivative that ``threshold="auto"`` accepts.
    n_forcing : int or "auto", default="auto"
        Trailing coordinates that are inputs. "auto" is 1 where `method` is "havok",
        and else 0.
    lag : int, default=1
        Rows between two samples of a window.
    dt : float, optional
        Seconds between rows. By default the step of a time or float index, else 1.
    derivative : {"auto", "central"}, default="auto"
        "auto" takes the logarithm of a one-step map, and is right at any frequency
        below Nyquist. "central" takes fourth-order central differences, which need
        about ten samples a period.
    upsample : int, default=1
        The factor by which a spline refines the coordinates before central
        differences. `n_delays` still counts the rows of X; "auto" needs no upsampling.
    center : bool, default=True
        Whether to subtract the mean window before the SVD.
    structured : bool, default=False
        Whether to use sHAVOK (Hirsh et al. 2021), whose A is skew-symmetric even for a
        short record. It suits attractors, and can't show damping.
    controls : list of int or str, optional
        The columns of X that are measured inputs, held from one row to the next.
    closure : regressor, optional
        Learns what the linear one-step map leaves over, from the coordinates and
        controls. `predict`, `score`, `forecast` and `simulate` add it back.
    horizon : int, default=1
        Rows ahead that `predict` and `score` look.
    stable : bool or {"auto", "shown"}, default="auto"
        True mirrors every growing eigenvalue into a decaying one, and False leaves all
        as fitted. "shown" keeps growth only where the record shows it. "auto" is the
        same, unless a search can tell that the record grows or doesn't.
    regressor : linear regressor, optional
        Takes the place of :class:`SparseLinearRegressor` in the regression step, and
        of `threshold` and `tolerance`.
    feedthrough : bool or "auto", default="auto"
        Whether the controls act on the states of their own row. "auto" is True if the
        record shows that, and is not under feedback.
    method : {"auto", "havok", "dmd", "autoregression", "subspace", "predictor"}
        How the equations are estimated; by default, as the record calls for. "havok"
        suits a nonlinear record, "dmd" a sum of damped tones, and "autoregression" a
        randomly driven one. With controls, "subspace" is PO-MOESP, and "predictor" the
        predictor-based method that feedback doesn't bias.
    weights : array-like of shape (n_states,), {"auto", "noise"} or None, default="auto"
        A factor for each state in the SVD. "noise" is one over its noise. "auto" is
        "noise" with ``rank="auto"``, and else None, which weights no state.
    repair : {"auto", "spikes", "all"} or None, default="auto"
        "spikes" leaves faulty samples out, and "all" also fills gaps of up to 32 rows
        with the model's free run. "auto" repairs only with ``rank="auto"``.
    baseline : {"auto", "mean", "persistence", "drift", "season", "ridge"} or None
        A plain forecaster on `n_delays` rows, in place of the model. "auto", the
        default, has the search try them all, and None has it try none.
    alpha : float, default=0.0
        The penalty of the "ridge" baseline and of the "predictor" method, as a share
        of each regressor's sum of squares.
    verbose : bool, default=False
        Whether to draw the search's progress on stderr.

    Attributes
    ----------
    A_ : ndarray of shape (n_states, n_states)
        The state matrix, in 1/s; ``n_states = rank_ - n_forcing_``.
    B_ : ndarray of shape (n_states, 1 + n_forcing + n_controls)
        The input matrix: bias, forcing, controls.
    coef_ : ndarray of shape (rank, 1 + rank + n_controls)
        All equations (Ξᵀ), those of the forcing too: bias, coordinates, controls.
        See the notes on a forced model.
    eigenvalues_ : ndarray of shape (n_states,)
        The eigenvalues of `A_`, by rising frequency.
    singular_values_ : ndarray
        The leading singular values: `rank_` of them, and some more.
    n_delays_, rank_, n_forcing_ : int
        The values in use.
    chosen_params_ : dict
        What each "auto" came to. Given as parameters, they make the same model with
        no search.
    selection_ : dict of ndarray
        The candidates that an "auto" tried: "params", "param_n_delays", "param_rank",
        their "baseline", the "test" and its "error", and which was "chosen". It is
        empty of candidates where window and rank were given.
    boundaries_ : ndarray of int
        The rows at which X jumps as its own dynamics rule out, and was taken to start
        another recording. With `n_forcing` of 1 or more, none are looked for.
    controls_identified_ : ndarray of bool
        With controls, whether the record shows the effect of each.
    threshold_ : ndarray of shape (rank,)
        The threshold of each equation.
    threshold_path_ : dict of ndarray
        With ``threshold="auto"``, the path of the search, as in `regressor_`.
    derivative_error_ : float
        The largest nMAE between a state and the integral of its derivative. It is 0
        with ``derivative="auto"``, whose differences sum to the states exactly.
    dt_ : float
        Seconds between rows.
    embedder_, projector_, regressor_ : estimator
        The fitted steps. The regressor maps ``[1, v, normalised controls]`` to dv/dt.
    closure_ : regressor or None
        The fitted closure.
    n_features_in_ : int
        Channels seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, if X had any.

    Notes
    -----
    A forced model has two sets of equations. `coef_`, `A_`, `B_` and `eigenvalues_` say
    how the states move when the forcing is *given*, and are nearly undamped. `simulate`
    and `to_scipy` use them. A forecast has no forcing to go by, so it takes the
    least-squares step of all coordinates, which fades to the mean. `predict`,
    `forecast` and `linear_model` use that step.

    `to_scipy` and `to_control` give a continuous-time model with the inputs of `B_`.
    Only a model that has no such form, with a pure delay or a mode at the Nyquist
    frequency, is exported in discrete time.

    Examples
    --------
    >>> import numpy as np
    >>> from havok_sklearn import HAVOKModel
    >>> t = 0.01 * np.arange(1000)
    >>> x = np.exp(-0.1 * t) * np.cos(2 * t)
    >>> model = HAVOKModel(dt=0.01).fit(x)
    >>> model.eigenvalues_.round(6)
    array([-0.1+2.j, -0.1-2.j])
    >>> bool(np.isclose(model.forecast(1)[0], np.exp(-1) * np.cos(20)))
    True
    """

    _Spec = HAVOKSpec
    _CHOSEN = HAVOKSpec._fields[: HAVOKSpec._fields.index("tolerance")]

    _system: DelayModel

    def coordinates(self, X: Any) -> Any:
        """Return the coordinates v of each row, the forcing last.

        Parameters
        ----------
        X : array-like of shape (n_samples,) or (n_samples, n_channels), or list
            One recording, or a list of them.

        Returns
        -------
        array, frame or list, of shape (n_samples, rank)
            The coordinates, which have unit variance on the data of `fit`.
        """
        return self._as_coordinates(self._read(X), range(self.rank_))

    def forcing(self, X: Any) -> Any:
        """Return the forcing coordinates of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples,) or (n_samples, n_channels), or list
            One recording, or a list of them.

        Returns
        -------
        array, frame or list, of shape (n_samples, n_forcing)
            The last columns of `coordinates`.
        """
        return self._as_coordinates(self._read(X), range(len(self.A_), self.rank_))

    def events(self, X: Any, *, share: float = 0.08, intervals: bool = False) -> Any:
        """Tell when the forcing is active, from each row's past alone.

        A burst of forcing marks where the record leaves its linear model, such as just
        before the Lorenz system switches lobes.

        Parameters
        ----------
        X : array-like of shape (n_samples,) or (n_samples, n_channels), or list
            One recording, or a list of them.
        share : float, default=0.08
            Sets the level: the forcing was above it for this share of the fitted data.
        intervals : bool, default=False
            Whether to return the intervals in place of a mask.

        Returns
        -------
        array, series or list
            True at each active row. With `intervals`, an integer array of shape
            (n_events, 2): the first row of each event, and the row after its last.
        """
        record = self._read(X)
        share = check_number("share", share, exclude_minimum=True, maximum=1)
        if not self.n_forcing_:
            raise ValueError(
                "events needs a forced model, but n_forcing_ is 0. To watch for "
                "departures from a linear model, fit with n_forcing=1."
            )
        model, last = self._system, slice(len(self.A_) - 1, None)
        strength = record.map(
            lambda x: events.activity(model.coordinates(x, last), model.span)[:, None],
            1,
        )
        active = strength[:, 0] > events.level(self._activity, share)
        if not check_flag("intervals", intervals):
            return record.restore(active[:, np.newaxis], ["active"], flat=True)
        if not record.several:
            return runs_of(record.as_given(active))
        return [runs_of(part) for part in record.split(active)]

    def modes(self) -> Modes:
        """Return the oscillating `eigenvalues_` with their shapes and sizes.

        A mode's amplitude is that of a steady tone with its power in the fitted record.
        There are no standard errors: :func:`identify_modes` gives those.

        Returns
        -------
        Modes
            One entry for each pair of complex eigenvalues, by rising frequency.

        Warns
        -----
        FitWarning
            If the model is forced, so that its eigenvalues need not be modes.
        """
        check_is_fitted(self)
        if self.n_forcing_:
            warn(
                f"The model has n_forcing_={self.n_forcing_}, so its eigenvalues need "
                "not be modes, and their damping may mean nothing. Use identify_modes.",
                FitWarning,
            )
        model, n = self._system, len(self.A_)
        if self._discrete is None:
            square = expm(self.A_ * self.dt_)
        else:
            square = statespace.square_part(self._discrete)
        C = model.output_in_units()[:, 1 : 1 + n]
        if n and not model.controls:
            # A ring-down is still alive at the oldest sample of a long window.
            C = self.projector_._decoder[:n, : len(C)].T
        return self._modes(square, C, np.eye(n))

    def _request(self) -> HAVOKSpec:
        return request_of(self)

    def _condition(self, X: Any, y: Any, *, find_boundaries: bool = True) -> Condition:
        # A forcing term is there to explain what the dynamics rule out.
        is_forced = is_integer(self.n_forcing) and self.n_forcing != 0
        return super()._condition(X, y, find_boundaries=not is_forced)

    def _choose(self, request: HAVOKSpec, condition: Condition) -> HAVOKSpec:
        new_search = partial(self._search, condition=condition)
        spec, choice = choose(request, condition, new_search)
        # Kept only until the warnings, which depend on what was asked and tried.
        self._origin_of_spec = request, choice
        self.selection_ = choice.selection if choice else _no_selection()
        return spec

    @staticmethod
    def _fit_system(data: FitData, spec: HAVOKSpec) -> System:
        return Steps(data, spec, replay=True).system

    @staticmethod
    def _size(system: DelayModel) -> float:
        # Just below a ridge model of the same order, so that a tie goes to this one.
        return (len(system.step) - 0.5) * len(system.offset)

    @property
    def _has_costly_twins(self) -> bool:
        return self._spec.closure is not None or self._spec.regressor is not None

    def _fit_spec(self, spec: HAVOKSpec, condition: Condition) -> FitData:
        data = rows_of(spec, condition)
        steps = Steps(data, spec, replay=condition.is_fold)
        self._keep_steps(steps)
        has_direct_term = steps.system.output[:, 1 + self.rank_ :].any()
        self._spec = spec.settled(
            threshold=tuple(self.threshold_.tolist()), feedthrough=bool(has_direct_term)
        )
        request, choice = self.__dict__.pop("_origin_of_spec")
        if not condition.is_fold:
            check_fit(request, spec, condition, steps, choice)
            if self.n_forcing_:
                last = slice(len(self.A_) - 1, self.rank_)
                self._activity = events.distribution(
                    steps.coordinates.differences, last
                )
        compile_all()
        return data

    def _keep_steps(self, steps: Steps) -> None:
        """Name the results."""
        dynamics, n = steps.dynamics, steps.n_states
        self._system = system = steps.system
        self.n_delays_, self.rank_ = system.n_delays, steps.rank
        self.n_forcing_ = steps.n_forcing
        self.derivative_error_ = steps.derivative_error
        self.embedder_, self.projector_, self.regressor_ = (
            steps.embedder,
            steps.projector,
            steps.regressor,
        )
        if hasattr(self, "feature_names_in_"):
            self.embedder_.feature_names_in_ = self.feature_names_in_
        self.singular_values_ = self.projector_.singular_values_
        is_ours = self.regressor is None
        self.threshold_ = (
            self.regressor_.threshold_ if is_ours else np.zeros(steps.rank)
        )
        if self.threshold_.any():
            self.regressor_.coef_ = dynamics.rate / self.dt_
        if hasattr(self.regressor_, "threshold_path_"):
            self.threshold_path_ = self.regressor_.threshold_path_
        self.closure_, self._closure_sizes = steps.closure
        self.coef_ = system.for_measured_controls(dynamics.rate) / self.dt_
        self.A_, self.B_ = statespace.split(self.coef_[:n], n)
        self.eigenvalues_ = dynamics.eigenvalues / self.dt_
        self._discrete = dynamics.discrete
        # Only a search repairs a record unasked.
        self._rank_was_chosen = self._spec.repair is not None

    def _refit(self, data: FitData) -> System:
        is_stable = (
            self.eigenvalues_.real.max(initial=0) <= 0 and not self._spec.baseline
        )
        return self._fit_system(
            data, self._spec._replace(stable=True) if is_stable else self._spec
        )

    def _stored_state(self) -> State:
        state = super()._stored_state()
        if "_system" in state:
            state["_arrays"] = vars(state.pop("_system")) | {"closure": None}
        return state

    def _restore(self, state: State) -> None:
        arrays = state.pop("_arrays", None)
        super()._restore(state)
        if arrays:
            # In format 1, only a model with a closure has its sizes.
            closure = as_function(
                self.closure_, state.get("_closure_sizes", np.zeros(0))
            )
            self._system = DelayModel(**arrays | {"closure": closure})

    @classmethod
    def _migrate(cls, state: State, version: int) -> State:
        state = super()._migrate(state, version)
        if state.pop("_n_signal", None) is not None:
            state["_inputs"] = state["_arrays"]["controls"]
            state["selection_"] = _no_selection()
        if version == 2 and "_arrays" in state:
            offset, scale = state["_arrays"]["offset"], state["_arrays"]["scale"]
            state["_limits"] = np.array([offset - scale, offset + scale])
            searched = len(state["selection_"]["error"]) > 0
            state["_rank_was_chosen"] = state["rank"] == "auto" and searched
        return state

    def _as_coordinates(self, record: Record, places: range) -> Any:
        model, columns = self._system, slice(places.start, places.stop)
        rows = record.map(lambda x: model.coordinates(x, columns), len(places))
        return record.restore(rows, coordinate_names(places), flat=False)

    def _affine_system(self, history: FloatArray | None = None) -> AffineSystem:
        if self.closure_ is not None:
            warn(
                "The linear model leaves out the closure, so it differs from forecast.",
                ForecastWarning,
            )
        model = self._system
        A, B = statespace.split(model.for_measured_controls(model.step), self.rank_)
        C, D = statespace.split(model.output_in_units(), self.rank_)
        return AffineSystem(A, B[:, 1:], C, D[:, 1:], B[:, 0], D[:, 0])

    def _state_after(self, history: FloatArray) -> FloatArray:
        return self._system.next_coordinates(history)

    def _state_space(self) -> StateSpace:
        rate = self.coef_[: len(self.A_)]
        chosen = self._rank_was_chosen
        return state_space(self._system, rate, self._discrete, self.dt_, chosen=chosen)


def _no_selection() -> dict[str, Any]:
    return {name: np.empty(0) for name in ("params", "baseline", "test", "error")} | {
        "chosen": np.empty(0, dtype=bool)
    }
