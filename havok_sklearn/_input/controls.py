"""Which columns are measured inputs, and their planned values."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core.params import is_integer, refuse
from .._numerics.arrays import FloatArray
from .frames import column_labels, library_of
from .values import to_float


def split_columns(
    controls: Any, n_channels: int, names: Sequence[str] | None
) -> tuple[list[int], list[int]]:
    """Return the state columns, and the control columns in the order given."""
    if controls is None:
        return list(range(n_channels)), []
    wanted = list(controls) if np.ndim(controls) == 1 else [controls]
    inputs = [_position(each, controls, n_channels, names) for each in wanted]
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
    controls: Any, n_steps: int, last: FloatArray, labels: Sequence[Any] | None
) -> FloatArray:
    """Return one row of controls for each forecast row; None holds `last`.

    A frame is matched by column name where the model knows its `labels`.
    """
    if controls is None:
        return np.tile(last, (n_steps, 1))
    if len(last) == 0:
        raise ValueError("controls were passed, but the model was fitted without any.")
    values = to_float(controls, "controls")
    if labels and library_of(controls) and values.ndim == 2:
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
    return values


def _position(
    column: Any, controls: Any, n_channels: int, names: Sequence[str] | None
) -> int:
    if isinstance(column, str):
        if names is None:
            raise ValueError(
                f"controls names the column {column!r}, but X has no column names. "
                "Give indices, or pass a frame; in a Pipeline, call "
                "set_output(transform='pandas') so that the names get through."
            )
        if column not in names:
            raise ValueError(f"controls names {column!r}, but X has {list(names)}.")
        return list(names).index(column)
    if not is_integer(column):
        refuse("controls", controls, "column indices", "column names", "None")
    if not -n_channels <= column < n_channels:
        raise ValueError(
            f"controls names column {column}, but X has {n_channels} feature(s)."
        )
    return int(column) % n_channels
