"""The studies of Geier, Stender and Hoffmann (2023), rerun and judged.

Each study yields its findings: the authors' claim in our words, our result, and
whether the two agree. The result and the verdict are both computed.
"""

import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.polynomial import legendre
from sklearn.utils import Bunch

from havok_sklearn import HAVOKModel
from havok_sklearn._numerics.arrays import ComplexArray, FloatArray
from havok_sklearn.datasets import (
    make_friction_oscillator,
    make_three_mass_oscillator,
    make_two_mass_oscillator,
)
from havok_sklearn.exceptions import FitWarning
from havok_sklearn.metrics import nmae

from ._harness import print_table

Findings = Iterator[tuple[str, str, Any]]

PERIOD = 7854  # samples of the force's period at 1 kHz
FOUND = 0.02  # rad/s; a nearer eigenvalue counts as found
PAPER = {"center": False, "derivative": "central", "n_forcing": 1}
SPARSE = {"threshold": "auto", "tolerance": 3.5e-3}
THREE_TONES = (8, 0.8, 0.4)


def fit(case: Bunch, n_delays: int = 118, rank: Any = 7, **settings: Any) -> HAVOKModel:
    """Fit the authors' method to the first mass."""
    model = HAVOKModel(n_delays, rank, dt=case.dt, **PAPER | settings)
    return model.fit(case.data[:, 0])


def auto(case: Bunch, n_delays: Any = "auto", mass: int = 0) -> HAVOKModel:
    """Fit our defaults to one mass."""
    return HAVOKModel(n_delays, dt=case.dt).fit(case.data[:, mass])


def later(start: int, **settings: Any) -> Bunch:
    """Return five periods of the two masses, from sample `start` on."""
    case = make_two_mass_oscillator(start + 5 * PERIOD, **settings)
    case.data = case.data[start:]
    return case


def misses(model: HAVOKModel, targets: ComplexArray) -> FloatArray:
    """Return the distance from each target to the model's nearest eigenvalue."""
    return abs(np.subtract.outer(targets, model.eigenvalues_)).min(axis=1)


def error(model: HAVOKModel, case: Bunch) -> float:
    """Return the largest miss of an eigenvalue of the system or of the force."""
    return misses(model, np.append(case.eigenvalues, case.forcing_eigenvalues)).max()


def band_share(model: HAVOKModel) -> float:
    """Return the share of A's squared entries that lie beside its diagonal."""
    A = model.A_
    return np.sum(np.diag(A, 1) ** 2 + np.diag(A, -1) ** 2) / np.sum(A**2)


def reproduction(model: HAVOKModel, case: Bunch) -> float:
    """Return the nMAE of the simulated first mass, in measurement units."""
    return nmae(case.data[:, 0], model.simulate(case.data[:, 0]))


def listed(values: Iterable[Any], form: str = "") -> str:
    """Join formatted values with commas."""
    return ", ".join(format(value, form) for value in values)


def embedding() -> Findings:
    """Vary the sampling rate and the window."""
    rates = (2000, 1000, 100, 20)
    cases = [make_two_mass_oscillator(dt=1 / fs, omega=THREE_TONES) for fs in rates]
    ranks = [auto(case, 50).rank_ for case in cases]
    yield (
        "At a fixed q, slower sampling gives a higher rank",
        f"three tones, q 50, {listed(rates)} Hz: rank {listed(ranks)}",
        ranks == sorted(ranks) and ranks[0] < ranks[-1],
    )
    ranks = [auto(case, round(2 / case.dt)).rank_ for case in cases]
    yield (
        "At a fixed window span, the rank doesn't depend on the sampling",
        f"2 s at the same rates: rank {listed(ranks)}",
        len(set(ranks)) == 1,
    )
    windows = (10, 30, 118, 1000, 4000)
    ranks = [auto(later(0), q).rank_ for q in windows]
    yield (
        "The rank grows with the window, up to a limit",
        f"q {listed(windows)}: rank {listed(ranks)}",
        ranks[0] < ranks[-2] == ranks[-1],
    )
    case = make_two_mass_oscillator(dt=0.01)
    miss = error(fit(case, PERIOD // 20), case)
    yield "Half a period is window enough", f"error {miss:.0e}", miss < FOUND


def two_masses() -> Findings:
    """Fit the main case."""
    case = later(0)
    dense, sparse = fit(case), fit(case, **SPARSE)
    errors = error(sparse, case), error(dense, case)
    yield (
        "The eigenvalues are those of the system and the force",
        f"error {errors[0]:.0e} sparse, {errors[1]:.0e} dense",
        max(errors) < FOUND,
    )
    count = np.count_nonzero(sparse.B_)
    yield "B is empty", f"{count} non-zero entries", count == 0
    published = np.array([0.0044, 0.0196, 0.2915, 0.0236, 0.3854, 1.0723])
    ours = sparse.threshold_[:6]
    yield (
        f"The search gives μ = {listed(published, '.2g')}",
        f"μ = {listed(ours, '.2g')}",
        np.allclose(np.log(ours), np.log(published), atol=np.log(3)),
    )
    values = np.linalg.svd(sliding_window_view(case.data[:, 0], 118), compute_uv=False)
    factor = np.polyval([0.56, -0.95, 1.82, 1.43], 118 / (len(case.data) - 117))
    plain = np.sum(values > factor * np.median(values))
    ours, elbow = (
        fit(case, rank=r, n_forcing=0).rank_ for r in ("gavish-donoho", "elbow")
    )
    yield (
        "The Gavish–Donoho rank, 51, is far above the elbow, 7",
        f"{plain} against {elbow}; ours, which discounts rounding error, is {ours}",
        plain > 2 * elbow,
    )
    miss = reproduction(dense, case)
    yield "The amplitude is lost", f"`simulate` has an nMAE of {miss:.0e}", miss > 0.01


def parameters() -> Findings:
    """Vary the record's length, the measured mass and the rank."""
    periods = (1, 3, 5, 7, 9, 10)
    cases = [make_two_mass_oscillator(n * PERIOD) for n in periods]
    sparse = [fit(case, **SPARSE) for case in cases]
    counts = [np.count_nonzero(model.A_) for model in sparse]
    yield (
        "A longer record gives a sparser A",
        f"{listed(periods)} periods: {listed(counts)} non-zero entries",
        counts == sorted(counts, reverse=True) and counts[0] > counts[-1],
    )
    for name, models in (("sparse", sparse), ("dense", map(fit, cases))):
        errors = np.array(list(map(error, models, cases)))
        yield (
            f"Beyond 8 periods the system's eigenvalues are wrong ({name})",
            f"errors {listed(errors, '.0e')}",
            np.array_equal(errors > 0.1, np.greater(periods, 8)),
        )
    chain = make_three_mass_oscillator(dt=0.01)
    models = [auto(chain, 118, mass) for mass in range(3)]
    counts = [np.sum(misses(m, chain.eigenvalues) < FOUND) for m in models]
    sizes = [len(model.A_) for model in models]
    yield (
        "Three masses give 8, 6 and 8 states: the middle one misses a mode",
        f"100 Hz: {listed(sizes)} states, {listed(counts)} of them the system's",
        (sizes, counts) == ([8, 6, 8], [6, 4, 6]),
    )
    yield from _rank_and_threshold(later(0))


def _rank_and_threshold(case: Bunch) -> Findings:
    full, lower = fit(case), [fit(case, rank=rank) for rank in (3, 4, 5, 6)]
    basis = np.linalg.qr(legendre.legvander(np.linspace(-1, 1, 118), 5))[0]
    likeness = abs(np.sum(full.projector_.components_[:6] * basis.T, axis=1)).min()
    yield (
        "The delay modes resemble Legendre polynomials",
        f"least cosine of the six {likeness:.3f}",
        likeness > 0.95,
    )
    change = max(abs(m.A_ - full.A_[: len(m.A_), : len(m.A_)]).max() for m in lower)
    yield (
        "Raising the rank from 3 to 7 leaves the entries of A as they are",
        f"largest change {change:.0e}",
        change < 0.01,
    )
    first = lower[0].eigenvalues_[0]
    yield (
        "The force's pair, ±0.8i, comes first",
        f"rank 3 gives {first.real:.3f} ± {abs(first.imag):.3f}i",
        misses(lower[0], case.forcing_eigenvalues).max() < FOUND,
    )
    count = np.count_nonzero(fit(case, **SPARSE).coef_[-1])
    yield "The last equation stays full", f"{count} of 8 entries", count == 8


def starts_and_damping() -> Findings:
    """Vary the initial state and the damping."""
    seconds = (0, 2, 5, 10, 39)
    cases = [later(1000 * s, initial_state=[10, 10, 0, 0]) for s in seconds]
    sparse = [fit(case, **SPARSE) for case in cases]
    counts = [np.count_nonzero(model.A_) for model in sparse]
    yield (
        "A start nearer the steady state gives a sparser A",
        f"from {listed(seconds)} s on: {listed(counts)} non-zero entries",
        np.corrcoef(counts, range(len(counts)))[0, 1] < -0.8,
    )
    errors = [misses(model, cases[0].eigenvalues[:1])[0] for model in sparse]
    yield (
        "The first mode is found from every start",
        f"errors {listed(errors, '.0e')}",
        max(errors) < FOUND,
    )
    yield _failure("A large transient spoils the second mode", cases[0])

    factors, stiffness = (0.5, 0.9, 1.01, 1.1), later(0).stiffness
    *weak, strong = (
        later(0, damping_ratio=0.95 * f, stiffness=stiffness) for f in factors
    )
    errors = [error(fit(case, **SPARSE), case) for case in weak]
    yield (
        "All eigenvalues are found at 0.5, 0.9 and 1.01 times the damping",
        f"errors {listed(errors, '.0e')}",
        max(errors) < FOUND,
    )
    yield _failure("At 1.1 times, the overdamped mode is missed", strong)


def _failure(claim: str, case: Bunch) -> tuple[str, str, bool]:
    sparse, dense = error(fit(case, **SPARSE), case), error(fit(case), case)
    return claim, f"error {sparse:.0e} sparse, {dense:.0e} dense", sparse > FOUND


def forces() -> Findings:
    """Drive the masses with three tones and with a sweep."""
    case = make_two_mass_oscillator(dt=0.01, omega=THREE_TONES)
    model = auto(case, 118)
    yield (
        "Three tones give 10 states, no forcing and the right eigenvalues",
        f"100 Hz: {len(model.A_)} states, {model.n_forcing_} forcing, "
        f"error {error(model, case):.0e}",
        (len(model.A_), model.n_forcing_) == (10, 0) and error(model, case) < FOUND,
    )
    case = later(0, omega=0, sweep_rate=0.8)
    model = fit(case, rank=10)
    yield (
        "A sweep gives an A like that of Lorenz, dominated by its two off-diagonals",
        f"they hold {band_share(model):.1%} of its squares",
        band_share(model) > 0.9,
    )
    nearest, growth = (
        misses(model, case.eigenvalues).min(),
        model.eigenvalues_.real.max(),
    )
    yield (
        "Its eigenvalues aren't the system's, and some are unstable",
        f"nearest miss {nearest:.2f}, largest real part {growth:+.2f}",
        nearest > FOUND and growth > 0,
    )


def cubic_springs() -> Findings:
    """Harden a spring at either end."""
    cases = [later(0, cubic_stiffness=cubic) for cubic in (0, 2, 20)]
    models = [auto(case) for case in cases]
    ranks, forced = [m.rank_ for m in models], [m.n_forcing_ for m in models]
    yield (
        "A cubic spring makes the model forced, and raises its rank",
        f"0, 2 and 20 times k: rank {listed(ranks)}, forcing {listed(forced)}",
        forced == [0, 1, 1] and ranks[0] < ranks[1] < ranks[2],
    )
    harmonics, system = 0.8j * np.array([1, 3, 5]), cases[0].eigenvalues
    steady = auto(later(5 * PERIOD, cubic_stiffness=2))
    for claim, group in [
        ("Its eigenvalues are harmonics of the force, not the system's", models[1:]),
        ("So are those of the steady state alone", [steady]),
    ]:
        found = max(misses(model, harmonics).max() for model in group)
        nearest = min(misses(model, system).min() for model in group)
        yield (
            claim,
            f"Ω, 3Ω and 5Ω to {found:.0e}; nearest miss of the system's {nearest:.2f}",
            found < FOUND < nearest,
        )
    far = auto(later(0, cubic_stiffness=2, cubic_end="last"))
    errors = misses(far, np.append(system[1::2], harmonics[1]))
    yield (
        "With the spring at the far end, both modes and a harmonic are nearly found",
        f"misses {listed(errors, '.2f')}",
        errors.max() < 0.2,
    )


def brake() -> Findings:
    """Fit the silence and the squeal of a simulated friction oscillator."""
    silent, squeal = cases = [
        make_friction_oscillator(
            6000, self_excitation=e, roughness=0.01, random_state=0
        )
        for e in (0.5, 2)
    ]
    for case in cases:
        case.data = case.data[-1536:]  # 0.03 s
    errors = [fit(silent, 10, 9, upsample=n).derivative_error_ for n in (1, 10)]
    yield (
        "At 51.2 kHz, central differences need upsampling",
        f"silent: off by {errors[0]:.0%}, and by {errors[1]:.3%} at ten times the rate",
        errors[0] > 0.01 > errors[1],
    )
    ranks = [fit(case, 100, "elbow", n_forcing=0).rank_ for case in cases]
    yield (
        "Squeal has a lower rank than silence: 4 against 9",
        f"elbows at {ranks[1]} against {ranks[0]}",
        ranks[1] < ranks[0],
    )
    models = fit(silent, 10, 9, upsample=10), fit(squeal, 100, 4, upsample=10)
    yield (
        "The silent A is dominated by its two off-diagonals",
        f"they hold {band_share(models[0]):.1%} of its squares",
        band_share(models[0]) > 0.9,
    )
    for name, model, case in zip(("silence", "squeal"), models, cases, strict=True):
        exact = fit(case, model.n_delays_, model.rank_, derivative="auto")
        miss, ours = reproduction(model, case), reproduction(exact, case)
        yield (
            f"The forced model reproduces the {name}",
            f'nMAE {miss:.1%}; {ours:.1%} with `derivative="auto"`',
            miss < 0.05,
        )


STUDIES = [
    ("2.4", embedding),
    ("3.1", two_masses),
    ("3.1.1", parameters),
    ("3.1.2", starts_and_damping),
    ("3.1.2", forces),
    ("3.1.2", cubic_springs),
    ("3.2, stand-in", brake),
]


def main() -> None:
    """Print the table of the page on the studies."""
    warnings.simplefilter("ignore", FitWarning)  # the studies misuse HAVOK on purpose
    print_table(
        ["section", "their claim", "our result", "agree"],
        (
            [section, claim, result, "yes" if agree else "**no**"]
            for section, study in STUDIES
            for claim, result, agree in study()
        ),
    )


if __name__ == "__main__":
    main()
