"""Sums over rows of the slopes of a tree: gradients, and factors of their outer products."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mcfit.density import FloatArray, IntArray
from mcfit.triangular import factor_of_gram, factor_of_vectors


class Slope(NamedTuple):
    """Each row's derivative by one parameter, or by the member of a family that governs the row."""

    position: int | IntArray
    values: Any  # broadcasts to (point, row)


def sum_by_position(values: Any, positions: IntArray, points: int, size: int) -> FloatArray:
    """Add up (point, row) values into (point, size)."""
    flat = (positions + size * np.arange(points)[:, None]).ravel()
    weights = np.broadcast_to(values, (points, len(positions))).ravel()
    return np.bincount(flat, weights, points * size).reshape(points, size)  # type: ignore[return-value]


def finite_or_zero(values: FloatArray) -> FloatArray:
    return values if np.isfinite(values.sum()) else np.nan_to_num(values, posinf=0, neginf=0)


class Squares:
    """Accumulates Σ w² s sᵀ over rows, where s is a row's vector of slopes."""

    def __init__(self, points: int, size: int) -> None:
        self._shape = (points, size)
        self._vectors: list[FloatArray] = []
        self._gram: FloatArray | None = None

    def add(self, slopes: Sequence[Slope], weight: Any, rows: int) -> None:
        if not slopes:
            return
        if not all(isinstance(slope.position, int) for slope in slopes):
            self._add_grouped(slopes, weight, rows)
            return
        length = max(
            np.shape(value)[-1] if np.ndim(value) else 1 for value in (weight, *(s.values for s in slopes))
        )
        if length < rows:
            weight = weight * np.sqrt(rows)  # the rows are all alike
        if sum(vectors.shape[2] for vectors in self._vectors) > 4096:
            self._vectors = [self.factor().swapaxes(1, 2)]
            self._gram = None
        vectors = (np.empty if len(slopes) == self._shape[1] else np.zeros)((*self._shape, length))
        for position, values in slopes:
            np.multiply(values, weight, out=vectors[:, position])
        self._vectors.append(vectors)

    def _add_grouped(self, slopes: Sequence[Slope], weight: Any, rows: int) -> None:
        """A row touches few members, so this costs rows × slopes², however many groups there are."""
        points, size = self._shape
        weighted = [
            finite_or_zero(np.broadcast_to(slope.values * weight, (points, rows))) for slope in slopes
        ]
        positions = [np.broadcast_to(slope.position, rows) for slope in slopes]
        pairs = [(first, second) for first in range(len(slopes)) for second in range(first + 1)]
        cells = np.concatenate([positions[first] * size + positions[second] for first, second in pairs])
        products = np.hstack([weighted[i] * weighted[j] * (0.5 if i == j else 1) for i, j in pairs])
        half = sum_by_position(products, cells, points, size * size).reshape(points, size, size)
        self._gram = half + half.swapaxes(1, 2) + (0 if self._gram is None else self._gram)

    def factor(self) -> FloatArray:
        parts = self._vectors or [np.zeros((*self._shape, 1))]
        vectors = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)
        if self._gram is not None:
            vectors = finite_or_zero(vectors)
            return factor_of_gram(self._gram + vectors @ vectors.swapaxes(1, 2))
        factor = factor_of_vectors(vectors)
        if (broken := ~np.isfinite(factor.sum(axis=(1, 2)))).any():
            # 0 * inf arises in slopes where a value has a limit, such as a Hill curve at dose zero.
            factor[broken] = factor_of_vectors(finite_or_zero(vectors[broken]))
        return factor
