"""Modal analysis of real hammer and shaker tests beside sdypy-EMA, and its scaling."""

import contextlib
import io
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sdypy import EMA

from havok_sklearn import identify_modes
from havok_sklearn._numerics.arrays import ComplexArray, FloatArray

from ._hammer import HAMMER_DT, HAMMER_MODES, count_found, measured_response
from ._harness import best_time, print_table, recording

AIRCRAFT_MODES = [(5.189, 0.83), (6.608, 0.72), (7.322, 0.51), (9.166, 0.72)]


def peer(force: FloatArray, response: FloatArray) -> tuple[Any, ComplexArray]:
    """Return sdypy-EMA's model at order 60 and its response, given the right peaks."""
    f, measured = measured_response(force, response, 0, 12_800)
    model = EMA.Model(measured[None], f, lower=300, upper=7401, pol_order_high=60)
    with contextlib.redirect_stderr(io.StringIO()):
        model.get_poles(show_progress=False)
        model.select_closest_poles(HAMMER_MODES[:, 0])
    return model, model.get_constants(whose_poles="own")[0][0, 300:7401]


def print_hammer() -> None:
    """Print the modes found, the error of the response and the time."""
    if (path := recording("hammer.npz")) is None:
        return
    force, response = (np.load(path)[name] for name in ("force", "acceleration"))
    f, measured = measured_response(force, response)
    hits = list(np.stack([response, force], axis=2))
    forced = partial(identify_modes, hits, dt=HAMMER_DT, controls=1)
    five = forced()
    model, theirs = peer(force, response)
    unit = best_time(partial(peer, force, response))

    def error(fitted: ComplexArray) -> str:
        return f"{np.linalg.norm(fitted - measured) / np.linalg.norm(measured):.1%}"

    def rows() -> Iterator[list[Any]]:
        poles = np.unique(np.column_stack([model.nat_freq, model.nat_xi]), axis=0)
        yield [
            "sdypy-EMA, five hits",
            count_found(*poles.T),
            error(theirs),
            "",
            unit,
            1,
        ]
        found = count_found(five.frequency, five.damping_ratio)
        fitted = five.frequency_response(f)[:, 0, 0]
        seconds = best_time(forced, repeats=3)
        yield [
            "five hits with forces",
            found,
            error(fitted),
            "",
            seconds,
            seconds / unit,
        ]
        listed = abs(five.frequency - HAMMER_MODES[:, :1]).argmin(axis=1)
        for number, rows in enumerate(response, start=1):
            free = partial(identify_modes, rows, dt=HAMMER_DT)
            one = free()
            own = abs(one.frequency - HAMMER_MODES[:, :1]).argmin(axis=1)
            covered = [
                np.mean(
                    abs(getattr(one, name)[own] - getattr(five, name)[listed])
                    < 1.96 * getattr(one, f"{name}_std")[own]
                )
                for name in ("frequency", "damping_ratio")
            ]
            found = count_found(one.frequency, one.damping_ratio)
            cover = "{:.0%}, {:.0%}".format(*covered)
            seconds = best_time(free, repeats=3)
            yield [
                f"response {number} alone",
                found,
                "",
                cover,
                seconds,
                seconds / unit,
            ]

    header = ["record", "modes of 18", "response error", "coverage", "s", "over peer"]
    print_table(header, rows())


def print_aircraft() -> None:
    """Print the aircraft's modes beside those of local fits."""
    if (path := recording("aircraft.npz")) is None:
        return
    data = np.load(path)
    rows = np.column_stack([data["acceleration"], data["force"]])
    modes = identify_modes(rows, dt=1 / 400, controls=3)
    nearest = [abs(modes.frequency - f).argmin() for f, _ in AIRCRAFT_MODES]
    print_table(
        ["local fit (Hz, %)", "frequency (Hz)", "damping (%)"],
        (
            [
                "{}, {}".format(*known),
                f"{modes.frequency[k]:.4f} ± {modes.frequency_std[k]:.4f}",
                f"{100 * modes.damping_ratio[k]:.2f} ± "
                f"{100 * modes.damping_ratio_std[k]:.2f}",
            ]
            for known, k in zip(AIRCRAFT_MODES, nearest, strict=True)
        ),
    )


def print_mirror() -> None:
    """Print how well the mirror's fitted response predicts other recordings."""
    if (path := recording("mirror.npz")) is None:
        return
    data = np.load(path)
    runs = list(np.concatenate([data["y_train"], data["u_train"]], axis=2))
    modes = identify_modes(runs, dt=1 / 6400, controls=[3, 4, 5])
    inputs, outputs = (
        np.fft.rfft(data[n], axis=1)[:, 1:] for n in ("u_test", "y_test")
    )
    response = modes.frequency_response(np.fft.rfftfreq(8192, 1 / 6400)[1:])
    error = np.einsum("fcm,rfm->rfc", response, inputs) - outputs
    share = np.linalg.norm(error) / np.linalg.norm(outputs)
    print(f"The mirror has {len(modes)} modes, and a test error of {share:.1%}.\n")


def ring_downs(rows: int, channels: int, recordings: int) -> list[FloatArray]:
    """Return ring-downs of five modes that last as long as the record, at 2% noise."""
    rng = np.random.default_rng(0)
    poles = 1j * np.array([0.2, 0.5, 0.55, 1.3, 2.1]) - np.arange(2, 7) / rows
    waves = np.exp(np.outer(np.arange(rows), poles)).real
    clean = [waves @ rng.normal(size=(5, channels)) for _ in range(recordings)]
    return [x + 0.02 * x.std() * rng.normal(size=x.shape) for x in clean]


def print_scaling() -> None:
    """Print the time as the rows, channels and recordings grow tenfold."""

    def rows() -> Iterator[list[Any]]:
        for name, sizes in {
            "rows": [(n, 2, 1) for n in (10_000, 100_000, 1_000_000)],
            "channels": [(10_000, n, 1) for n in (2, 20, 200)],
            "recordings": [(10_000, 2, n) for n in (2, 20, 200)],
        }.items():
            works = [partial(identify_modes, ring_downs(*size)) for size in sizes]
            times = [best_time(work, repeats=3, budget=2) for work in works]
            yield [name, *times, times[1] / times[0], times[2] / times[1]]

    header = ["tenfold", "small (s)", "medium (s)", "large (s)", "step 1", "step 2"]
    print_table(header, rows())


def main() -> None:
    """Print the tables on real tests and on scaling."""
    warnings.simplefilter("ignore")
    print_hammer()
    print_aircraft()
    print_mirror()
    print_scaling()


if __name__ == "__main__":
    main()
