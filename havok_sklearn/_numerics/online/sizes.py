"""The sizes of a factor's columns: their spreads, rounding and residuals."""

import numpy as np

from ..arrays import FloatArray
from .compiling import kernel
from .stream import AUTO, Stream
from .triangular import TINY, clear, column_norm, column_norms, leverage

# Rows of the table of sizes, which are weighted norms in the units of their column.
SPREAD = 0  # about the mean; 0 for a column that stands still
FLOOR = 1  # what rounding may hide
RESIDUAL = 2  # what the fit leaves of a target
FED_BACK = 3  # the part of a control's residual that the states' residuals explain
OWN = 4  # and the rest of it
SCALE = 5  # the spread of a regressor's channel, and a target's error on a new pair
PENALTY = 6  # the root of what a unit coefficient costs
LEAST = 7  # the same without the penalties for noise and feedback
APART = 8  # the same where it only has to set dependent columns apart
N_SIZES = 9

# The floor as a share of a column's spread, and of its offset. The first allows for the
# rounding of some thousand reflections, and the second for ten of the data's last bits.
_OF_THE_SPREAD, _OF_THE_OFFSET = 1e-12, 2e-15
# A size is real from this many floors on.
CLEAR = 10
# A pivot within this many floors may be rounding error, which those before amplify.
DEPENDENT = 1e4


@kernel
def measure(
    stream: Stream, factor: FloatArray, sizes: FloatArray, rows: FloatArray
) -> None:
    """Fill in the sizes of a factor without penalties, and those of a fixed ridge."""
    first, width = stream.first, stream.width
    controls = first + (stream.n_y or stream.n_states)
    clear(sizes[:APART])
    column_norms(factor, width, sizes[SPREAD])
    root = 0.0 if stream.alpha == AUTO else np.sqrt(stream.alpha)
    for j in range(1, width):
        spread = sizes[SPREAD, j]
        offset = abs(factor[0, 0] * factor[width, j])
        floor = max(_OF_THE_SPREAD * spread, _OF_THE_OFFSET * offset, TINY)
        penalty = max(root * spread, floor)
        if spread <= CLEAR * floor:
            # The column stands still, and gets a penalty that switches it off.
            sizes[SPREAD, j] = 0.0
            penalty = floor / _OF_THE_SPREAD
        sizes[FLOOR, j] = floor
        sizes[PENALTY, j] = sizes[LEAST, j] = penalty

    for t in range(first, width):
        explained = column_norm(factor, t, first, min(t + 1, controls))
        if t < controls:
            sizes[RESIDUAL, t] = explained
        elif stream.lead:
            # The control is a regressor too: take what all the others leave of it.
            clear(rows[:1])
            rows[0, 1 + t - controls] = sizes[FLOOR, t]
            inflation = leverage(factor, first, sizes[FLOOR], rows)
            sizes[OWN, t] = sizes[FLOOR, t] / np.sqrt(inflation)
        else:
            sizes[FED_BACK, t] = explained
            sizes[OWN, t] = column_norm(factor, t, controls, t + 1)


@kernel
def find_dependent(stream: Stream, factor: FloatArray, sizes: FloatArray) -> bool:
    """Fill in the penalties that set dependent columns apart; tell if there are any.

    A differenced velocity is such a column. Least squares would fit the residual with
    its rounding errors, so that the other sizes would depend on the units.
    """
    # Noise hides a penalty that is well clear of rounding, but clean data wouldn't.
    floors = 1.0
    for t in range(stream.first, stream.width):
        if sizes[RESIDUAL, t] > CLEAR**2 * DEPENDENT * sizes[FLOOR, t]:
            floors = DEPENDENT
    found = False
    for j in range(1, stream.width):
        sizes[APART, j] = floors * sizes[FLOOR, j]
        found |= sizes[SPREAD, j] > 0 and factor[j, j] < sizes[APART, j]
    return found
