"""Weighted least squares for poles, by variable projection.

The poles are shared by all channels and stretches. Residues, transients and background
enter linearly, so they are projected out, and Levenberg-Marquardt steps move the poles
alone, with Kaufman's Jacobian.

Away from its pole a term is smooth, so neighbouring lines are averaged into cells, and
a step costs the same for a record of any length. Only the residual is averaged. So the
cells cost about 1% of precision, but a repeated fit converges without any bias.

References
----------
Golub and Pereyra (1973). The differentiation of pseudo-inverses and nonlinear least
squares problems whose variables separate. SIAM Journal on Numerical Analysis 10(2).

Kaufman (1975). A variable projection method for solving separable nonlinear least
squares problems. BIT 15.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.linalg import lapack
from scipy.sparse.csgraph import connected_components

from ..arrays import ComplexArray, FloatArray, IntArray
from ..marquardt import descend
from .spectrum import MAX_DEGREE, Cells, LineSpectrum, half_width, is_complex

FEW_POLES = 20
_MIN_CELLS = 3 * MAX_DEGREE  # three for each term of the richest background
MAX_STEPS = 8  # after which the cells and the noise are due to be renewed
FASTEST_DECAY = 5.0  # per sample; anything faster is a single spike


def average(
    spectrum: LineSpectrum,
    values: ComplexArray,
    level: FloatArray,
    poles: ComplexArray,
    cell: float,
) -> Cells:
    """Return `values` in cells that resolve `poles`; `level` is the noise's variance.

    In each cell, only what a constant response to the inputs can explain is kept. The
    cells' noise is white and of unit variance.
    """
    omega = spectrum.omega
    widest = (omega[-1] - omega[0]) / (cell * _MIN_CELLS)
    distance = np.full(len(omega), widest)
    for pole in poles:
        near = slice(*np.searchsorted(omega, [pole.imag - widest, pole.imag + widest]))
        own = np.maximum(abs(omega[near] - pole.imag), abs(pole.real))
        np.minimum(distance[near], own, out=distance[near])
    widths = np.maximum(cell * distance, 1e-9)
    counted = np.cumsum(np.minimum(np.diff(omega, prepend=0) / widths, 1))
    starts = np.flatnonzero(np.diff(np.floor(counted + 1e-6), prepend=-1))
    # A force that keeps its phase over a cell, as a sweep does at its ends, is nearly
    # the transient's input. The response's slope would pass for their difference.
    forces = spectrum.inputs[:, :-1].T
    counts = np.diff(starts, append=len(omega))
    coherent = abs(np.add.reduceat(forces, starts, axis=1)) ** 2 / counts
    steady = 4 * coherent > np.add.reduceat(abs(forces) ** 2, starts, axis=1)
    starts = np.union1d(starts, np.flatnonzero(steady.any(axis=0).repeat(counts)))

    weighted = spectrum.inputs.conj() / level[:, None]
    gram = np.add.reduceat(weighted[:, :, None] * spectrum.inputs[:, None], starts)
    cross = np.add.reduceat(weighted[:, :, None] * values[:, None], starts)
    power = np.sum(weighted * spectrum.inputs, axis=1).real
    centres = np.add.reduceat(power * omega, starts) / np.add.reduceat(power, starts)
    sizes, directions = np.linalg.eigh(gram)
    owner, kept = np.nonzero(sizes > 1e-12 * sizes[:, -1:])
    roots = np.sqrt(sizes[owner, kept])[:, None]
    rows = directions[owner, :, kept].conj()
    outputs = np.einsum("ri,ric->cr", rows / roots, cross[owner], order="C")
    return Cells(spectrum, centres[owner], (rows * roots).T.copy(), outputs)


class Projection:
    """The linear least-squares fit of some poles and a background to one stretch.

    Attributes
    ----------
    weights : ndarray of shape (n_poles + degree, 2, n_inputs, n_channels)
    residual : ndarray of shape (n_channels, 2 * n_cells)
    """

    def __init__(self, cells: Cells, poles: ComplexArray, degree: int) -> None:
        self._columns, self._tangents = cells.terms(poles, degree)
        gram = self._columns @ self._columns.T
        self._factor = self._to_basis = inverse_root(gram, 1e-13)
        self._crowded = np.max(self._factor**2 * gram.diagonal(), initial=0) > 1e5
        if self._crowded:
            # A second pass over the Gram matrix is as exact as a QR, and still faster.
            self._columns = self._to_basis @ self._columns
            gram = self._columns @ self._columns.T
            gram[np.diag_indices_from(gram)] += 1e-8  # dependent terms fade out
            self._factor = inverse_root(gram, 1e-15)
            self._to_basis = self._factor @ self._to_basis
        self.residual = cells.outputs.view(float)
        coordinates = np.zeros((len(self.residual), len(gram)))
        for _ in range(2):  # the second pass takes up what rounding left
            part = self.residual @ self._columns.T @ self._factor.T
            self.residual = self.residual - part @ self._factor @ self._columns
            coordinates += part
        n_inputs, n_channels = len(cells.inputs), len(cells.outputs)
        weights = (coordinates @ self._to_basis).T
        self.weights = weights.reshape(-1, 2, n_inputs, n_channels)
        self._by_pole = weights.reshape(-1, 2 * n_inputs, n_channels)[: len(poles)]

    def gains(self) -> FloatArray:
        """Return the rise in the sum of squares if each pole alone were left out."""
        count, size, _ = self._by_pole.shape
        factors = self._to_basis.T[: count * size].reshape(
            count, size, len(self._factor)
        )
        covariance = factors @ factors.mT
        covariance *= 1 + 1e-13 * np.eye(size)
        return np.einsum(
            "kic,kic->k", self._by_pole, np.linalg.solve(covariance, self._by_pole)
        )

    def normal_equations(self) -> tuple[FloatArray, FloatArray]:
        """Return J'J and J'r for the poles' real and imaginary parts in turn."""
        count, size, _ = self._by_pole.shape
        cosines, sines = self._by_pole[:, : size // 2], self._by_pole[:, size // 2 :]
        # The derivative by part j of pole k is mix[k, j].T @ tangents[k].
        mix = np.stack([self._by_pole, np.hstack([-sines, cosines])], axis=1)
        along_residual = (self._tangents @ self.residual.T).reshape(self._by_pole.shape)
        gradient = np.sum(mix * along_residual[:, None], axis=(2, 3)).ravel()

        inside = self._tangents @ self._columns.T @ self._factor.T
        if self._crowded:
            outside = self._tangents - inside @ self._factor @ self._columns
            gram = outside @ outside.T
        else:
            gram = self._tangents @ self._tangents.T - inside @ inside.T
        # Summed over the channels first, so that the cost hardly grows with them.
        pairs = np.tensordot(mix, mix, (3, 3))
        matrix = np.einsum("kialjb,kalb->kilj", pairs, gram.reshape((count, size) * 2))
        return matrix.reshape(2 * count, 2 * count), gradient


class Solution:
    """Some poles, with the best linear terms for each stretch."""

    def __init__(
        self, cells: Sequence[Cells], poles: ComplexArray, degree: int
    ) -> None:
        self.cells = cells
        self.poles = poles
        self.degree = degree
        self.span = max(each.spectrum.span for each in cells)
        self.widths = half_width(poles, self.span)
        self.projections = [Projection(each, poles, degree) for each in cells]
        self.cost = sum(float(np.sum(each.residual**2)) for each in self.projections)

    @cached_property
    def clusters(self) -> list[IntArray]:
        """Sets of poles that can be refined while the others stand still.

        A few poles are cheap to refine together, and count as one set.
        """
        if len(self.poles) <= FEW_POLES:
            return [np.arange(len(self.poles))]
        near = abs(self.poles.imag - self.poles.imag[:, None]) < 4 * (
            self.widths + self.widths[:, None]
        )
        alike = abs(np.log10(self.widths / self.widths[:, None])) < 1
        count, labels = connected_components(near & alike, directed=False)
        return [np.flatnonzero(labels == label) for label in range(count)]

    def part(self, members: IntArray, degree: int = 0) -> "Solution":
        """Return the problem of some poles, on the cells around them.

        It may have a background of its own, of `degree` terms.
        """
        if np.array_equal(members, np.arange(len(self.poles))):
            return self
        poles = self.poles[members]
        reach = 15 * self.widths[members]
        edges = np.min(poles.imag - reach), np.max(poles.imag + reach)
        cells = []
        for each, projection in zip(self.cells, self.projections, strict=True):
            margins = np.searchsorted(each.omega, edges) + 8 * np.array([-1, 1])
            near = slice(*margins.clip(0))
            residual = projection.residual.view(np.complex128)[:, near]
            local = Cells(
                each.spectrum, each.omega[near], each.inputs[:, near].copy(), residual
            )
            cells.append(local.plus(poles, projection.weights[members]))
        return Solution(cells, poles, degree)

    @cached_property
    def gains(self) -> FloatArray:
        """The rise in the cost if each pole alone were left out."""
        return np.sum([each.gains() for each in self.projections], axis=0)

    @cached_property
    def normal_equations(self) -> tuple[FloatArray, FloatArray]:
        """J'J and J'r, with a first axis for the stretches."""
        pairs = [each.normal_equations() for each in self.projections]
        matrices, gradients = zip(*pairs, strict=True)
        return np.array(matrices), np.array(gradients)

    @cached_property
    def covariance(self) -> FloatArray:
        """That of the poles' real and imaginary parts in turn."""
        factor = inverse_root(self.normal_equations[0].sum(axis=0), 1e-14)
        return factor.T @ factor / 2

    @cached_property
    def step(self) -> tuple[FloatArray, FloatArray, float]:
        """J'J and J'r for a step of half a width at most, and the fall it promises.

        Only the parts that overshoot are held back. So a pole that the data hardly
        holds doesn't spoil the step of all the others.
        """
        matrix, gradient = (each.sum(axis=0) for each in self.normal_equations)
        for _ in range(3):
            factor = inverse_root(matrix, 1e-12)
            step = factor.T @ (factor @ gradient)
            excess = np.maximum(abs(step) / self.widths.repeat(2) - 1, 0)
            if not excess.any():
                break
            matrix = matrix + np.diag(excess / np.sum(factor**2, axis=0))
        # The imaginary part of a real pole has no curvature, and no gradient.
        return matrix + np.diag(matrix.diagonal() <= 0), gradient, step @ gradient

    def moved(self, step: FloatArray) -> "Solution":
        """Return the solution after a step of the poles' parts."""
        limit = self.widths.repeat(2)
        poles = self.poles + step.clip(-limit, limit).view(np.complex128)
        growth = poles.real.clip(-FASTEST_DECAY, FASTEST_DECAY)
        # Negative frequencies and those above Nyquist are aliases.
        folded = abs(np.angle(np.exp(1j * poles.imag)))
        folded = np.where(is_complex(self.poles), folded, self.poles.imag)
        return Solution(self.cells, growth + 1j * folded, self.degree)


def refine(
    solution: Solution,
    tolerance: float,
    *,
    goal: float = np.inf,
    max_steps: int = MAX_STEPS,
) -> tuple[Solution, bool]:
    """Move the poles toward the least cost, and tell whether they have arrived.

    The poles stay where the cells resolve them. The steps end once one promises less
    than `tolerance`, or so little that the cost `goal` is out of reach.
    """
    origin = solution.poles
    reach = 0.7 * abs(origin.real) + 20 / solution.span
    for solution in descend(  # noqa: B020
        solution,
        lambda each: each.cost,
        lambda each: each.step[:2],
        Solution.moved,
        max_steps=max_steps,
        tolerance=0,
    ):
        poles = solution.poles
        change = abs((poles - origin).imag), abs(origin.real) - abs(poles.real)
        if (np.maximum(*change) > reach).any():
            break
        if solution.step[2] <= max(tolerance, 0.05 * (solution.cost - goal)):
            return solution, True
    return solution, False


def refine_clusters(
    solution: Solution, tolerance: float, degree: int = 0
) -> tuple[Solution, bool]:
    """Do as `refine`, but for each cluster of poles by itself, at a linear cost.

    Each may have a background of its own, of `degree` terms. Without one, steps that
    raise the whole cost are taken again with all poles together.
    """
    if len(solution.clusters) > 1:
        parts, arrived = zip(
            *(
                refine(solution.part(each, degree), tolerance)
                for each in solution.clusters
            ),
            strict=True,
        )
        order = np.argsort(np.concatenate(solution.clusters))
        poles = np.concatenate([part.poles for part in parts])[order]
        trial = Solution(solution.cells, poles, solution.degree)
        if degree or trial.cost <= solution.cost:
            return trial, all(arrived)
    return refine(solution, tolerance)


def inverse_root(gram: FloatArray, ridge: float) -> FloatArray:
    """Return the inverse Cholesky factor, with the diagonal raised by `ridge`."""
    if not len(gram):
        return gram
    scale = np.sqrt(abs(gram.diagonal()))
    scale[scale == 0] = 1
    scaled = gram / scale / scale[:, None]
    while True:
        np.fill_diagonal(scaled, 1 + ridge)
        factor, failed = lapack.dpotrf(scaled, lower=True)
        if not failed or ridge > 1:
            return lapack.dtrtri(factor, lower=True)[0] / scale
        ridge *= 100
