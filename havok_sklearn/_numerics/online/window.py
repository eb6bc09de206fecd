"""One triangular factor of the window, from either summary of a stream.

The factor has its origin in a last row. With it comes a table of column sizes.
"""

import math

import numpy as np

from ..arrays import FloatArray
from .compiling import kernel
from .stream import PAIRS, Stream, fold_pairs, set_origin
from .triangular import GROUP, TINY, cholesky, clear, column_norm, copy_triangle, fold

# Rows of the table of sizes, all in the units of their column: its weighted norm about
# the mean; how much of that counts as nothing; the root of its penalty; and the three
# that `ridge` measures.
SPREAD, FLOOR, PENALTY, NOISE, STEPS, PROBE = range(6)
N_SIZES = 6

# What rounding hides, as a share of a column's spread: in a factor, and in a Gram
# matrix, which squares the condition number. And as a share of its offset.
_FINE_FLOOR, _COARSE_FLOOR, _OFFSET_FLOOR = 1e-12, 3e-6, 2e-15
# Under feedback, controls are so nearly dependent on the states that they need more.
_CONTROL_FLOOR = 5e-5


@kernel
def merge_leaves(
    stream: Stream, factor: FloatArray, sizes: FloatArray, rows: FloatArray
) -> None:
    """Make the factor of the window's whole leaves and the loose pairs around them."""
    count, leaf, forgetting = stream.counts[PAIRS], stream.leaf, stream.forgetting
    oldest = max(count - stream.window, 0)
    start, stop = (oldest + leaf - 1) // leaf * leaf, count - count % GROUP
    clear(factor)
    set_origin(factor, stream.pairs, (count - 1) % len(stream.pairs))
    for begin in range(start, stop, leaf):
        part = stream.factors[begin // leaf % len(stream.factors)]
        weight = forgetting ** ((count - min(begin + leaf, stop)) / 2)
        _add_leaf(factor, part, weight, begin == start, rows)
    for begin, end in (oldest, min(start, count)), (max(start, stop), count):
        fold_pairs(factor, stream.pairs, begin, end, count, forgetting, rows)
    clear(sizes)
    for j in range(1, len(factor) - 1):
        spread = column_norm(factor[1 : j + 1], j)
        offset = factor[0, 0] * factor[-1, j]
        _set_size(sizes, j, spread, offset)
    factor[0, 0] = factor[0, 0] or 1.0


@kernel
def _add_leaf(
    factor: FloatArray, leaf: FloatArray, weight: float, empty: bool, rows: FloatArray
) -> None:
    """Fold a weighted leaf into `factor`, or just copy it if that is `empty`."""
    width = len(factor) - 1
    for top in range(0, width, GROUP):
        out = factor[top:] if empty else rows
        clear(rows)
        for i in range(top, min(top + GROUP, width)):
            moved = 0.0 if i else leaf[0, 0]
            for j in range(max(i, 0), width):
                shift = moved * (leaf[width, j] - factor[width, j])
                out[i - top, j] = weight * (leaf[i, j] + shift)
        if not empty:
            fold(factor[:-1], rows)


@kernel
def fold_penalties(
    factor: FloatArray, roots: FloatArray, first: int, anchored: int, rows: FloatArray
) -> None:
    """Add a row for each penalty, which asks for the coefficients of the prior.

    The prior of the first `anchored` targets is the newest state, of others zero.
    """
    width = len(factor) - 1
    for top in range(1, width, GROUP):
        clear(rows)
        for j in range(top, min(top + GROUP, width)):
            rows[j - top, j] = roots[j]
            if j <= anchored:
                rows[j - top, first + j - 1] = roots[j]
        fold(factor[:-1], rows)


@kernel
def size_up_gram(gram: FloatArray, sizes: FloatArray) -> bool:
    """Fill in `sizes`, unless rounding has eaten a column, as after an outlier."""
    width = len(gram) - 2
    root = math.sqrt(gram[0, 0]) or 1.0
    clear(sizes)
    for j in range(1, width):
        squares, variance = gram[width, j], gram[j, j] - (gram[0, j] / root) ** 2
        if squares and not (1e-200 < squares < 1e200 and variance > 1e-3 * squares):
            return False
        _set_size(sizes, j, np.sqrt(variance), root * gram[-1, j])
    return True


@kernel
def coarsen_floors(stream: Stream, sizes: FloatArray) -> None:
    """Raise the floors to what a Gram matrix can resolve."""
    channel = 0
    for j in range(1, sizes.shape[1]):
        is_control = channel >= stream.n_states and j < stream.first
        floor = (_CONTROL_FLOOR if is_control else _COARSE_FLOOR) * sizes[SPREAD, j]
        sizes[FLOOR, j] = max(sizes[FLOOR, j], floor)
        channel = channel + 1 if channel + 1 < stream.n_channels else 0


@kernel
def factorise_gram(
    gram: FloatArray,
    factor: FloatArray,
    roots: FloatArray,
    shape: tuple[int, int],
    anchored: int,
) -> None:
    """Compute a leading block of the factor that `fold_penalties` would give."""
    n_rows, n_columns = shape
    copy_triangle(factor, gram, n_columns)
    for j in range(factor.shape[1]):
        factor[-1, j] = gram[-1, j]
    for j in range(n_rows):
        factor[j, j] += roots[j] * roots[j]
        if 0 < j <= anchored:
            factor[j, n_rows + j - 1] += roots[j] * roots[j]
    factor[0, 0] = factor[0, 0] or 1.0
    cholesky(factor[:n_columns], n_rows)


@kernel
def _set_size(sizes: FloatArray, j: int, spread: float, offset: float) -> None:
    """Note a column's size; one that stands still gets a floor that switches it off."""
    floor = max(_FINE_FLOOR * spread, _OFFSET_FLOOR * abs(offset))
    if spread > 10 * floor + 1e20 * TINY:
        sizes[SPREAD, j], sizes[FLOOR, j] = spread, floor
    else:
        sizes[FLOOR, j] = 1e12 * floor if floor > 1e20 * TINY else 1.0
