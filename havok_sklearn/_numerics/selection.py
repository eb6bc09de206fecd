"""How an "auto" chooses: the simplest candidate that the record confirms."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .arrays import FloatArray

# An RMS error within this share of the least is as good as the least: a record of a
# few thousand rows can't tell errors apart more finely.
MARGIN = 0.02
# Errors are in standard deviations of the state. Below this they are rounding.
EXACT = 1e-9
# An error counts as at most this. One run that escapes then costs a model dearly, but
# can't hide that it is right everywhere else, as on a noisy chaotic record.
DIVERGED = 100.0


def simplest(
    errors: Sequence[float], sizes: Sequence[Any], margin: float = MARGIN
) -> int:
    """Return the place of the smallest candidate that is within `margin` of the best.

    `errors` are RMS errors over many steps, and NaN or infinite for a run that
    diverged. `sizes` are numbers or tuples; of equal sizes the lower error wins.
    """
    known: FloatArray = np.nan_to_num(errors, nan=np.inf, posinf=np.inf)
    confirmed = np.flatnonzero(known <= (1 + margin) * known.min()).tolist()
    return min(confirmed, key=lambda place: (sizes[place], known[place]))
