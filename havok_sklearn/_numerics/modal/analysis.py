"""From stretches to modes: which stretches share a motion, and which share poles."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import ComplexArray
from .estimates import Estimate, estimate
from .fit import Fit
from .noise import structured_power
from .pooling import disagree, match
from .search import adapt, search
from .stretches import Band, Stretch

MISFIT = 0.05  # share of the variance that a fit may leave unexplained, noise aside
_FEW_GAPS = 20  # more seams could not go unnoticed, and so many parts are slow to fit
_SHORT_GAP = 4  # samples of a force that a straight line may stand in for
_OWN_FIT = 64  # the fewest rows of a motion that can be fitted by itself
_SAMPLE = 4  # motions that show whether all agree


@dataclass(frozen=True)
class Group:
    """Stretches that share their poles, and their fit."""

    stretches: list[Stretch]
    fit: Fit

    @cached_property
    def estimates(self) -> list[Estimate]:
        """The modes, strongest first."""
        return estimate(self.fit)

    def misfit(self) -> float:
        """Return the most variance that a channel has left above white noise."""
        return float(structured_power(np.vstack(self.fit.residuals)).max())


def analyse(
    motions: Sequence[Stretch],
    band: Band | None,
    start: ComplexArray,
    watch: Callable[[Sequence[Stretch]], Iterable[Stretch]],
) -> list[Group]:
    """Fit the motions: as one group if they agree, and else each by itself.

    `start` holds poles to try first, and `watch` wraps the loop over the motions.
    """
    # The longest and then the strongest shows most, and gives the others their start.
    motions = sorted(
        motions, key=lambda each: -len(each) * each.outputs.var(axis=0).sum()
    )
    alone = len(motions) == 1 or min(map(len, motions)) >= _OWN_FIT
    groups: list[Group] = []
    parts: list[Stretch] = []
    for number, motion in enumerate(watch(motions)):
        if alone and number == _SAMPLE:
            alone = _disagree(groups)
        if alone or not motion.observed.all():
            groups.append(_across_gaps(motion, band, groups[0] if groups else start))
            parts += groups[-1].stretches
        else:
            parts.append(motion)
    if len(motions) == 1 or (alone and _disagree(groups)):
        return groups
    return [_fitted(parts, band, groups[0].fit.poles if groups else start)]


def _disagree(groups: Sequence[Group]) -> bool:
    return groups[0].fit.rough or disagree(match([group.estimates for group in groups]))


def _fitted(
    stretches: list[Stretch], band: Band | None, start: ComplexArray | Group
) -> Group:
    spectra = [each.spectrum(band) for each in stretches]
    # Only a ring-down that is whole, in time and in frequency, is all poles.
    degree = 2 * any(band or each.lead or each.forces.size for each in stretches)
    # A background would fit the gaps, in which it is unknown.
    if not stretches[0].forces.size and any(each.missing for each in spectra):
        degree = 0
    if isinstance(start, Group):
        return Group(stretches, adapt(spectra, start.fit, degree))
    return Group(stretches, search(spectra, start, degree))


def _across_gaps(
    motion: Stretch, band: Band | None, start: ComplexArray | Group
) -> Group:
    """Fit a motion, whose phases run on across its gaps unless they are seams."""
    parts = motion.cut()
    if motion.forces.size:  # what the force did in a longer gap can't be made up
        parts = motion.cut(_SHORT_GAP) or [motion]
        return _fitted(
            [p for p in parts if len(p) >= max(map(len, parts)) / 10], band, start
        )
    if motion.observed.all() or sum(map(len, parts)) < 0.8 * motion.observed.sum():
        return _fitted([motion], band, start)
    joined = _fitted([motion], band, start)
    if len(parts) > _FEW_GAPS and joined.misfit() < MISFIT:
        return joined
    separate = _fitted(parts, band, start)
    return separate if _has_seams(joined, separate) else joined


def _has_seams(joined: Group, separate: Group) -> bool:
    whole, parts = joined.fit, separate.fit
    if len(whole.poles) > 1.5 * len(parts.poles) + 1:  # they make up for a jump
        return True
    # The residual of a stretch with gaps is scaled up to stand for its whole length.
    energy = whole.residual_energy * max(joined.stretches[0].observed.mean(), 0.6) ** 2
    variance = parts.residual_energy / parts.noise.freedom
    if whole.noise.negligible or energy / whole.noise.freedom < 1.3 * variance:
        return False
    # Separate parts also follow a slight nonlinearity better, which is no seam.
    return not (parts.noise.coloured and energy / whole.noise.freedom < 1e-3)
