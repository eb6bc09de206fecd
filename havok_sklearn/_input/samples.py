"""What a live loop hands over at every step: one sample."""

from typing import Any

import numpy as np

from .._core.filters import kept_filters
from .frames import library_of
from .values import to_float


@kept_filters()
def as_row(sample: Any, name: str, stream: Any = None) -> Any:
    """Return one sample as a record of one row, with its names and stamp if any.

    It must have the columns of the estimator `stream`, as far as that has seen any.
    """
    is_scalar = np.isscalar(sample) or getattr(sample, "shape", None) == ()
    values = to_float([sample] if is_scalar else sample, name)
    expected = getattr(stream, "n_features_in_", values.shape[-1])
    if values.shape != (expected,):
        raise ValueError(
            f"{name} has {values.size} values in the shape {values.shape}, but update "
            f"takes one 1-D sample of {expected}. For several rows, use partial_fit."
        )
    if library_of(sample) != "pandas":
        return values[np.newaxis]
    import pandas as pd

    labels = list(sample.index)
    names = list(getattr(stream, "feature_names_in_", labels))
    if labels != names and all(isinstance(label, str) for label in labels):
        raise ValueError(
            f"{name} has the names {labels}, but needs {names}, in the same order."
        )
    # A row of a frame has its stamp as its name.
    index = None if pd.isna(sample.name) else pd.Index([sample.name])
    if index is not None and hasattr(sample.name, "as_unit"):
        index = index.as_unit(sample.name.unit)  # pandas 2 makes nanoseconds of any
    return pd.DataFrame(values[np.newaxis], index, sample.index)
