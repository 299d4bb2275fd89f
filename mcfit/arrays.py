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
# LAPACK takes one matrix at a time, which for many small ones is mostly overhead. NumPy then does better,
# with each of its calls running along the points.
_MOST_BY_ROWS, _FEWEST_BY_ROWS = 5, 100
_COLUMNS_AT_ONCE = 16

# glibc hands freed memory back to the system, which must then clear it again for the next batch, until it
# has seen one large block freed (M_MMAP_THRESHOLD in mallopt(3)). This block is never touched.
np.empty(16 * 2**20, np.uint8)


def diagonal(matrices: FloatArray) -> FloatArray:
    """Return a writable view of each matrix's diagonal."""
    return np.einsum("...ii->...i", matrices)


def _goes_by_rows(count: int, size: int) -> bool:
    return size <= _MOST_BY_ROWS and count >= _FEWEST_BY_ROWS


def zero_matrices(count: int, rows: int, columns: int) -> FloatArray:
    """Return (point, row, column) zeros, laid out in memory to suit the functions here."""
    if _goes_by_rows(count, rows):
        return np.zeros((rows, columns, count)).transpose(2, 0, 1)
    return np.zeros((count, rows, columns))


@np.errstate(all="ignore")
def cholesky(gram: FloatArray) -> tuple[FloatArray, IntArray]:
    """Return upper triangular R with RᵀR = gram, and the points where that has too few good digits."""
    if not gram.size:
        return gram, np.arange(0)
    factor = None if _goes_by_rows(*gram.shape[:2]) else _by_matrices(gram)
    if factor is None and gram.shape[1] > _MOST_BY_ROWS:
        return _with_jitter(gram)
    factor, squares = _by_rows(gram) if factor is None else factor, gram.diagonal(0, 1, 2).T
    shares = np.square(factor.diagonal(0, 1, 2).T) / squares  # of each square, left by the vectors before it
    if shares.min() > _LEAST_PIVOTS**0.5:
        return factor, np.arange(0)
    if (doubtful := _doubtful(np.where(squares == 0, 1, shares))).size:
        factor[doubtful] = _with_jitter(gram[doubtful])[0]
    return factor, doubtful


def _doubtful(shares: FloatArray) -> IntArray:
    return (~(shares[:-1].min(axis=0, initial=1) * shares[-1] >= _LEAST_PIVOTS)).nonzero()[0]


def _by_matrices(gram: FloatArray) -> FloatArray | None:
    """LAPACK refuses the whole batch if rounding has left one singular matrix slightly indefinite."""
    try:
        return np.asarray(np.linalg.cholesky(gram, upper=True))
    except np.linalg.LinAlgError:
        return None


def _by_rows(gram: FloatArray) -> FloatArray:
    rest, factor = gram.transpose(1, 2, 0), np.zeros((*gram.shape[1:], len(gram)))
    for row in range(len(factor)):
        pivot = np.sqrt(rest[0, 0], out=factor[row, row])
        if len(rest) > 1:
            beside = np.divide(rest[0, 1:], np.maximum(pivot, 1e-300), out=factor[row, row + 1 :])
            rest = rest[1:, 1:] - beside[:, None] * beside
    return factor.transpose(2, 0, 1)


def _with_jitter(gram: FloatArray) -> tuple[FloatArray, IntArray]:
    lengths = np.sqrt(diagonal(gram))
    inverse = 1 / np.maximum(lengths, 1e-150)
    unit = gram * inverse[:, :, None] * inverse[:, None, :]
    broken = ~np.isfinite(lengths).all(axis=1)
    unit[broken] = 0
    for jitter in (1e-15, 1e-12, 1e-8):
        diagonal(unit)[...] = 1 + jitter * unit.shape[-1]
        if (factor := _by_matrices(unit)) is not None:
            break
    else:
        factor = np.broadcast_to(np.eye(unit.shape[-1]), unit.shape)
    return factor * lengths[:, None, :], _doubtful(diagonal(factor).T ** 2 * ~broken)


def orthogonal_factor(vectors: FloatArray) -> FloatArray:
    """As `factor_of_vectors`, always by QR: several times slower than Cholesky, with twice the range."""
    count, size, length = vectors.shape
    upper = np.asarray(np.linalg.qr(vectors.swapaxes(1, 2), mode="r"))
    factor = np.zeros((count, size, size))
    factor[:, :length] = upper * np.where(diagonal(upper[..., :length]) < 0, -1, 1)[..., None]
    return factor


def factor_of_vectors(vectors: FloatArray) -> FloatArray:
    """Return upper triangular R with RᵀR = V Vᵀ, for V of shape (point, k, length)."""
    by_rows = vectors.strides[0] < vectors.strides[2]
    gram = np.einsum("pik,pjk->pij", vectors, vectors) if by_rows else vectors @ vectors.swapaxes(1, 2)
    factor, doubtful = cholesky(gram)
    if doubtful.size:
        factor[doubtful] = orthogonal_factor(vectors[doubtful])
    return factor


def with_diagonal(factors: FloatArray, roots: FloatArray) -> FloatArray:
    """Return the factor of RᵀR + diag(roots²); `roots` broadcasts to (point, k)."""
    count, size, _ = factors.shape
    vectors = zero_matrices(count, size, 2 * size)
    vectors[:, :, :size] = factors.swapaxes(1, 2)
    diagonal(vectors[:, :, size:])[...] = roots
    return factor_of_vectors(vectors)


def solve_upper(factors: FloatArray, right: FloatArray) -> FloatArray:
    """Solve R x = right along the last axis. A zero pivot gives inf or NaN, not an exception."""
    if right.shape[-1] > 2 and right.size < 3 * _FEWEST_BY_ROWS:
        with suppress(np.linalg.LinAlgError):
            if np.isfinite(solved := np.linalg.solve(factors, right[..., None])[..., 0]).all():
                return np.asarray(solved)
    solution = right / factors.diagonal(0, -2, -1)
    for row in reversed(range(right.shape[-1] - 1)):
        known = np.einsum("...k,...k->...", factors[..., row, row + 1 :], solution[..., row + 1 :])
        solution[..., row] = (right[..., row] - known) / factors[..., row, row]
    return solution


def solve_lower(factors: FloatArray, right: FloatArray) -> FloatArray:
    """Solve Rᵀ x = right."""
    return solve_upper(factors.swapaxes(-1, -2)[..., ::-1, ::-1], right[..., ::-1])[..., ::-1]


def inverse_of(factors: FloatArray) -> FloatArray:
    """Invert upper triangular matrices with positive diagonals."""
    pivots = factors.diagonal(0, -2, -1)
    return np.linalg.inv(factors / pivots[..., None]) / pivots[..., None, :]


def column_lengths(factors: FloatArray) -> FloatArray:
    return np.sqrt(np.einsum("...rk,...rk->...k", factors, factors))


def finite_or_zero(values: FloatArray) -> FloatArray:
    return values if (is_finite := np.isfinite(values)).all() else np.where(is_finite, values, 0)


def any_along(marks: BoolArray, axis: int) -> BoolArray:
    return np.asarray(marks.any(axis=axis))


def median(values: FloatArray) -> FloatArray:
    """As np.median along the first axis, which imports numpy.ma and so adds 3% to a small fit."""
    ordered = np.sort(values, axis=0)
    middle = ordered[(len(ordered) - 1) // 2] / 2 + ordered[len(ordered) // 2] / 2
    return np.where(np.isnan(ordered[-1]), np.nan, middle)


def log_sum(logs: FloatArray) -> FloatArray:
    """Return log Σ exp over the first axis."""
    top = np.maximum(logs.max(axis=0), -1e300)
    return top + np.log(np.exp(logs - top).sum(axis=0))


def each_column(array: FloatArray) -> Iterator[FloatArray]:
    """Yield each slice along the last axis. Copying a few at once saves a cache miss for every value."""
    others = range(array.ndim - 1)
    for first in range(0, array.shape[-1], _COLUMNS_AT_ONCE):
        yield from np.ascontiguousarray(array[..., first : first + _COLUMNS_AT_ONCE]).transpose(-1, *others)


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
