"""The sizes of a factor's columns: their spreads, rounding and residuals."""

import numpy as np

from ..arrays import FloatArray
from .compiling import jitable
from .stream import AUTO, Stream
from .triangular import HIGH, LOW, TINY, add_squares, clear, column_norm, leverage

# Rows of the table of sizes, which are weighted norms in the units of their column.
(
    SPREAD,  # about the mean; 0 for a column that stands still
    FLOOR,  # what rounding may hide
    RESIDUAL,  # what the fit leaves of a state or y, and the states' leave of a control
    FED_BACK,  # the part of a control's residual that the states' residuals explain
    SCALE,  # the spread of a regressor's channel, and a target's error on a new pair
    LEAST,  # the root of what a unit coefficient costs in any case
    NOISE,  # the same for the noise of a state, or the noise fed back into a control
    PENALTY,  # the same as it is applied
    N_SIZES,
) = range(9)

# The floor as a share of a column's spread, and of its offset. The first allows for the
# rounding of some thousand reflections, and the second for ten of the data's last bits.
_OF_THE_SPREAD, _OF_THE_OFFSET = 1e-12, 2e-15
# A size is real from this many floors on.
CLEAR = 10
# A pivot within this many floors may be rounding error, which those before amplify.
DEPENDENT = 1e4


@jitable
def measure(
    stream: Stream, factor: FloatArray, sizes: FloatArray, rows: FloatArray
) -> None:
    """Fill in the sizes of a factor without penalties, and those of a fixed ridge."""
    first, width = stream.first, stream.width
    controls = first + stream.n_targets
    clear(sizes)
    add_squares(factor, width, sizes[SPREAD:])
    root = 0.0 if stream.alpha == AUTO else np.sqrt(stream.alpha)
    for j in range(1, width):
        total = sizes[SPREAD, j]
        safe = LOW < total < HIGH
        spread = np.sqrt(total) if safe else column_norm(factor, j, min(j, 1), j + 1)
        offset = abs(factor[0, 0] * factor[width, j])
        floor = max(_OF_THE_SPREAD * spread, _OF_THE_OFFSET * offset, TINY)
        # A column that stands still gets a penalty that switches it off.
        moves = spread > CLEAR * floor
        sizes[SPREAD, j] = spread if moves else 0.0
        sizes[FLOOR, j] = floor
        sizes[LEAST, j] = max(root * spread, floor) if moves else floor / _OF_THE_SPREAD

    for t in range(first, width):
        explained = column_norm(factor, t, first, min(t + 1, controls))
        if t < controls:
            sizes[RESIDUAL, t] = explained
        elif stream.lead:
            # The control is a regressor too: take what all the others leave of it.
            clear(rows[:1])
            rows[0, 1 + t - controls] = sizes[FLOOR, t]
            inflation = leverage(factor, first, sizes[FLOOR], rows)
            sizes[RESIDUAL, t] = sizes[FLOOR, t] / np.sqrt(inflation)
        else:
            sizes[FED_BACK, t] = explained
            sizes[RESIDUAL, t] = column_norm(factor, t, controls, t + 1)


@jitable
def find_dependent(stream: Stream, factor: FloatArray, sizes: FloatArray) -> bool:
    """Fill in the penalties that set dependent columns apart; tell if there are any.

    A differenced velocity is such a column. Least squares would fit the residual with
    its rounding errors, so that the other sizes would depend on the units.
    """
    # Noise hides a penalty that is well clear of rounding, but clean data wouldn't.
    floors = 1.0
    for t in range(stream.first, stream.first + stream.n_targets):
        if sizes[RESIDUAL, t] > CLEAR * CLEAR * DEPENDENT * sizes[FLOOR, t]:
            floors = DEPENDENT
    found = False
    for j in range(1, stream.width):
        sizes[PENALTY, j] = floors * sizes[FLOOR, j]
        found |= sizes[SPREAD, j] > 0 and factor[j, j] < sizes[PENALTY, j]
    return found
