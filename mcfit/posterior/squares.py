"""Sums over rows of the slopes of a tree: gradients, and factors of their outer products."""

from collections.abc import Callable, Sequence
from itertools import combinations_with_replacement
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from mcfit.arrays import (
    FloatArray,
    IntArray,
    cholesky,
    finite_or_zero,
    orthogonal_factor,
    slices,
    zero_matrices,
)

# Up to this many slopes, dot products pair by pair beat one matrix product.
_MOST_PAIRED = 7
# Up to this many parameters for each slope, a column for each member beats adding up by position.
_MOST_SPREAD = 3


class Slope(NamedTuple):
    """Each row's derivative by one parameter, or by the member of a family that governs the row."""

    position: int | IntArray
    values: Any  # broadcasts to (point, row)


def sum_by_position(values: Any, positions: IntArray, points: int, size: int) -> FloatArray:
    """Add up (point, row) values into (point, size)."""
    flat = (positions + size * np.arange(points)[:, None]).ravel()
    weights = np.broadcast_to(values, (points, len(positions))).ravel()
    return np.bincount(flat, weights, points * size).reshape(points, size)  # type: ignore[return-value]


def _spread(slopes: Sequence[Slope]) -> list[Slope]:
    """Give each member of a family its own slope, which is zero outside its rows."""
    columns: dict[int, Any] = {}
    for position, values in slopes:
        for member in np.flatnonzero(np.bincount(np.atleast_1d(position))).tolist():
            own = values if isinstance(position, int) else np.where(position == member, values, 0)
            columns[member] = columns[member] + own if member in columns else own
    return [Slope(*column) for column in columns.items()]


def _varies(values: Any, rows: int) -> bool:
    return getattr(values, "shape", ())[-1:] == (rows,)


class Squares:
    """Accumulates Σ w² s sᵀ over rows, where s is a row's vector of slopes.

    The `careful` way keeps a triangular factor in place of the sum, and leaves out slopes that are
    not finite: 0 * inf arises where a value has a limit, such as a Hill curve at dose zero.
    """

    def __init__(self, gram: FloatArray, *, careful: bool = False) -> None:
        self.gram = gram  # added to in place
        self.factor = np.zeros_like(gram) if careful else None

    def add(self, slopes: Sequence[Slope], weight: Any, rows: int) -> None:
        positions = [position for position, _ in slopes if isinstance(position, int)]
        size = self.gram.shape[1]
        if len(positions) < len(slopes) and size <= _MOST_SPREAD * len(slopes):
            self.add(_spread(slopes), weight, rows)
        elif len(positions) < len(slopes):
            self._add_grouped(slopes, weight, rows)
        elif self.factor is not None:
            vectors = np.zeros((*self.gram.shape[:2], rows))
            vectors[:, positions] = finite_or_zero(self._stacked(slopes, weight, rows))
            self.factor = orthogonal_factor(np.concatenate([self.factor.swapaxes(1, 2), vectors], axis=2))
        elif sorted(positions) == list(range(size)):
            self.gram += self._products(sorted(slopes, key=itemgetter(0)), weight, rows)
        elif slopes:
            block = self._products(slopes, weight, rows)
            self.gram[:, np.array(positions)[:, None], positions] += block

    def _stacked(self, slopes: Sequence[Slope], weight: Any, rows: int) -> FloatArray:
        vectors = np.empty((len(self.gram), len(slopes), rows))
        for column, (_, values) in enumerate(slopes):
            np.multiply(values, weight, out=vectors[:, column])
        return vectors

    def _products(self, slopes: Sequence[Slope], weight: Any, rows: int) -> FloatArray:
        varies = [_varies(weight, rows)] + [_varies(values, rows) for _, values in slopes]
        if len(slopes) > _MOST_PAIRED or len(self.gram) * rows < 4096 or not any(varies):
            vectors = self._stacked(slopes, weight, rows if any(varies) else 1)
            products = vectors @ vectors.swapaxes(1, 2)
            return products if any(varies) else products * rows
        columns = [values * weight if varies[0] else values for _, values in slopes]
        # An offset's slope is one number for all rows. Written out, it suits the fast dot product.
        columns = [part if _varies(part, rows) else part * np.ones(rows) for part in columns]
        block = zero_matrices(len(self.gram), len(slopes), len(slopes))
        for first, second in combinations_with_replacement(range(len(slopes)), 2):
            block[:, first, second] = block[:, second, first] = np.vecdot(columns[first], columns[second])
        if not varies[0]:
            block *= np.square(weight)[..., None]
        return block

    def _add_grouped(self, slopes: Sequence[Slope], weight: Any, rows: int) -> None:
        """A row touches few members, so this costs rows × slopes², however many groups there are."""
        points, size, _ = self.gram.shape
        weighted = self._stacked(slopes, weight, rows)
        weighted = weighted if self.factor is None else finite_or_zero(weighted)
        positions = [np.broadcast_to(slope.position, rows) for slope in slopes]
        pairs = list(combinations_with_replacement(range(len(slopes)), 2))
        cells = np.concatenate([positions[first] * size + positions[second] for first, second in pairs])
        products = np.hstack([weighted[:, i] * weighted[:, j] * (0.5 if i == j else 1) for i, j in pairs])
        half = sum_by_position(products, cells, points, size * size).reshape(self.gram.shape)
        self.gram += half + half.swapaxes(1, 2)


def factors_of(gram: FloatArray, refill: Callable[[IntArray, Squares], None], rows: int) -> FloatArray:
    """Factor the sums. Where that loses too many digits, `refill` adds those points' slopes again."""
    factors, doubtful = cholesky(gram)
    for part in slices(len(doubtful), 250_000 // ((rows + gram.shape[1]) * gram.shape[1])):
        some = doubtful[part]
        squares = Squares(np.zeros((len(some), *gram.shape[1:])), careful=True)
        refill(some, squares)
        assert squares.factor is not None
        is_grouped = squares.gram.any()
        factors[some] = (
            cholesky(squares.gram + squares.factor.swapaxes(1, 2) @ squares.factor)[0]
            if is_grouped
            else squares.factor
        )
    return factors
