"""The transformers of a ForecastPipeline, as one invertible map of rows."""

from collections.abc import Reversible
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.filters import kept_filters
from .._core.stored import State
from .._core.warn import warn
from .._input import Record
from .._numerics.arrays import FloatArray, limits_of
from .._numerics.system import Histories, System
from ..exceptions import ForecastWarning
from .affine import affine_map

# The rows on which the transformers are tried out.
N_PROBES = 64
# As a share of a column's spread, what an inverse may miss: a QuantileTransformer's
# only interpolates, while a missing inverse is off by the whole spread.
_INVERSE_ERROR = 0.01
# As such a share, what single precision may change in a result that should stay.
_ROUNDING = 1e-5


@dataclass(frozen=True)
class Transforms:
    """Fitted transformers that treat each row on its own, applied one after the other.

    Attributes
    ----------
    steps : dict
        The transformers, by name.
    sample, image : ndarray
        A row of the record, and its transform. Where only the states or only the
        controls are known, these fill the other columns.
    lost : ndarray
        The RMS of what each column loses on its way there and back.
    mixes : bool
        Whether a column's transform depends on other columns.
    limits : ndarray or None
        The least and the greatest fitted sample of each column; format 2 lacks them.
    """

    steps: dict[str, Any]
    sample: FloatArray
    image: FloatArray
    lost: FloatArray
    mixes: bool
    limits: FloatArray | None = None

    def forward(self, rows: FloatArray, name: str = "X") -> FloatArray:
        """Return the transformed rows; a gap stays a gap."""
        if not self.steps:
            return rows
        complete = ~np.isnan(rows).any(axis=1)
        images = np.full((len(rows), len(self.image)), np.nan)
        if complete.any():
            passing = rows[complete]
            for label, step in self.steps.items():
                passing = _apply(step, "transform", passing)
                _check_finite(label, passing, complete, name)
            images[complete] = passing
        if self.limits is not None and images.shape == rows.shape:
            self._warn_of_clipping(rows, images, self.limits, name)
        return images

    def forward_plan(self, plan: FloatArray, controls: list[int]) -> FloatArray:
        """Return the transformed rows of some controls."""
        rows = np.tile(self.sample, (len(plan), 1))
        rows[:, controls] = plan
        return self.forward(rows, "controls")[:, controls]

    def inverse(self, states: FloatArray, controls: list[int]) -> FloatArray:
        """Return the raw states for transformed ones; NaN where those aren't finite."""
        rows = np.tile(self.image, (len(states), 1))
        rows[:, np.delete(np.arange(len(self.image)), controls)] = states
        raw = undo(self.steps.values(), rows, len(self.sample))
        return np.delete(raw, controls, axis=1)

    def affine(self) -> Any:
        """Return the slope and offset of the inverse; None if it is nonlinear."""
        rows = self.image + np.arange(3)[:, np.newaxis] * (1 + np.abs(self.image))
        return affine_map(lambda images: self.inverse(images, []), rows)

    def spread(
        self, states: FloatArray, std: FloatArray, controls: list[int]
    ) -> FloatArray:
        """Return the standard deviation of the raw states, for errors of size `std`.

        It is half the raw distance between ``states - std`` and ``states + std``,
        which is exact for a scaler. Errors that the inverse mixes count as independent.
        """
        total = np.delete(self.lost, controls)
        for part in np.eye(states.shape[1]) if self.mixes else [1.0]:
            high = self.inverse(states + part * std, controls)
            low = self.inverse(states - part * std, controls)
            total = np.hypot(total, (high - low) / 2)
        return np.where(np.isinf(std).any(axis=1, keepdims=True), np.inf, total)

    def _warn_of_clipping(
        self, rows: FloatArray, images: FloatArray, limits: FloatArray, name: str
    ) -> None:
        """Warn of values beyond the fitted range that the inverse doesn't give back."""
        beyond = np.flatnonzero(((rows < limits[0]) | (rows > limits[1])).any(axis=1))
        given, back = rows[beyond], self.inverse(images[beyond], [])
        allowed = _INVERSE_ERROR * np.ptp(limits, axis=0) + _ROUNDING * np.abs(given)
        for k, j in np.argwhere(np.abs(back - given) > allowed)[-1:]:
            warn(
                f"The steps {list(self.steps)} clip {name} beyond the range of their "
                f"fit: {given[k, j]:g} in row {beyond[k]} counts as {back[k, j]:g}. "
                "Use a step that doesn't clip, or fit on a record of this range.",
                ForecastWarning,
            )


@dataclass(frozen=True)
class Scaled(System):
    """The system of a model behind some transforms, in raw units."""

    states: list[int]
    controls: list[int]
    transforms: Transforms
    inner: System

    @property
    def span(self) -> int:
        """The rows of a full history."""
        return self.inner.span

    def run(self, windows: Histories, plans: FloatArray) -> FloatArray:
        """Return the states after equally long histories, which may be short."""
        scaled = self.transforms.forward_plan(np.vstack(list(plans)), self.controls)
        histories = np.split(
            self.transforms.forward(np.vstack(list(windows))), len(plans)
        )
        runs = self.inner.forecast(histories, scaled.reshape(plans.shape))
        rows = self.transforms.inverse(np.vstack(list(runs)), self.controls)
        return rows.reshape(*runs.shape[:2], -1)

    forecast = run  # type: ignore[assignment]


def fit_transforms(
    steps: dict[str, Any],
    record: Record,
    controls: list[int],
    params: dict[str, dict[str, Any]],
) -> State:
    """Fit the transformers to the complete rows, and refuse those that won't serve.

    Return the other arguments of their `Transforms`.
    """
    # scikit-learn handles polars frames only in part, so those stay arrays.
    names = record.names if record.layout["library"] == "pandas" else None
    complete = ~np.isnan(record.stacked()).any(axis=1)
    raw = rows = record.stacked()[complete]
    probes = np.unique(np.linspace(0, len(raw) - 1, N_PROBES, dtype=int))
    mixes = False
    for label, step in steps.items():
        require_inverse(label, step)
        with kept_filters():
            step.fit(as_columns(rows.copy(), names), None, **params[label])
        images = _apply(step, "transform", rows.copy())
        if len(images) != len(rows):
            raise _not_row_wise(label)
        _check_finite(label, images, complete, "X")
        mixes |= _try_out(label, step, rows[probes], images[probes], controls)
        rows = images
    learned: State = {
        "sample": raw[0].copy(),
        "image": rows[0].copy(),
        "lost": np.zeros(raw.shape[1]),
        "mixes": mixes,
        "limits": limits_of([raw]),
    }
    if rows.shape[1] < raw.shape[1]:
        back = Transforms(steps, **learned).inverse(rows, [])
        learned["lost"] = np.sqrt(np.mean((back - raw) ** 2, axis=0))
    return learned


def undo(steps: Reversible[Any], rows: FloatArray, width: int) -> FloatArray:
    """Return the last `width` columns that the inverses of `steps` make of some rows.

    A row that isn't finite, which a step might refuse, gives NaN.
    """
    finite = np.isfinite(rows).all(axis=-1)
    result = np.full((*finite.shape, width), np.nan)
    if finite.any():
        rows = rows[finite]
        for step in reversed(steps):
            rows = _apply(step, "inverse_transform", rows)
        result[finite] = rows[:, -width:]
    return result


def require_inverse(label: str, step: Any) -> None:
    """Refuse a step through which a forecast can't be brought back."""
    if not hasattr(step, "inverse_transform"):
        raise TypeError(
            f"The step {label!r} has no inverse_transform, so forecasts can't be "
            f"brought back to raw units: got {step!r}."
        )


def _try_out(
    label: str,
    step: Any,
    rows: FloatArray,
    images: FloatArray,
    controls: list[int],
) -> bool:
    """Check a step on rows whose `images` are known, and tell if it mixes columns."""

    def forward(x: FloatArray) -> FloatArray:
        return _apply(step, "transform", x.copy())

    def keeps_apart(columns: Any) -> bool:
        """Tell whether `columns` and the others don't affect each other's images."""
        if images.shape != rows.shape:
            return False
        given, due = (
            np.where(columns, x, np.roll(x, 1, axis=0)) for x in (rows, images)
        )
        return _agree(forward(given), due, _ROUNDING)

    if not _agree(forward(rows[::-2]), images[::-2], _ROUNDING, images):
        raise _not_row_wise(label)

    back = _apply(step, "inverse_transform", images.copy())
    # Of a step that drops columns, only what it keeps can come back.
    narrower = images.shape[1] < rows.shape[1] and back.shape == rows.shape
    again, wanted = (forward(back), images) if narrower else (back, rows)
    if not _agree(again, wanted, _INVERSE_ERROR):
        raise ValueError(
            f"The inverse_transform of the step {label!r} doesn't give its input back, "
            "so forecasts would be in wrong units. A FunctionTransformer needs its "
            "inverse_func."
        )

    places = np.arange(rows.shape[1])
    if controls and not keeps_apart(np.isin(places, controls)):
        raise ValueError(
            f"The step {label!r} mixes the controls with the states, or moves their "
            "columns, so a plan can't be transformed on its own. With controls, use "
            "steps that keep each column to itself, such as scalers."
        )
    # Any two columns differ in some bit of their places.
    halves = [places >> bit & 1 == 1 for bit in range((len(places) - 1).bit_length())]
    return not all(map(keeps_apart, halves))


def _agree(
    found: FloatArray, wanted: FloatArray, share: float, whole: FloatArray | None = None
) -> bool:
    """Tell whether two tables differ by no more than a `share` of a column's spread."""
    whole = wanted if whole is None else whole
    # A constant column has no spread, only a level to be rounded.
    size = np.ptp(whole, axis=0) + _ROUNDING * np.abs(whole).max()
    return found.shape == wanted.shape and bool(
        np.all(np.mean(np.abs(found - wanted), axis=0) <= share * size)
    )


@kept_filters()
def _apply(step: Any, method: str, rows: FloatArray) -> FloatArray:
    """Call a transformer, which may write to `rows`, with the names that it knows."""
    given = as_columns(rows, getattr(step, "feature_names_in_", None))
    # The callers name a value outside the step's domain better than NumPy's warning.
    with np.errstate(all="ignore"):
        return np.array(getattr(step, method)(given), dtype=np.float64)


def as_columns(rows: FloatArray, names: Any) -> Any:
    """Return a pandas frame if there are `names` for the columns, else the rows."""
    if names is None or len(names) != rows.shape[1]:
        return rows
    import pandas as pd

    return pd.DataFrame(rows, columns=names)


def _check_finite(label: str, images: FloatArray, complete: Any, name: str) -> None:
    """Refuse NaN from a step, which the model would take for a gap."""
    if not np.isfinite(images).all():
        row, column = np.argwhere(~np.isfinite(images))[0]
        raise ValueError(
            f"The step {label!r} turns row {np.flatnonzero(complete)[row]} of {name} "
            f"into {images[row, column]}: a value lies outside its domain."
        )


def _not_row_wise(label: str) -> ValueError:
    return ValueError(
        f"The step {label!r} doesn't treat each row on its own, so a forecast can't be "
        "brought back through it. Filter, difference or embed X beforehand."
    )
