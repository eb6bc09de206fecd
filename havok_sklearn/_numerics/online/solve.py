"""From the pairs of a stream to its models, as `rollout` holds them.

Since the newest sample comes first in a pair, a leading block of the factor is the fit
to a shorter history.

A workspace keeps the factors of `window`'s levels from one solution to the next. Each
depends only on the pairs and their count, so it changes no bit whether it was kept.
A larger model's ridge is added at the level of `period` samples, and the levels below
inherit it. That spreads its O(d³) over a number of samples that grows with d.
"""

from typing import Any

import numpy as np

from ..arrays import FloatArray
from .compiling import inlined, kernel
from .lanes import aligned
from .singular import solve_singular
from .sizes import DEPENDENT, FLOOR, SPREAD
from .stream import ENDLESS, FOLDED, MATCHES, PAIRS, Fields, Stream, total_weight
from .trials import add_ridge, fill_model
from .triangular import GROUP, SPARE, copy_rows
from .window import Span, extend
from .workspace import Work, empty_models

# A ridge is out of date once the pairs since have grown a pivot by this factor.
_OUTDATED = 2.0


def solve(stream: Stream, work: Work, n_orders: int = 1) -> FloatArray:
    """Return the models of the `n_orders` longest histories; one is `work`'s own."""
    models = work.model if n_orders == 1 else empty_models(stream, n_orders)
    regular: Any = solve_regular
    # One solution is not worth compiling for, but takes the compiled code if it exists.
    if not getattr(regular, "overloads", True):
        regular = np.errstate(all="ignore")(regular.py_func)
    if not regular(tuple(stream), tuple(work), models):
        solve_singular(stream, work.factors[-1], work.sizes[0], models)
    return models


def plain_factor(stream: Stream) -> FloatArray:
    """Return the factor of the window, without a prior or penalties."""
    count, out = stream.counts.item(PAIRS), aligned(*stream.summary.shape)
    oldest = max(count - stream.window, 0)
    have = oldest, max(oldest, stream.counts.item(FOLDED))
    rows = aligned(GROUP + SPARE, out.shape[1])
    extend(
        out,
        stream.summary,
        have,
        (oldest, count),
        stream.pairs,
        stream.forgetting,
        rows,
    )
    return np.triu(out[:-1, : stream.width])


@kernel
def solve_regular(fields: Fields, arrays: Fields, models: FloatArray) -> bool:
    """Fill `models`; or return False, and leave the rest to `solve_singular`."""
    stream, work = Stream(*fields), Work(*arrays)
    count, period = stream.counts[PAIRS], stream.period
    anchored = stream.n_targets if not stream.n_y or stream.counts[MATCHES] > 0 else 0
    factor, sizes = work.factors[-1], work.sizes[0]

    size = stream.block
    source = plain = stream.summary
    folded = stream.counts[FOLDED] if stream.window == ENDLESS else count & -size
    have = shared = (0 if stream.window == ENDLESS else folded, folded)
    for level in range(len(work.factors)):
        # The pairs that are in the window at each of `size` samples.
        stop = count & -size  # rounded down, as `size` is a power of two
        want = max(stop + size - 1 - stream.window, 0), max(stop, folded)
        out, key = work.factors[level], work.keys[level]
        if key[0] != want[0] or key[1] != want[1] or key[2] != anchored:
            key[2] = -1
            if size > 1 or period > 1:
                extend(
                    out, source, have, want, stream.pairs, stream.forgetting, work.rows
                )
            is_period = size == period > 1
            if is_period or (
                size == 1 and (period == 1 or _is_outdated(stream, work, shared))
            ):
                add_ridge(
                    stream,
                    work,
                    work.ridged if is_period else out,
                    work.sizes[1 if is_period else 0],
                    out if is_period else plain,
                    want if is_period else shared,
                    want,
                    anchored,
                )
            key[0], key[1], key[2] = want[0], want[1], anchored
        if size >= period:
            plain, shared = out, want
        source = work.ridged if size == period else out
        have = want
        size = size // 2 if size > GROUP else 1

    weight = total_weight(min(count, stream.window), stream.forgetting)
    for j in range(stream.n_targets):
        work.deviations[j] = sizes[SPREAD, stream.first + j] / np.sqrt(max(weight, 1.0))
    for j in range(1, 1 if stream.alpha else stream.first):
        if not sizes[SPREAD, j] or factor[j, j] <= DEPENDENT * sizes[FLOOR, j]:
            return False
    for shorter in range(len(models)):
        n = stream.first - shorter * stream.n_channels
        fill_model(factor, sizes, n, stream.n_targets, models[-1 - shorter])
    return True


@inlined
def _is_outdated(stream: Stream, work: Work, span: Span) -> bool:
    """Tell whether the window needs a ridge of its own, and take over the sizes."""
    outdated = span[1] - span[0] <= stream.first
    for j in range(1, stream.width):
        pivot = max(work.ridged[j, j], work.sizes[1, FLOOR, j] * DEPENDENT)
        outdated |= work.factors[-1, j, j] > _OUTDATED * pivot
    copy_rows(work.sizes[1], work.sizes[0])
    return outdated
