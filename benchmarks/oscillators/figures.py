"""The paper's figures, drawn from our reruns."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import LogNorm
from PIL import Image

from havok_sklearn._numerics.arrays import ComplexArray
from havok_sklearn.plotting import StateSpaceDisplay

from .._harness import IMAGES
from . import runs
from .method import Model
from .runs import Run


def draw_all() -> None:
    """Write the pictures of the page on the studies."""
    with plt.rc_context({"font.size": 9, "axes.titlesize": 10}):
        for draw in main_case, variations, masses_and_ranks, forces, brake:
            figure = draw()
            figure.set_dpi(90)
            figure.canvas.draw()
            # A palette makes the file a third as large.
            image = Image.fromarray(np.asarray(figure.canvas.buffer_rgba()))
            image.convert("RGB").quantize(128).save(
                IMAGES / f"oscillators_{draw.__name__}.png"
            )
            plt.close(figure)


def main_case() -> Any:
    """Figures 3 and 5: singular values, matrices and eigenvalues of the main case."""
    run = runs.chain()
    figure, (left, middle, right) = _grid(1, 3)
    values = run.embedding.values / run.embedding.values[0]
    left.semilogy(np.arange(1, 31), values[:30], "k.")
    left.axvline(run.rank, color="0.6", lw=1)
    left.set(xlabel="j", ylabel="σⱼ / σ₁", title="singular values, and the elbow")
    _matrices(middle, run.sparse, "sparse model")
    _plane(right, run.sparse, run.truth)
    right.legend(loc="center", frameon=False)
    return figure


def variations() -> Any:
    """Figures 6A, 7A and 7B: A and its eigenvalues over each varied quantity."""
    figure, axes = _grid(3, 3, height=2.4)
    for (top, middle, bottom), (name, values, group) in zip(
        axes.T,
        [
            ("periods in the record", runs.PERIODS, runs.by_length()),
            ("start [s]", runs.STARTS, runs.by_start()),
            ("damping, times the default", runs.DAMPINGS, runs.by_damping()),
        ],
        strict=True,
    ):
        entries = np.abs([run.sparse.A.ravel() for run in group]).T
        image = top.imshow(entries, "Blues", LogNorm(1e-3, 10), aspect="auto")
        top.set(ylabel="entries of A, row by row", yticks=[])
        _over_runs(middle, group, np.real, "real part [1/s]", (-3, 0.4))
        _over_runs(bottom, group, np.imag, "imaginary part [rad/s]", (-0.1, 1.7))
        for ax in top, middle, bottom:
            ax.set_xticks(range(len(group)), list(map(str, values)))
        bottom.set_xlabel(name)
    figure.colorbar(image, ax=axes[0, -1], label="size [1/s]")
    figure.legend(
        *bottom.get_legend_handles_labels(), loc="outside lower center", ncols=3
    )
    return figure


def masses_and_ranks() -> Any:
    """Figures 6B and 6C: each of three masses, and the main case at lower ranks."""
    figure, (top, bottom) = _grid(2, 3, height=2.4)
    for mass, ax in enumerate(top):
        run = runs.chain(n_masses=3, mass=mass, **runs.LONG)
        _matrices(ax, run.sparse, f"mass {mass + 1} of 3")
    for rank, ax in zip((3, 5, 7), bottom, strict=True):
        _matrices(ax, runs.chain().embedding.fit(rank, sparse=True), f"rank {rank}")
    return figure


def forces() -> Any:
    """Figures 7C, 7D, 8 and 9: other forces, and cubic springs."""
    cases = {
        "three tones": runs.three_tones(),
        "a sweep": runs.sweep(),
        "cubic, 2 k": runs.cubic(2, 1),
        "cubic, 20 k": runs.cubic(20, 1),
        "cubic, 2 k, steady state": runs.cubic(2, 1, start=40),
        "cubic, 2 k, far end, force 0.3": runs.cubic(2, 0.3, cubic_end="last"),
    }
    figure, axes = _grid(4, 3, height=2.3)
    pairs = zip(axes[::2].ravel(), axes[1::2].ravel(), strict=True)
    for (top, bottom), (title, run) in zip(pairs, cases.items(), strict=True):
        _matrices(top, run.sparse, title)
        _plane(bottom, run.dense, run.truth)
        if title.startswith("cubic"):
            for harmonic in 0.8 * np.arange(1, 12, 2):
                bottom.axhline(harmonic, color="0.7", lw=0.7, ls=":")
            bottom.set(xlim=(-3, 0.3), ylim=(-0.3, 9.5))
    return figure


def brake() -> Any:
    """Figure 10, on the stand-in: singular values, matrices and the first state."""
    figure, axes = _grid(2, 3, height=2.4)
    for (left, middle, right), name in zip(axes, ("silence", "squeal"), strict=True):
        run = runs.brake(name == "squeal")
        values = run.embedding.values
        left.semilogy(np.arange(1, 101), values[:100] / values[0], "k.", ms=3)
        left.set(xlabel="j", ylabel="σⱼ / σ₁")
        _matrices(middle, run.dense, name)
        measured = run.dense.V[:, 0]
        last = slice(-len(measured) // 8, None)
        time = 1e3 * run.dense.dt * np.arange(len(measured))[last]
        for series, style in [
            (measured, {"color": "0.7", "lw": 3, "label": "record"}),
            (run.dense.first_state(), {"color": "C0", "lw": 1, "label": "model"}),
        ]:
            right.plot(time, series[last] / measured.std(), **style)
        right.set(xlabel="time [ms]", ylabel="first coordinate")
    axes[0, -1].legend(
        ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False
    )
    return figure


def _grid(n_rows: int, n_columns: int, height: float = 2.8) -> tuple[Any, Any]:
    size = 3.4 * n_columns, height * n_rows
    figure, axes = plt.subplots(n_rows, n_columns, figsize=size, layout="constrained")
    figure.get_layout_engine().set(w_pad=0.12)
    return figure, axes


def _matrices(ax: Any, model: Model, title: str) -> None:
    StateSpaceDisplay(model.A, model.B).plot(ax)
    ax.set(title=title, xlabel="")


def _plane(ax: Any, model: Model, truth: ComplexArray) -> None:
    ours, true = _upper(model.eigenvalues), _upper(truth)
    ax.axvline(0, color="0.7", lw=0.7)
    ax.plot(ours.real, ours.imag, "o", mfc="none", ms=8, label="HAVOK")
    ax.plot(true.real, true.imag, "kx", label="system and force")
    ax.set(xlabel="real part [1/s]", ylabel="imaginary part [rad/s]")


def _over_runs(
    ax: Any, group: Sequence[Run], part: Any, name: str, limits: tuple[float, float]
) -> None:
    for label, series, style in [
        ("system and force", [run.truth for run in group], "k_"),
        ("sparse", [run.sparse.eigenvalues for run in group], "C3o"),
        ("dense", [run.dense.eigenvalues for run in group], "C0."),
    ]:
        points = [(k, v) for k, values in enumerate(series) for v in _upper(values)]
        places, values = zip(*points, strict=True)
        size = {"k_": 16, "C3o": 8, "C0.": 5}[style]
        fill = "none" if label == "sparse" else None
        ax.plot(places, part(values), style, ms=size, mfc=fill, label=label)
    ax.set(ylabel=name, ylim=limits, xlim=(-0.5, len(group) - 0.5))


def _upper(values: ComplexArray) -> ComplexArray:
    return values[values.imag >= 0]
