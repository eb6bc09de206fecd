"""Taking growth out of a model, by mirroring its growing modes into decaying ones.

A mirrored mode keeps its frequency and its shape.
"""

from typing import Literal, TypeAlias

import numpy as np

from ..arrays import FloatArray
from ..statespace import from_modes, square_part

# "shown" keeps growth only where the record shows it.
Stable: TypeAlias = bool | Literal["shown"]

# Growth by less than this over a whole record can't be seen in it.
UNSEEN = 0.1
# A mirrored mode decays at least this fast, per sample, or rounding could undo it.
_LEAST_DECAY = 1e-14


def stable_square(square: FloatArray, *, mirror: bool = True) -> FloatArray:
    """Return a one-step matrix without growth: the same object if it has none.

    Without `mirror`, growing modes become steady ones.
    """
    values, vectors = np.linalg.eig(square)
    size = np.abs(values)
    if not (size > 1).any():
        return square
    return square + from_modes(
        vectors, values / np.maximum(size, 1) ** (1 + mirror) - values
    )


def stable_step(step: FloatArray, *, mirror: bool = True) -> FloatArray:
    """Return an affine step without growth."""
    step = step.copy()
    square_part(step)[:] = stable_square(square_part(step), mirror=mirror)
    return step


def stable_rate(square: FloatArray, n_signal: int = 0, n_rows: int = 0) -> FloatArray:
    """Return a rate matrix without growth, but for what `n_rows` of signal show.

    A record shows growth that is large enough to see, in a mode that lives in the
    first `n_signal` coordinates. Zeros stay zeros wherever that can be done: a sparse
    matrix moves along its own terms, then along its diagonal, and only then in full.
    """

    def mirroring(matrix: FloatArray) -> FloatArray:
        values, vectors = np.linalg.eig(matrix)
        participation = np.abs(vectors * np.linalg.pinv(vectors).T)
        in_noise = participation[n_signal:].sum(axis=0) > participation.sum(axis=0) / 2
        shown = (values.real * n_rows >= UNSEEN) & ~in_noise
        growing = (values.real > 0) & ~shown
        return from_modes(vectors, -(2 * values.real + _LEAST_DECAY) * growing)

    terms = square != 0
    for free in [] if terms.all() else [terms, terms | np.eye(len(terms), dtype=bool)]:
        moved = square
        for _ in range(2 * len(square)):
            wanted = mirroring(moved)
            if not wanted.any():
                return moved
            part = wanted * free
            # Scaled so as to go as far in the wanted direction as the whole change.
            reach = np.sum(wanted**2) / max(np.sum(part**2), 1e-300)
            if reach > 4 * len(square):
                break
            moved = moved + reach * part
    return square + mirroring(square)
