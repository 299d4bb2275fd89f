"""Correlated Gaussian noise, as trees of residuals that are independent again."""

from typing import Any

import numpy as np

from mcfit.arrays import BoolArray, FloatArray, IntArray
from mcfit.formula.functions import Function
from mcfit.formula.parser import expand
from mcfit.formula.tree import Node, call, parameters_in
from mcfit.model.frame import Frame, distinct


def _fixed(values: FloatArray) -> Node:
    """Return the tree of values that belong to these very rows."""
    return call(Function("fixed()", lambda: values, couples_rows=True))


def previous_rows(frame: Frame, by: str | None) -> IntArray:
    """Return each row's predecessor in its series, or -1 for the first."""
    series = distinct(frame.table.labels(by))[2] if by else np.zeros(frame.rows, dtype=np.intp)
    order = np.argsort(series, kind="stable")
    previous = np.full(frame.rows, -1)
    same: BoolArray = series[order[1:]] == series[order[:-1]]
    previous[order[1:][same]] = order[:-1][same]
    return previous


def _by_row(value: Any, rows: int) -> FloatArray:
    return np.broadcast_to(value, (*np.shape(value)[:-1], rows))


def _linear_pair(forward: Any, backward: Any, apart: Any = ()) -> Function:
    return Function("mix rows(x)", forward, couples_rows=True, transpose=backward, keeps_apart=apart)


def _shift(sources: IntArray) -> Any:
    present = sources >= 0
    return lambda value: np.where(present, _by_row(value, len(sources)).take(sources, axis=-1), 0.0)


def _product(matrix: FloatArray) -> Function:
    rows = len(matrix)
    return _linear_pair(
        lambda value: _by_row(value, rows) @ matrix, lambda value: _by_row(value, rows) @ matrix.T
    )


def autoregressive(residual: Node, sd: Node, rho: Node, by: str | None, frame: Frame) -> tuple[Node, Node]:
    """Return each row's standardised innovation, and the sd of the row given the one before."""
    previous = previous_rows(frame, by)
    follows = previous >= 0
    following = np.full(frame.rows, -1)
    following[previous[follows]] = np.flatnonzero(follows)
    apart = [
        leaf.label.column
        for leaf in parameters_in(residual, sd)
        if leaf.kind == "grouped"
        and (np.take(frame.position(leaf), previous) == frame.position(leaf))[follows].all()
    ]
    z = residual / sd
    before = call(_linear_pair(_shift(previous), _shift(following), apart), z)
    narrowing = expand(
        "where(follows, sqrt(1 - rho^2), 1)", follows=_fixed(follows.astype(np.float64)), rho=rho
    )
    return (z - rho * before) / narrowing, sd * narrowing


def whitened(residual: Node, sd: Node, covariance: FloatArray, frame: Frame) -> tuple[Node, Node]:
    """Return independent standard residuals and their sds, under covariance + diag(sd²)."""
    if sd.by_point and sd.by_row:
        return _whitened_per_point(residual, sd, covariance)
    if sd.by_point:
        # A variance common to all rows shifts the eigenvalues, and leaves the eigenvectors alone.
        variances, vectors = np.linalg.eigh(covariance)
        spread = expand("sqrt(variances + sd^2)", variances=_fixed(variances), sd=sd)
        return call(_product(vectors), residual) / spread, spread
    factor = np.linalg.cholesky(covariance + np.diag(frame.constant(sd) ** 2))
    return call(_product(np.linalg.inv(factor).T), residual), _fixed(np.diag(factor))


def _whitened_per_point(residual: Node, sd: Node, covariance: FloatArray) -> tuple[Node, Node]:
    from scipy.linalg import lapack

    def each_factor(sds: FloatArray) -> Any:
        for row in sds:
            factor, failed = lapack.dpotrf(covariance + np.diag(row**2), lower=True)
            yield factor * np.nan if failed else factor

    def whiten(residuals: FloatArray, sds: FloatArray) -> FloatArray:
        pairs = zip(each_factor(sds), np.broadcast_to(residuals, sds.shape), strict=True)
        return np.array([lapack.dtrtrs(factor, row, lower=True)[0] for factor, row in pairs])

    def pivots(sds: FloatArray) -> FloatArray:
        return np.array([np.diag(factor) for factor in each_factor(sds)])

    return (
        call(Function("whiten(residual, sd)", whiten, couples_rows=True), residual, sd),
        call(Function("pivots(sd)", pivots, couples_rows=True), sd),
    )
