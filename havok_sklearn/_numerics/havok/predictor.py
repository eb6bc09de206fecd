"""Coordinates and dynamics of an ARX model, whole or reduced.

The state of an ARX model is what its window adds to each of the next rows. Its leading
principal components are the states of predictor-based subspace identification (Chiuso
2007), which feedback doesn't bias: no step regresses on controls that come later.
"""

import numpy as np

from ..baselines import ARX, window_moments
from ..hankel.matrix import Hankel
from ..hankel.rank import DEPTH
from ..hankel.svd import Spectrum
from ..system import FitData
from .subspace import Plant


class PredictorSVD:
    """The principal components of an ARX model's state, for every rank."""

    def __init__(self, data: FitData, arx: ARX) -> None:
        q, n, c = arx.span, len(data.states), data.n_channels
        self.states, self.controls = data.states, data.controls
        self.hankel = hankel = Hankel(data.segments, q, by_channel=True)
        long, moments = window_moments(data, q + 1)
        units = np.tile(long.scale / hankel.scale, q + 1)
        self.moments = moments * np.outer(units, units)
        level = np.tile(long.offset - hankel.offset, q + 1) / np.tile(
            hankel.scale, q + 1
        )
        self.mean = long.mean * units + level

        rows = hankel.scale[data.states, np.newaxis]
        self.coef = arx.coef * hankel.scale / rows[..., np.newaxis]
        self.direct = arx.direct * hankel.scale[data.controls] / rows
        at_offset = arx.run(
            np.tile(hankel.offset, (1, q, 1)),
            hankel.offset[data.controls][np.newaxis, np.newaxis],
        )
        self.constant = (at_offset[0, 0] - hankel.offset[data.states]) / rows[:, 0]

        # The first block is the newest states, less what the controls add at once.
        weights = np.zeros((q, n, q, c))
        weights[0, :, -1] = (
            np.eye(c)[data.states] - self.direct @ np.eye(c)[data.controls]
        )
        for ahead in range(1, q):
            weights[ahead, :, ahead - 1 : -1] = self.coef[:, : q - ahead]
        self.weights = weights.reshape(q * n, -1)
        past = self.moments[:-c, :-c]
        squares, vectors = np.linalg.eigh(self.weights @ past @ self.weights.T)
        # The squares of a state that rests are rounding error, of either sign.
        largest = squares[-1] if squares[-1] > DEPTH**2 else 1.0
        spreads = np.sqrt(np.maximum(squares[::-1], DEPTH**2 * largest))
        values = spreads * np.sqrt(hankel.n_rows)
        self.spectrum = Spectrum(values, vectors.T[::-1], 0.0, q * n, 0.5)
        self.unexplained = DEPTH

    def plant(self, rank: int) -> Plant:
        """Return the model with `rank` states; with all of them, the ARX model."""
        hankel, n = self.hankel, len(self.states)
        c, size = hankel.n_channels, self.spectrum.size
        spreads = self.spectrum.values[:rank, np.newaxis] / np.sqrt(hankel.n_rows)
        to_v, from_v = (
            self.spectrum.vectors[:rank] / spreads,
            (self.spectrum.vectors[:rank] * spreads).T,
        )
        encoder = (to_v @ self.weights).T
        centre = self.weights @ hankel.mean
        output = np.c_[centre[:n], from_v[:n], self.direct]
        if rank == size:
            taps = self.coef[:, ::-1].swapaxes(0, 1).reshape(size, c)
            state = np.c_[centre, from_v, np.zeros((size, len(self.controls)))]
            step = taps[:, self.states] @ output + np.eye(size, k=n) @ state
            step[:, 1 + rank :] += taps[:, self.controls]
            step[:, 0] += np.eye(size, n) @ self.constant - centre
            step = to_v @ step
        else:
            newest = np.eye(hankel.width, c, c - hankel.width)[:, self.controls]
            now = np.pad(np.c_[encoder, newest], [(0, c), (0, 0)])
            then = np.pad(encoder, [(c, 0), (0, 0)])
            gram, cross = now.T @ self.moments @ now, now.T @ self.moments @ then
            slopes = np.linalg.lstsq(gram, cross, rcond=None)[0].T
            origin = hankel.mean @ encoder
            point = self.mean @ now - np.append(origin, np.zeros(len(self.controls)))
            step = np.c_[self.mean @ then - origin - slopes @ point, slopes]
        return encoder, encoder.T @ self.moments[:-c, :-c], step, output
