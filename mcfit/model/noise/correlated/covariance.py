"""`covariance`: a matrix from a file, to which the variances of the normal distribution are added."""

from bisect import bisect_left
from collections.abc import Mapping

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.errors import InputError
from mcfit.formula.parser import expand
from mcfit.formula.tree import Node, call
from mcfit.model.noise.correlated.base import RowBlocks, given_the_others, linear_map, row_constants
from mcfit.model.noise.correlated.factors import CovarianceFactor, DenseFactor, Factorised


class Covariance(Factorised):
    """The matrix is factorised once, unless the added sd is fitted and also differs between rows."""

    allows_zero_sd = True
    added_sd = Node("column", ("sd from the covariance",))

    @property
    def _matrix(self) -> FloatArray:
        assert self.scatter.matrix is not None
        return self.scatter.matrix

    @property
    def _changes_shape(self) -> bool:
        return self.scatter.sd.by_point and self.scatter.sd.by_row

    def columns(self) -> Mapping[Node, FloatArray]:
        return {self.added_sd: np.sqrt(np.diag(self._matrix))}

    def sizes(self) -> tuple[int, int]:
        return 20 * len(self._matrix) + len(self._matrix) ** 2 // 10, len(self._matrix)

    def factor(self, sd: FloatArray, *_: FloatArray) -> CovarianceFactor:
        return DenseFactor([(np.arange(len(self._matrix)), self._matrix)], sd)

    def _fixed_part(self) -> FloatArray:
        frame, sd = self.scatter.frame, self.scatter.sd
        return self._matrix if sd.by_point else self._matrix + np.diag(frame.constant(sd) ** 2)

    def whitened(self) -> tuple[Node, Node]:
        residual, sd = self.scatter.residual, self.scatter.sd
        if self._changes_shape:
            return super().whitened()
        if sd.by_point:
            # A variance common to all rows shifts the eigenvalues, and leaves the eigenvectors alone.
            variances, vectors = np.linalg.eigh(self._matrix)
            spread = expand("sqrt(variances + sd^2)", variances=row_constants(variances), sd=sd)
            return _times(residual, vectors) / spread, spread
        lower = np.linalg.cholesky(self._fixed_part())
        return _times(residual, np.linalg.inv(lower).T), row_constants(np.diag(lower))

    def _spectrum(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the whole covariance's (point, row) eigenvalues, and its eigenvectors."""
        (sds,) = self.scatter.frame.evaluate([self.scatter.sd], points)
        variances, vectors = np.linalg.eigh(self._fixed_part())
        return variances + sds**2 * self.scatter.sd.by_point, vectors

    def leave_one_out(self, points: FloatArray) -> RowBlocks:
        if self._changes_shape:
            yield from super().leave_one_out(points)
            return
        (misses,) = self.scatter.frame.evaluate([self.scatter.residual], points)
        variances, vectors = self._spectrum(points)
        pull, precision = (misses @ vectors / variances) @ vectors.T, (1 / variances) @ (vectors**2).T
        yield np.arange(len(vectors)), given_the_others(pull, precision)

    def draw(self, points: FloatArray, rng: np.random.Generator) -> FloatArray:
        self.check()
        if self._changes_shape or len(points) == 1:
            return super().draw(points, rng)
        variances, vectors = self._spectrum(points)
        return (np.sqrt(variances) * rng.standard_normal(variances.shape)) @ vectors.T

    def check(self) -> None:
        assert self.settings.covariance
        file, matrix, lines = self.settings.covariance.text, self._matrix, self.scatter.frame.table.lines
        variances = np.diag(matrix)
        with np.errstate(all="ignore"):
            even = np.abs(matrix - matrix.T) <= 1e-6 * np.sqrt(np.abs(np.outer(variances, variances)))
        if not even.all():
            first, second = lines[np.argwhere(~even)[0]]
            raise InputError(
                f"{file}: the covariance is not symmetric between the data's lines {first} and {second}. "
                "Give the whole matrix, both triangles."
            )
        # Fitted variances will be added, so the matrix itself may be singular.
        total = self._fixed_part() + 1e-6 * variances.max() * self.scatter.sd.by_point * np.eye(len(matrix))
        if not _is_definite(total):
            row = bisect_left(
                range(len(total)), True, key=lambda at: not _is_definite(total[: at + 1, : at + 1])
            )
            raise InputError(
                f"{file}: the covariance is not positive definite, from the row for line {lines[row]} of the "
                "data. Check that it holds variances, saved with all their digits, or add independent errors "
                "with distribution: normal(...)."
            )


def _times(tree: Node, matrix: FloatArray) -> Node:
    return call(linear_map(lambda values: values @ matrix, lambda values: values @ matrix.T), tree)


def _is_definite(matrix: FloatArray) -> bool:
    try:
        return bool((np.diag(np.linalg.cholesky(matrix)) ** 2 > 1e-13 * np.diag(matrix)).all())
    except np.linalg.LinAlgError:
        return False
