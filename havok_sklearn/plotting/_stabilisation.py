"""Which modes stay put as the rank grows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from .._core.warn import held_warnings
from .._havok import HAVOKModel
from .._input import read_record, split_columns
from .._numerics.arrays import BoolArray, ComplexArray, FloatArray
from ._display import (
    BLUE,
    COMPACT,
    GREY,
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
    """

    ranks: list[int]
    eigenvalues: list[ComplexArray]
    noise: list[BoolArray]
    frequency: FloatArray
    power: FloatArray
    unit: str = "Hz"

    _size = (7.5, 4.2)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        *,
        ranks: Sequence[int] | None = None,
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
        ax : matplotlib Axes, optional
            Where to draw.

        Returns
        -------
        StabilisationDisplay
            The display.
        """
        model, X = fitted(cls, estimator, (HAVOKModel,), X)
        record = read_record(X, dt=model.dt_)
        states, _ = split_columns(model.controls, record.n_channels, record.names)
        if ranks is None:
            highest = min(max(2 * model.rank_, 20), model.n_delays_ * len(states))
            ranks = range(min(2, highest), highest + 1, 2)
        ranks = sorted(ranks)
        trial = clone(model).set_params(
            n_delays=model.n_delays_, n_forcing=0, threshold=0.0, closure=None
        )
        with held_warnings():  # most of these ranks are wrong on purpose
            eigenvalues = [
                trial.set_params(rank=rank).fit(X).eigenvalues_ for rank in ranks
            ]
        frequency, power = _density(max(record.segments, key=len)[:, states], model.dt_)
        floor = np.median(power) + 15
        noise = [
            np.interp(abs(values) / (2 * np.pi), frequency, power) < floor
            for values in eigenvalues
        ]
        unit = frequency_unit(model)
        return cls(ranks, eigenvalues, noise, frequency, power, unit).plot(ax)

    def _draw(self, ax: Any) -> None:
        values = np.concatenate(self.eigenvalues)
        pairs = zip(self.eigenvalues, [values[:0], *self.eigenvalues], strict=False)
        stable = np.concatenate([_persists(now, before) for now, before in pairs])
        signal, frequency = ~np.concatenate(self.noise), np.abs(values) / (2 * np.pi)
        rank = np.repeat(self.ranks, [len(each) for each in self.eigenvalues])
        for kind, marker, color, label in [
            (signal & stable, "o", BLUE, "stable"),
            (signal & ~stable, "x", RED, "moving"),
            (~signal, ".", GREY, "noise"),
        ]:
            kind = kind & (values.imag > 0)
            ax.plot(frequency[kind], rank[kind], marker, ms=5, color=color, label=label)
        ax.set(xlabel=f"frequency [{self.unit}]", ylabel="rank")
        whole_numbers(ax.yaxis)
        ax.legend(ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1), **COMPACT)

        highest = frequency[signal & (values.imag > 0)].max(initial=0)
        top = min(2 * highest or np.inf, self.frequency[-1])
        shown = self.frequency <= 1.1 * top
        behind = ax.twinx()
        behind.plot(self.frequency[shown], self.power[shown], color="0.55", lw=0.9)
        behind.set(xlim=(0, top), ylabel="spectral density [dB of its peak]")
        ax.set(zorder=behind.get_zorder() + 1, facecolor="none")


def _density(x: FloatArray, dt: float) -> tuple[FloatArray, FloatArray]:
    """Return frequencies and the channels' summed spectral density in dB."""
    from scipy.signal import welch  # slow to import

    x = x - x.mean(axis=0)
    length = min(len(x), 2**15)
    frequency, power = welch(
        x / (np.abs(x).max() or 1.0),
        1 / dt,
        ("tukey", 0.1),
        length,
        nfft=4 * length,
        axis=0,
    )
    total = power.sum(axis=1)
    return frequency, 10 * np.log10(np.maximum(total / (total.max() or 1.0), 1e-30))


def _persists(now: ComplexArray, before: ComplexArray) -> BoolArray:
    """Tell for each mode whether the rank before has one like it."""
    size, sizes = np.abs(now)[:, np.newaxis], np.abs(before)
    damping, dampings = -np.cos(np.angle(now))[:, np.newaxis], -np.cos(np.angle(before))
    alike = np.abs(size - sizes) <= 0.01 * size
    alike &= np.abs(damping - dampings) <= np.maximum(0.05 * np.abs(damping), 0.002)
    return np.asarray(alike.any(axis=1))
