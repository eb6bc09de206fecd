"""A Pipeline that forecasts, in the units of the raw record."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import repeat
from typing import Any, NoReturn, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._core.filters import kept_filters
from .._core.linear import LinearModel
from .._core.modes import Modes, modes_of_model
from .._core.params import check_n_steps
from .._core.warn import warn
from .._embedder import HankelEmbedder
from .._engine.base import (
    all_or_nothing,
    check_channels,
    final_step,
    restored_on_failure,
)
from .._engine.model import DynamicalModel
from .._input import (
    Record,
    as_row,
    read_future_controls,
    read_record,
    require_length,
    split_columns,
)
from .._input.frames import column_labels, frame_like, library_of
from .._numerics.arrays import ComplexArray, FloatArray
from .._numerics.companion import eigenvalues, state_of
from .._numerics.system import System
from ..exceptions import ForecastWarning
from .steps import StepModel
from .transforms import Scaled, Transforms, fit_transforms, require_inverse

# With these attributes of its model, the scorers and displays take a pipeline for one.
_OF_THE_MODEL = {
    "boundaries_",
    "controls_identified_",
    "dt",
    "dt_",
    "_layout",
    "_timed",
    "_horizon",
    "_target",
}


def _model_has(method: str) -> Callable[[Any], bool]:
    return lambda pipeline: hasattr(pipeline._forecaster, method)


def _is_linear(pipeline: Any) -> bool:
    if pipeline._embedding is None:
        raise AttributeError("Ask the model at the end: pipeline[-1].")
    fitted = pipeline.__sklearn_is_fitted__()
    if fitted and not (pipeline._model.is_linear and pipeline._transforms.affine()):
        raise AttributeError("Only steps that are linear have this.")
    return True


class _SetByFit:
    """Makes a plain attribute of what Pipeline reads from its first step."""

    def __get__(self, instance: object, owner: type | None = None) -> NoReturn:
        raise AttributeError("Only a fit on such columns sets this attribute.")


class ForecastPipeline(Pipeline, DynamicalModel):
    """A Pipeline that needs no y, and forecasts in the record's own units.

    It has one of two forms, and either may start with scalers.

    - **Steps:** a :class:`HankelEmbedder`, any transformers and any regressor. The
      regressor learns the next states from the complete windows, and a forecast feeds
      them back. A dynamical model may take its place if the transformers have inverses.
    - **A model:** a dynamical model without an embedder, with all that it can do.

    Both keep the time index and the column names, and take gaps and lists of
    recordings as the models do.

    Parameters
    ----------
    steps : list of (str, estimator)
        Transformers, then a regressor or a model with ``forecast``. A transformer
        before the embedder, or in a pipeline without one, must treat each row on its
        own and have an ``inverse_transform``. It may mix or drop columns, as a PCA
        does, only if there are no controls.
    controls : list of int or str, optional
        The columns of X that are measured inputs. They act on the rows after their
        own. Without an embedder, give them to the model.
    horizon : int, default=1
        Rows ahead that `predict` and `score` look. Without an embedder, give it to the
        model.

    Attributes
    ----------
    named_steps : Bunch
        The steps by name. Their own attributes are in the transformed units.
    eigenvalues_ : complex ndarray
        If an embedder and a regressor are among the steps, and all steps are linear:
        the eigenvalues of `linear_model` in continuous time, the least stable first.
    boundaries_ : ndarray of int
        The rows at which the fit took a jump for the start of another recording.
    controls_identified_ : ndarray of bool
        With controls, whether the record shows the effect of each.
    dt_ : float
        Seconds between rows.
    n_features_in_ : int
        Channels seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, if X had any.

    Examples
    --------
    >>> import numpy as np
    >>> import havok_sklearn as hs
    >>> x = np.sin(0.2 * np.arange(303))
    >>> steps = [
    ...     ("hankel", hs.HankelEmbedder(20)),
    ...     ("svd", hs.SVDProjector(2)),
    ...     ("regressor", hs.SparseLinearRegressor()),
    ... ]
    >>> np.allclose(hs.ForecastPipeline(steps).fit(x[:300]).forecast(3), x[300:])
    True

    A model behind a scaler takes its plan in volts.

    >>> from scipy.signal import lfilter
    >>> from sklearn.preprocessing import StandardScaler
    >>> volts = 5 + np.random.default_rng(0).normal(size=300)
    >>> X = np.c_[lfilter([0, 100], [1, -0.5], volts), volts]
    >>> model = hs.HAVOKModel(4, 1, controls=[1])
    >>> pipeline = hs.ForecastPipeline([("scale", StandardScaler()), ("model", model)])
    >>> pipeline.fit(X).forecast(60, controls=np.full(60, 3.0))[-1].round(6)
    array([600.])
    """

    n_features_in_: Any = _SetByFit()
    feature_names_in_: Any = _SetByFit()

    _labels: list[Any] | None
    _step_model: StepModel | None = None

    def __init__(
        self,
        steps: Sequence[tuple[str, Any]],
        *,
        controls: Any = None,
        horizon: int = 1,
    ) -> None:
        super().__init__(steps)
        self.controls = controls
        self.horizon = horizon

    def __getattr__(self, name: str) -> Any:
        # For any other name, the second look raises the first one's error again.
        delegated = name in _OF_THE_MODEL
        return getattr(self._model, name) if delegated else self.__getattribute__(name)

    def __getitem__(self, place: Any) -> Any:
        # A part has no model at its end, or not the columns that this one has seen.
        return Pipeline(self.steps)[place]

    def __sklearn_is_fitted__(self) -> bool:
        return "_learned" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        plain = self._embedding is None
        tags = super().__sklearn_tags__() if plain else get_tags(StepModel())
        tags.input_tags.sparse = False
        return tags

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Fit the steps, one after the other, to the complete rows and windows of X.

        Parameters
        ----------
        X : array-like of shape (n_samples,) or (n_samples, n_channels), or list
            One recording, or a list of them. A row with NaN is a gap.
        y : array-like, optional
            What `predict` is to estimate: the states `horizon` rows later, in any
            units or in part. No scaler acts on it.
        **params
            Arguments for the ``fit`` of a step, each named ``step__argument``. The
            embedder and the steps after it take none.

        Returns
        -------
        self
            The fitted pipeline.
        """
        return self._start(X, params, lambda model, X, own: model.fit(X, y, **own))

    @available_if(_model_has("partial_fit"))
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Continue the model's stream with X, or start it.

        Only the first chunk fits the transformers: the model could not follow a
        change of its units.

        Parameters
        ----------
        X : array-like of shape (n_samples,) or (n_samples, n_channels), or list
            The next rows.
        y : array-like, optional
            The target of each row.

        Returns
        -------
        self
            The pipeline, which a refused chunk leaves as it was.
        """
        if not self.__sklearn_is_fitted__():
            return self._start(X, {}, lambda model, X, _: model.partial_fit(X, y))
        self._model.partial_fit(self._to_model(X), y)
        return self

    @available_if(_model_has("update"))
    @kept_filters()
    def update(self, x: Any, y: Any = None) -> Self:
        """Continue the model's stream with one sample, or start it.

        Parameters
        ----------
        x : array-like of shape (n_channels,)
            The next row; a number if there is one channel. NaN makes it a gap.
        y : float or array-like of shape (n_targets,), optional
            Its target.

        Returns
        -------
        self
            The pipeline, which a refused sample leaves as it was.
        """
        row = as_row(x, "x", self)
        if not self.__sklearn_is_fitted__():
            return self._start(row, {}, lambda model, X, _: model.update(_first(X), y))
        image = self._transforms.forward(np.asarray(row))
        labels = self._labels if image.shape == row.shape else None
        self._model.update(_first(frame_like(image, row, labels)), y)
        return self

    def predict(self, X: Any, *, return_std: bool = False) -> Any:
        """Forecast `horizon` rows ahead of each row, from that row's past alone.

        Parameters
        ----------
        X : array-like of shape (n_samples,) or (n_samples, n_channels), or list
            One recording, or a list of them.
        return_std : bool, default=False
            Whether to return the standard deviation of the error as well.

        Returns
        -------
        array, frame or list, like X; with `return_std`, a pair of them
            The states in raw units, or y if the pipeline was fitted with one.
        """
        result = self._model.predict(self._to_model(X), return_std=return_std)
        return self._in_raw_units(result) if self._target is None else result

    def forecast(
        self,
        n_steps: int,
        X: Any = None,
        controls: Any = None,
        *,
        return_std: bool = False,
    ) -> Any:
        """Return the states that follow the last row of X.

        Parameters
        ----------
        n_steps : int
            The rows to forecast.
        X : array-like, optional
            The history, in raw units. By default, the data so far.
        controls : array-like of shape (n_steps, n_controls), optional
            The controls of each forecast row, in raw units. By default the last ones
            are held.
        return_std : bool, default=False
            Whether to return the standard deviation of the error as well.

        Returns
        -------
        array or frame of n_steps rows, like X; with `return_std`, a pair of them
            The states in raw units, with the index of a frame continued.
        """
        check_is_fitted(self)
        n_steps = check_n_steps(n_steps, len(self._states))
        history = None if X is None else self._to_model(X)
        plan = None if controls is None else self._scaled_plan(controls, n_steps)
        result = self._model.forecast(n_steps, history, plan, return_std=return_std)
        return self._in_raw_units(result)

    @available_if(_model_has("simulate"))
    def simulate(self, X: Any) -> Any:
        """Run the model from X's first window, driven by X's forcing and controls.

        Parameters
        ----------
        X : array-like of shape (n_samples,) or (n_samples, n_channels), or list
            One recording, or a list of them.

        Returns
        -------
        array, frame or list, like X
            The states, in raw units.
        """
        return self._in_raw_units(self._model.simulate(self._to_model(X)))

    @available_if(_model_has("backtest"))
    def backtest(self, X: Any, y: Any = None, *, verbose: bool = False) -> Any:
        """Forecast from each row as a live model would, on a copy that keeps learning.

        Parameters
        ----------
        X : array-like of shape (n_samples,) or (n_samples, n_channels), or list
            A new recording, or a list of them.
        y : array-like, optional
            Needed if the pipeline was fitted with y.
        verbose : bool, default=False
            Whether to draw a progress bar.

        Returns
        -------
        array, frame or list, like X
            As from `predict`.
        """
        result = self._model.backtest(self._to_model(X), y, verbose=verbose)
        return self._in_raw_units(result) if self._target is None else result

    score = DynamicalModel.score

    @property
    def eigenvalues_(self) -> ComplexArray:
        """The eigenvalues of linear steps, in continuous time."""
        _is_linear(self)
        return eigenvalues(self._model._system.arx, self.dt_, sign=1)

    @available_if(_is_linear)
    def modes(self) -> Modes:
        """Return the oscillating eigenvalues of linear steps, with shapes and sizes.

        Returns
        -------
        Modes
            A mode's amplitude is that of a steady tone with its power in the record.
            It tells the plant's modes from the many that only filter the noise.
        """
        system, chain = self.linear_model(), self._model._system
        moments = np.atleast_2d(np.cov(state_of(chain.arx, chain.probes).T, bias=True))
        channels = self._labels_of(self._states) or self._states
        return modes_of_model(
            system.A, system.C, moments, dt=self.dt_, channels=channels
        )

    @available_if(_is_linear)
    def linear_model(self, X: Any = None) -> LinearModel:
        """Return linear steps as an affine system. Stepping it gives `forecast`.

        Parameters
        ----------
        X : array-like of shape (n_samples,) or (n_samples, n_channels), optional
            The history that sets the state. By default, the data last fitted.

        Returns
        -------
        LinearModel
            The matrices, offsets, state, time step and names, in raw units.
        """
        check_is_fitted(self)
        system = self._model.linear_model(None if X is None else self._to_model(X))
        slope, offset = self._transforms.affine()
        inputs = self._inputs
        outputs = slope[np.ix_(self._model._states, self._states)].T
        B = system.B @ np.linalg.inv(slope[np.ix_(inputs, inputs)]).T
        return replace(
            system,
            B=B,
            C=outputs @ system.C,
            D=outputs @ system.D,
            state_offset=system.state_offset - B @ offset[inputs],
            output_offset=offset[self._states],
            input_names=self._names(inputs),
            output_names=self._names(self._states),
        )

    @property
    def _embedding(self) -> int | None:
        """The place of the embedder among the steps."""
        is_embedder = [isinstance(step, HankelEmbedder) for _, step in self.steps]
        return is_embedder.index(True) if any(is_embedder) else None

    @property
    def _forecaster(self) -> Any:
        """What follows the scalers: the last step, or the model made of several."""
        if self._embedding is None:
            return self.steps[-1][1]
        return self._step_model or StepModel(controls=self.controls)

    @property
    def _model(self) -> Any:
        return final_step(self._forecaster, until=(DynamicalModel,))[0]

    @property
    def _transformers(self) -> dict[str, Any]:
        return _active(self.steps[:-1][: self._embedding])

    @property
    def _transforms(self) -> Transforms:
        return Transforms(self._transformers, **self._learned)

    @property
    def _system(self) -> System:  # type: ignore[override]
        return Scaled(self._states, self._inputs, self._transforms, self._model._system)

    @all_or_nothing
    def _start(
        self, X: Any, params: dict[str, Any], learn: Callable[[Any, Any, Any], Any]
    ) -> Self:
        """Fit the transformers, and let the model `learn` from what they give."""
        self._validate_steps()
        self._step_model = self._make_step_model()
        name, model = self.steps[-1][0], self._forecaster
        changed = _active(self.steps) if self._step_model else self._transformers
        by_step = _by_step(
            params, [*self._transformers] + [name] * (not self._step_model)
        )
        record = read_record(X, timed=False)
        require_length(record, 1, type(self).__name__)
        check_channels(self, record, reset=True)
        self._labels = record.labels(range(record.n_channels))
        self._states, self._inputs = split_columns(
            _controls_of(model), record.n_channels, record.names
        )
        # A refused model keeps its old units, so the steps' refit must be undone too.
        with restored_on_failure(changed.values(), deepcopy):
            self._learned = fit_transforms(
                self._transformers, record, self._inputs, by_step
            )
            learn(model, self._transformed(record), by_step.get(name, {}))
        return self

    def _make_step_model(self) -> StepModel | None:
        """Check the steps, and return their model if they have an embedder."""
        last = self.steps[-1][1]
        dynamical = hasattr(last, "forecast")
        plain = self._embedding is None
        if not dynamical and (
            plain or not hasattr(last, "predict") or is_classifier(last)
        ):
            raise TypeError(
                "The last step must be a regressor after a HankelEmbedder, or a model "
                f"that forecasts, such as HAVOKModel, got {last!r}."
            )
        if plain and (self.controls is not None or self.horizon != 1):
            raise ValueError(
                f"controls={self.controls!r} and horizon={self.horizon!r} are for "
                "steps with a HankelEmbedder. Without one, give them to the model."
            )
        if plain:
            return None
        steps = _active(self.steps[self._embedding :])
        model = StepModel(list(steps.values()), self.controls, self.horizon)
        if dynamical:
            for label, step in list(steps.items())[:-1]:
                require_inverse(label, step)
            if self.controls is None and _controls_of(last) is not None:
                raise ValueError(
                    "The model has controls, but it sees transformed windows and not "
                    "the columns of X. Give them to the ForecastPipeline."
                )
            model.set_params(
                dt=last.dt, horizon=last.horizon if self.horizon == 1 else self.horizon
            )
        return model

    def _labels_of(self, columns: list[int]) -> list[Any] | None:
        return self._labels and [self._labels[j] for j in columns]

    def _to_last_step(self, X: Any) -> Any:
        """Return X as the last step takes it."""
        X = self._to_model(X)
        return self[self._embedding : -1].transform(X) if self._step_model else X

    def _to_model(self, X: Any) -> Any:
        """Return X in the model's units, held as it was."""
        check_is_fitted(self)
        record = read_record(X, timed=False)
        check_channels(self, record, reset=False)
        return self._transformed(record)

    def _transformed(self, record: Record) -> Any:
        rows = self._transforms.forward(record.stacked())
        kept = rows.shape[1] == record.n_channels
        labels = record.labels(range(record.n_channels)) if kept else None
        return record.restore(rows, labels, flat=kept and record.layout["flat"])

    def _scaled_plan(self, controls: Any, n_steps: int) -> Any:
        """Return planned controls in the model's units, with their time stamps."""
        transforms, labels = self._transforms, self._labels_of(self._inputs)
        plan = read_future_controls(
            controls, n_steps, transforms.sample[self._inputs], labels
        )
        plan = transforms.forward_plan(plan, self._inputs)
        return frame_like(plan, controls, labels) if labels else plan

    def _in_raw_units(self, result: Any) -> Any:
        """Return the model's states, or its pair of states and std, in raw units."""
        if isinstance(result, tuple):
            return self._invert(result[0]), self._invert(*result)
        return self._invert(result)

    @kept_filters()
    def _invert(self, states: Any, std: Any = None) -> Any:
        """Return the raw states, or else the raw `std`, held as the model gave them."""
        if isinstance(states, list):
            return list(map(self._invert, states, std or repeat(None)))
        rows = np.asarray(states).reshape(len(states), -1)
        if std is None:
            raw = self._transforms.inverse(rows, self._inputs)
            lost = np.isfinite(rows).all(axis=1) & ~np.isfinite(raw).all(axis=1)
            if lost.any():
                warn(
                    f"The forecast leaves the range that {list(self._transformers)} "
                    f"can invert at row {np.argmax(lost)}: {lost.sum()} row(s) aren't "
                    "finite.",
                    ForecastWarning,
                )
        else:
            errors = np.asarray(std).reshape(rows.shape)
            raw = self._transforms.spread(rows, errors, self._inputs)
        kept = raw.shape == rows.shape
        labels = column_labels(states) if kept else self._labels_of(self._states)
        return frame_like(raw[:, 0] if np.ndim(states) == 1 else raw, states, labels)

    def _scored_estimate(self, record: Record, target: Record | None) -> FloatArray:
        scaled = self._model._read(self._transformed(record))
        rows = self._model._scored_estimate(scaled, target)
        return rows if self._target else self._transforms.inverse(rows, self._inputs)


def _active(steps: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    return {name: step for name, step in steps if step not in (None, "passthrough")}


def _controls_of(model: Any) -> Any:
    nested = isinstance(model, ForecastPipeline)
    return _controls_of(model._forecaster) if nested else model.controls


def _first(rows: Any) -> Any:
    return rows.iloc[0] if library_of(rows) else rows[0]


def _by_step(params: dict[str, Any], names: list[str]) -> dict[str, dict[str, Any]]:
    """Sort arguments named ``step__argument`` by their step."""
    by_step: dict[str, dict[str, Any]] = {name: {} for name in names}
    for key, value in params.items():
        name, _, argument = key.partition("__")
        if name not in by_step or not argument:
            raise ValueError(
                f"fit got {key!r}, but takes arguments only as step__argument, for "
                f"the steps {names}."
            )
        by_step[name][argument] = value
    return by_step
