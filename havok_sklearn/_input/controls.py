"""Which columns are measured inputs, and their planned values."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core.filters import kept_filters
from .._core.params import is_integer, refuse
from .._core.warn import warn
from .._numerics.arrays import FloatArray
from ..exceptions import InputWarning
from .frames import Layout, column_labels, library_of
from .stamps import IndexEnd, current, elapsed, index_after, read_stamps, stamps_after
from .values import to_float


def split_columns(
    controls: Any, n_channels: int, labels: Sequence[Any] | None
) -> tuple[list[int], list[int]]:
    """Return the state columns, and the control columns in the order given.

    `labels` are those of a frame's columns, as ``record.layout["labels"]`` has them.
    """
    wanted = np.array([] if controls is None else controls, dtype=object, ndmin=1)
    inputs = [
        _position(each, controls, n_channels, [] if labels is None else list(labels))
        for each in wanted
    ]
    if len(set(inputs)) < len(inputs):
        raise ValueError(f"controls={controls!r} names a column twice.")
    states = [j for j in range(n_channels) if j not in inputs]
    if not states:
        raise ValueError(
            f"controls={controls!r} leaves no state among the {n_channels} feature(s) "
            "of X."
        )
    return states, inputs


def read_future_controls(
    controls: Any,
    n_steps: int,
    last: FloatArray,
    labels: Sequence[Any] | None,
    layout: Layout | None = None,
    dt: float = 1.0,
) -> FloatArray:
    """Return one row of controls for each forecast row; None holds `last`.

    A frame is matched by column name where the model knows its `labels`. Its stamps
    should be those that follow `layout`, as `frame_after` makes them with `dt`.
    """
    if controls is None:
        return np.tile(last, (n_steps, 1))
    if len(last) == 0:
        raise ValueError("controls were passed, but the model was fitted without any.")
    values = to_float(controls, "controls")
    if labels and values.ndim == 2:
        given = column_labels(controls)
        if all(label in given for label in labels):
            values = values[:, [given.index(label) for label in labels]]
        elif any(isinstance(label, str) for label in given):
            raise ValueError(f"controls needs the columns {labels}, got {given}.")
    if values.ndim == 1 and len(last) == 1:
        values = values[:, np.newaxis]
    if values.shape != (n_steps, len(last)):
        raise ValueError(
            f"controls needs one row for each of the {n_steps} forecast rows and "
            f"{len(last)} column(s), got shape {values.shape}."
        )
    if np.isnan(values).any():
        row = np.argwhere(np.isnan(values))[0, 0]
        raise ValueError(f"controls contains NaN at row {row}; a plan has no gaps.")
    if layout and layout["index"] and library_of(controls) == "pandas":
        _check_stamps(controls.index.get_level_values(-1), current(layout["index"]), dt)
    return values


@kept_filters()
def _check_stamps(index: Any, end: IndexEnd, dt: float) -> None:
    """Warn of a plan that is stamped for other rows than those of the forecast."""
    try:
        stamps = None if index.hasnans else read_stamps(index, "controls")
    except ValueError:
        return
    if stamps is None:
        return
    kind = stamps.form["kind"]
    # Row numbers from 0 are what pandas gives a plan that has no stamps, and a model
    # that has seen only row numbers can't judge times.
    numbered = kind == "i" and np.array_equal(stamps.values, np.arange(len(index)))
    if numbered or (end["kind"] == "i" and kind != "i"):
        return
    due = stamps_after(end, range(1, len(index) + 1), dt)
    # A stamp may jitter, but not as far as the next row.
    leeway = 0.75 * max(end["step"] or dt, end.get("resolution", 0.0))
    wrong = kind != end["kind"] or np.abs(elapsed(stamps.values, due)) > leeway
    if np.any(wrong):
        row = int(np.argmax(wrong))
        warn(
            f"Row {row} of controls is stamped {index[row]}, but that row of the "
            f"forecast is {index_after(end, row + 1, dt).get_level_values(-1)[row]}. "
            "The plan is used row by row; if that is meant, pass controls.to_numpy().",
            InputWarning,
        )


def _position(column: Any, controls: Any, n_channels: int, labels: list[Any]) -> int:
    if isinstance(column, str):
        if column in labels:
            return labels.index(column)
        raise ValueError(
            f"controls names {column!r}, but X has {labels}."
            if any(isinstance(label, str) for label in labels)
            else f"controls names the column {column!r}, but X has no column names. "
            "Give indices, or pass a frame; in a Pipeline, call "
            "set_output(transform='pandas') so that the names get through."
        )
    if isinstance(column, float) and np.size(controls) > n_channels:
        raise ValueError(
            f"controls holds {np.size(controls)} numbers, but it names columns of X. "
            "Add the input to X as a column, and give that column's name or index."
        )
    if not is_integer(column):
        refuse("controls", controls, "column indices", "column names", "None")
    inside = -n_channels <= column < n_channels
    doubt = ""
    if column in labels and not (inside and labels[column] == column):
        doubt = (
            f" An integer in controls is a position, not a label: the column labelled "
            f"{column} is at position {labels.index(column)}. To go by label, give the "
            "columns names with X.rename(columns=str)."
        )
    if not inside:
        raise ValueError(
            f"controls names column {column}, but X has {n_channels} feature(s).{doubt}"
        )
    if doubt:
        warn(
            f"controls takes the column labelled {labels[column]!r}.{doubt}",
            InputWarning,
        )
    return int(column) % n_channels
