"""The work that all HAVOK fits of one record and one window share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import FloatArray
from ..hankel.matrix import Hankel
from ..hankel.moments import change_basis
from ..hankel.rank import rounding_level
from ..hankel.svd import HankelSVD, Spectrum
from ..hankel.warmup import window_factors
from ..statespace import square_part
from .derivatives import Differences, Equations
from .stability import Stable
from .subspace import InputOutputSVD

# Windows up to this width keep their whole covariance for the warm-up rows.
_FACTORS = 64
_FACTORS_WITH_CONTROLS = 512
_CHECKED_ROWS = 256


@dataclass(frozen=True)
class Coordinates:
    """Whitened coordinates of one rank.

    ``H @ encoder`` gives them, ``v @ decoder`` the window back, and `output` the
    newest states from ``[1, v, u]``. `step` is set where the decomposition has already
    found the dynamics; `excited` is false if the controls left them open.
    """

    encoder: FloatArray
    decoder: FloatArray
    output: FloatArray
    differences: Differences
    step: FloatArray | None = None
    excited: bool = True

    @property
    def rank(self) -> int:
        """The number of coordinates."""
        return self.encoder.shape[1]

    @property
    def components(self) -> FloatArray:
        """The directions of the coordinates within a window, as unit rows."""
        lengths = np.linalg.norm(self.decoder, axis=1, keepdims=True)
        return self.decoder / np.where(lengths > 0, lengths, 1.0)

    def one_step(self, *, symmetric: bool) -> Equations:
        """Return the equations of the one-step map."""
        if self.step is not None:
            return self.differences.of_model(self.step)
        return self.differences.one_step(self.rank, symmetric=symmetric)


class Decomposition:
    """A Hankel matrix, its SVD and the moments of its coordinates, computed on demand.

    A search sets `widest` to its highest rank, so that one pass serves all of them.
    """

    def __init__(
        self,
        segments: Sequence[FloatArray],
        n_delays: int,
        lag: int,
        states: list[int],
        controls: list[int],
        *,
        center: bool,
        widest: int = 0,
        noise: FloatArray | None = None,
        stable: Stable = "auto",
    ) -> None:
        self.states, self.controls, self.widest = states, controls, widest
        self.stable = stable
        level = segments[0][0, states]
        self.is_constant = all(
            (x[-1, states] == level).all() and (x[:, states] == level).all()
            for x in segments
        )
        # All that a model of a constant can hold is its mean.
        center = center or self.is_constant
        self.svd: HankelSVD | InputOutputSVD
        if controls:
            self.svd = InputOutputSVD(
                segments, n_delays, states, controls, center=center, noise=noise
            )
        else:
            self.svd = HankelSVD(
                Hankel(segments, n_delays, lag, center=center, noise=noise)
            )
        self.hankel = hankel = self.svd.hankel

        peaks = np.maximum(np.abs(hankel.low), np.abs(hankel.high)) / hankel.scale
        longest = max(hankel.segments, key=len)
        sample = longest[:: max(len(longest) // 64, 1), states]
        entries = hankel.n_rows * n_delays * len(states)
        self.rounding = rounding_level(sample, peaks[states].max(), entries)
        self._differences: dict[tuple[Spectrum, int | None], Differences] = {}
        self._coordinates: dict[tuple[Spectrum, int, int], Coordinates] = {}
        self._errors: dict[tuple[Spectrum, int], FloatArray] = {}
        self._controlled_factors: tuple[FloatArray, float] | None = None

    def coordinates(self, spectrum: Spectrum, rank: int, n_alive: int) -> Coordinates:
        """Return `rank` coordinates. Those past `n_alive` are zero, not whitened."""
        key = spectrum, rank, n_alive
        if key not in self._coordinates:
            build = self._controlled if self.controls else self._free
            self._coordinates[key] = build(*key)
        return self._coordinates[key]

    def warm_up_model(self, spectrum: Spectrum) -> tuple[FloatArray, float]:
        """Return the factors and the noise that complete short windows."""
        hankel = self.hankel
        if not isinstance(self.svd, InputOutputSVD):
            return window_factors(spectrum.leading(_FACTORS), hankel.n_rows)
        if self._controlled_factors is None:
            count = _FACTORS_WITH_CONTROLS
            whole = HankelSVD(hankel).resolved(count).leading(count)
            # A smooth input says nothing of the next one's smoothness, so no channel
            # is trusted much beyond the outputs' noise.
            floor = max(0.3 * self.svd.unexplained / np.sqrt(hankel.n_delays), 1e-7)
            self._controlled_factors = window_factors(whole, hankel.n_rows, floor)
        return self._controlled_factors

    def free_run_errors(self, spectrum: Spectrum, rank: int) -> FloatArray:
        """Return each coordinate's mean square error when the model runs on its own.

        It runs until the window holds none of its first samples and the fastest mode
        has turned once. Before that, any smooth record looks linear.
        """
        if (spectrum, rank) not in self._errors:
            coordinates = self.coordinates(spectrum, rank, rank)
            equations = coordinates.one_step(symmetric=True)
            assert equations.step is not None
            fastest = np.abs(np.linalg.eigvals(square_part(equations.rate))).max()
            turn = np.ceil(2 * np.pi / max(fastest, 1e-12))
            reach = int(min(max(self.hankel.span, turn), self.hankel.counts.max() // 2))
            before, after = self.windows_apart(coordinates.differences, rank, reach)
            step = np.vstack([np.eye(1, rank + 1), equations.step])
            with np.errstate(over="ignore", invalid="ignore"):
                jump = np.linalg.matrix_power(step, reach)[1:]
                misses = after - jump[:, 0] - before @ jump[:, 1:].T
                self._errors[spectrum, rank] = np.fmin(np.mean(misses**2, axis=0), 1e30)
        return self._errors[spectrum, rank]

    def windows_apart(
        self, differences: Differences, rank: int, reach: int
    ) -> tuple[FloatArray, FloatArray]:
        """Return the coordinates at a sample of rows, and `reach` rows after each."""
        rows = self.hankel.spread(_CHECKED_ROWS, reach)
        return differences.at(rows, rank), differences.at(rows + reach, rank)

    def _free(self, spectrum: Spectrum, rank: int, n_alive: int) -> Coordinates:
        hankel = self.hankel
        key = spectrum, n_alive if n_alive < rank else None
        shared = self._differences.get(key)
        if shared is None or shared.width < rank:
            # One spare coordinate, in case a forcing term turns out to be needed.
            width = min(max(rank + 1, self.widest), len(spectrum.values))
            spreads = spectrum.values[:width] / np.sqrt(hankel.n_rows)
            alive = (spreads > 1e-30) & (np.arange(width) < (key[1] or width))
            whiten = np.eye(len(spectrum.values), width) / np.where(
                alive, spreads, np.inf
            )
            known = spectrum.moments
            moments = None if known is None else change_basis(known, whiten)
            shared = Differences(hankel, spectrum.vectors.T @ whiten, (), moments)
            self._differences[key] = shared
        spreads = spectrum.values[:rank] / np.sqrt(hankel.n_rows)
        decoder = spectrum.vectors[:rank] * spreads[:, np.newaxis]
        output = np.vstack([hankel.mean, decoder])[:, -hankel.n_channels :].T
        return Coordinates(shared.encoder[:, :rank].copy(), decoder, output, shared)

    def _controlled(self, spectrum: Spectrum, rank: int, n_alive: int) -> Coordinates:
        assert isinstance(self.svd, InputOutputSVD)
        plant = self.svd.plant(n_alive, self.stable)
        dead = [n_alive + 1] * (rank - n_alive)
        encoder = np.pad(plant.encoder, [(0, 0), (0, len(dead))])
        step = np.pad(np.insert(plant.step, dead, 0, axis=1), [(0, len(dead)), (0, 0)])
        square_part(step)[n_alive:, n_alive:] = np.eye(len(dead))
        return Coordinates(
            encoder,
            np.pad(plant.decoder, [(0, len(dead)), (0, 0)]),
            np.insert(plant.output, dead, 0, axis=1),
            Differences(self.hankel, encoder, self.controls),
            step,
            plant.excited,
        )
