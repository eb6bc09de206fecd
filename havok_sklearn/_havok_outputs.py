"""What a fitted HAVOK model answers: forecasts, simulations, coordinates and events."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from . import _havok_warnings as checks
from ._closure import as_function
from ._input import Layout, Record, frame_after, read_future_controls, require_length
from ._model import DynamicalModel, StateSpace
from ._numerics import events, statespace
from ._numerics.arrays import FloatArray
from ._numerics.delay_model import Closure, DelayModel
from ._params import check_flag, check_integer, check_number
from ._projector import coordinate_names
from ._readout import apply_readout


class HAVOKOutputs(DynamicalModel):
    """The methods of ``HAVOKModel`` that read what its ``fit`` has stored."""

    A_: FloatArray
    B_: FloatArray
    n_delays_: int
    rank_: int
    n_forcing_: int
    closure_: Any
    _arrays: dict[str, Any]
    _activity: FloatArray
    _closure_sizes: FloatArray
    _discrete: FloatArray | None
    _layout: Layout
    _readout: dict[str, FloatArray] | None
    _tail: FloatArray

    def predict(self, X: Any) -> Any:
        """Forecast `horizon` rows ahead of each row, from that row's past alone.

        Parameters
        ----------
        X : array-like of shape (n_samples,) or (n_samples, n_channels), or list
            One recording, or a list of them.

        Returns
        -------
        array, frame or list, like X
            Row t estimates ``y[t]``; by default, the states at ``t + horizon``.
        """
        record = self._read(X)
        return self._as_output(self._scored_estimate(record, None, warn=True), record)

    def forecast(self, n_steps: int, X: Any = None, controls: Any = None) -> Any:
        """Return the states that follow the last row of X.

        Parameters
        ----------
        n_steps : int
            The rows to forecast.
        X : array-like, optional
            The history. By default, the data last fitted.
        controls : array-like of shape (n_steps, n_controls), optional
            The controls at each forecast row. By default the last ones are held.

        Returns
        -------
        array or frame of n_steps rows, like X
            The states in measurement units, with the index of a frame continued.
        """
        check_is_fitted(self)
        n_steps = check_integer("n_steps", n_steps)
        history, layout = self._tail, self._layout
        if X is not None:
            record = self._read(X)
            history, layout = record.tail, record.layout
        if not len(history):
            raise ValueError(
                "The last row of X is a gap, so there is no state to forecast from. "
                "Pass X up to its last complete row."
            )
        model = self._model
        labels = [
            self._layout["labels"][j] for j in model.controls if self._layout["labels"]
        ]
        future = read_future_controls(
            controls, n_steps, history[-1, model.controls], labels
        )
        rows = self._bounded(
            lambda x: model.forecast(x, future, self._closure), history
        )
        return frame_after(rows, layout, self._states, self.dt_)

    def simulate(self, X: Any) -> Any:
        """Run the model from X's first window, driven by X's forcing and controls.

        The forcing is computed from X, so this shows how well the model reproduces a
        record; `forecast` shows how well it predicts one. The rows before the end of
        the first window are X's own, and the run starts anew after each gap.

        Parameters
        ----------
        X : array-like of shape (n_samples,) or (n_samples, n_channels), or list
            One recording, or a list of them.

        Returns
        -------
        array, frame or list, like X
            The states, in measurement units.
        """
        record, model = self._read(X), self._model
        require_length(record, model.span, f"simulate with n_delays={self.n_delays_}")

        def run(x: FloatArray) -> FloatArray:
            if len(x) < model.span:
                return np.full((len(x), len(self._states)), np.nan)
            return self._bounded(model.simulate, x)

        return self._as_states(record.map(run, len(self._states)), record)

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
        record = self._read(X)
        return self._as_coordinates(record, range(self.rank_))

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
        record = self._read(X)
        return self._as_coordinates(record, range(len(self.A_), self.rank_))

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
                "events needs a forced model, but n_forcing_ is 0: a closed linear "
                "model explains the record. To watch for departures, set n_forcing=1."
            )
        model, last = self._model, slice(len(self.A_) - 1, None)

        def strength(x: FloatArray) -> FloatArray:
            return events.activity(model.coordinates(x, last), model.span)[
                :, np.newaxis
            ]

        active = record.map(strength, 1)[:, 0] > events.level(self._activity, share)
        if not check_flag("intervals", intervals):
            return record.restore(active[:, np.newaxis], ["active"], flat=True)
        found = [events.intervals(part) for part in record.split(active)]
        return found if record.several else found[0]

    @property
    def _model(self) -> DelayModel:
        return DelayModel(**self._arrays)

    @property
    def _closure(self) -> Closure | None:
        if self.closure_ is None:
            return None
        return as_function(self.closure_, self._closure_sizes)

    def _bounded(
        self, run: Callable[[FloatArray], FloatArray], x: FloatArray
    ) -> FloatArray:
        """Run the model on a segment, and warn if it diverges."""
        with np.errstate(over="ignore", invalid="ignore"):
            rows = run(x)
            offset, scale = (
                self._arrays[key][self._states] for key in ("offset", "scale")
            )
            given = x[:, self._states] if self._arrays["controls"] else x
            checks.check_bounded(rows, given, offset, scale)
        return rows

    def _scored_estimate(
        self, record: Record, target: Record | None, *, warn: bool = False
    ) -> FloatArray:
        model, closure = self._model, self._closure

        def ahead(x: FloatArray) -> FloatArray:
            return model.predict(x, self._horizon, closure)

        run = (lambda x: self._bounded(ahead, x)) if warn else ahead
        with np.errstate(over="ignore", invalid="ignore"):
            return apply_readout(self._readout, record.map(run, len(self._states)))

    def _as_coordinates(self, record: Record, places: range) -> Any:
        model, columns = self._model, slice(places.start, places.stop)
        rows = record.map(lambda x: model.coordinates(x, columns), len(places))
        return record.restore(rows, coordinate_names(places), flat=False)

    def _state_space(self) -> StateSpace:
        model, n = self._model, len(self.A_)
        C, D = statespace.split(model.output_in_units(), n)
        if self._discrete is not None:
            A, B = statespace.split(model.for_measured_controls(self._discrete), n)
            return A, B, C, D, self.dt_
        A, B, first = self.A_.copy(), self.B_ * self.dt_, 1 + self.n_forcing_
        if model.controls and n:
            B[:, first:], D[:, first:] = statespace.interpolating_inputs(
                A * self.dt_, B[:, first:], C, D[:, first:]
            )
        return A, B / self.dt_, C, D, None
