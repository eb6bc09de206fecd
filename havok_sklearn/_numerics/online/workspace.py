"""The arrays that solving and forecasting write to, since kernels allocate nothing."""

from typing import NamedTuple

import numpy as np

from ..arrays import FloatArray, IntArray
from .lanes import aligned, whole_lanes
from .sizes import N_SIZES
from .stream import Stream
from .triangular import GROUP, SPARE

# The steps of a free run on which a model is checked: about a controller's horizon.
RUN = 32
# Floats that fit a processor's first cache, of 32 kB.
_CACHED = 4096


class Work(NamedTuple):
    """One thread's arrays for one stream."""

    # A factor for each level, the longest first. The last is that of the solution.
    factors: FloatArray
    keys: IntArray  # the span that each was made for, and its anchored targets
    plain: FloatArray  # the factor on which ridges are tried
    ridged: FloatArray  # the factor of the period with its ridge
    sizes: FloatArray  # the tables of the solution and of the period
    rows: FloatArray
    errors: FloatArray  # of the runs of two models
    deviations: FloatArray  # the standard deviation of each target
    model: FloatArray
    path: FloatArray
    steps: FloatArray


def workspace(stream: Stream, n_steps: int = 1) -> Work:
    """Return the arrays for solving, and for forecasts of up to `n_steps`."""
    height, stride = stream.summary.shape
    n_levels = (stream.block // GROUP).bit_length() + 1
    path, steps = run_arrays(stream, max(n_steps, RUN))
    # The rows that are folded at once: all penalties, if the cache has room.
    n_rows = min(stream.width + GROUP - 1, _CACHED // stream.width)
    return Work(
        factors=aligned(n_levels, height, stride),
        keys=np.full((n_levels, 3), -1, dtype=np.int64),
        plain=aligned(height * (stream.alpha != 0), stride),
        ridged=aligned(height * (stream.period > 1), stride),
        sizes=np.zeros((2, N_SIZES, stride)),
        rows=aligned(max(n_rows & -GROUP, GROUP) + SPARE, stride),
        errors=np.zeros((2, stream.n_states)),
        deviations=np.zeros(stream.n_targets),
        model=empty_models(stream, 1),
        path=path,
        steps=steps,
    )


def run_arrays(stream: Stream, n_steps: int) -> tuple[FloatArray, FloatArray]:
    """Return a path for `n_steps`, and an array for their padded targets."""
    path = np.zeros((n_steps + stream.n_delays, stream.n_channels))
    return path, np.zeros((n_steps, whole_lanes(stream.n_targets)))


def empty_models(stream: Stream, n_orders: int) -> FloatArray:
    """Return an array for the models of the `n_orders` longest histories."""
    return np.zeros((n_orders, stream.first, whole_lanes(stream.n_targets)))
