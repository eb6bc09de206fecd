"""The sum of damped tones that best reproduces a record in one free run.

A ring-down can't be judged on its last rows, where it has died away. But a run through
the whole record has few parameters for its rows, so its likelihood can pay for them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..arrays import ComplexArray
from ..autoregression import fill_gaps
from ..hankel.rank import FIRST_VALUES, usable_rank
from ..hankel.svd import Spectrum
from ..selection import MARGIN, simplest
from ..system import FitData
from .decomposition import Decomposition, ScaledRecord
from .derivatives import MIDPOINT
from .order import order_of
from .runs import Pieces, Run
from .windows import MOST_RANK, WindowLimits, climb

# A run explains a record if it leaves less structure than this share of its power.
EXPLAINED = 0.04
# With this much left, no shorter window will mend a transient.
_HOPELESS = 0.25
# Each window is this many times shorter than the last. The error has a flat minimum.
_SHRINK = 3
# A ring-down that dies at once still gets this many delays.
_SHORTEST = 16
# Each filling of the gaps cuts their error by about their share of the rows.
_FILLINGS = 3
# Rows of a first look. A third of them is a window whose whole SVD comes cheaply.
_GLANCE = 768
# Eigenvalues within this share of each other stand for one mode.
_SAME = 0.05


@dataclass
class ToneFinder:
    """Tries windows and ranks on a record in units of its noise."""

    limits: WindowLimits
    center: bool
    tried: list[Run] = field(default_factory=list)

    def find(
        self, data: FitData, gapped: FitData | None, *, always: bool
    ) -> Run | None:
        """Return the best run, which may bridge `gapped`.

        Unless `always`, it has to explain the record.
        """
        if not (always or gapped or self._is_promising(data)):
            return None
        run = self._best_run(data, Pieces(data.segments, center=self.center))
        if gapped:
            # Scattered gaps leave only short windows, and a filled record has long
            # ones. The run is still judged on the measured rows alone.
            filled = data.with_segments(fill_gaps(gapped.segments))
            pieces = Pieces(gapped.segments, center=self.center)
            across = self._best_run(filled, pieces)
            across = self._best_run(data.with_segments(across.filled()), pieces)
            run = min(run, across, key=lambda each: each.error)
        return run if always or run.missed <= EXPLAINED else None

    def _is_promising(self, data: FitData) -> bool:
        """Take a first look at a thinned record, in which tones are still tones."""
        stride = max(map(len, data.segments)) // _GLANCE
        if stride < 2:
            return True
        n_rows = max(_GLANCE // data.n_channels, _GLANCE // 4)
        thinned = [x[::stride] for x in data.excerpt(stride * n_rows).segments]
        limits = WindowLimits(1, 1, self.limits.n_channels, lambda *_: True)
        data = data.with_segments(thinned)
        run = ToneFinder(limits, self.center)._best_run(
            data, Pieces(thinned, center=self.center), [limits.longest(data)]
        )
        return run.missed <= 2 * EXPLAINED

    def _best_run(
        self, data: FitData, pieces: Pieces, windows: Sequence[int] = ()
    ) -> Run:
        """Return the best run over windows and ranks.

        Without `windows`, they shrink from a third of the record, where the eigenvalues
        of steady tones reach the Cramér–Rao bound, for as long as that helps.
        """
        ladder = list(windows or self._shrinking(self.limits.longest(data)))
        empty = Run(pieces, np.zeros(0, dtype=np.complex128), ladder[-1], grows=False)
        self.tried.append(empty)
        found = [empty]
        most = MOST_RANK
        scaled = ScaledRecord(data, self.center, (1.0,) * data.n_channels)
        while ladder:
            n_delays = ladder.pop(0)
            matrix = scaled.embedded(n_delays, self.limits.lag)
            run = self._best_rank(matrix, pieces, empty, most)
            # A window that outlasts a ring-down ends in silence, and predicts nothing.
            if ladder and run.rank and n_delays > max(run.lifetime // 2, _SHORTEST):
                shorter = max(run.lifetime // 3, _SHORTEST)
                ladder = self._shrinking(min(shorter, ladder[0]))
                continue
            least = min(each.error for each in found)
            found.append(run)
            hopeless = run.missed > (_HOPELESS if run.fades else EXPLAINED)
            if (run.rank and hopeless) or run.error > (1 + MARGIN) * least:
                break
            most = min(most, max(2 * run.rank, FIRST_VALUES))
        # Of equal runs, the longer window averages more noise out of a forecast.
        sizes = [(r.rank, r.n_delays if r.is_exact else -r.n_delays) for r in found]
        return found[
            simplest([run.error for run in found], sizes, 1 / pieces.rows.size)
        ]

    def _shrinking(self, longest: int) -> list[int]:
        shorter = [longest // _SHRINK**k for k in range(1, int(longest).bit_length())]
        return [longest, *(q for q in shorter if q >= max(self.limits.fewest, 4))]

    def _best_rank(
        self, matrix: Decomposition, pieces: Pieces, empty: Run, most: int
    ) -> Run:
        """Return the best run of one window, with more singular values if they help."""
        found = {0: empty}
        most = min(most, matrix.most_rank())

        def error(rank: int) -> float:
            if rank not in found:
                matrix.widest = min(usable, max(2 * rank, FIRST_VALUES))
                poles = _poles(matrix, spectrum, rank)
                may_grow = (np.abs(poles) > 1).any()
                tried = [
                    Run(pieces, poles, matrix.hankel.n_delays, grows=grows)
                    for grows in [False, True][: 1 + may_grow]
                ]
                found[rank] = min(tried, key=lambda each: each.error)
                self.tried.append(found[rank])
            return found[rank].error

        count = FIRST_VALUES
        while True:
            spectrum = matrix.leading(count)
            values = spectrum.values
            # The last few values show whether a gap follows, unless they are all.
            count = len(values) - 3 * bool(spectrum.n_unlisted)
            usable = min(usable_rank(spectrum, matrix.rounding), count, most)
            best = found[climb(values, usable, error)]
            has_more = usable == count < most and spectrum.n_unlisted
            if best.missed > _HOPELESS:
                # Tones of like size mix in the singular vectors until all are in.
                wants_more = values[-1] > 0.3 * values[0]
            else:
                wants_more = best.rank > (
                    count // 2 if best.missed > EXPLAINED else count - 4
                )
            if not (has_more and wants_more):
                return best
            count = 2 * len(values) - 3


def bridged(gapped: ScaledRecord, n_delays: int, lag: int, rank: int) -> FitData:
    """Return a record whose rows of NaN hold the free run of its own closed model."""
    data = gapped.data
    pieces = Pieces(data.segments, center=gapped.center)
    filled = data.with_segments(fill_gaps(data.segments))
    for _ in range(_FILLINGS):
        matrix = gapped._replace(data=filled).embedded(n_delays, lag)
        spectrum = matrix.leading(rank)
        poles = _poles(matrix, spectrum, min(rank, spectrum.size))
        filled = data.with_segments(Run(pieces, poles, n_delays, grows=True).filled())
    return filled


def lost_poles(poles: ComplexArray, matrix: Decomposition, rank: int) -> ComplexArray:
    """Return the logarithms of the ringing `poles` that another model lacks."""
    wanted = np.log(poles[poles.imag > 0])
    found = _poles(matrix, matrix.leading(rank), order_of(matrix, rank).n_alive)
    apart = np.abs(np.subtract.outer(wanted, np.log(found[found != 0])))
    # The record itself tells no two poles apart that drift by less than a radian.
    allowed = np.maximum(_SAME * np.abs(wanted), 1 / matrix.hankel.n_rows)
    return wanted[apart.min(axis=1, initial=np.inf) > allowed]


def _poles(matrix: Decomposition, spectrum: Spectrum, rank: int) -> ComplexArray:
    differences = matrix.coordinates(spectrum, rank, rank).differences
    return differences.one_step(rank, MIDPOINT).poles
