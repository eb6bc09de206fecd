"""A sparse nonlinear map from the delays of a record to its next state."""

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._core.modes import Modes
from .._core.params import (
    AUTO,
    Auto,
    check_flag,
    check_flag_or_auto,
    check_integer,
    check_number,
    refuse,
)
from .._core.stored import State
from .._core.warn import held_warnings
from .._embedder import HankelEmbedder
from .._engine.base import input_names
from .._engine.condition import Condition
from .._engine.searched import SearchedModel
from .._input import require_length
from .._numerics.arrays import FloatArray
from .._numerics.baselines import Baseline
from .._numerics.sindy.delay_map import DelayMap
from .._numerics.sindy.terms import Monomials
from .._numerics.system import FitData, System
from . import checks
from .fitting import MapSpec, fit_map, term_library
from .library import (
    in_measurement_units,
    monomial_names,
    terms_of,
    written_sum,
)
from .proposals import MapProposals


class DelaySINDy(SearchedModel):
    """Sparse nonlinear equations from delays of the record to its next state.

    Each state's next value is a sum of a few terms, such as ``x[t]^3`` or ``u[t-1]``.
    The terms come from a pysindy feature library on the delay vectors, STLSQ keeps
    those that matter, and their coefficients are then fitted to the free run. Where
    the record shows it, the controls also act on their own row, as ``u[t+1]``.

    Each "auto" tries candidates, the linear model and the plain forecasters among
    them, and keeps the simplest whose free runs on unseen rows are as good as the
    best. See `selection_` and `chosen_params_`.

    Parameters
    ----------
    n_delays : int or "auto", default="auto"
        Samples in a window, the newest included. "auto" tries 1 to 32.
    degree : int or "auto", default="auto"
        The degree of the polynomials. "auto" tries 1 to 11.
    threshold : float or "auto", default="auto"
        A term is dropped if its RMS, times its coefficient, is less than this share
        of the state's standard deviation. So it depends on no units.
    library : pysindy feature library, optional
        Takes the place of the polynomials, and of `degree`. It is given delay vectors
        in measurement units. Only a ``PolynomialLibrary`` runs compiled.
    controls : list of int or str, optional
        The columns of X that are measured inputs. The others are states.
    refine : bool, default=True
        Whether to fit the kept coefficients to the free run. Otherwise they are those
        of least squares on one step, which noise on the states biases. It is left out
        under feedback, where a free run would fit the controller, and where "auto"
        chooses the window and degree for over 15 channels.
    horizon : int, default=1
        Rows ahead that `predict` and `score` look.
    dt : float, optional
        Seconds between rows. By default the step of a time or float index, else 1.
    interactions : bool or "auto", default="auto"
        Whether the polynomials hold products of different variables, or only powers
        of each. With numbers for `degree` and `threshold`, "auto" is True.
    clip_controls : bool or "auto", default="auto"
        Whether a control whose high powers stand in for a saturation counts as at the
        edge of its fitted range when it lies beyond. The powers of an exact map never
        do. "auto" is True if the degree is automatic.
    feedthrough : bool or "auto", default="auto"
        Whether the controls also act on their own row. "auto" tries both, but is
        False under feedback.
    baseline : "auto", None, "mean", "persistence", "drift", "season" or "ridge", \
default="auto"
        A plain forecaster on `n_delays` rows that takes the place of the sparse fit,
        written as a linear map. "auto" lets the search try them all, unless
        `threshold`, `library`, or both `n_delays` and `degree` are given.
    alpha : float, default=0.0
        The penalty of ``baseline="ridge"``, as a share of each regressor's variance.
    verbose : bool, default=False
        Whether to show a progress bar for the search.

    Attributes
    ----------
    coef_ : ndarray of shape (n_states, n_terms)
        The coefficient of each term of `get_feature_names_out`, in measurement units.
    n_delays_ : int
        The window in use.
    degree_ : int or None
        The degree in use; None with a `library`.
    threshold_ : float
        The threshold in use.
    chosen_params_ : dict
        The parameters that give the same model with no search.
    selection_ : dict of ndarray
        The candidates, laid out like ``cv_results_``: their parameters, "n_terms", the
        "error" of their runs as a share of the states' standard deviation, the "cost",
        which is that error with a price on the terms, and which one was "chosen".
    controls_identified_ : ndarray of bool
        With controls, whether the record shows the effect of each.
    boundaries_ : ndarray of int
        The rows at which a jump was taken for the start of another recording.
    embedder_ : HankelEmbedder
        The fitted first step, which also completes the windows of warm-up rows.
    dt_ : float
        Seconds between rows.
    n_features_in_ : int
        Channels seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, if X had any.

    See Also
    --------
    HAVOKModel : A linear model, for long windows and for export to control design.

    References
    ----------
    Brunton, Proctor and Kutz (2016), "Discovering governing equations from data by
    sparse identification of nonlinear dynamical systems", PNAS 113, 3932.

    Examples
    --------
    The Hénon map comes back from one of its two coordinates:

    >>> from havok_sklearn import DelaySINDy
    >>> x = [0.0, 0.0]
    >>> for _ in range(500):
    ...     x.append(1 - 1.4 * x[-1] ** 2 + 0.3 * x[-2])
    >>> DelaySINDy().fit(x).equations()
    ['x0[t+1] = 1 + 0.3 x0[t-1] - 1.4 x0[t]^2']
    """

    _Spec = MapSpec
    _CHOSEN = MapSpec._fields[:-1]

    _system: DelayMap

    def __init__(
        self,
        n_delays: int | Auto = "auto",
        degree: int | Auto = "auto",
        *,
        threshold: float | Auto = "auto",
        library: Any = None,
        controls: Any = None,
        refine: bool = True,
        horizon: int = 1,
        dt: float | None = None,
        interactions: bool | Auto = "auto",
        clip_controls: bool | Auto = "auto",
        feedthrough: bool | Auto = "auto",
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
        self.degree = degree
        self.threshold = threshold
        self.library = library
        self.refine = refine
        self.interactions = interactions
        self.clip_controls = clip_controls

    def __sklearn_clone__(self) -> Self:
        # Some of pysindy's libraries don't keep their parameters, and can't be cloned.
        bare = object.__new__(type(self))
        bare.__dict__ = self.__dict__ | {"library": None}
        fresh: Self = super(DelaySINDy, bare).__sklearn_clone__()
        fresh.library = copy.deepcopy(self.library)
        return fresh

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters.

        Parameters
        ----------
        deep : bool, default=True
            Whether to add those of the `library`, if it tells them.

        Returns
        -------
        dict
            The parameters by name.
        """
        try:
            return dict(super().get_params(deep))
        except AttributeError:
            return dict(super().get_params(deep=False))

    def modes(self) -> Modes:
        """Return the modes of small motions about the equilibrium.

        The controls are at rest at 0, or at their mean if they never came near 0. Of
        several equilibria, the one that Newton's method finds from the record's mean is
        taken. A long window adds weak modes that only average noise: see `amplitude`.

        Returns
        -------
        Modes
            The oscillating eigenvalues of the linearised map, without standard errors.
        """
        check_is_fitted(self)
        A, drift = self._system.at_rest(self._rest)
        scale = self._system.scale[self._states, np.newaxis]
        C = np.eye(len(A))[-len(scale) :] * scale
        return self._modes(A, C, self._moments, drift)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Return the names of the library's terms, such as ``x0[t-1] x1[t]^2``.

        Parameters
        ----------
        input_features : array-like of str, optional
            The channels' names. By default, those seen in `fit`.

        Returns
        -------
        ndarray of str
            One name for each column of `coef_`.
        """
        channels = self._channel_names(input_features)
        variables = list(self.embedder_.get_feature_names_out(channels))
        variables += [
            f"{channels[j]}[t+1]" for j in self._inputs * self._spec.feedthrough
        ]
        if self._library is not None:
            return np.array(self._library.get_feature_names(variables), dtype=object)
        listed = Monomials.up_to(
            self._system.terms.window, self.degree_, interactions=self._products
        )
        return np.array(monomial_names(listed, variables), dtype=object)

    def equations(self, precision: int = 4) -> list[str]:
        """Return the equation of each state, with the terms that were kept.

        Parameters
        ----------
        precision : int, default=4
            Significant digits of the coefficients.

        Returns
        -------
        list of str
            Such as ``"x[t+1] = 0.9 x[t] - 0.1 x[t]^3 + 0.5 u[t]"``.
        """
        precision = check_integer("precision", precision, maximum=17)
        channels = self._channel_names(None)
        names = self.get_feature_names_out()
        return [
            f"{channels[j]}[t+1] = {written_sum(row, names, precision)}"
            for j, row in zip(self._states, self.coef_, strict=True)
        ]

    def _request(self) -> MapSpec:
        library = self.library
        is_library = hasattr(library, "get_feature_names") and hasattr(library, "fit")
        if library is not None and (not is_library or isinstance(library, type)):
            refuse("library", library, "a pysindy feature library", "None")
        return MapSpec(
            degree=None
            if is_library
            else check_integer("degree", self.degree, options=AUTO),
            threshold=check_number("threshold", self.threshold, options=AUTO),
            refine=check_flag("refine", self.refine),
            library=library,
            interactions=check_flag_or_auto("interactions", self.interactions),
            clip_controls=check_flag_or_auto("clip_controls", self.clip_controls),
            **self._shared_request(),
        )

    # Many a candidate overflows on its way to being rejected.
    @np.errstate(all="ignore")
    def _choose(self, request: MapSpec, condition: Condition) -> MapSpec:
        n_rows = 2 + (1 if request.n_delays == "auto" else request.n_delays)
        require_length(
            condition.record, n_rows, f"DelaySINDy(n_delays={self.n_delays!r})"
        )
        proposals = MapProposals(request, condition, self._search)
        spec = proposals.choose()
        self.selection_ = proposals.table(spec)
        return spec

    _fit_system = staticmethod(fit_map)

    @staticmethod
    def _size(system: DelayMap) -> float:
        return int(np.count_nonzero(system.coef))

    @np.errstate(all="ignore")
    def _fit_spec(self, spec: MapSpec, condition: Condition) -> FitData:
        data = condition.data
        # The record's mistakes have been pointed out already.
        with held_warnings():
            self.embedder_ = HankelEmbedder(spec.n_delays).fit(data.segments)
        system = self._system = replace(
            fit_map(data, spec), embed=self.embedder_.transform
        )
        checks.check_fit(system, data, feedback=condition.feedback)
        # A degree that was given names all its polynomials, whichever were tried.
        if self.degree != "auto" and spec.library is None:
            spec = spec._replace(
                degree=int(self.degree), interactions=bool(self.interactions)
            )
        self.n_delays_, self.degree_, self.threshold_ = (
            spec.n_delays,
            spec.degree,
            spec.threshold,
        )
        self._products = spec.interactions
        self._library, listed = term_library(data, spec)
        self.coef_ = in_measurement_units(system, listed)
        self._rest, self._moments = system.operating_point(data)
        return data

    def _refit(self, data: FitData) -> System:
        """Return a twin with the same terms."""
        if self._spec.baseline:
            return super()._refit(data)
        if data.n_windows(self.n_delays_ + 1) <= len(self._system.terms):
            raise ValueError("Too few rows to determine the terms.")
        return self._system.fitted_to(data, refined=self._spec.refine)

    def _check_run(self, rows: FloatArray, given: FloatArray, plan: FloatArray) -> None:
        checks.check_saturation(self._system, plan)
        super()._check_run(rows, given, plan)

    def _channel_names(self, given: Any) -> list[str]:
        check_is_fitted(self)
        labels = self._layout["labels"]
        if given is None and labels and all(isinstance(each, str) for each in labels):
            return list(labels)
        return list(input_names(self, given))

    def _stored_state(self) -> State:
        state = super()._stored_state()
        if "_system" in state:
            names = "coef", "origin", "scale", "limits", "held"
            state["_system"] = {n: getattr(self._system, n) for n in names} | {
                "terms": self._system.terms.indices
            }
        return state

    def _restore(self, state: State) -> None:
        super()._restore(state)
        if "_system" in state:
            # Loaded arrays may be read-only, for which the loops would compile again.
            arrays: State = {k: np.array(v) for k, v in state["_system"].items()}
            window = self._spec.window(self._states, self._inputs)
            indices = arrays.pop("terms")
            terms = (
                Monomials(window, indices)
                if indices.ndim == 2
                else replace(
                    terms_of(self._library, window, arrays["scale"]), indices=indices
                )
            )
            self._system = DelayMap(terms, **arrays, embed=self.embedder_.transform)

    @classmethod
    def _migrate(cls, state: State, version: int) -> State:
        state = super()._migrate(state, version)
        if "_map" in state:
            system, structure = state.pop("_map"), state.pop("_structure")
            spec = MapSpec(
                feedthrough=structure.pop("direct"),
                threshold=state["threshold_"],
                refine=state["refine"],
                clip_controls=len(system["held"]) > 0,
                **structure,
            )
            state |= {
                "_system": system,
                "_spec": spec._asdict(),
                "_products": spec.interactions,
                "_inputs": state.pop("_controls"),
                "_limits": system["limits"],
                "_sample": None,
            }
        return state
