"""Batched triangular factors. Sums of squares are kept as square roots, which doubles their range."""

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]

# Below this, the product of two squared pivots leaves a Cholesky factor with under five good digits.
_LEAST_PIVOTS = 1e-10


def diagonal(matrices: FloatArray) -> FloatArray:
    """Return a writable view of each matrix's diagonal."""
    return np.einsum("...ii->...i", matrices)


def factor_of_gram(gram: FloatArray) -> FloatArray:
    """Return upper triangular R with RᵀR = gram, for positive semi-definite (..., k, k)."""
    factor, lengths = _unit_cholesky(gram)
    return factor * lengths[..., None, :]


def _unit_cholesky(gram: FloatArray) -> tuple[FloatArray, FloatArray]:
    lengths = np.sqrt(diagonal(gram))
    inverse = 1 / np.maximum(lengths, 1e-150)
    unit = gram * inverse[..., None] * inverse[..., None, :]
    unit[~np.isfinite(lengths).all(axis=-1)] = 0
    # Rounding can leave a singular matrix slightly indefinite, and LAPACK then refuses the whole batch.
    for jitter in (1e-15, 1e-12, 1e-8):
        diagonal(unit)[...] = 1 + jitter * gram.shape[-1]
        try:
            return np.asarray(np.linalg.cholesky(unit, upper=True), dtype=np.float64), lengths
        except np.linalg.LinAlgError:
            continue
    return np.broadcast_to(np.eye(gram.shape[-1]), gram.shape).copy(), lengths


def factor_of_vectors(vectors: FloatArray) -> FloatArray:
    """Return upper triangular R with RᵀR = V Vᵀ, for V of shape (point, k, length)."""
    _, size, length = vectors.shape
    factor, lengths = _unit_cholesky(gram_of(vectors))
    weakest = np.sort(diagonal(factor), axis=1)[:, :2].prod(axis=1) ** 2
    factor *= lengths[:, None, :]
    doubtful = np.flatnonzero(weakest < _LEAST_PIVOTS)
    if doubtful.size:
        exact = np.asarray(np.linalg.qr(vectors[doubtful].swapaxes(1, 2), mode="r"))
        factor[doubtful] = 0
        factor[doubtful, : min(size, length)] = (
            exact * np.where(diagonal(exact[..., :length]) < 0, -1, 1)[..., None]
        )
    return factor


def gram_of(vectors: FloatArray) -> FloatArray:
    if vectors.shape[1] <= 4 and vectors.shape[2] > 64:
        # BLAS has a high fixed cost for a product this thin.
        return np.vecdot(vectors[:, :, None], vectors[:, None])
    return vectors @ vectors.swapaxes(1, 2)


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
