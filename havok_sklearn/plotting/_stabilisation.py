"""Which modes stay put as the rank grows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from .._core.modes import Modes, check_band
from .._core.warn import held_warnings
from .._havok import HAVOKModel
from .._numerics.arrays import BoolArray, ComplexArray, FloatArray
from .._numerics.modal import averaging, stabilisation
from ..metrics import mac
from ._display import (
    ABOVE,
    BLUE,
    GREY,
    ORANGE,
    RED,
    Display,
    fitted,
    time_unit,
)


@dataclass(eq=False)
class StabilisationDisplay(Display):
    """The frequencies of models of growing rank, on top of the record's spectrum.

    A mode of the system forms a column. It counts as stable if the rank before it has
    one within 1% in frequency and within 5% (or 0.002) in damping ratio. The peaks of
    noise form columns too, so modes that live below the noise floor are marked apart.
    So are poles of like shape that share one peak of the spectrum: random forces make
    a model split a mode like that, and :func:`~havok_sklearn.identify_modes` is then
    the better tool.

    Parameters
    ----------
    ranks : list of int
        The ranks, rising.
    eigenvalues : list of ndarray
        The continuous-time eigenvalues at each rank.
    noise : list of ndarray of bool
        Which of them describe noise.
    frequency, power : ndarray
        The spectral density.
    unit : str, default="Hz"
        The unit of frequency.
    split : list of ndarray of bool, optional
        Which of the eigenvalues share a peak.
    band : (float, float), optional
        The frequencies to show.
    """

    ranks: list[int]
    eigenvalues: list[ComplexArray]
    noise: list[BoolArray]
    frequency: FloatArray
    power: FloatArray
    unit: str = "Hz"
    split: list[BoolArray] | None = None
    band: tuple[float, float] | None = None

    _size = (7.5, 4.2)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        *,
        ranks: Sequence[int] | None = None,
        band: tuple[float, float] | None = None,
        ax: Any = None,
    ) -> Self:
        """Refit a HAVOKModel without forcing at several ranks.

        Parameters
        ----------
        estimator : estimator
            The fitted model, whose window and settings are used. It is not changed.
        X : array-like, or list of recordings
            The record.
        ranks : sequence of int, optional
            By default, the even ranks up to twice the model's own, and at least to 20.
        band : (float, float), optional
            The frequencies to show. By default, up to twice the highest mode's.
        ax : matplotlib Axes, optional
            Where to draw.

        Returns
        -------
        StabilisationDisplay
            The display.
        """
        model, X = fitted(cls, estimator, (HAVOKModel,), X)
        dt = model.dt_
        band = check_band(band, dt)
        width = model.n_delays_ * len(model._states)
        highest = min(max(2 * model.rank_, 20), width)
        ranks = sorted(
            range(min(2, highest), highest + 1, 2) if ranks is None else ranks
        )
        trial = clone(model).set_params(
            n_delays=model.n_delays_, n_forcing=0, threshold=0.0, closure=None
        )
        with held_warnings():  # most of these ranks are wrong on purpose
            fits = [clone(trial).set_params(rank=rank).fit(X) for rank in ranks]
            found = [fit.modes() for fit in fits]

        recordings = [x[:, model._states] for x in model._read(X).recordings]
        whole = averaging.overview(recordings, 0.5)
        quiet = [
            stabilisation.in_noise(*_peaks(each), *whole, 1 / width) for each in found
        ]
        if band is None:
            pairs = zip(found, quiet, strict=True)
            top = max(each.frequency[~weak].max(initial=0) for each, weak in pairs)
            band = 0.0, min(2 * top or np.inf, 0.5 / dt)
        frequency, density = averaging.overview(recordings, (band[1] - band[0]) * dt)
        shared = [
            stabilisation.share_a_peak(
                *_peaks(each), mac(each, each), frequency, density
            )
            for each in found
        ]
        eigenvalues = [fit.eigenvalues_ for fit in fits]
        return cls(
            ranks,
            eigenvalues,
            noise=list(map(_for_each, eigenvalues, found, quiet)),
            frequency=frequency / dt,
            power=10 * np.log10(np.maximum(density / (density.max() or 1.0), 1e-30)),
            unit="Hz" if time_unit(model) == "s" else "1/sample",
            split=list(map(_for_each, eigenvalues, found, shared)),
            band=band,
        ).plot(ax)

    def _draw(self, ax: Any) -> None:
        values = np.concatenate(self.eigenvalues)
        pairs = zip(self.eigenvalues, [values[:0], *self.eigenvalues], strict=False)
        stable = np.concatenate([stabilisation.persists(*pair) for pair in pairs])
        signal = ~np.concatenate(self.noise)
        whole = signal & ~np.concatenate(self.split) if self.split else signal
        frequency = np.abs(values) / (2 * np.pi)
        rank = np.repeat(self.ranks, [len(each) for each in self.eigenvalues])
        low, high = self.band or self.frequency[[0, -1]]
        inside = (values.imag > 0) & (low <= frequency) & (frequency <= high)
        for kind, marker, color, label in [
            (inside & whole & stable, "o", BLUE, "stable"),
            (inside & whole & ~stable, "x", RED, "moving"),
            (inside & ~signal, ".", GREY, "noise"),
            (inside & signal & ~whole, "+", ORANGE, "split"),
        ]:
            ax.plot(frequency[kind], rank[kind], marker, ms=5, color=color, label=label)
        # The spectrum's axes come later, but are to lie behind these.
        ax.set(
            xlabel=f"frequency [{self.unit}]", ylabel="rank", zorder=1, facecolor="none"
        )
        ax.locator_params(axis="y", integer=True)
        ax.legend(**ABOVE)

        shown = (low < self.frequency) & (self.frequency <= high)
        behind = ax.twinx()
        behind.plot(self.frequency[shown], self.power[shown], color="0.55", lw=0.9)
        behind.set(
            xlim=(low, high), ylabel="spectral density [dB of its peak]", zorder=0
        )


def _peaks(modes: Modes) -> tuple[FloatArray, FloatArray]:
    """Return the modes' cycles per row, and the variance that each adds in all."""
    power = modes.amplitude**2 / 2 * np.sum(abs(modes.shape) ** 2, axis=1)
    return modes.frequency * (modes.dt or 1.0), power


def _for_each(values: ComplexArray, modes: Modes, flags: BoolArray) -> BoolArray:
    """Give each oscillating eigenvalue the flag of its mode."""
    if not len(modes):
        return np.zeros(len(values), dtype=bool)
    upper = values.real + 1j * abs(values.imag)
    nearest = abs(upper[:, np.newaxis] - modes.eigenvalue).argmin(axis=1)
    return flags[nearest] & (values.imag != 0)
