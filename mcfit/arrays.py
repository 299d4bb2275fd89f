"""Array types, and batched triangular factors: sums of squares kept as roots, which doubles their range."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.intp]
BoolArray = NDArray[np.bool_]
Arrays = TypeVar("Arrays", bound=FloatArray | tuple[FloatArray, ...])

ROUNDING = 1e-14  # as a share of its neighbours, the least size that a value can have and keep a good digit
# If (the last pivot times the least other)² is below this, Cholesky leaves under five good digits.
_LEAST_PIVOTS = 1e-10
_MOST_BY_ROWS = 5
_COLUMNS_AT_ONCE = 16

# glibc hands freed memory back to the system, which must then clear it again for the next batch, until it
# has seen one large block freed (M_MMAP_THRESHOLD in mallopt(3)). This block is never touched.
np.empty(16 * 2**20, np.uint8)


def diagonal(matrices: FloatArray) -> FloatArray:
    """Return a writable view of each matrix's diagonal."""
    return np.einsum("...ii->...i", matrices)


def cholesky(gram: FloatArray) -> tuple[FloatArray, IntArray]:
    """Return upper triangular R with RᵀR = gram, and the points where that has too few good digits."""
    if not gram.size:
        return gram, np.arange(0)
    if gram.shape[-1] > _MOST_BY_ROWS:
        return _cholesky_by_matrices(gram)
    factor, doubtful = _cholesky_by_rows(gram)
    if doubtful.size:  # These may need jitter to stay finite.
        factor[doubtful] = _cholesky_by_matrices(gram[doubtful])[0]
    return factor, doubtful


def _cholesky_by_matrices(gram: FloatArray) -> tuple[FloatArray, IntArray]:
    lengths = np.sqrt(diagonal(gram))
    inverse = 1 / np.maximum(lengths, 1e-150)
    unit = gram * inverse[:, :, None] * inverse[:, None, :]
    broken = ~np.isfinite(lengths).all(axis=1)
    unit[broken] = 0
    factor = _unit_cholesky(unit)
    pivots = diagonal(factor).T.copy()
    weakest = (pivots[:-1].min(axis=0, initial=1) * pivots[-1]) ** 2
    return factor * lengths[:, None, :], np.flatnonzero(broken | (weakest < _LEAST_PIVOTS))


@np.errstate(all="ignore")
def _cholesky_by_rows(gram: FloatArray) -> tuple[FloatArray, IntArray]:
    """Factor the matrices together. LAPACK takes one at a time, which for small ones is mostly overhead."""
    rest = gram.transpose(1, 2, 0).copy()
    factor, squares = np.zeros(rest.shape), rest.diagonal().T.copy()
    for row in range(len(rest)):
        pivot = factor[row, row] = np.sqrt(rest[row, row])
        if row + 1 < len(rest):
            beside = factor[row, row + 1 :] = rest[row, row + 1 :] / np.maximum(pivot, 1e-300)
            rest[row + 1 :, row + 1 :] -= beside[:, None] * beside
    shares = np.where(squares == 0, 1, factor.diagonal().T ** 2 / squares)
    weakest = shares[:-1].min(axis=0, initial=1) * shares[-1]
    return factor.transpose(2, 0, 1), (~(weakest >= _LEAST_PIVOTS)).nonzero()[0]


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
    """Solve R x = right along the last axis. A zero pivot gives inf or NaN, not an exception."""
    solution = np.empty(right.shape)
    for row in reversed(range(right.shape[-1])):
        known = np.einsum("...k,...k->...", factors[..., row, row + 1 :], solution[..., row + 1 :])
        solution[..., row] = (right[..., row] - known) / factors[..., row, row]
    return solution


def solve_lower(factors: FloatArray, right: FloatArray) -> FloatArray:
    """Solve Rᵀ x = right."""
    return solve_upper(factors.swapaxes(-1, -2)[..., ::-1, ::-1], right[..., ::-1])[..., ::-1]


def inverse_of(factors: FloatArray) -> FloatArray:
    """Invert upper triangular matrices with positive diagonals."""
    pivots = diagonal(factors)
    return np.triu(np.linalg.inv(factors / pivots[..., None])) / pivots[..., None, :]


def column_lengths(factors: FloatArray) -> FloatArray:
    return np.sqrt(np.einsum("...rk,...rk->...k", factors, factors))


def any_along(marks: BoolArray, axis: int) -> BoolArray:
    return np.asarray(marks.any(axis=axis))


def log_sum(logs: FloatArray) -> FloatArray:
    """Return log Σ exp over the first axis."""
    top = np.maximum(logs.max(axis=0), -1e300)
    return top + np.log(np.exp(logs - top).sum(axis=0))


def each_column(array: FloatArray) -> Iterator[FloatArray]:
    """Yield each slice along the last axis. Copying a few at once saves a cache miss for every value."""
    for first in range(0, array.shape[-1], _COLUMNS_AT_ONCE):
        yield from np.moveaxis(np.ascontiguousarray(array[..., first : first + _COLUMNS_AT_ONCE]), -1, 0)


def slices(count: int, size: int) -> list[slice]:
    """Cut `count` items into runs of `size`, or of one if that is less."""
    return [slice(first, first + max(size, 1)) for first in range(0, count, max(size, 1))]


def in_chunks(work: Callable[[NDArray[Any]], Arrays], points: NDArray[Any], size: int) -> Arrays:
    """Give `work` at most `size` points at a time, and join the arrays that it returns."""
    if len(points) <= (size := max(size, 1)):
        return work(points)
    parts: list[Any] = [work(points[first : first + size]) for first in range(0, len(points), size)]
    if isinstance(parts[0], np.ndarray):
        return cast(Arrays, np.concatenate(parts))
    return cast(Arrays, getattr(parts[0], "_make", tuple)(map(np.concatenate, zip(*parts, strict=True))))
