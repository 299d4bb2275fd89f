"""Array types, and batched triangular factors: sums of squares kept as roots, which doubles their range."""

from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.intp]
BoolArray = NDArray[np.bool_]

# If (the last pivot times the least other)² is below this, Cholesky leaves under five good digits.
_LEAST_PIVOTS = 1e-10


def diagonal(matrices: FloatArray) -> FloatArray:
    """Return a writable view of each matrix's diagonal."""
    return np.einsum("...ii->...i", matrices)


def cholesky(gram: FloatArray) -> tuple[FloatArray, IntArray]:
    """Return upper triangular R with RᵀR = gram, and the points where that has too few good digits."""
    lengths = np.sqrt(diagonal(gram))
    inverse = 1 / np.maximum(lengths, 1e-150)
    unit = gram * inverse[:, :, None] * inverse[:, None, :]
    broken = ~np.isfinite(lengths).all(axis=1)
    unit[broken] = 0
    factor = _unit_cholesky(unit)
    pivots = diagonal(factor).T.copy()
    weakest = (pivots[:-1].min(axis=0, initial=1) * pivots[-1]) ** 2
    return factor * lengths[:, None, :], np.flatnonzero(broken | (weakest < _LEAST_PIVOTS))


def _unit_cholesky(unit: FloatArray) -> FloatArray:
    # Rounding can leave a singular matrix slightly indefinite, and LAPACK then refuses the whole batch.
    for jitter in (1e-15, 1e-12, 1e-8):
        diagonal(unit)[...] = 1 + jitter * unit.shape[-1]
        with suppress(np.linalg.LinAlgError):
            return np.asarray(np.linalg.cholesky(unit, upper=True), dtype=np.float64)
    return np.broadcast_to(np.eye(unit.shape[-1]), unit.shape)


def orthogonal_factor(vectors: FloatArray) -> FloatArray:
    """As `factor_of_vectors`, always by QR: several times slower than Cholesky, with twice the range."""
    count, size, length = vectors.shape
    upper = np.asarray(np.linalg.qr(vectors.swapaxes(1, 2), mode="r"))
    factor = np.zeros((count, size, size))
    factor[:, :length] = upper * np.where(diagonal(upper[..., :length]) < 0, -1, 1)[..., None]
    return factor


def factor_of_vectors(vectors: FloatArray) -> FloatArray:
    """Return upper triangular R with RᵀR = V Vᵀ, for V of shape (point, k, length)."""
    factor, doubtful = cholesky(vectors @ vectors.swapaxes(1, 2))
    if doubtful.size:
        factor[doubtful] = orthogonal_factor(vectors[doubtful])
    return factor


def with_diagonal(factors: FloatArray, roots: FloatArray) -> FloatArray:
    """Return the factor of RᵀR + diag(roots²); `roots` broadcasts to (point, k)."""
    count, size, _ = factors.shape
    vectors = np.zeros((count, size, 2 * size))
    vectors[:, :, :size] = factors.swapaxes(1, 2)
    diagonal(vectors[:, :, size:])[...] = roots
    return factor_of_vectors(vectors)


def solve_upper(factors: FloatArray, right: FloatArray) -> FloatArray:
    """Solve R x = right for each point. A zero pivot gives inf or NaN, not an exception."""
    solution = np.empty_like(right)
    for row in reversed(range(right.shape[1])):
        known = np.einsum("pk,pk->p", factors[:, row, row + 1 :], solution[:, row + 1 :])
        solution[:, row] = (right[:, row] - known) / factors[:, row, row]
    return solution


def solve_lower(factors: FloatArray, right: FloatArray) -> FloatArray:
    """Solve Rᵀ x = right for each point."""
    return solve_upper(factors.swapaxes(1, 2)[:, ::-1, ::-1], right[:, ::-1])[:, ::-1]


def inverse_of(factor: FloatArray) -> FloatArray:
    """Invert one upper triangular matrix with a positive diagonal."""
    return np.triu(np.linalg.inv(factor / diagonal(factor)[:, None])) / diagonal(factor)
