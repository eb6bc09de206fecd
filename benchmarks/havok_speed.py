"""Time, memory and accuracy of HAVOKModel beside PyDMD and a dense NumPy route."""

import pickle
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydmd import HAVOK, HankelDMD
from scipy import fft
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

from havok_sklearn import HAVOKModel, HAVOKModelCV
from havok_sklearn.datasets import make_lorenz

from ._harness import IMAGES, best_time, peak_memory, print_table

DT = 0.001


def lorenz(n_samples: int, noise: float = 0.0, dt: float = DT) -> np.ndarray:
    """Return Lorenz's x."""
    return make_lorenz(n_samples, dt=dt, noise=noise, random_state=0).data[:, 0].copy()


def ours(x: np.ndarray, q: int, r: int, **settings: Any) -> HAVOKModel:
    """Fit with the defaults."""
    return HAVOKModel(q, r, dt=DT, **settings).fit(x)


def pydmd_havok(x: np.ndarray, q: int, r: int) -> HAVOK:
    """Fit PyDMD's HAVOK."""
    return HAVOK(svd_rank=r, delays=q).fit(x.T, DT)


def pydmd_hankel_dmd(x: np.ndarray, q: int, r: int) -> HankelDMD:
    """Fit PyDMD's HankelDMD."""
    return HankelDMD(svd_rank=r, d=q).fit(np.atleast_2d(x.T))


def dense_havok(x: np.ndarray, q: int, r: int) -> tuple[np.ndarray, np.ndarray]:
    """Return A and the singular values by the paper's steps on the formed matrix."""
    H = sliding_window_view(x, q, axis=0).reshape(len(x) - q + 1, -1)
    V, values, _ = np.linalg.svd(H, full_matrices=False)
    V = V[:, :r]
    dV = (V[:-4] - 8 * V[1:-3] + 8 * V[3:-1] - V[4:]) / (12 * DT)
    coef = np.linalg.lstsq(np.c_[np.ones(len(dV)), V[2:-2]], dV, rcond=None)[0]
    return coef.T[:-1, 1:-1], values


def fft_floor(x: np.ndarray, r: int) -> None:
    """Do the transforms of one Hankel product with r vectors, and nothing else."""
    frames = np.resize(x, (-(-len(x) // 1024), 1024))
    spectra = fft.rfft(frames)
    for _ in range(r):
        fft.irfft(spectra)


def headline() -> Iterator[list[Any]]:
    """Yield the three fits that the targets are set for."""
    for name, x, q, r, repeats in [
        ("200,000 samples, q 100, r 15", lorenz(200_000), 100, 15, 10),
        ("50,000 with 1% noise, q 1,000, r 9", lorenz(50_000, 0.01), 1000, 9, 10),
        ("2,000 samples, q 50, r 8", lorenz(2000, dt=0.01), 50, 8, 200),
    ]:
        fits = ours, pydmd_havok, pydmd_hankel_dmd, dense_havok
        own, *peers = (best_time(partial(f, x, q, r), repeats=repeats) for f in fits)
        floor = best_time(partial(fft_floor, x, r), repeats=repeats)
        memory = [peak_memory(partial(f, x, q, r)) for f in fits[:2]]
        paper = ours(x, q, r, center=False, derivative="central", n_forcing=1)
        A, values = dense_havok(x, q, r)
        yield [
            name,
            1e3 * own,
            1e3 * floor,
            *(f"{peer / own:.1f}×" for peer in peers),
            "{:.1f} / {:.0f}".format(*memory),
            f"{np.abs(paper.singular_values_[:r] / values[:r] - 1).max():.0e}",
            f"{np.abs(np.abs(paper.A_) - np.abs(A)).max() / np.abs(A).max():.0e}",
        ]


def searches() -> Iterator[list[Any]]:
    """Yield the cost of the two searches, against what they replace."""
    x = lorenz(200_000)
    plain, auto = (
        best_time(partial(ours, x, 100, 15, threshold=each)) for each in (0.0, "auto")
    )
    yield [
        'threshold="auto"',
        auto,
        "the plain fit",
        f"{auto / plain:.1f}× as long",
        "",
    ]

    x, fixed = lorenz(40_000, 0.01), {"dt": DT, "horizon": 25}
    grid = {
        "n_delays": [100, 200, 400],
        "rank": [3, 4, 5, 6, 8],
        "threshold": [0.0, 0.01, 0.1, 1.0],
    }
    shared = HAVOKModelCV(**grid, **fixed)
    separate = GridSearchCV(HAVOKModel(**fixed), grid, cv=TimeSeriesSplit())
    own, peer = (
        best_time(partial(each.fit, x), repeats=2) for each in (shared, separate)
    )
    scores = [each.cv_results_["mean_test_score"] for each in (shared, separate)]
    difference = f"{np.abs(scores[0] - scores[1]).max():.0e}"
    yield [
        "HAVOKModelCV",
        own,
        "GridSearchCV",
        f"{peer / own:.1f}× as fast",
        difference,
    ]


def long_records() -> Iterator[list[Any]]:
    """Yield the cost of 1 and 10 million samples, with q 1,000 and r 10."""
    whole, first = lorenz(10_000_000, 0.01), 0.0
    for n_samples in 10**6, 10**7:
        fit = partial(ours, whole[:n_samples], 1000, 10)
        seconds, model = best_time(fit, repeats=3), fit()
        first = first or seconds
        predict = partial(model.predict, whole[:n_samples])
        yield [
            f"{n_samples:,}",
            seconds,
            f"{seconds / first:.1f}×",
            peak_memory(fit),
            len(pickle.dumps(model)) / 1e6,
            best_time(predict, repeats=1),
            peak_memory(predict),
            peak_memory(partial(model.score, whole[:n_samples])),
        ]


def wide_records() -> Iterator[list[Any]]:
    """Yield the cost of three travelling waves in 300 rows, with q 8 and r 6."""
    draw = np.random.default_rng(0).normal
    poles = np.array([-0.002 + 0.2j, -0.004 + 0.47j, -0.01 + 0.9j])
    for n_channels in 2000, 20_000:
        shapes = draw(size=(3, n_channels)) + 1j * draw(size=(3, n_channels))
        waves = np.exp(np.outer(np.arange(300), poles)) @ shapes
        X = waves.real + 0.1 * draw(size=waves.shape)
        fit = partial(ours, X, 8, 6)
        own = best_time(fit)
        peer = best_time(partial(pydmd_hankel_dmd, X, 8, 6), repeats=1)
        yield [
            f"{n_channels:,}",
            own,
            f"{peer / own:.0f}×",
            f"{1e6 * peak_memory(fit) / X.nbytes:.1f}×",
            f"{np.abs(fit().eigenvalues_[::2] * DT / poles - 1).max():.0e}",
            best_time(partial(HAVOKModel().fit, X), repeats=2),
        ]


def scaling() -> None:
    """Plot time and memory over growing samples, delays and channels."""
    series = make_lorenz(400_000, dt=DT, noise=0.01, random_state=0).data[:, 0]

    def record(
        n: int = 20_000, q: int = 100, c: int = 1
    ) -> tuple[np.ndarray, int, int]:
        return np.squeeze(series[: n * c].reshape(c, n).T).copy(), q, 5

    sweeps = {
        "samples (q 100)": {n: record(n=n) for n in (2000, 10_000, 50_000, 250_000)},
        "delays (20,000 samples)": {q: record(q=q) for q in (30, 100, 300, 1000)},
        "channels (20,000 samples, q 100)": {c: record(c=c) for c in (1, 2, 4, 8)},
    }
    fits: dict[str, Callable[..., Any]] = {
        "HAVOKModel": ours,
        "PyDMD HAVOK": pydmd_havok,
        "PyDMD HankelDMD": pydmd_hankel_dmd,
        "dense NumPy": dense_havok,
    }
    figure, axes = plt.subplots(
        2, 3, figsize=(11, 6), layout="constrained", sharex="col", sharey="row"
    )
    for (top, bottom), (label, cases) in zip(axes.T, sweeps.items(), strict=True):
        for name, fit in fits.items():
            runs = [partial(fit, *case) for case in cases.values()]
            top.loglog(
                list(cases), [best_time(r, budget=1) for r in runs], "o-", label=name
            )
            bottom.loglog(list(cases), [peak_memory(run) for run in runs], "o-")
        bottom.set_xticks(list(cases), [f"{size:,}" for size in cases])
        bottom.set_xticks([], minor=True)
        bottom.set_xlabel(label)
    axes[0, 0].set_ylabel("time of a fit [s]")
    axes[1, 0].set_ylabel("peak memory [MB]")
    axes[0, 0].legend(frameon=False)
    figure.savefig(IMAGES / "havok_scaling.png", dpi=90)


def main() -> None:
    """Print the tables, and save the scaling plot."""
    warnings.simplefilter("ignore")  # the peers' advice, and ranks high on purpose
    columns = ["ours, ms", "FFT floor, ms", "PyDMD HAVOK", "HankelDMD", "dense NumPy"]
    errors = ["error of σ", "error of A"]
    print_table(["fit", *columns, "MB, ours / PyDMD", *errors], headline())
    print_table(["search", "s", "against", "ratio", "scores differ by"], searches())
    costs = ["fit, s", "growth", "fit, MB", "pickle, MB", "predict, s", "predict, MB"]
    print_table(["samples", *costs, "score, MB"], long_records())
    costs = ["fit, s", "HankelDMD", "memory over X's", "error of λ", "default fit, s"]
    print_table(["channels", *costs], wide_records())
    scaling()


if __name__ == "__main__":
    main()
