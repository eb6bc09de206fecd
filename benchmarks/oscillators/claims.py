"""The paper's claims, each judged by one of the rules at the top."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.polynomial import legendre

from havok_sklearn._numerics.arrays import ComplexArray, FloatArray

from . import runs
from .method import Embedding, Model, nmae
from .runs import HARMONICS, LONG, Run, chain

FOUND = 0.02  # 1/s between two eigenvalues, or two entries of A
PUBLISHED = 0.25  # the share by which a published number may be missed
REPRODUCED = 0.05  # nMAE of a simulation
DERIVATIVE = 0.01  # nMAE of an integrated derivative; the paper's own limit
ALIKE = 0.95  # cosine between two shapes


class Result(NamedTuple):
    """What was measured, and whether a claim holds there."""

    text: str
    holds: bool


class Finding(NamedTuple):
    """A claim, its result, and the same test on a case where it must fail."""

    claim: str
    result: Result
    control: tuple[str, Result] | None = None

    @property
    def cells(self) -> list[str]:
        """The claim, the result and the control, for a table."""
        control = f"{self.control[0]}: {self.control[1].text}" if self.control else ""
        return [self.claim, self.result.text, control]

    @property
    def verdict(self) -> str:
        """Whether we agree. A test that its control passes shows nothing."""
        if self.control and self.control[1].holds:
            return "**void**"
        return "yes" if self.result.holds else "**no**"


def listed(values: Iterable[Any], form: str = "") -> str:
    """Join formatted values with commas."""
    return ", ".join(format(value, form) for value in values)


def misses(model: Model, targets: ComplexArray) -> FloatArray:
    """Return the distance from each target to the model's nearest eigenvalue."""
    return distances(model.eigenvalues, targets)


def distances(values: ComplexArray, targets: ComplexArray) -> FloatArray:
    """Return the distance from each target to the nearest of `values`."""
    return np.abs(np.subtract.outer(targets, values)).min(axis=1)


def found(model: Model, targets: ComplexArray) -> Result:
    """Judge that the model has all the `targets` among its eigenvalues."""
    miss = misses(model, targets).max()
    return Result(f"off by {miss:.3f}", miss < FOUND)


def rises(values: Sequence[float]) -> bool:
    """Tell whether a series never falls, and ends above its start."""
    return list(values) == sorted(values) and values[0] < values[-1]


def unforced(model: Model) -> Result:
    """Judge that B is empty."""
    count = np.count_nonzero(model.B)
    return Result(f"{count} of {model.B.size} entries", count == 0)


def reproduced(model: Model, *, forced: bool = True) -> Result:
    """Judge that the simulated first state follows the record's."""
    error = nmae(model.V[:, 0], model.first_state(forced=forced))
    return Result(f"nMAE {error:.1%}", error < REPRODUCED)


def sparser(group: list[Run]) -> Result:
    """Judge that the share of A's entries that are zero rises along `group`."""
    shares = [np.mean(run.sparse.A == 0) for run in group]
    return Result(f"zeros: {listed(shares, '.0%')}", rises(shares))


def embedding() -> Iterator[Finding]:
    """Vary the sampling rate and the window."""
    tones = {"omega": runs.THREE_TONES, "rank": None}
    rates = (1000, 200, 100, 20)
    fixed_q = [chain(rate=rate, q=20, **tones).rank for rate in rates]
    fixed_span = [chain(rate=rate, q=rate, **tones).rank for rate in rates[1:]]
    yield Finding(
        "At a fixed q, slower sampling gives a higher rank",
        Result(f"q 20 at {listed(rates)} Hz: {listed(fixed_q)}", rises(fixed_q)),
    )
    yield Finding(
        "At a fixed window span, the rank doesn't depend on the sampling",
        Result(
            f"1 s at {listed(rates[1:])} Hz: {listed(fixed_span)}",
            len(set(fixed_span)) == 1,
        ),
        ("a fixed q", Result(listed(fixed_q[1:]), len(set(fixed_q[1:])) == 1)),
    )
    windows = (12, 25, 50, 100, 400)
    ranks = [chain(rate=100, q=q, **tones).rank for q in windows]
    yield Finding(
        "The rank grows with the window, up to a limit",
        Result(
            f"q {listed(windows)} at 100 Hz: {listed(ranks)}",
            rises(ranks) and ranks[-2] == ranks[-1],
        ),
    )
    periodic = {"cubic_stiffness": 20, "start": 40, "noise": 1e-3, "random_state": 0}
    half, short = (chain(rate=100, q=q, **periodic).dense for q in (393, 8))
    yield Finding(
        "For periodic motion, half a period is window enough",
        found(half, HARMONICS),
        ("q 8", found(short, HARMONICS)),
    )


def main_case() -> Iterator[Finding]:
    """Fit the two masses under one tone."""
    run = chain()
    yield Finding(
        "The eigenvalues are those of the system and the force",
        found(run.sparse, run.truth),
        ("a cubic spring", found(chain(cubic_stiffness=2).sparse, run.truth)),
    )
    yield Finding(
        "B is empty",
        unforced(run.sparse),
        ("a cubic spring", unforced(chain(cubic_stiffness=2).sparse)),
    )
    published = np.array([0.0044, 0.0196, 0.2915, 0.0236, 0.3854, 1.0723, 0])
    ours = run.sparse.thresholds
    near = np.abs(ours - published) <= PUBLISHED * published
    yield Finding(
        f"The search gives μ = {listed(published, '.3g')}",
        Result(f"{listed(ours, '.3g')}: {near.sum()} of 7 agree", near.all()),
    )
    # Beside the vectors, LAPACK reports one value for all that are rounding error.
    hankel = sliding_window_view(run.embedding.x, 118)
    values = np.linalg.svd(hankel, compute_uv=False)
    ratio = len(values) / len(run.embedding.V)
    cut = np.polyval([0.56, -0.95, 1.82, 1.43], ratio) * np.median(values)
    optimal, elbow = np.sum(values > cut), run.embedding.elbow
    yield Finding(
        "The elbow is at 7, and the Gavish–Donoho rank lies above it",
        Result(f"{elbow} and {optimal}", 7 == elbow < optimal),
    )
    yield Finding("That rank is 51", Result(f"{optimal}", optimal == 51))


def _like_legendre(run: Run) -> Result:
    modes = run.embedding.modes[:6]
    polynomials = legendre.legvander(np.linspace(-1, 1, modes.shape[1]), 5)
    cosine = np.abs(np.sum(modes * np.linalg.qr(polynomials)[0].T, axis=1)).min()
    return Result(f"least cosine {cosine:.3f}", cosine > ALIKE)


def parameters() -> Iterator[Finding]:
    """Vary the record's length, the measured mass and the rank."""
    group = runs.by_length()
    yield Finding("From 1 to 10 periods, A grows sparser", sparser(group))
    errors = [misses(run.sparse, run.case.eigenvalues).max() for run in group]
    wrong = np.greater(errors, FOUND)
    yield Finding(
        "Beyond 8 periods, the system's eigenvalues are wrong",
        Result(f"off by {listed(errors, '.3f')}", wrong[8:].all()),
        ("5 periods", Result(f"off by {errors[4]:.3f}", wrong[4])),
    )
    yield Finding(
        "Up to 8 periods, they are right",
        Result(f"right up to {np.argmax(wrong)}", not wrong[:8].any()),
    )
    miss = max(misses(run.sparse, HARMONICS[:1])[0] for run in group)
    yield Finding(
        "The force's are right at every length",
        Result(f"off by {miss:.3f}", miss < FOUND),
    )

    masses = [chain(n_masses=3, mass=mass, **LONG) for mass in range(3)]
    sizes = [len(run.dense.A) for run in masses]
    counts = [int(np.sum(misses(run.dense, run.truth) < FOUND)) for run in masses]
    yield Finding(
        "Three masses give 8, 6 and 8 states: the middle one misses a mode",
        Result(
            f"{listed(sizes)} states; {listed(counts)} eigenvalues found",
            sizes == counts == [8, 6, 8],
        ),
    )

    run = chain()
    yield Finding(
        "The delay modes resemble Legendre polynomials",
        _like_legendre(run),
        ("a window of one period", _like_legendre(chain(rate=20, q=157))),
    )
    lower = [run.embedding.fit(rank) for rank in range(3, 7)]
    change = max(np.abs(m.A - run.dense.A[: len(m.A), : len(m.A)]).max() for m in lower)
    yield Finding(
        "Raising the rank from 3 to 7 leaves the entries of A as they are",
        Result(f"largest change {change:.3f}", change < FOUND),
    )
    yield Finding("At rank 3, A has the force's pair", found(lower[0], HARMONICS[:1]))
    counts = np.count_nonzero(run.sparse.coef, axis=1)
    yield Finding(
        "The last equation stays full",
        Result(f"{counts[-1]} of 8 entries", counts[-1] == 8),
        ("the one before", Result(f"{counts[-2]} of 8", counts[-2] == 8)),
    )


def starts_and_damping() -> Iterator[Finding]:
    """Vary the initial state and the damping."""
    group = runs.by_start()
    yield Finding(
        f"Starts nearer the steady state ({listed(runs.STARTS)} s) give a sparser A",
        sparser(group),
    )
    first, second = np.transpose(
        [misses(run.sparse, run.case.eigenvalues[::2]) for run in group]
    )
    yield Finding(
        "The first mode is found from every start",
        Result(f"off by {listed(first, '.3f')}", first.max() < FOUND),
    )
    yield Finding(
        "The second is missed from the far starts, and only those",
        Result(f"off by {listed(second, '.3f')}", rises(list(second < FOUND))),
    )

    *weak, strong = group = runs.by_damping()
    errors = [misses(run.sparse, run.truth).max() for run in weak]
    yield Finding(
        f"All eigenvalues are found at {listed(runs.DAMPINGS[:-1])} times the damping",
        Result(f"off by {listed(errors, '.3f')}", max(errors) < FOUND),
    )
    miss = misses(strong.sparse, strong.case.eigenvalues[2:]).max()
    yield Finding(
        "At 1.1 times, the overdamped mode is missed",
        Result(f"off by {miss:.3f}", miss > FOUND),
    )
    yield Finding(
        "The other mode is still found there",
        found(strong.sparse, strong.case.eigenvalues[:2]),
    )
    counts = [np.count_nonzero(run.sparse.B) for run in group]
    yield Finding(
        "B is empty at every damping",
        Result(f"{listed(counts)} entries", not any(counts)),
    )


def _not_the_systems(run: Run) -> Result:
    nearest = misses(run.dense, run.case.eigenvalues).min()
    growth = run.dense.eigenvalues.real.max()
    text = f"nearest off by {nearest:.3f}, largest real part {growth:+.2f}"
    return Result(text, nearest > FOUND and growth > FOUND)


def forces() -> Iterator[Finding]:
    """Drive the masses with three tones and with a sweep."""
    run = runs.three_tones()
    right, empty = found(run.dense, run.truth), unforced(run.sparse)
    yield Finding(
        "Three tones give rank 11, an empty B and the right eigenvalues",
        Result(
            f"rank {run.rank}, {empty.text}, {right.text}",
            run.rank == 11 and empty.holds and right.holds,
        ),
    )
    run = runs.sweep()
    yield Finding(
        "Under a sweep, the eigenvalues aren't the system's, and some are unstable",
        _not_the_systems(run),
        ("one tone, same rank", _not_the_systems(chain(rank=10))),
    )
    yield Finding(
        "That model reproduces the record",
        reproduced(run.dense),
        ("no forcing", reproduced(run.dense, forced=False)),
    )


def _only_harmonics(run: Run) -> Result:
    harmonics = found(run.dense, HARMONICS)
    nearest = misses(run.dense, run.case.eigenvalues).min()
    text = f"Ω and 3Ω {harmonics.text}, the system's by {nearest:.3f}"
    return Result(text, harmonics.holds and nearest > FOUND)


def cubic_springs() -> Iterator[Finding]:
    """Harden a spring at either end, under two amplitudes of the force."""
    for force in 1, 0.3:
        group = linear, weak, strong = [runs.cubic(k, force) for k in (0, 2, 20)]
        ranks = [run.rank for run in group]
        counts = [np.count_nonzero(run.sparse.B) for run in group]
        yield Finding(
            f"Force {force}: a cubic spring raises the rank, and fills B",
            Result(
                f"0, 2, 20 k: rank {listed(ranks)}; {listed(counts)} entries",
                rises(ranks) and not counts[0] and all(counts[1:]),
            ),
        )
        for name, run in [
            ("at 2 k, the eigenvalues are harmonics, not the system's", weak),
            ("so they are at 20 k", strong),
            ("and at 2 k in the steady state", runs.cubic(2, force, start=40)),
        ]:
            yield Finding(
                f"Force {force}: {name}",
                _only_harmonics(run),
                ("a linear spring", _only_harmonics(linear)),
            )
        far = runs.cubic(2, force, cubic_end="last")
        targets = np.append(far.case.eigenvalues, HARMONICS)
        yield Finding(
            f"Force {force}: with the spring at the far end, both modes, Ω and 3Ω",
            found(far.dense, targets),
            ("at the near end", found(weak.dense, targets)),
        )


def brake() -> Iterator[Finding]:
    """Fit the silence and the squeal of a simulated friction oscillator."""
    for squeals, name in (False, "silence"), (True, "squeal"):
        run = runs.brake(squeals)
        coarse = runs.brake(squeals, upsampled=False)
        before, after = (r.embedding.derivative_error(r.rank) for r in (coarse, run))
        yield Finding(
            f"The derivatives of the {name} need upsampling",
            Result(f"nMAE {before:.1%}, then {after:.2%}", after < DERIVATIVE < before),
        )
    silence = runs.brake(False).dense
    yield Finding(
        "The forced model reproduces the silence",
        reproduced(silence),
        ("no forcing", reproduced(silence, forced=False)),
    )


def _banded(model: Model) -> Result:
    A = model.A
    share = np.sum(np.diag(A, 1) ** 2 + np.diag(A, -1) ** 2) / np.sum(A**2)
    return Result(f"{share:.1%} of its squares", share > 0.9)


def untestable() -> Iterator[Finding]:
    """Yield the claims whose controls pass too, so that they get no verdict."""
    walk = np.random.default_rng(0).standard_normal(39_270).cumsum()
    control = "a random walk", _banded(Embedding(walk, 0.001, 118).fit(10))
    for name, run in ("sweep", runs.sweep()), ("silence", runs.brake(False)):
        claim = f"As for Lorenz, the {name} has its A beside the diagonal"
        yield Finding(claim, _banded(run.dense), control)
    squeal = runs.brake(True).dense
    yield Finding(
        "The forced model reproduces the squeal",
        reproduced(squeal),
        ("no forcing", reproduced(squeal, forced=False)),
    )


STUDIES = [
    ("2.4", embedding),
    ("3.1", main_case),
    ("3.1.1", parameters),
    ("3.1.2", starts_and_damping),
    ("3.1.2", forces),
    ("3.1.2", cubic_springs),
    ("3.2", brake),
]
