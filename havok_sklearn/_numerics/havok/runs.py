"""The free run of a set of poles through a record, and what it leaves over.

A run goes from the start of a recording to its end, with the amplitudes that fit best.
Its error is a penalised likelihood: the residual is whitened channel by channel, so
that neither a noisy channel nor coloured noise can pass for a mode.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ..arrays import BoolArray, ComplexArray, FloatArray
from ..jit import compiled
from .residuals import likelihood_error, structure

# The rows of a start.
_START = 4


class Pieces:
    """Pieces of record for runs to go through. They may have rows of NaN.

    With `center`, each piece has offsets of its own.
    """

    def __init__(self, pieces: Sequence[FloatArray], *, center: bool) -> None:
        self.segments = list(pieces)
        self.center = center
        rows = np.vstack(pieces)
        self.seen = ~np.isnan(rows[:, 0])
        self.rows = rows[self.seen]
        self.spread = self.rows.std(axis=0)
        self.counts = np.array([np.sum(~np.isnan(x[:, 0])) for x in pieces])
        # Pieces of like length are padded into one array, and fitted together.
        sizes = np.array([len(x).bit_length() for x in pieces])
        self.batches = []
        for size in np.unique(sizes):
            members = np.flatnonzero(sizes == size).tolist()
            length = max(len(pieces[k]) for k in members)
            batch = np.full((len(members), length, rows.shape[1]), np.nan)
            for padded, k in zip(batch, members, strict=True):
                padded[: len(pieces[k])] = pieces[k]
            self.batches.append(
                (members, np.nan_to_num(batch), ~np.isnan(batch[..., 0]))
            )


class Run:
    """The run of the discrete `poles` that a window gave.

    Unless it `grows`, they are mirrored. `fitted` holds its rows for each piece.
    """

    def __init__(
        self, pieces: Pieces, poles: ComplexArray, n_delays: int, *, grows: bool
    ) -> None:
        self.poles, self.n_delays, self.grows = poles, n_delays, grows
        self.rank = len(poles)
        self.pieces = pieces.segments
        self.bridges_gaps = not pieces.seen.all()
        used = poles if grows else poles / np.maximum(np.abs(poles), 1) ** 2
        basis = _waves(
            np.append(used, [1.0] * pieces.center), max(map(len, self.pieces))
        )
        self.fitted: list[FloatArray] = [np.empty(0)] * len(self.pieces)
        for members, rows, seen in pieces.batches:
            fits = _projection(basis[:, : rows.shape[1]], rows, seen)
            for k, fit in zip(members, fits, strict=True):
                self.fitted[k] = fit[: len(self.pieces[k])]
        residual = pieces.rows - np.vstack(self.fitted)[pieces.seen]
        amplitudes = int(np.minimum(pieces.counts, len(basis)).sum())
        self.error = likelihood_error(
            residual, pieces.spread, amplitudes, self.rank + grows
        )

    @cached_property
    def residual(self) -> FloatArray:
        """The residual of all rows, which is zero in gaps."""
        return np.nan_to_num(np.vstack(self.pieces) - np.vstack(self.fitted))

    @cached_property
    def power(self) -> FloatArray:
        """The run's power in each tenth of the longest piece, over the channels."""
        x = max(self.fitted, key=len)
        parts = np.array_split(x - x.mean(axis=0), np.clip(len(x) // 8, 1, 10))
        return np.array([np.mean(part**2) for part in parts])

    @cached_property
    def missed(self) -> float:
        """The power of the structure in the residual, as a share of the peak power."""
        total = self.power.max() + np.mean(self.residual**2)
        return structure(self.residual) / (total or 1.0)

    @property
    def misses_start(self) -> bool:
        """Whether the first rows are missed by clearly more than any later ones.

        A mode that dies within a few rows weighs too little in the singular values of
        a long record, and shows only here.
        """
        if self.is_exact or max(map(len, self.pieces)) < 16 * _START:
            return False
        squares = self.residual**2
        sizes = np.mean(squares / (squares.mean(axis=0) + 1e-300), axis=1)
        sums = np.convolve(sizes, np.ones(_START), mode="valid")
        starts = np.cumsum([0, *map(len, self.pieces[:-1])])
        early = (starts[:, np.newaxis] + np.arange(1 - _START, 2 * _START)).ravel()
        later = np.delete(sums, early.clip(0, len(sums) - 1))
        return bool(sums[starts.clip(max=len(sums) - 1)].max() > 1.3 * later.max())

    @property
    def is_exact(self) -> bool:
        """Whether the run misses by less than single precision would."""
        return bool(np.mean(self.residual**2) <= 1e-14 * self.power.max())

    @property
    def fades(self) -> bool:
        """Whether the run is a transient: its steps end with half of their power."""
        steps = np.diff(max(self.fitted, key=len), axis=0) ** 2
        third = max(len(steps) // 3, 1)
        return bool(steps[-third:].sum() < 0.5 * steps[:third].sum())

    @property
    def lifetime(self) -> int:
        """The rows until the run has sunk into the noise, by 10 to 1,000 times."""
        x = max(self.fitted, key=len)
        power = np.mean((x - np.median(x[-len(x) // 4 :], axis=0)) ** 2, axis=1)
        floor = np.clip(
            np.mean(self.residual**2) / 4, *(power.max() * np.array([1e-6, 1e-2]))
        )
        return int(np.flatnonzero(power > floor).max(initial=0)) + 1

    def filled(self) -> list[FloatArray]:
        """Return the pieces with the run in their gaps."""
        pairs = zip(self.pieces, self.fitted, strict=True)
        return [np.where(np.isnan(x), fitted, x) for x, fitted in pairs]


def _projection(basis: FloatArray, rows: FloatArray, seen: BoolArray) -> FloatArray:
    """Return the least-squares fit of `basis` to each of `rows`, where it is `seen`."""
    used = basis if seen.all() else basis * seen[:, np.newaxis]
    gram = used @ np.swapaxes(used, -1, -2)
    # The ridge settles pieces with too few rows; a second round takes its bias off.
    sizes = np.diagonal(gram, axis1=-1, axis2=-2)[..., np.newaxis]
    gram += (1e-13 * sizes + 1e-200) * np.eye(len(basis))
    fit = basis.T @ np.linalg.solve(gram, used @ rows)
    return fit + basis.T @ np.linalg.solve(gram, used @ (rows - fit))


def _waves(poles: ComplexArray, length: int) -> FloatArray:
    """Return real rows that span the powers of real and conjugate `poles`."""
    real = poles[poles.imag == 0]
    pairs = poles[poles.imag > 0]
    chain = np.append(
        real[np.argsort(-np.abs(real - 1))], pairs[np.argsort(np.angle(pairs))]
    )
    # Growth past the range of floats fits one last row, as any faster growth would.
    chain = chain / np.maximum(np.abs(chain) / np.exp(min(200 / length, 10)), 1)
    waves = np.zeros((len(chain), length), dtype=np.complex128)
    _fill_waves(chain.astype(np.complex128), waves)
    return np.vstack([waves.real, waves.imag[len(real) :]])


@compiled()
def _fill_waves(poles: ComplexArray, waves: ComplexArray) -> None:
    """Write the powers of each pole into its row of `waves`.

    A pole too near the one before it for the record to tell them apart filters that
    one's wave. The span is the same, but trends and resonances keep their digits.
    """
    length = waves.shape[1]
    for j in range(len(poles)):
        twin = j > 0 and abs(poles[j] - poles[j - 1]) * length < 1
        value = 0j if twin else 1 + 0j
        for t in range(length):
            waves[j, t] = value
            value *= poles[j]
            if twin:
                value += waves[j - 1, t] / length
            if t > j and abs(value.real) + abs(value.imag) < 1e-100:
                break
