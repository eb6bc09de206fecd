"""Which modes stay put as the rank grows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from .._core.modes import Modes, check_band
from .._core.warn import held_warnings
from .._havok import HAVOKModel
from .._input import read_record, split_columns
from .._numerics.arrays import BoolArray, ComplexArray, FloatArray
from .._numerics.modal import averaging, stabilisation
from ..metrics import mac
from ._display import (
    BLUE,
    COMPACT,
    GREY,
    ORANGE,
    RED,
    Display,
    fitted,
    frequency_unit,
    whole_numbers,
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
        record = read_record(X)
        states, _ = split_columns(model.controls, record.n_channels, record.names)
        if ranks is None:
            highest = min(max(2 * model.rank_, 20), model.n_delays_ * len(states))
            ranks = range(min(2, highest), highest + 1, 2)
        ranks = sorted(ranks)
        trial = clone(model).set_params(
            n_delays=model.n_delays_, n_forcing=0, threshold=0.0, closure=None
        )
        eigenvalues = []
        found = []
        with held_warnings():  # most of these ranks are wrong on purpose
            for rank in ranks:
                eigenvalues.append(trial.set_params(rank=rank).fit(X).eigenvalues_)
                found.append(trial.modes())

        recordings = [x[:, states] for x in record.recordings]
        whole = averaging.overview(recordings, 0.5)
        passed = 1 / (model.n_delays_ * len(states))
        quiet = [
            stabilisation.in_noise(each.frequency * dt, _power(each), *whole, passed)
            for each in found
        ]
        if band is None:
            pairs = zip(found, quiet, strict=True)
            highest = max(each.frequency[~weak].max(initial=0) for each, weak in pairs)
            band = 0.0, min(2 * highest or np.inf, 0.5 / dt)
        frequency, density = averaging.overview(recordings, (band[1] - band[0]) * dt)
        noise = []
        split = []
        for values, modes, weak in zip(eigenvalues, found, quiet, strict=True):
            shared = stabilisation.share_a_peak(
                modes.frequency * dt,
                _power(modes),
                mac(modes, modes),
                frequency,
                density,
            )
            noise.append(_for_each(values, modes, weak))
            split.append(_for_each(values, modes, shared))
        power = 10 * np.log10(np.maximum(density / (density.max() or 1.0), 1e-30))
        unit = frequency_unit(model)
        display = cls(
            ranks, eigenvalues, noise, frequency / dt, power, unit, split, band
        )
        return display.plot(ax)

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
            (whole & stable, "o", BLUE, "stable"),
            (whole & ~stable, "x", RED, "moving"),
            (~signal, ".", GREY, "noise"),
            (signal & ~whole, "+", ORANGE, "split"),
        ]:
            kind = kind & inside
            ax.plot(frequency[kind], rank[kind], marker, ms=5, color=color, label=label)
        ax.set(xlabel=f"frequency [{self.unit}]", ylabel="rank")
        whole_numbers(ax.yaxis)
        ax.legend(ncols=4, loc="lower center", bbox_to_anchor=(0.5, 1), **COMPACT)

        shown = (low < self.frequency) & (self.frequency <= high)
        behind = ax.twinx()
        behind.plot(self.frequency[shown], self.power[shown], color="0.55", lw=0.9)
        behind.set(xlim=(low, high), ylabel="spectral density [dB of its peak]")
        ax.set(zorder=behind.get_zorder() + 1, facecolor="none")


def _power(modes: Modes) -> FloatArray:
    """Return the variance that each mode adds to all channels together."""
    return np.asarray(modes.amplitude**2 / 2 * np.sum(abs(modes.shape) ** 2, axis=1))


def _for_each(values: ComplexArray, modes: Modes, flags: BoolArray) -> BoolArray:
    """Give each oscillating eigenvalue the flag of its mode."""
    if not len(modes):
        return np.zeros(len(values), dtype=bool)
    upper = values.real + 1j * abs(values.imag)
    nearest = abs(upper[:, np.newaxis] - modes.eigenvalue).argmin(axis=1)
    return flags[nearest] & (values.imag != 0)
