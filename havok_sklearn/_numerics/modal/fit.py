"""A model of some spectra, with its exact residual and the noise that it implies."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ..arrays import ComplexArray, FloatArray
from .noise import Noise
from .spectrum import Spectrum, turns
from .varpro import FEW_POLES, Solution, average, refine, refine_clusters

# A cell's width over its distance from the nearest pole. The variance of the poles
# rises by about a third of its square.
_COARSE = 0.7
_FINE = 0.2
_NO_CELLS = 1e-9
_FEW_LINES = 2000  # so few are polished without any cells


class Fit:
    """Poles, and each stretch's linear terms as `Spectrum.responses` takes them."""

    def __init__(
        self,
        spectra: Sequence[Spectrum],
        poles: ComplexArray,
        weights: Sequence[FloatArray],
    ) -> None:
        self.spectra = spectra
        self.poles = poles
        self.weights = weights
        pairs = zip(spectra, weights, strict=True)
        self.residuals = [spectrum.residual(poles, own) for spectrum, own in pairs]

    @classmethod
    def empty(cls, spectra: Sequence[Spectrum]) -> "Fit":
        """Return the fit that explains nothing."""
        shape = (0, spectra[0].inputs.shape[1], spectra[0].outputs.shape[1])
        return cls(spectra, np.empty(0, complex), [np.empty(shape)] * len(spectra))

    @property
    def degree(self) -> int:
        """Terms in the smooth background."""
        return len(self.weights[0]) // 2 - len(self.poles)

    @property
    def span(self) -> int:
        """The longest span of a stretch."""
        return max(each.span for each in self.spectra)

    @property
    def band(self) -> tuple[float, float]:
        """The lowest and highest frequency that the lines reach to."""
        low = min(each.omega[0] - 2 * np.pi / each.length for each in self.spectra)
        high = max(each.omega[-1] + 2 * np.pi / each.length for each in self.spectra)
        return low, high

    @property
    def forced(self) -> bool:
        """Whether there are forces among the inputs."""
        return self.spectra[0].inputs.shape[1] > 1

    @property
    def n_responses(self) -> int:
        """Amplitudes that each term has: one for each stretch, input and channel."""
        return len(self.spectra) * int(np.prod(self.weights[0].shape[1:]))

    @property
    def n_parameters(self) -> int:
        """Real numbers fitted, linear ones included."""
        parts = len(self.poles) + int(turns(self.poles).sum())
        return parts * (self.n_responses + 1) + 2 * self.degree * self.n_responses

    @cached_property
    def residual_energy(self) -> float:
        """The residual's sum of squares over time."""
        return 2 * sum(float(np.sum(abs(each) ** 2)) for each in self.residuals)

    @cached_property
    def unexplained(self) -> float:
        """The residual's share of the spectra's energy."""
        total = sum(np.sum(abs(each.outputs) ** 2) for each in self.spectra)
        return float(self.residual_energy / (2 * total + 1e-300))

    @cached_property
    def noise(self) -> Noise:
        """What the residuals say about the noise."""
        n_terms = len(self.poles) + int(turns(self.poles).sum()) + 2 * self.degree
        return Noise(self.spectra, self.residuals, self.poles, n_terms)

    @cached_property
    def amplitudes(self) -> list[ComplexArray]:
        """Each stretch's complex amplitudes, as (poles, inputs, channels)."""
        count = 2 * len(self.poles)
        return [own[:count:2] + 1j * own[1:count:2] for own in self.weights]

    @cached_property
    def excess(self) -> FloatArray:
        """The noise at each pole over its level there."""
        shapes = [each @ self.noise.whitener for each in self.amplitudes]
        return self.noise.excess(self.poles, shapes)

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

    def adopt(self, solution: Solution) -> "Fit":
        """Return the fit of a solution that stems from this fit's cells."""
        back = np.linalg.inv(self.noise.whitener)
        weights = [each.weights @ back for each in solution.projections]
        return Fit(self.spectra, solution.poles, weights)

    @property
    def rough(self) -> bool:
        """Whether this is a real structure of many modes, which no fit matches exactly.

        Its errors far exceed what the last refinements would gain.
        """
        return self.noise.coloured and len(self.poles) > FEW_POLES

    def polished(self) -> "Fit":
        """Refine until the poles move by far less than their errors, or by rounding."""
        if self.rough:
            return self._polished_locally()
        few = sum(len(each.lines) for each in self.spectra) <= _FEW_LINES
        fit = self
        for _ in range(8):
            tolerance = 1e-7 if few else 1e-3
            if fit.noise.negligible or fit.noise.coloured:
                tolerance = 1e-10 if fit.noise.negligible else 0.1
            start = fit.solve(fit.poles, fit.degree, _NO_CELLS if few else _FINE)
            solution, _ = refine(
                start, tolerance, max_steps=8 if fit.noise.coloured else 30
            )
            fit = fit.adopt(solution)
            if start.cost - solution.cost < 10 * tolerance:
                break
        return fit

    def _polished_locally(self) -> "Fit":
        """Refine each cluster over an offset of its own, for what the fit misses."""
        solution = self.solution
        poles = self.poles.copy()
        for members in solution.clusters:
            poles[members] = refine(solution.part(members, 1), 1.0)[0].poles
        return self.adopt(Solution(solution.cells, poles, self.degree))

    def settled(self, solution: Solution) -> "Fit":
        """Refine a solution, and renew cells and noise until neither changes much."""
        fit = self
        gaps = any(each.missing for each in self.spectra)
        for _ in range(12 if gaps else 4):
            solution, arrived = refine_clusters(
                solution, 5.0 if fit.noise.coloured else 0.5
            )
            before = fit.noise
            fit = fit.adopt(solution)
            # A level that has fallen shows errors that the last one hid.
            # Gaps are filled by the last fit, and must settle too.
            fall = fit.noise.cost(fit.residuals) / (before.cost(fit.residuals) + 1e-300)
            steady = fall < (1.005 if gaps else 1.5)
            if steady and (arrived or len(solution.clusters) > 1):
                break
            solution = fit.solution
        return fit
