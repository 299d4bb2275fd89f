"""Noise whose covariance depends on the parameters, and so is factorised as L Lᵀ at each point.

In a tree, one node holds the factors of a batch, and all that is to be whitened shares it.
"""

import math
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, reduce
from typing import Any, NamedTuple, Protocol

import numpy as np

from mcfit.arrays import FloatArray, IntArray, slices
from mcfit.formula.functions import Function
from mcfit.formula.operator import Operator, SlopeOf
from mcfit.formula.tree import ZERO, Node, call, output
from mcfit.model.frame import block_rows
from mcfit.model.noise.correlated.base import Correlation, RowBlocks, given_the_others

# The most values in the factors of one batch of points.
_BATCH_VALUES = 4_000_000
# A central difference moves the covariance's arguments, which are all scales, by this share.
_STEP = 1e-4


class CovarianceFactor(Protocol):
    """L for each point of a batch. Arrays are (point, row)."""

    sds: FloatArray  # its diagonal

    def whiten(self, *residuals: FloatArray) -> Sequence[FloatArray]:
        """Return L⁻¹ r, for each of several (point, row) residuals."""

    def colour(self, deviates: FloatArray) -> FloatArray:
        """Return L z."""

    def precision(self, residuals: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return Q r and the diagonal of Q, the inverse of the covariance."""


class Factorised(Correlation):
    arguments: Sequence[Node] = ()  # on which the covariance depends, beside the sd

    @property
    def inputs(self) -> list[Node]:
        return [self.scatter.sd, *self.arguments]

    @abstractmethod
    def factor(self, sd: FloatArray, *arguments: FloatArray) -> CovarianceFactor:
        """Factorise the covariance. Each array is (point, row) or (point, 1)."""

    @abstractmethod
    def sizes(self) -> tuple[int, int]:
        """Return a factor's cost in additions, and the values that it holds, for each row and point."""

    def whitened(self) -> tuple[Node, Node]:
        factors = call(_Factorise(self), *self.inputs)
        return output(call(_Whiten(self), output(factors), self.scatter.residual)), output(factors, 1)

    def batches(self, points: FloatArray, values_per_point: int = 0) -> Iterator[FloatArray]:
        size = _BATCH_VALUES // (values_per_point or self.sizes()[1] * self.scatter.frame.rows)
        return (points[some] for some in slices(len(points), size))

    def _factors(self, points: FloatArray, tree: Node) -> Iterator[tuple[CovarianceFactor, FloatArray]]:
        program = self.scatter.frame.compile([tree, *self.inputs])
        for batch in self.batches(points):
            values, *arguments = as_batch(program(batch), len(batch))
            yield self.factor(*arguments), values

    def leave_one_out(self, points: FloatArray) -> RowBlocks:
        """A factor gives all the rows at a few points, and the caller needs all the points at a few rows."""
        shape, first = (len(points), self.scatter.frame.rows), 0
        values = np.empty(shape, np.float64 if math.prod(shape) <= _BATCH_VALUES else np.float32)
        with np.errstate(all="ignore"):
            for factor, residuals in self._factors(points, self.scatter.residual):
                values[first : first + len(residuals)] = given_the_others(*factor.precision(residuals))
                first += len(residuals)
        for rows, _ in self.scatter.frame.blocks([], block_rows([], len(points))):
            yield rows, values[:, rows].astype(np.float64)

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
        self.call_cost = 200_000 * math.isqrt(rows)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other.noise is self.noise

    def __hash__(self) -> int:
        return id(self.noise)

    def evaluations(self, rows: int) -> int:
        return rows


class _Differences(NamedTuple):
    """The factors at points that were moved a step each way in several directions, all as one batch."""

    factor: CovarianceFactor
    steps: FloatArray  # (direction, point, 1)

    def of(self, values: FloatArray) -> list[FloatArray]:
        above, below = values.reshape(2, *self.steps.shape[:2], -1)
        return list((above - below) / (2 * self.steps))

    def of_whitened(self, residuals: FloatArray) -> list[FloatArray]:
        rows = np.shape(residuals)[-1]
        repeated = np.broadcast_to(residuals, (2, *self.steps.shape[:2], rows)).reshape(-1, rows)
        return self.of(self.factor.whiten(repeated)[0])


_SLOPES_OF_WHITENED = Function("slopes of whitened(differences, residual)", _Differences.of_whitened)


class _Factorise(_AcrossRows):
    """Gives the factor and its sds."""

    signature = "factorise(sd)"

    def __init__(self, noise: Factorised) -> None:
        super().__init__(noise)
        self.cost, self._differences = noise.sizes()[0], cache(self._function_of_differences)
        self._recent: deque[tuple[Sequence[FloatArray], CovarianceFactor]] = deque(maxlen=2)

    def _factor(self, batch: Sequence[FloatArray]) -> CovarianceFactor:
        """A climb asks for the gradient and then the curvature, which need the same two small batches."""
        for earlier, factor in tuple(self._recent):
            if all(map(np.array_equal, earlier, batch)):
                return factor
        factor = self.noise.factor(*batch)
        if 4 * len(batch[0]) <= (self.most_points or 0):
            self._recent.append(([values.copy() for values in batch], factor))
        return factor

    def outputs(self, *arguments: Any) -> Sequence[Any]:
        factor = self._factor(as_batch(arguments))
        return factor, factor.sds if any(np.ndim(value) == 2 for value in arguments) else factor.sds[0]

    def slopes(self, node: Node, leaves: Sequence[Node], slope_of: SlopeOf) -> Sequence[Sequence[Node]]:
        """The slope of the sds stands for the factor's too: `_Whiten` finds the differences behind it."""
        rates = [slope_of(argument, leaf) for leaf in leaves for argument in node.arguments]
        moved = call(self._differences(len(leaves)), *node.arguments, *rates)
        return [[output(moved, direction)] * 2 for direction in range(len(leaves))]

    def _function_of_differences(self, directions: int) -> Function:
        """Its outputs are the slope of the sds in each direction, and last the `_Differences`."""

        def evaluate(*values: Any) -> list[Any]:
            batch, count = as_batch(values), len(values) // (directions + 1)
            pairs = [
                (batch[at], np.stack(np.broadcast_arrays(*batch[count + at :: count]))) for at in range(count)
            ]
            shares = (np.nan_to_num(np.abs(rates / value), posinf=0).max(axis=2) for value, rates in pairs)
            fastest = reduce(np.maximum, shares)[..., None]
            steps = _STEP / np.where(fastest > 0, fastest, 1)
            moved = (
                np.vstack([*(value + steps * rates), *(value - steps * rates)]) for value, rates in pairs
            )
            differences = _Differences(self._factor(list(moved)), steps)
            return [*differences.of(differences.factor.sds), differences]

        function = Function(
            "differences()", evaluate, cost=2 * directions * self.cost, couples_rows=True, takes_scalars=True
        )
        function.most_points = max(1, (self.most_points or 1) // (2 * directions))
        return function


class _Whiten(_AcrossRows):
    signature = "whiten(factor, residual)"
    linear_arguments = ("residual",)

    def __init__(self, noise: Factorised) -> None:
        super().__init__(noise)
        self.cost = noise.sizes()[1]

    def outputs(self, *arguments: Any) -> Sequence[Any]:
        factor, *residuals = arguments
        whitened = factor.whiten(*map(np.atleast_2d, residuals))
        is_fixed = np.ndim(residuals[0]) < 2 and not any(tree.by_point for tree in self.noise.inputs)
        return [each[0] for each in whitened] if is_fixed else whitened

    @classmethod
    def merged(cls, calls: Sequence[Node]) -> Mapping[Node, Node]:
        """One pass along the rows serves all the residuals of a factor."""
        found: dict[Node, Node] = {}
        for factor in dict.fromkeys(node.arguments[0] for node in calls):
            own = [node for node in calls if node.arguments[0] is factor and node.by_point]
            if len(own) > 1:
                joint = Node("call", own[0].label, (factor, *(node.arguments[1] for node in own)))
                found |= {output(node): output(joint, position) for position, node in enumerate(own)}
        return found

    def slopes(self, node: Node, leaves: Sequence[Node], slope_of: SlopeOf) -> Sequence[Sequence[Node]]:
        factor, residual = node.arguments

        def slope(leaf: Node) -> Node:
            direct = output(call(self, factor, slope_of(residual, leaf)))
            if (of_sds := slope_of(factor, leaf)) is ZERO:
                return direct
            differences = output(of_sds.arguments[0], -1)
            return direct + output(call(_SLOPES_OF_WHITENED, differences, residual), of_sds.label)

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

    def whiten(self, *residuals: FloatArray) -> Sequence[FloatArray]:
        return [self._by_series(_substitute_forward, each) for each in residuals]

    def colour(self, deviates: FloatArray) -> FloatArray:
        return self._by_series(lambda lower, values: np.einsum("...ij,...j->...i", lower, values), deviates)

    def precision(self, residuals: FloatArray) -> tuple[FloatArray, FloatArray]:
        (whitened,) = self.whiten(residuals)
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
