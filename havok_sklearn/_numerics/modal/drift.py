"""Modes whose frequency and damping drift with their amplitude.

A slightly nonlinear mode can be fitted as one drifting term, or as a cluster of
steady ones that share its frequency and shape. Only the first is one mode.
"""

import numpy as np

from .varpro import MAX_DEGREE, Fit, Term

FEW_PIECES = 20  # each piece drifts in its own way, which is too costly for more


def may_drift(fit: Fit, term: Term) -> bool:
    """Tell whether a term lasts, in each piece, the few cycles that show a drift."""
    shortest = min(piece.span for piece in fit.pieces)
    lasts = term.pole.imag > 12 * (abs(term.pole.real) / 2 + 1 / shortest)
    return term.has_phase and lasts and len(fit.pieces) <= FEW_PIECES


def drifts(fit: Fit) -> bool:
    """Tell whether any term drifts."""
    return any(term.degree > 1 for term in fit.terms)


def merge(fit: Fit, group: list[int], degree: int) -> list[Term]:
    """Return the terms with one that follows the sum of a group in place of its first.

    The sum z has the momentary rate z'/z, which is fitted where z is large.
    """
    rates = []
    for i, (piece, each) in enumerate(zip(fit.pieces, fit.projections, strict=True)):
        slopes = piece.slopes(MAX_DEGREE)
        own = np.array([fit.terms[k].history(i, slopes) for k in group])
        shares = each.amplitudes[group] @ each.amplitudes[group[0]].conj()
        parts = shares[:, None] * each.waves[group]
        design = (slopes[:degree] * parts.sum(axis=0)).T
        change = np.linalg.lstsq(design, np.sum((own - own[0, 0]) * parts, 0), 1e-6)[0]
        rates.append(change + own[0, 0] * np.eye(degree)[0])
    terms = dict(enumerate(fit.terms)) | {group[0]: Term(np.array(rates))}
    return [term for k, term in terms.items() if k not in group[1:]]


def find_cluster(fit: Fit) -> list[int]:
    """Return terms that are really one nonlinear mode, the strongest first, if any.

    Terms that merely overlap may be close modes of a linear system, so the fit must
    show a sign of nonlinearity too.
    """
    energies = fit.energies().sum(axis=1)
    lasting = [k for k in np.argsort(-energies) if may_drift(fit, fit.terms[k])]
    for j in lasting:
        pole = fit.terms[j].pole
        weaker = [k for k in lasting if energies[k] < energies[j]]
        faint = [k for k in weaker if energies[k] < 0.02 * energies[j]]
        close = [k for k in weaker if _overlap(fit, pole, fit.terms[k].pole)]
        alike = [k for k in close if _same_shape(fit, j, k)]
        if drifts(fit) or any(
            is_overtone(fit.terms[k].pole, pole, 0.1, 3) for k in faint
        ):
            members = [k for k in close if k in alike or k in faint]
        else:
            members = [k for k in alike if _is_cubic_echo(pole, fit.terms[k].pole)]
        if members:
            return [j, *members]
    return []


def is_overtone(
    pole: complex, fundamental: complex, tolerance: float, highest: float = np.inf
) -> bool:
    """Tell whether a frequency is a whole multiple of another, or nearly so."""
    ratio = pole.imag / fundamental.imag
    return 1.5 < ratio < highest + 0.5 and abs(ratio - round(ratio)) < tolerance


def _overlap(fit: Fit, first: complex, second: complex) -> bool:
    """Tell whether two poles die, or the record ends, before they can beat."""
    return abs(first.imag - second.imag) < 2 * (fit.blur(first) + fit.blur(second))


def _same_shape(fit: Fit, j: int, k: int) -> bool:
    strongest = fit.projections[fit.energies()[j].argmax()]
    a, b = strongest.amplitudes[[j, k]]
    return bool(abs(np.vdot(a, b)) > 0.95 * np.linalg.norm(a) * np.linalg.norm(b))


def _is_cubic_echo(first: complex, second: complex) -> bool:
    """Tell whether one pole is 2s + conj(s) of the other, as a cubic term makes it."""
    slow, fast = sorted([first, second], key=lambda pole: -pole.real)
    return abs(fast - (2 * slow + slow.conjugate())) < -0.35 * fast.real
