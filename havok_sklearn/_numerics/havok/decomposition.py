"""The work that all HAVOK fits of one record and one window share."""

from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from ..arrays import FloatArray
from ..baselines import Baseline, fit_baseline
from ..hankel.matrix import Hankel
from ..hankel.moments import change_basis
from ..hankel.rank import rounding_level
from ..hankel.svd import HankelSVD, Spectrum
from ..hankel.warmup import window_factors
from ..memo import remembered
from ..statespace import square_part
from ..system import FitData
from .derivatives import MIDPOINT, Differences
from .predictor import PredictorSVD
from .stability import Stable
from .subspace import InputOutputSVD

# Windows up to this width keep their whole covariance for the warm-up rows.
_FACTORS = 64
_FACTORS_WITH_CONTROLS = 512


@dataclass(frozen=True)
class Coordinates:
    """Whitened coordinates of one rank.

    ``H @ encoder`` gives them, ``v @ decoder`` the window back, and `output` the
    newest states from ``[1, v, u]``. `step` is set where the decomposition has already
    found the dynamics.
    """

    encoder: FloatArray
    decoder: FloatArray
    output: FloatArray
    differences: Differences
    step: FloatArray | None = None


class ScaledRecord(NamedTuple):
    """A record, and how its windows are to be centred, weighted and decomposed.

    `weights` has one factor for each state. `arx` names the baseline and the penalty
    of an ARX model whose state takes the place of the window. `stable` and
    `feedthrough` act with controls. `n_values` singular values will be needed.
    """

    data: FitData
    center: bool = True
    weights: tuple[float, ...] | None = None
    arx: tuple[Baseline, float] | None = None
    stable: Stable = "shown"
    feedthrough: bool | Literal["auto"] = False
    n_values: int = 1

    def embedded(self, n_delays: int, lag: int) -> "Decomposition":
        """Return the Hankel matrix as an operator, which all ranks share."""
        scaling = self.center, self.weights
        plant = (self.stable, self.feedthrough) if self.data.controls else ()
        return _decomposed(self.data, n_delays, lag, *scaling, self.arx, *plant)


@remembered
def _decomposed(
    data: FitData,
    n_delays: int,
    lag: int,
    center: bool,
    weights: tuple[float, ...] | None,
    arx: tuple[Baseline, float] | None,
    stable: Stable = False,
    feedthrough: bool | Literal["auto"] = False,
) -> "Decomposition":
    if arx:
        model = fit_baseline(data, arx[0], n_delays, arx[1], feedthrough is True)
        return Decomposition(PredictorSVD(data, model), data)
    noise = np.zeros(data.n_channels)  # 0 where it isn't known
    if weights is not None:
        noise[data.states] = [1 / each if each else 0.0 for each in weights]
    # All that a model of a constant can hold is its mean.
    embed = partial(Hankel, center=center or data.is_constant, noise=noise)
    if data.controls:
        svd = InputOutputSVD(data, n_delays, embed, stable, feedthrough)
        return Decomposition(svd, data)
    return Decomposition(HankelSVD(embed(data.segments, n_delays, lag)), data)


class Decomposition:
    """A Hankel matrix, its SVD and the moments of its coordinates, computed on demand.

    A search sets `widest` to its highest rank, so that one pass serves all of them.
    """

    def __init__(
        self, svd: HankelSVD | InputOutputSVD | PredictorSVD, data: FitData
    ) -> None:
        self.svd, self.is_constant = svd, data.is_constant
        self.states, self.controls = data.states, data.controls
        self.widest = data.shared.get("widest", 0)
        self.hankel = hankel = svd.hankel
        peaks = np.maximum(np.abs(hankel.low), np.abs(hankel.high)) / hankel.scale
        self.rounding = rounding_level(
            max(hankel.segments, key=len),
            self.states,
            peaks[self.states].max(),
            hankel.n_rows * hankel.n_delays * len(self.states),
        )
        self._differences: dict[tuple[Spectrum, int | None], Differences] = {}

    def leading(self, count: int) -> Spectrum:
        """Return at least `count` singular triplets, and a few more."""
        svd = self.svd
        return svd.leading(count) if isinstance(svd, HankelSVD) else svd.spectrum

    def median(self) -> float:
        """Return the median of all singular values."""
        if isinstance(self.svd, HankelSVD):
            return self.svd.median()
        spectrum = self.svd.spectrum
        return float(np.median(spectrum.values)) if spectrum.size else 0.0

    def most_rank(self, reach: int = 1) -> int:
        """Return the highest rank that leaves as many equations as unknowns."""
        counts = np.maximum(self.hankel.counts - reach, 0)
        return max(int(counts.sum()) - 1 - len(self.controls), 0)

    @remembered
    def coordinates(self, spectrum: Spectrum, rank: int, n_alive: int) -> Coordinates:
        """Return `rank` coordinates. Those past `n_alive` are zero, not whitened."""
        if isinstance(self.svd, HankelSVD):
            return self._free(spectrum, rank, n_alive)
        encoder, decoder, step, output = self.svd.plant(n_alive)
        dead = [n_alive + 1] * (rank - n_alive)
        encoder = np.pad(encoder, [(0, 0), (0, len(dead))])
        step = np.pad(np.insert(step, dead, 0, axis=1), [(0, len(dead)), (0, 0)])
        square_part(step)[n_alive:, n_alive:] = np.eye(len(dead))
        return Coordinates(
            encoder,
            np.pad(decoder, [(0, len(dead)), (0, 0)]),
            np.insert(output, dead, 0, axis=1),
            Differences(self.hankel, encoder, self.controls),
            step,
        )

    @remembered
    def warm_up_model(self, spectrum: Spectrum) -> tuple[FloatArray, float]:
        """Return the factors and the noise that complete short windows."""
        hankel, count = self.hankel, _FACTORS_WITH_CONTROLS
        if isinstance(self.svd, HankelSVD):
            return window_factors(spectrum.leading(_FACTORS), hankel.n_rows)
        whole = HankelSVD(hankel).resolved(count).leading(count)
        # A smooth input says nothing of the next one's smoothness, so no channel is
        # trusted much beyond the outputs' noise.
        floor = max(0.3 * self.svd.unexplained / np.sqrt(hankel.n_delays), 1e-7)
        return window_factors(whole, hankel.n_rows, floor)

    def free_run_errors(self, spectrum: Spectrum, rank: int) -> FloatArray:
        """Return each coordinate's mean square error when the model runs on its own.

        It runs until the window holds none of its first samples and the fastest mode
        has turned once. Before that, any smooth record looks linear.
        """
        differences = self.coordinates(spectrum, rank, rank).differences
        fit = differences.one_step(rank, MIDPOINT)
        fastest = np.abs(np.log(fit.poles + 1e-300)).max()
        turn = np.ceil(2 * np.pi / max(fastest, 1e-12))
        reach = int(min(max(self.hankel.span, turn), self.hankel.counts.max() // 2))
        before, after = differences.apart(rank, reach)
        with np.errstate(over="ignore", invalid="ignore"):
            affine = np.vstack([np.eye(1, rank + 1), fit.step])
            jump = np.linalg.matrix_power(affine, reach)
            misses = after - jump[1:, 0] - before @ jump[1:, 1:].T
            return np.fmin(np.mean(misses**2, axis=0), 1e30)

    def _free(self, spectrum: Spectrum, rank: int, n_alive: int) -> Coordinates:
        hankel = self.hankel
        spreads = spectrum.values / np.sqrt(hankel.n_rows)
        key = spectrum, n_alive if n_alive < rank else None
        shared = self._differences.get(key)
        if shared is None or shared.width < rank:
            # One spare coordinate, in case a forcing term turns out to be needed.
            width = min(max(rank + 1, self.widest), len(spectrum.values))
            alive = (spreads[:width] > 1e-30) & (np.arange(width) < (key[1] or width))
            whiten = np.eye(len(spreads), width) / np.where(
                alive, spreads[:width], np.inf
            )
            known = spectrum.moments
            moments = None if known is None else change_basis(known, whiten)
            shared = Differences(hankel, spectrum.vectors.T @ whiten, (), moments)
            self._differences[key] = shared
        decoder = spectrum.vectors[:rank] * spreads[:rank, np.newaxis]
        output = np.vstack([hankel.mean, decoder])[:, -hankel.n_channels :].T
        return Coordinates(shared.encoder[:, :rank].copy(), decoder, output, shared)
