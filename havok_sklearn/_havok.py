"""HAVOK: a forced linear model of a time series, in delay coordinates."""

from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from ._base import all_or_nothing, check_channels
from ._closure import fit_closure
from ._embedder import HankelEmbedder
from ._havok_outputs import HAVOKOutputs
from ._havok_setup import Settings, Workspace
from ._havok_warnings import check_fit
from ._numerics import events, statespace
from ._numerics.arrays import FloatArray
from ._numerics.decomposition import Coordinates, Decomposition
from ._numerics.delay_model import DelayModel, compile_all
from ._numerics.derivatives import Equations
from ._numerics.dynamics import Dynamics, assemble, set_up
from ._numerics.linalg import one_blas_thread
from ._numerics.order import Order, choose_order
from ._projector import SVDProjector
from ._regressor import DEFAULT_TOLERANCE, SparseLinearRegressor


class HAVOKModel(HAVOKOutputs):
    """Hankel alternative view of Koopman: ``dv/dt = A v + B [1, forcing, controls]``.

    The coordinates v are the leading singular vectors of the record's Hankel matrix,
    which is never formed. The last `n_forcing` of them are inputs that stand for all
    that a linear model can't explain (Brunton et al. 2017; Geier, Stender and Hoffmann
    2023). The papers' own method is ``center=False, derivative="central",
    n_forcing=1``.

    Parameters
    ----------
    n_delays : int or "auto", default="auto"
        Samples in a window, the newest included (q). "auto" takes up to a third of a
        record of damped tones, and a fraction of the correlation time of any other.
    rank : int, float or {"auto", "elbow", "gavish-donoho"}, default="auto"
        Coordinates kept, forcing included (r); see :class:`SVDProjector`.
    threshold : float, array-like of shape (rank,) or "auto", default=0.0
        Coefficients smaller than this, in 1/s, are dropped (μ); see
        :class:`SparseLinearRegressor`.
    tolerance : float, default=1e-4
        The nMAE of a derivative that ``threshold="auto"`` accepts.
    n_forcing : int or "auto", default="auto"
        Trailing coordinates that are inputs. "auto" is 0 where a closed linear model
        explains the record or where there are `controls`, and else 1.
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
        controls. `predict`, `score` and `forecast` add it back.
    horizon : int, default=1
        Rows ahead that `predict` and `score` look.

    Attributes
    ----------
    A_ : ndarray of shape (n_states, n_states)
        The state matrix, in 1/s; ``n_states = rank_ - n_forcing_``.
    B_ : ndarray of shape (n_states, 1 + n_forcing + n_controls)
        The input matrix: bias, forcing, controls.
    coef_ : ndarray of shape (rank, 1 + rank + n_controls)
        All equations (Ξᵀ), those of the forcing too: bias, coordinates, controls.
    eigenvalues_ : ndarray of shape (n_states,)
        The eigenvalues of `A_`, by rising frequency.
    singular_values_ : ndarray
        The leading singular values: `rank_` of them, and some more.
    n_delays_, rank_, n_forcing_ : int
        The values in use.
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

    def __init__(
        self,
        n_delays: int | str = "auto",
        rank: int | float | str = "auto",
        *,
        threshold: Any = 0.0,
        tolerance: float = DEFAULT_TOLERANCE,
        n_forcing: int | str = "auto",
        lag: int = 1,
        dt: float | None = None,
        derivative: str = "auto",
        upsample: int = 1,
        center: bool = True,
        structured: bool = False,
        controls: Any = None,
        closure: Any = None,
        horizon: int = 1,
    ) -> None:
        self.n_delays = n_delays
        self.rank = rank
        self.threshold = threshold
        self.tolerance = tolerance
        self.n_forcing = n_forcing
        self.lag = lag
        self.dt = dt
        self.derivative = derivative
        self.upsample = upsample
        self.center = center
        self.structured = structured
        self.controls = controls
        self.closure = closure
        self.horizon = horizon

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # y is read off a forecast, and a table of independent rows has none.
        tags.regressor_tags.poor_score = True
        return tags

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the model to the complete windows of X.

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
        return self._fit(Settings.of(self), Workspace(self, X, y))

    def _fit(
        self, settings: Settings, work: Workspace, *, screening: bool = False
    ) -> Self:
        """Run the six steps of the method.

        A search that is only `screening` tries poor settings on purpose, so it gets no
        warnings about them; and it needs no events.
        """
        # 1. The data.
        record = work.record
        check_channels(self, record, reset=True)
        self.dt_, self._timed = record.dt or 1.0, record.dt is not None
        self._states, self._horizon = work.states, work.horizon
        with one_blas_thread():
            # 2. The Hankel matrix.
            decomposition = work.decomposition(settings)
            self.n_delays_ = decomposition.hankel.n_delays

            # 3. Its SVD, cut to a rank.
            most = work.most_coordinates(settings, decomposition)
            order = choose_order(decomposition, settings.rank, settings.n_forcing, most)
            self.rank_, self.n_forcing_ = order.rank, order.n_forcing
            self._n_signal = order.n_signal
            coordinates = decomposition.coordinates(
                order.spectrum, order.rank, order.n_alive
            )

            # 4. The derivatives of the coordinates.
            regression = set_up(decomposition, order, coordinates, settings.scheme)
            self.derivative_error_ = regression.derivative_error

            # 5. Their sparse regression on the coordinates.
            rate = self._regress(regression.equations, order, screening)

            # 6. The state-space model.
            dynamics = assemble(rate, regression, order, coordinates.differences)
            self._keep_model(decomposition, order, coordinates, dynamics)
            self._keep_steps(decomposition, order, coordinates)
            if self.n_forcing_ and not screening:
                last = coordinates.encoder[:, order.n_states - 1 :]
                self._activity = events.distribution(decomposition.hankel, last)
        if not screening:
            check_fit(work, settings, order, coordinates, regression, dynamics)
        self._keep_data(work, coordinates, dynamics)
        compile_all()
        return self

    def _regress(
        self, equations: Equations, order: Order, screening: bool
    ) -> FloatArray:
        """Fit `regressor_`, in seconds, and return its rate in samples."""
        threshold, dt = self.threshold, self.dt_
        if np.ndim(threshold) and len(threshold) == order.asked:
            threshold = threshold[: order.rank]
        self.regressor_ = SparseLinearRegressor(
            threshold, fit_intercept=False, tolerance=self.tolerance
        )._solve(
            equations.root,
            equations.rate / dt,
            lambda: (
                (left, right / dt, None) for left, right in equations.derivatives()
            ),
            screening=screening,
        )
        self.threshold_ = self.regressor_.threshold_
        if hasattr(self.regressor_, "threshold_path_"):
            self.threshold_path_ = self.regressor_.threshold_path_
        return self.regressor_.coef_ * dt if self.threshold_.any() else equations.rate

    def _keep_model(
        self,
        decomposition: Decomposition,
        order: Order,
        coordinates: Coordinates,
        dynamics: Dynamics,
    ) -> None:
        hankel, n = decomposition.hankel, order.n_states
        factors, noise = decomposition.warm_up_model(order.spectrum)
        model = DelayModel(
            n_delays=hankel.n_delays,
            lag=hankel.lag,
            states=decomposition.states,
            controls=decomposition.controls,
            offset=hankel.offset,
            scale=hankel.scale,
            mean=hankel.mean,
            factors=factors,
            noise=noise,
            encoder=coordinates.encoder,
            step=dynamics.step,
            driven=dynamics.driven,
            output=coordinates.output,
        )
        self._arrays = vars(model)
        self.coef_ = model.for_measured_controls(dynamics.rate) / self.dt_
        self.A_, self.B_ = statespace.split(self.coef_[:n], n)
        self.eigenvalues_ = dynamics.eigenvalues / self.dt_
        self._discrete = dynamics.discrete

    def _keep_steps(
        self, decomposition: Decomposition, order: Order, coordinates: Coordinates
    ) -> None:
        """Present the embedding and the SVD as the estimators that would do them."""
        hankel, model = decomposition.hankel, self._model
        offset, scale = (
            np.tile(x, hankel.n_delays) for x in (hankel.offset, hankel.scale)
        )
        self.singular_values_ = order.spectrum.values * hankel.scale[model.states].max()
        self.embedder_ = HankelEmbedder(hankel.n_delays, lag=hankel.lag)._adopt(
            hankel.n_delays, hankel.lag, hankel, model.factors, model.noise
        )
        if hasattr(self, "feature_names_in_"):
            self.embedder_.feature_names_in_ = self.feature_names_in_
        self.projector_ = SVDProjector(
            order.rank or "auto", center=hankel.center
        )._adopt(
            self.singular_values_,
            offset + scale * hankel.mean,
            coordinates.encoder / scale[:, np.newaxis],
            coordinates.decoder * scale,
            coordinates.components,
        )

    def _keep_data(
        self, work: Workspace, coordinates: Coordinates, dynamics: Dynamics
    ) -> None:
        """Learn what else forecasts need: the closure, y and the record's end."""
        differences = coordinates.differences
        self.closure_ = None
        if self.closure is not None and self.rank_:
            self.closure_, self._closure_sizes = fit_closure(
                self.closure, differences.pairs(self.rank_), dynamics.step
            )
        self._readout = work.readout
        self._target = None if work.target is None else work.target.layout
        self._layout = work.record.layout
        self._tail = work.record.tail[-self._model.span :].copy()
