"""Starting values for narrow and crowded poles, from short blocks of a spectrum.

Within a block, with x the frequency scaled to [-1, 1], the outputs are the inputs
times ``sum(r / (x - x_k))`` and a polynomial. Multiply them by the Chebyshev polynomial
T_j and project out the inputs times polynomials: what is left depends on j only through
``T_j(x_k)``. The recurrence of the T_j then gives the poles as eigenvalues.

References
----------
Van Overschee and De Moor (1996). Continuous-time frequency domain subspace system
identification. Signal Processing 52(2).
"""

import numpy as np
from numpy.polynomial import chebyshev

from ..arrays import ComplexArray
from .spectrum import Spectrum

_ROWS = 24  # polynomials, of which up to two thirds may go to poles
_SMOOTH = 3  # further degrees, for the flanks of poles outside the block
_STANDS_OUT = 15.0  # over the lower quartile of the eigenvalues; noise reaches 8


def block_poles(spectrum: Spectrum, outputs: ComplexArray) -> ComplexArray:
    """Return the poles that stand out in `outputs`, roughly the clearest first."""
    n_lines, n_inputs = spectrum.inputs.shape
    size = min(n_lines, 64 + 48 * n_inputs)
    count = min(_ROWS, size // (2 + n_inputs) - _SMOOTH)
    if count < 3:
        return np.empty(0, dtype=np.complex128)
    # Blocks overlap by a third, and each answers for the lines nearest to its middle.
    starts = np.linspace(0, n_lines - size, -(-3 * (n_lines - size) // (2 * size)) + 1)
    lines = starts.astype(int)[:, None] + np.arange(size)
    omega = spectrum.omega[lines]
    middles = (omega[:, -1] + omega[:, 0]) / 2
    halves = (omega[:, -1] - omega[:, 0]) / 2
    borders = np.r_[0, (middles[1:] + middles[:-1]) / 2, np.pi]

    alike = n_inputs == 1  # without forces, one basis serves all blocks
    chosen = slice(1 if alike else None)
    place = (omega[chosen] - middles[chosen, None]) / halves[chosen, None]
    basis, factor = np.linalg.qr(chebyshev.chebvander(place, count + _SMOOTH - 1))
    smooth = basis[..., None] * spectrum.inputs[lines[chosen], None]
    smooth = np.linalg.qr(smooth.reshape(len(basis), size, -1))[0]
    gram = np.zeros((len(lines), count, count), dtype=np.complex128)
    for column in outputs.T:
        rows = basis[..., :count].transpose(0, 2, 1) * column[lines][:, None]
        rows -= rows @ smooth.conj() @ smooth.transpose(0, 2, 1)
        gram += rows @ rows.conj().transpose(0, 2, 1)

    values = np.linalg.eigvalsh(gram)
    floor = np.maximum(values[:, count // 4], 1e-14 * values[:, -1])
    floor = np.maximum(floor, 1e-17 * np.sum(abs(outputs) ** 2) + 1e-300)
    orders = np.sum(values > _STANDS_OUT * floor[:, None], axis=1).clip(
        max=2 * count // 3
    )
    found = [np.empty(0, dtype=np.complex128)]
    for k in np.argsort(-values[:, -1] / floor):
        if not orders[k]:
            break
        vectors = np.linalg.eigh(gram[k])[1][:, -orders[k] :]
        series = factor[0 if alike else k, :count, :count].T @ vectors
        shifted = (series[1:] + np.vstack([series[1:2], series[:-2]])) / 2
        roots = np.linalg.eigvals(np.linalg.lstsq(series[:-1], shifted)[0])
        poles = 1j * (middles[k] + halves[k] * roots)
        own = (borders[k] < poles.imag) & (poles.imag < borders[k + 1])
        found.append(poles[own & (abs(roots.imag) < 0.5) & (abs(roots.real) < 1.1)])
    return np.concatenate(found)
