"""What pandas and polars add to an array: names and an index, on the way in and out.

Neither library is imported until a frame of its kind has to be built.
"""

from collections.abc import Sequence
from importlib import import_module
from typing import Any, TypedDict

import numpy as np

from .._core.filters import kept_filters
from .._numerics.arrays import FloatArray, IntArray
from .stamps import IndexEnd, index_after


class Layout(TypedDict):
    """How a recording was held and where its index ended, as plain data."""

    library: str | None
    labels: list[Any]
    flat: bool
    index: IndexEnd | None  # in format 1, {} stands for None


def library_of(data: Any) -> str | None:
    """Return "pandas" or "polars" for their frames and series, else None."""
    for base in type(data).__mro__:
        library = base.__module__.partition(".")[0]
        if base.__name__ in ("DataFrame", "Series") and library in ("pandas", "polars"):
            return library
    return None


def column_labels(frame: Any) -> list[Any]:
    """Return the labels of a frame's columns or the name of a series; else none."""
    if not library_of(frame):
        return []
    return [frame.name] if len(frame.shape) == 1 else list(frame.columns)


def labels_of(layout: Layout, columns: Sequence[int]) -> list[Any] | None:
    """Return the labels of some columns, or None for an array."""
    return [layout["labels"][j] for j in columns] if layout["labels"] else None


def frame_like(values: FloatArray, data: Any, labels: Sequence[Any] | None) -> Any:
    """Return 1-D or 2-D `values` in the container of `data`, with its index."""
    library = library_of(data)
    if library is None:
        return values
    return _build(library, values, labels, data.index if library == "pandas" else None)


def frame_after(
    values: FloatArray, layout: Layout, columns: Sequence[int], dt: float
) -> Any:
    """Return the rows that follow a recording, held as it was, its index continued.

    `values` is 2-D and holds the recording's `columns`. `dt` is the step of a time
    index that was too short to have its own.
    """
    library = layout["library"]
    values = values[:, 0] if layout["flat"] else values
    if library is None:
        return values
    index = index_after(layout["index"], len(values), dt) if layout["index"] else None
    return _build(library, values, labels_of(layout, columns), index)


@kept_filters()
def _build(
    library: str, values: FloatArray, labels: Sequence[Any] | None, index: Any
) -> Any:
    module = import_module(library)
    name = labels[0] if labels else None
    if library == "pandas":
        if values.ndim == 1:
            return module.Series(values, index=index, name=name)
        return module.DataFrame(values, index=index, columns=labels)
    if values.ndim == 1:
        return module.Series(None if name is None else str(name), values)
    schema = [str(label) for label in labels] if labels else None
    return module.DataFrame(values, schema=schema, orient="row")


def take_rows(data: Any, rows: IntArray) -> Any:
    """Return some rows of any input, or some recordings of a list; None for None."""
    if data is None:
        return None
    if isinstance(data, list | tuple):
        return [data[row] for row in rows]
    # A slice copies nothing, which keeps a memory-mapped record on disk.
    run = len(rows) and (np.diff(rows) == 1).all()
    picked = slice(rows[0], rows[-1] + 1) if run else rows
    table = getattr(data, "iloc", data) if library_of(data) else np.asanyarray(data)
    return table[picked]
