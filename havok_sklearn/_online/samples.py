"""What a live loop hands over at every step: one sample, and a plan of controls."""

import math
from typing import Any

import numpy as np

from .._input import read_future_controls, to_float
from .._input.frames import library_of
from .._numerics.arrays import FloatArray


def as_array(sample: Any) -> Any:
    """Return plain numbers as an array, and anything else as it is."""
    try:
        return np.array(sample, ndmin=1)
    except ValueError:
        return sample


def as_row(sample: Any, name: str) -> Any:
    """Return one sample as a record of one row, with its names if it has any."""
    if np.isscalar(sample) or getattr(sample, "shape", None) == ():
        return to_float([sample], name)
    values = to_float(sample, name)
    if values.ndim != 1:
        raise ValueError(
            f"update takes one 1-D sample, but {name} has shape {values.shape}. For "
            "several rows, use partial_fit."
        )
    if library_of(sample) == "pandas":
        return sample.to_frame().T.reset_index(drop=True)
    return values[np.newaxis]


def as_plan(controls: Any, n_steps: int, last: FloatArray, labels: Any) -> FloatArray:
    """Return a copy of the planned controls, or of the one row `last` to be held."""
    if controls is None:
        return last.copy()
    plain = type(controls) is np.ndarray and controls.dtype == np.float64
    fits = plain and last.size and controls.shape == (n_steps, last.size)
    if not (fits and math.isfinite(controls.sum())):
        controls = read_future_controls(controls, n_steps, last[0], labels)
    return np.array(controls, order="C")
