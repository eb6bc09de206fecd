"""From stretches to modes: which stretches share a motion, and which share poles."""

from collections.abc import Sequence
from typing import NamedTuple

from ..arrays import ComplexArray
from .estimates import Estimate, estimate
from .fit import PoleFit
from .pooling import disagree, gather
from .search import Watch, adapt, fit_given, search, unwatched
from .shares import SLIGHT
from .stretches import SHORT_GAP, Band, Stretch

_FEW_GAPS = 20  # more seams could not go unnoticed, and so many parts are slow to fit
_FORCE_GAP = 4  # samples of a force that may be made up
_OWN_FIT = 64  # the fewest rows of a motion that can be fitted by itself
SAMPLE = 4  # motions that stand for all


class Group(NamedTuple):
    """Stretches that share their poles.

    `fit` has every pole that they support. `table` has one pole for each of the
    `estimates`, and those of trends and background.
    """

    stretches: list[Stretch]
    fit: PoleFit
    table: PoleFit
    estimates: list[Estimate]


def analyse(
    motions: Sequence[Stretch], band: Band | None, start: ComplexArray, watch: Watch
) -> list[Group]:
    """Fit the motions: as one group if they agree, and else each by itself.

    `start` holds poles to try first, and `watch` wraps the long loops.
    """
    # The longest and then the strongest shows most, and gives the others their start.
    ordered = sorted(motions, key=lambda e: -len(e) * e.outputs.var(axis=0).sum())
    if len(ordered) == 1:
        return [_across_gaps(ordered[0], band, start, watch)]
    groups: list[Group] = []
    for motion in watch(ordered, "Hits") if min(map(len, motions)) >= _OWN_FIT else ():
        if len(groups) != SAMPLE or _disagree(groups):
            known = groups[0].fit if groups else start
            groups.append(_across_gaps(motion, band, known, unwatched))
    if groups and _disagree(groups):
        return groups
    parts = [part for group in groups for part in group.stretches]
    parts += [p for each in ordered[len(groups) :] for p in _parts(each, SHORT_GAP)]
    fit = _fitted(parts, band, groups[0].fit.poles if groups else start, watch)
    return [Group(parts, fit, *estimate(fit))]


def _disagree(groups: Sequence[Group]) -> bool:
    return groups[0].fit.rough or disagree(gather([each.estimates for each in groups]))


def background_degree(stretches: Sequence[Stretch], band: Band | None) -> int:
    """Return the number of smooth terms with which a fit of the stretches starts."""
    if stretches[0].forces.size:
        return 2
    # Only a ring-down that is whole, in time and in frequency, is all poles. But a
    # background would fit the gaps, in which it is unknown.
    cut = band or any(each.lead for each in stretches)
    return 2 if cut and all(each.observed.all() for each in stretches) else 0


def _fitted(
    stretches: list[Stretch],
    band: Band | None,
    start: ComplexArray | PoleFit,
    watch: Watch,
) -> PoleFit:
    spectra = [each.spectrum(band) for each in stretches]
    degree = background_degree(stretches, band)
    if isinstance(start, PoleFit):
        return adapt(spectra, start, degree)
    return search(spectra, start, degree, watch)


def _parts(motion: Stretch, bridge: int) -> list[Stretch]:
    """Cut a motion at the gaps of over `bridge` samples, and drop the scraps."""
    parts = motion.cut(_FORCE_GAP if motion.forces.size else bridge) or [motion]
    return [part for part in parts if len(part) >= max(map(len, parts)) / _FEW_GAPS]


def _across_gaps(
    motion: Stretch, band: Band | None, start: ComplexArray | PoleFit, watch: Watch
) -> Group:
    """Fit a motion, whose phases run on across its gaps unless they are seams."""
    between_long_gaps = _parts(motion, SHORT_GAP)
    parts = _parts(motion, 0) if len(motion.cut()) <= _FEW_GAPS else between_long_gaps
    fit = _fitted(parts, band, start, watch)
    if len(parts) > 1 and not motion.forces.size:
        # A search would fit poles to whatever was filled into a long gap.
        joined = (
            _fitted([motion], band, start, watch)
            if len(between_long_gaps) == 1
            else fit_given([motion.spectrum(band)], fit.poles, 0).polished()
        )
        if not _has_seams(joined, fit):
            parts, fit = [motion], joined
    return Group(parts, fit, *estimate(fit))


def _has_seams(joined: PoleFit, parts: PoleFit) -> bool:
    if len(joined.poles) > 1.5 * len(parts.poles) + 1:  # they make up for a jump
        return True
    variance = (
        joined.residual_energy / joined.spectra[0].gain ** 2 / joined.noise.freedom
    )
    # Separate parts also follow a slight nonlinearity better, which is no seam.
    allowed = 1.3 * parts.residual_energy / parts.noise.freedom
    allowed = max(allowed, SLIGHT * parts.noise.coloured)
    return not joined.noise.negligible and variance > allowed
