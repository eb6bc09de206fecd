"""What the dynamical models share: targets and scores."""

from abc import ABCMeta, abstractmethod
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._input import Layout, Record, read_record, read_target
from .._numerics.arrays import FloatArray
from .base import Estimator, check_channels
from .scoring import (
    check_same_columns,
    check_sample_weight,
    future_states,
    r2,
    scored_rows,
)


class DynamicalModel(RegressorMixin, Estimator, metaclass=ABCMeta):
    """A model whose row t of output estimates ``y[t]``, or the state `horizon` later.

    A fitted subclass has ``dt_``, ``_timed`` (whether ``dt_`` is known, and not just
    1), ``_states`` (the state columns), ``_horizon`` and ``_target`` (the layout of
    y, or None). With ``_layout``, that of X, a short index is read by its calendar.
    """

    dt_: float
    _timed: bool
    _states: list[int]
    _horizon: int
    _target: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        tags.target_tags.multi_output = True
        return tags

    @abstractmethod
    def _scored_estimate(self, record: Record, target: Record | None) -> FloatArray:
        """Return the estimates that `score` judges, one 2-D row for each row."""

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return R² of the forecasts `horizon` rows ahead, averaged over channels.

        The online model is scored on its backtest. Gaps and rows without a target
        are left out. A forecast that diverges scores -1e12, never NaN.

        Parameters
        ----------
        X : array-like of shape (n_samples,) or (n_samples, n_channels), or list
            One recording, or a list of them.
        y : array-like of shape (n_samples,) or (n_samples, n_targets), optional
            The target of each row. By default, the state `horizon` rows later.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row.

        Returns
        -------
        float
            1 for a perfect forecast; higher is better.
        """
        return r2(*self._scored_pairs(X, y, sample_weight))

    def _read(self, X: Any) -> Record:
        """Read a record that has to match the one of `fit`."""
        check_is_fitted(self)
        dt = self.dt_ if self._timed else None
        record = read_record(X, dt=dt, like=getattr(self, "_layout", None))
        check_channels(self, record, reset=False)
        return record

    def _origin(
        self, X: Any, tail: FloatArray, layout: Layout
    ) -> tuple[FloatArray, Layout, bool]:
        """Return the rows that a forecast starts from, and their layout.

        They are those of X, or else the fitted `tail` and `layout`. The flag tells
        whether a gap may have cut them short.
        """
        cut_short = True
        if X is not None:
            record = self._read(X)
            tail, layout = record.tail, record.layout
            cut_short = len(tail) < len(record.recordings[-1])
        if not len(tail):
            raise ValueError(
                "The last row of X is a gap, so there is no state to forecast from. "
                "Pass X up to its last complete row."
            )
        return tail, layout, cut_short

    def _as_output(self, rows: FloatArray, record: Record) -> Any:
        """Hold estimates as `record` was held, with the names and shape of y."""
        if self._target is None:
            return self._as_states(rows, record)
        labels = self._target["labels"] or None
        return record.restore(rows, labels, flat=self._target["flat"])

    def _as_states(self, rows: FloatArray, record: Record) -> Any:
        """Hold states as `record` held them."""
        flat = record.layout["flat"]
        return record.restore(rows, record.labels(self._states), flat=flat)

    def _aligned(self, X: Any, y: Any) -> tuple[Record, FloatArray, FloatArray]:
        """Return the record, and the target and the judged estimate of each row."""
        record = self._read(X)
        target = None if y is None else read_target(y, record)
        if target is not None:
            truth = target.stacked()
        elif self._target is None:
            truth = future_states(record, self._states, self._horizon)
        else:
            raise ValueError(
                f"This {type(self).__name__} was fitted with y, so scoring needs y too."
            )
        estimate = self._scored_estimate(record, target)
        check_same_columns(truth, estimate)
        return record, truth, estimate

    def _scored_pairs(
        self, X: Any, y: Any, sample_weight: Any = None
    ) -> tuple[FloatArray, FloatArray, FloatArray | None]:
        """Return the targets, estimates and weights of the rows that can be scored."""
        record, truth, estimate = self._aligned(X, y)
        weights = check_sample_weight(sample_weight, record.n_given)
        weights = None if weights is None else record.select(weights)
        rows = scored_rows(record, truth)
        if weights is not None and not weights[rows].any():
            raise ValueError(
                f"sample_weight is zero for each of the {rows.sum()} rows that can be "
                "scored; the others are gaps or lack a target."
            )
        # Without gaps the rows form one run, which needs no copy.
        first, count = int(np.argmax(rows)), int(rows.sum())
        kept = (
            slice(first, first + count) if rows[first : first + count].all() else rows
        )
        return truth[kept], estimate[kept], None if weights is None else weights[kept]
