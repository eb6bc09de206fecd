"""A model of some spectra, with its exact residual and the noise that it implies."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ..arrays import ComplexArray, FloatArray, IntArray
from .noise import Noise
from .spectrum import LineSpectrum, is_complex
from .varpro import (
    FEW_POLES,
    MAX_STEPS,
    Projection,
    Solution,
    average,
    refine,
    refine_clusters,
)

# A cell's width over its distance from the nearest pole. The variance of the poles
# rises by about a third of its square.
_COARSE = 0.7
_FINE = 0.2
_NO_CELLS = 1e-9
_FEW_LINES = 2000  # so few are polished without any cells


class PoleFit:
    """Poles, and each stretch's linear terms as `Cells.plus` takes them.

    Attributes
    ----------
    amplitudes : list of ndarray
        Each stretch's complex amplitudes, as (poles, inputs, channels).
    degree : int
        Terms in the smooth background.
    forced : bool
        Whether there are forces among the inputs.
    span : int
        The longest span of a stretch.
    band : (float, float)
        The lowest and highest frequency that the lines reach to.
    leakage : float
        The share of a missing pole's energy that gaps may scatter to any place. Weaker
        poles must wait until the fit fills the gaps, or they would fit the holes.
    n_responses : int
        Amplitudes that each term has: one for each stretch, input and channel.
    n_terms, n_parameters : int
        Real numbers fitted to each response, and in all.
    residual_energy, unexplained : float
        The residual's sum of squares over time, and its share of the spectra's.
    """

    def __init__(
        self,
        spectra: Sequence[LineSpectrum],
        poles: ComplexArray,
        weights: Sequence[FloatArray],
    ) -> None:
        self.spectra = spectra
        self.poles = poles
        self.weights = weights
        pairs = zip(spectra, weights, strict=True)
        self.residuals = [spectrum.residual(poles, own) for spectrum, own in pairs]
        self.amplitudes: list[ComplexArray] = [
            own[: len(poles), 0] + 1j * own[: len(poles), 1] for own in weights
        ]
        self.degree = len(weights[0]) - len(poles)
        self.forced = spectra[0].inputs.shape[1] > 1
        self.span = max(each.span for each in spectra)
        self.band = (
            min(each.omega[0] - 2 * np.pi / each.length for each in spectra),
            max(each.omega[-1] + 2 * np.pi / each.length for each in spectra),
        )
        self.leakage = max(each.missing for each in spectra) / 2
        self.n_responses = len(spectra) * int(np.prod(weights[0].shape[2:]))
        self.n_terms = len(poles) + int(is_complex(poles).sum()) + 2 * self.degree
        self.n_parameters = self.n_terms * (self.n_responses + 1) - 2 * self.degree
        self.residual_energy = 2 * sum(np.vdot(r, r).real for r in self.residuals)
        total = 2 * sum(np.vdot(each.outputs, each.outputs).real for each in spectra)
        self.unexplained = self.residual_energy / (total + 1e-300)

    @classmethod
    def empty(cls, spectra: Sequence[LineSpectrum]) -> "PoleFit":
        """Return the fit that explains nothing."""
        shape = (0, 2, spectra[0].inputs.shape[1], spectra[0].outputs.shape[1])
        return cls(spectra, np.empty(0, complex), [np.empty(shape)] * len(spectra))

    @cached_property
    def noise(self) -> Noise:
        """What the residuals say about the noise."""
        return Noise(self.spectra, self.residuals, self.poles, self.n_terms)

    @cached_property
    def ring_downs(self) -> ComplexArray:
        """The roots of the energies, as (stretches, poles, inputs, channels)."""
        return np.array(
            [
                np.sqrt(each.energies(self.poles))[:, None, None]
                * each.drive(self.poles)
                @ amplitudes
                for each, amplitudes in zip(self.spectra, self.amplitudes, strict=True)
            ]
        )

    @cached_property
    def trust(self) -> FloatArray:
        """How far each stretch's amplitudes of each pole count, from 0 to 1.

        In a stretch too short to tell poles apart, vast amplitudes cancel.
        """
        if len(self.spectra) == 1 or not len(self.poles):
            return np.ones((len(self.spectra), len(self.poles)))
        claimed = np.sum(abs(self.ring_downs) ** 2, axis=(2, 3)) + 1e-300
        unique = [each.gains() for each in self.solution.projections] / claimed + 1e-300
        return np.minimum(10 * unique / unique.max(axis=0), 1)

    def motions(self, trust: FloatArray) -> ComplexArray:
        """Return each pole's shape, scaled so that its squares add up to its energy."""
        rows = np.hstack(list(self.ring_downs * np.sqrt(trust)[:, :, None, None]))
        _, sizes, shapes = np.linalg.svd(rows, full_matrices=False)
        return sizes[:, :1] * shapes[:, 0]

    @cached_property
    def excess(self) -> FloatArray:
        """The noise at each pole over its level there."""
        shapes = np.sqrt(self.trust)[:, :, None, None] * self.amplitudes
        return self.noise.excess(self.poles, list(shapes @ self.noise.whitener))

    @cached_property
    def bars(self) -> FloatArray:
        """The fall in the cost that each pole must bring."""
        return self.excess * self.noise.threshold(2 + 2 * self.n_responses)

    @cached_property
    def solution(self) -> Solution:
        """The same poles, fitted to cells in units of this fit's noise."""
        return self.solve(self.poles, self.degree)

    def solve(
        self, poles: ComplexArray, degree: int, cell: float = _COARSE
    ) -> Solution:
        """Fit the linear terms of other poles, in units of this fit's noise."""
        noise = self.noise
        both = np.union1d(self.poles, poles)
        cells = [
            average(spectrum, residual, level, both, cell).plus(
                self.poles, own @ noise.whitener
            )
            for spectrum, residual, level, own in zip(
                self.spectra, noise.whitened, noise.levels, self.weights, strict=True
            )
        ]
        return Solution(cells, poles, degree)

    def adopt(self, solution: Solution) -> "PoleFit":
        """Return the fit of a solution that stems from this fit's cells."""
        weights = [each.weights @ self.noise.colourer for each in solution.projections]
        return PoleFit(self.spectra, solution.poles, weights)

    def reduced(self, owners: IntArray, poles: ComplexArray) -> "PoleFit":
        """Return the fit in which each pole is replaced by number `owners` of `poles`.

        A pole that replaces several gets the amplitudes that match their sum best. All
        lines weigh the same, so that the peaks count most.
        """
        merged = np.flatnonzero(np.bincount(owners) > 1)
        members = np.flatnonzero(np.isin(owners, merged))
        both = np.union1d(self.poles[members], poles[merged])
        firsts = np.unique(owners, return_index=True)[1]
        weights = []
        for each, own in zip(self.spectra, self.weights, strict=True):
            cells = average(each, 0 * each.outputs, 1 + 0 * each.omega, both, _FINE)
            cells = cells.plus(self.poles[members], own[members])
            weights.append(np.vstack([own[firsts], own[len(owners) :]]))
            weights[-1][merged] = Projection(cells, poles[merged], 0).weights
        return PoleFit(self.spectra, poles, weights)

    @property
    def rough(self) -> bool:
        """Whether this is a real structure of many modes, which no fit matches exactly.

        Its errors far exceed what the last refinements would gain.
        """
        return self.noise.coloured and len(self.poles) > FEW_POLES

    @property
    def max_steps(self) -> int:
        """The steps that a refinement is worth: more where the model can be exact."""
        return MAX_STEPS * (1 if self.noise.coloured else 4)

    def polished(self) -> "PoleFit":
        """Refine until the poles move by far less than their errors, or by rounding."""
        if self.rough:
            # Each cluster gets an offset of its own, for what the fit misses there.
            return self.adopt(refine_clusters(self.solution, 1.0, degree=1)[0])
        few = sum(len(each.lines) for each in self.spectra) <= _FEW_LINES
        fit = self
        for _ in range(MAX_STEPS):
            # A step of one standard error lowers the cost by a half.
            tolerance = 0.1 if fit.noise.coloured else 1e-7 if few else 1e-3
            tolerance = 1e-10 if fit.noise.negligible else tolerance
            start = fit.solve(fit.poles, fit.degree, _NO_CELLS if few else _FINE)
            solution, _ = refine(start, tolerance, max_steps=fit.max_steps)
            fit = fit.adopt(solution)
            if start.cost - solution.cost < 10 * tolerance:
                break
        return fit

    def settled(self, solution: Solution) -> "PoleFit":
        """Refine a solution, and renew cells and noise until neither changes much."""
        fit = self
        for _ in range(MAX_STEPS if self.leakage else 4):
            solution, arrived = refine_clusters(
                solution, 4.0 if fit.noise.coloured else 0.5
            )
            before = fit.noise
            fit = fit.adopt(solution)
            # A level that has fallen shows errors that the last one hid.
            # Gaps are filled by the last fit, and must settle too.
            fall = fit.noise.cost(fit.residuals) / (before.cost(fit.residuals) + 1e-300)
            steady = fall < (1.005 if self.leakage else 1.5)
            if steady and (arrived or len(solution.clusters) > 1):
                break
            solution = fit.solution
        return fit
