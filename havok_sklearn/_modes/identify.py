"""Modal analysis of a record: which kind of test it is, and what it supports."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, get_args

import numpy as np
from sklearn.base import clone

from .._core.modes import Excitation, Modes, check_band
from .._core.params import (
    AUTO,
    check_dt,
    check_integer,
    check_n_modes,
    check_option,
    refuse,
)
from .._core.progress import progress
from .._core.warn import held_warnings
from .._havok import HAVOKModel
from .._input import check_plausible, read_record, require_length, split_columns
from .._numerics.arrays import ComplexArray
from .._numerics.linalg import one_blas_thread
from .._numerics.modal.analysis import analyse
from .._numerics.modal.octaves import Octaves
from .._numerics.modal.route import dies_away, is_driven
from .._numerics.modal.sorting import ambient_peaks
from .._numerics.modal.spectrum import MIN_ROWS
from .._numerics.modal.stochastic import AmbientPole
from .._numerics.modal.stretches import (
    Stretch,
    after_pulse,
    ring_downs,
    whole_periods,
)
from .._numerics.modal.varpro import FASTEST_DECAY
from .ambient import ambient_modes
from .faults import check_even_steps
from .prepare import Prepared, prepare
from .report import forced_modes, free_modes
from .vetting import vetted_table


def identify_modes(
    X: Any,
    *,
    dt: float | None = None,
    n_modes: int | Literal["auto"] = "auto",
    model: HAVOKModel | None = None,
    controls: int | str | Sequence[int] | Sequence[str] | None = None,
    band: tuple[float, float] | None = None,
    excitation: Excitation | Literal["auto"] = "auto",
    verbose: bool = False,
) -> Modes:
    """Find the frequencies, damping ratios and shapes in a vibration record.

    It takes raw ring-downs, hammer and shaker tests, and ambient records. Ring-downs
    and measured forces are fitted by least squares, with every pole that stands out
    from the noise. Offsets and plain decays are fitted but not reported. A steady tone,
    such as that of a harmonic force, gets a row of the kind "tone". Ambient records go
    through stochastic subspace identification. For measured frequency responses, see
    :func:`modes_from_frf`.

    Parameters
    ----------
    X : array-like of shape (n_samples,) or (n_samples, n_channels), or a list of them
        Rows are time, and a row with NaN is a gap. Several recordings share their
        modes, each with its own amplitudes and offsets.
    dt : float, default=None
        Seconds between rows. None takes it from `model`, else from a time or float
        index, else 1.
    n_modes : int or "auto", default="auto"
        "auto" reports every mode that stands out from the noise. A number reports
        that many, the strongest first in line.
    model : HAVOKModel, default=None
        The eigenvalues of a fitted clone are tried first. The search needs none.
    controls : int, str or a list of them, default=None
        The columns of X that are measured forces, by position or name.
    band : (float, float), default=None
        The lowest and highest frequency in Hz at which modes are sought. What lies
        outside biases nothing.
    excitation : {"auto", "free", "measured", "ambient"}, default="auto"
        "free" is a ring-down, with or without rows before the hit. "measured" needs
        `controls`. "ambient" is a random force that wasn't measured. "auto" takes
        "measured" with `controls`, and "ambient" if ring-downs don't explain the peaks
        that an ambient analysis finds.
    verbose : bool, default=False
        Whether to draw a progress bar on stderr.

    Returns
    -------
    Modes
        One entry for each oscillating mode, by rising frequency.

    Warns
    -----
    InputWarning
        If a channel is clipped or dies, or the record is padded; if its stamps wander;
        or if sensors seem to have moved between ambient recordings.
    FitWarning
        If there are no dynamics to find; if damped sinusoids don't describe a
        ring-down, or the forces don't explain the response; if the record has more
        peaks than are fitted at once; or if it supports fewer than `n_modes`.
        Standard errors that it can't back are then NaN.

    Examples
    --------
    >>> from havok_sklearn import identify_modes
    >>> from havok_sklearn.datasets import make_two_mass_oscillator
    >>> chain = make_two_mass_oscillator(
    ...     1200, dt=0.05, damping_ratio=0.1, omega=1.35, noise=0.01, random_state=0
    ... )
    >>> modes = identify_modes(chain.data, dt=0.05)
    >>> modes.frequency.round(3)
    array([0.159, 0.215, 0.276])
    >>> modes.shape[0].real.round(1)
    array([1., 1.])
    """
    n_modes = check_integer("n_modes", n_modes, options=AUTO)
    wanted = 0 if n_modes == "auto" else n_modes
    record = read_record(X, dt=_given_dt(dt, model))
    states, forces = split_columns(controls, record.n_channels, record.layout["labels"])
    _check_excitation(excitation, forces)
    band = check_band(band, record.dt or 1.0)
    check_plausible(record)
    needed = max(MIN_ROWS, 5 * wanted + 2) * (1 + 2 * len(forces))
    require_length(record, needed, f"identify_modes with n_modes={n_modes!r}")
    check_n_modes(n_modes)

    data = prepare(record, states, forces)
    limits = band and (2 * np.pi * data.dt * band[0], 2 * np.pi * data.dt * band[1])
    whole = limits or (0.0, np.pi)

    def watch(items: Sequence[Any], label: str) -> Iterable[Any]:
        return progress(items, len(items), label, show=verbose)

    with one_blas_thread():
        motions = [] if excitation == "ambient" else _motions(data)
        in_doubt = excitation == "auto" and not forces and motions
        peaks: list[AmbientPole] = []
        struck = False
        if data.stretches and (
            excitation == "ambient" or (in_doubt and not dies_away(motions))
        ):
            peaks, struck = ambient_peaks(Octaves(data.stretches), whole, watch)
        if excitation == "ambient" or struck or is_driven(motions, peaks, limits):
            modes = ambient_modes(peaks, data, whole, wanted, struck=struck)
        else:
            modes = vetted_table(
                analyse(motions, limits, _starting_poles(model, data), watch)
                if motions
                else [],
                data,
                limits,
                wanted,
                partial(forced_modes if forces else free_modes, data),
                forced=bool(forces),
            )
    check_even_steps(record, modes)
    return replace(modes, _several=record.several, _flat=record.layout["flat"])


def _given_dt(dt: float | None, model: HAVOKModel | None) -> float | None:
    """Check `model`, and return the sampling interval that it or `dt` gives."""
    dt = check_dt(dt)
    if model is None:
        return dt
    if not isinstance(model, HAVOKModel):
        refuse("model", model, "a HAVOKModel", "None")
    if np.size(model.controls) and model.controls is not None:
        raise ValueError(
            f"model has controls={model.controls!r}, but it only gives starting values "
            "for a free response. For a driven one, pass controls to identify_modes."
        )
    own = check_dt(model.dt)
    if dt and own and not np.isclose(dt / own, 1):
        raise ValueError(f"dt={dt:g} contradicts the model's dt={own:g}. Give one.")
    return dt or own


def _check_excitation(excitation: object, forces: list[int]) -> None:
    check_option("excitation", excitation, ("auto", *get_args(Excitation)))
    if excitation == "measured" and not forces:
        raise ValueError("excitation='measured' needs controls: the forces' columns.")
    if excitation in ("free", "ambient") and forces:
        raise ValueError(
            f"excitation={excitation!r} has no measured force, but controls were "
            "given. Drop those columns from X, or use excitation='measured'."
        )


def _motions(data: Prepared) -> list[Stretch]:
    """Return each hit's ring-down, or the forced stretches as they are."""
    if not data.controls:
        return [part for stretch in data.stretches for part in ring_downs(stretch)]
    pulses = [pulse for stretch in data.stretches if (pulse := after_pulse(stretch))]
    if len(pulses) == len(data.stretches):
        return pulses
    return [whole_periods(stretch) for stretch in data.stretches]


def _starting_poles(model: HAVOKModel | None, data: Prepared) -> ComplexArray:
    """Return the eigenvalues of `model`, if there is one, in radians per sample."""
    if model is None:
        return np.empty(0, dtype=np.complex128)
    starter = clone(model).set_params(dt=data.dt)
    # Its warnings speak of the starting values, which the search doesn't trust anyway.
    with held_warnings(), np.errstate(all="ignore"):
        starter.fit([stretch.outputs for stretch in data.stretches])
    poles = starter.eigenvalues_ * data.dt
    return poles[
        (poles.imag >= 0) & (poles.imag <= np.pi) & (abs(poles.real) < FASTEST_DECAY)
    ]
