"""Modal analysis of measured frequency responses."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import fft

from .._core.modes import Modes, check_band
from .._core.params import Auto, check_n_modes
from .._core.warn import warn
from .._input import to_float
from .._numerics.arrays import ComplexArray, FloatArray
from .._numerics.linalg import one_blas_thread
from .._numerics.modal.analysis import Group
from .._numerics.modal.estimates import Estimate, estimate
from .._numerics.modal.responses import spectral_transfer
from .._numerics.modal.search import search
from .._numerics.modal.spectrum import MIN_ROWS, LineSpectrum
from .._numerics.modal.stretches import around
from ..exceptions import InputWarning
from .prepare import Units, essential
from .report import fitted_response, name_modes, rows_of_poles, with_responses
from .vetting import vetted_table


def modes_from_frf(
    response: Any,
    frequency: Any,
    *,
    band: tuple[float, float] | None = None,
    n_modes: int | Auto = "auto",
) -> Modes:
    """Find the frequencies, damping ratios and shapes in measured frequency responses.

    It is the fit of :func:`identify_modes`, on the lines as they are given. The
    responses may be of displacement, velocity or acceleration, and may have been
    measured one after another.

    Parameters
    ----------
    response : complex array-like of shape (n_lines,), (n_lines, n_channels) or \
(n_lines, n_channels, n_forces)
        Response over force, whose phase falls through a resonance. A line with NaN is
        left out. The columns of a frame name the channels.
    frequency : array-like of shape (n_lines,)
        In Hz, rising. The steps may be uneven.
    band : (float, float), default=None
        The lowest and highest frequency in Hz at which modes are sought.
    n_modes : int or "auto", default="auto"
        "auto" reports every mode that stands out from the noise, and a number the
        strongest.

    Returns
    -------
    Modes
        With ``modal_constant`` and ``frequency_response``, as under measured forces.
        The amplitudes are those under white forces with a density of 1 per Hz.

    Warns
    -----
    InputWarning
        If the phase rises through the resonances, so that the modes seem to grow.
    FitWarning
        If the modes don't describe the responses, or there are fewer than `n_modes`.

    Examples
    --------
    >>> import numpy as np
    >>> from havok_sklearn import modes_from_frf
    >>> f = np.linspace(1, 40, 300)
    >>> modes = modes_from_frf(1 / (12**2 - f**2 + 2j * 0.03 * 12 * f), f)
    >>> modes.frequency.round(3), modes.damping_ratio.round(4)
    (array([12.]), array([0.03]))
    """
    wanted = 0 if check_n_modes(n_modes) == "auto" else int(n_modes)
    values, f = _read(response, frequency)
    band = check_band(band, 0.0)
    step = np.median(np.diff(f))
    kept = np.isfinite(values).all(axis=(1, 2)) & (f > step / 2)
    if band and np.sum(kept & (f >= band[0]) & (f <= band[1])) < 2:
        raise ValueError(
            f"band={band} holds no lines of the response, which runs from {f[0]:g} to "
            f"{f[-1]:g} Hz."
        )
    kept &= around(f / step, np.divide(band, step)) if band else True
    if kept.sum() < MIN_ROWS or not values[kept].any():
        raise ValueError(
            f"modes_from_frf needs a response on {MIN_ROWS} lines above 0 Hz, but got "
            f"{np.sum(values[kept].any(axis=(1, 2)))} that are neither NaN nor zero."
        )
    _, n_channels, n_forces = values.shape
    f, columns = f[kept], values[kept].reshape(kept.sum(), -1)

    # Sampled at four times the top line, a pole's term has its continuous form but for
    # a smooth rest, which the background takes.
    length = fft.next_fast_len(int(4 * f[-1] / step) + 1, real=True)
    dt = 1 / (length * step)
    peak = abs(columns).max(axis=0)
    scales = peak * np.sqrt(np.mean(abs(columns / (peak + 1e-300)) ** 2, axis=0))
    parts = [part / (scales + 1e-300) for part in (columns.real, columns.imag)]
    (real, imaginary), to_units, left_out = essential(parts, scales)
    spectrum = LineSpectrum(
        length,
        np.rint(f / step).astype(np.intp),
        2 * np.pi * dt * f,
        real + 1j * imaginary,
        np.ones((len(f), 1), dtype=np.complex128),
        np.ones(length, dtype=bool),
    )
    channels = list(getattr(response, "columns", range(n_channels)))
    shaped = to_units.reshape(-1, n_channels, n_forces)

    def report(
        groups: Sequence[Group], modes: Sequence[Estimate], explained: float
    ) -> Modes:
        table = groups[0].table
        # Each force excites the same shape.
        svds = [
            np.linalg.svd(np.tensordot(each.motion, shaped, 1), False) for each in modes
        ]
        steady = [
            replace(each, motion=svd.U[:, 0] * svd.S[0] * np.sqrt(step))
            for each, svd in zip(modes, svds, strict=True)
        ]
        named = name_modes(
            steady, Units(np.eye(n_channels), 0, channels, dt), "measured", explained
        )
        rows = rows_of_poles(modes, 0, len(table.poles))
        fitted = fitted_response(
            0,
            table.poles,
            rows,
            spectral_transfer(table, 0),
            shaped[None],
            np.eye(n_forces),
        )
        return with_responses(named, list(range(n_forces)), [fitted], 1)

    with one_blas_thread():
        fit = search([spectrum], np.empty(0, dtype=np.complex128), 2)
        modes = vetted_table(
            [Group([], fit, *estimate(fit))],
            Units(to_units, left_out, channels, dt),
            band and (2 * np.pi * dt * band[0], 2 * np.pi * dt * band[1]),
            wanted,
            report,
        )
    if np.sign(modes.damping_ratio) @ modes.amplitude < 0:
        warn(
            "The strongest modes of the response grow: its phase rises through their "
            "peaks. If it has the other sign convention, pass its complex conjugate.",
            InputWarning,
        )
    return modes


def _read(response: Any, frequency: Any) -> tuple[ComplexArray, FloatArray]:
    """Return the response as (lines, channels, forces), and the lines' frequencies."""
    values = np.ma.asarray(response)
    if values.dtype.kind != "c":
        raise ValueError(
            f"response must be complex, got {values.dtype}. A magnitude and a phase in "
            "radians give it as magnitude * np.exp(1j * phase)."
        )
    f = to_float(frequency, "frequency")
    if not 1 <= values.ndim <= 3 or f.shape != values.shape[:1] or len(f) < MIN_ROWS:
        raise ValueError(
            "response must have the shape (lines,), (lines, channels) or (lines, "
            f"channels, forces), with a frequency for each of {MIN_ROWS} lines or "
            f"more. Got the shapes {values.shape} and {f.shape}."
        )
    if (wrong := ~(np.diff(f, prepend=-1e-300) > 0)).any():
        raise ValueError(
            f"frequency must rise from 0 Hz or more, but line {wrong.argmax()} is at "
            f"{f[wrong.argmax()]:g} Hz."
        )
    filled = np.ma.filled(values.astype(np.complex128), np.nan)
    return filled.reshape((*values.shape, 1, 1)[:3]), f
