"""Noise whose covariance depends on the parameters, and so is factorised as L Lᵀ at each point.

In a tree, one node holds the factors of a batch, and all that is to be whitened shares it.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple, Protocol

import numpy as np

from mcfit.arrays import FloatArray, IntArray
from mcfit.formula.functions import Function
from mcfit.formula.operator import Operator, SlopeOf
from mcfit.formula.tree import ZERO, Node, call, output
from mcfit.model.noise.correlated.base import Blocks, Correlation, given_the_others

# The most values in the factors of one batch of points.
_BATCH_VALUES = 4_000_000
# A central difference moves the covariance's arguments, which are all scales, by this share.
_STEP = 1e-4


class Factor(Protocol):
    """L for each point of a batch. Arrays are (point, row)."""

    sds: FloatArray  # its diagonal

    def whiten(self, residuals: FloatArray) -> FloatArray:
        """Return L⁻¹ r."""

    def colour(self, deviates: FloatArray) -> FloatArray:
        """Return L z."""

    def precision(self, residuals: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return Q r and the diagonal of Q, the inverse of the covariance."""


class Factorised(Correlation):
    arguments: Sequence[Node] = ()  # on which the covariance depends, beside the sd

    @abstractmethod
    def factor(self, sd: FloatArray, *arguments: FloatArray) -> Factor:
        """Factorise the covariance. Each array is (point, row) or (point, 1)."""

    @abstractmethod
    def sizes(self) -> tuple[int, int]:
        """Return a factor's cost in additions, and the values that it holds, for each row and point."""

    def whitened(self) -> tuple[Node, Node]:
        factors = call(_Factorise(self), self.scatter.sd, *self.arguments)
        return output(call(_Whiten(self), output(factors), self.scatter.residual)), output(factors, 1)

    def batches(self, points: FloatArray, values_per_point: int = 0) -> Iterator[FloatArray]:
        size = max(1, _BATCH_VALUES // (values_per_point or self.sizes()[1] * self.scatter.frame.rows))
        return (points[first : first + size] for first in range(0, len(points), size))

    def _factors(self, points: FloatArray, tree: Node) -> Iterator[tuple[Factor, FloatArray]]:
        program = self.scatter.frame.compile([tree, self.scatter.sd, *self.arguments])
        for batch in self.batches(points):
            values, *arguments = as_batch(program(batch), len(batch))
            yield self.factor(*arguments), values

    def leave_one_out(self, points: FloatArray) -> Blocks:
        with np.errstate(all="ignore"):
            factors = self._factors(points, self.scatter.residual)
            parts = [given_the_others(*factor.precision(residuals)) for factor, residuals in factors]
        yield np.arange(self.scatter.frame.rows), np.vstack(parts)

    @np.errstate(all="ignore")
    def draw(self, points: FloatArray, rng: np.random.Generator) -> FloatArray:
        factors = self._factors(points, ZERO)
        return np.vstack([factor.colour(rng.standard_normal(factor.sds.shape)) for factor, _ in factors])


def as_batch(values: Sequence[Any], points: int = 1) -> list[FloatArray]:
    """Give each value an axis of points, and keep its axis of rows as it is."""
    points = max(points, *(len(value) for value in values if np.ndim(value) == 2), 1)
    return [
        np.broadcast_to(value, (points, np.shape(value)[-1] if np.ndim(value) else 1)) for value in values
    ]


class _AcrossRows(Operator):
    is_exact = True

    def __init__(self, noise: Factorised) -> None:
        super().__init__()
        self.noise, rows = noise, noise.scatter.frame.rows
        self.couples_rows, self.takes_scalars, self.keeps_apart = True, True, noise.kept_apart()
        self.most_points = max(1, _BATCH_VALUES // (noise.sizes()[1] * rows))
        self.call_cost = 2000 * rows

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other.noise is self.noise

    def __hash__(self) -> int:
        return id(self.noise)

    def evaluations(self, rows: int) -> int:
        return rows


class _Difference(NamedTuple):
    """The factors at points that were moved a step each way, as one batch."""

    factor: Factor
    steps: FloatArray

    def of(self, values: FloatArray) -> FloatArray:
        above, below = np.split(values, 2)
        return (above - below) / (2 * self.steps)

    def of_whitened(self, residuals: FloatArray) -> FloatArray:
        residuals = np.broadcast_to(residuals, (len(self.steps), np.shape(residuals)[-1]))
        return self.of(self.factor.whiten(np.vstack([residuals, residuals])))


_SLOPE_OF_WHITENED = Function("slope of whitened(difference, residual)", _Difference.of_whitened)


class _Factorise(_AcrossRows):
    """Gives the factor and its sds. The slope of the factor is a `_Difference`."""

    signature = "factorise(sd)"

    def __init__(self, noise: Factorised) -> None:
        super().__init__(noise)
        self.cost = noise.sizes()[0]
        self._differences = Function(
            "differences()", self._difference, cost=2 * self.cost, couples_rows=True, takes_scalars=True
        )

    def outputs(self, *arguments: Any) -> Sequence[Any]:
        factor = self.noise.factor(*as_batch(arguments))
        return factor, factor.sds if any(np.ndim(value) == 2 for value in arguments) else factor.sds[0]

    def slopes(self, node: Node, leaves: Sequence[Node], slope_of: SlopeOf) -> Sequence[Sequence[Node]]:
        def slope(leaf: Node) -> list[Node]:
            rates = [slope_of(argument, leaf) for argument in node.arguments]
            moved = call(self._differences, *node.arguments, *rates)
            return [ZERO, ZERO] if set(rates) == {ZERO} else [output(moved), output(moved, 1)]

        return [slope(leaf) for leaf in leaves]

    def _difference(self, *values: Any) -> tuple[_Difference, FloatArray]:
        batch = as_batch(values)
        pairs = list(zip(batch[: len(batch) // 2], batch[len(batch) // 2 :], strict=True))
        shares = (np.nan_to_num(np.abs(rate / value), posinf=0).max(axis=1) for value, rate in pairs)
        fastest = reduce(np.maximum, shares)[:, None]
        steps = _STEP / np.where(fastest > 0, fastest, 1)
        moved = (np.vstack([value + steps * rate, value - steps * rate]) for value, rate in pairs)
        difference = _Difference(self.noise.factor(*moved), steps)
        return difference, difference.of(difference.factor.sds)


class _Whiten(_AcrossRows):
    signature = "whiten(factor, residual)"
    linear_arguments = ("residual",)

    def __init__(self, noise: Factorised) -> None:
        super().__init__(noise)
        self.cost = noise.sizes()[1]

    def outputs(self, *arguments: Any) -> Sequence[Any]:
        factor, residuals = arguments
        whitened = factor.whiten(np.atleast_2d(residuals))
        is_fixed = np.ndim(residuals) < 2 and not any(
            tree.by_point for tree in (self.noise.scatter.sd, *self.noise.arguments)
        )
        return [whitened[0] if is_fixed else whitened]

    def slopes(self, node: Node, leaves: Sequence[Node], slope_of: SlopeOf) -> Sequence[Sequence[Node]]:
        factor, residual = node.arguments

        def slope(leaf: Node) -> Node:
            direct, difference = output(call(self, factor, slope_of(residual, leaf))), slope_of(factor, leaf)
            return direct if difference is ZERO else direct + call(_SLOPE_OF_WHITENED, difference, residual)

        return [[slope(leaf)] for leaf in leaves]


class DenseFactor:
    """The Cholesky factors of independent series, each given as its rows and their covariance."""

    def __init__(self, series: Sequence[tuple[IntArray, FloatArray]], sd: FloatArray) -> None:
        """The variances of `sd` are added."""
        variances = np.broadcast_to(sd**2, (len(sd), sum(len(rows) for rows, _ in series)))
        self.lowers = []
        for rows, covariance in series:
            total = np.array(np.broadcast_to(covariance, (len(sd), len(rows), len(rows))))
            np.einsum("pii->pi", total)[:] += variances[:, rows]
            self.lowers.append((rows, _cholesky(total)))
        self.sds = self._by_series(lambda lower, _: np.einsum("pii->pi", lower), variances)

    def _by_series(
        self, work: Callable[[FloatArray, FloatArray], FloatArray], values: FloatArray
    ) -> FloatArray:
        points = max(len(values), len(self.lowers[0][1]))
        results = np.empty((points, sum(len(rows) for rows, _ in self.lowers)))
        values = np.broadcast_to(values, results.shape)
        for rows, lower in self.lowers:
            results[:, rows] = work(lower, values[:, rows])
        return results

    def whiten(self, residuals: FloatArray) -> FloatArray:
        return self._by_series(_substitute_forward, residuals)

    def colour(self, deviates: FloatArray) -> FloatArray:
        return self._by_series(lambda lower, values: np.einsum("...ij,...j->...i", lower, values), deviates)

    def precision(self, residuals: FloatArray) -> tuple[FloatArray, FloatArray]:
        whitened = self.whiten(residuals)
        pull, diagonal = np.empty_like(whitened), np.empty_like(whitened)
        for rows, lower in self.lowers:
            inverse = np.linalg.inv(lower)
            pull[:, rows] = np.einsum("...ji,...j->...i", inverse, whitened[:, rows])
            diagonal[:, rows] = (inverse**2).sum(axis=1)
        return pull, diagonal


def _cholesky(matrices: FloatArray) -> np.ndarray:
    """Return NaN, and so zero density, for a matrix that is not positive definite."""
    try:
        return np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        if len(matrices) == 1:
            return np.full_like(matrices, np.nan)
        return np.concatenate([_cholesky(half) for half in np.array_split(matrices, 2)])


def _substitute_forward(lower: FloatArray, values: FloatArray) -> FloatArray:
    for row in range(values.shape[1]):
        values[:, row] -= np.vecdot(lower[:, row, :row], values[:, :row])
        values[:, row] /= lower[:, row, row]
    return values
