"""`ar1`: each residual is correlated with the one before it."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from mcfit.arrays import FloatArray, IntArray
from mcfit.config.settings import NoiseSettings
from mcfit.errors import InputError, listing
from mcfit.formula.parser import expand, quoted
from mcfit.formula.tree import Node, call
from mcfit.model.binding.scope import Scope
from mcfit.model.frame import block_rows, columns_of
from mcfit.model.noise.correlated.base import (
    Correlation,
    RowBlocks,
    Scatter,
    given_the_others,
    group_column,
    linear_map,
    row_constants,
)


class Autoregressive(Correlation):
    is_scaled_by_sd = True

    def __init__(self, settings: NoiseSettings, scope: Scope, scatter: Scatter) -> None:
        super().__init__(settings, scope, scatter)
        assert settings.ar1
        self.by, self._rho = group_column(settings.ar1_by, scope), scope.formula(settings.ar1)
        self._order = scope.formula(settings.ar1_order) if settings.ar1_order else None
        if settings.ar1_order and self._order and (self._order.by_point or not self._order.by_row):
            raise InputError(f"{settings.ar1_order.place}: ar1_order is a column, or a formula of columns.")
        self.trees = [self._rho, *filter(None, [self._order])]

    @cached_property
    def _in_order(self) -> IntArray:
        keys = [self.scatter.frame.constant(self._order)] if self._order else []
        return np.lexsort([*keys, self.series()])

    @cached_property
    def _neighbours(self) -> tuple[IntArray, IntArray]:
        """Each row's predecessor and successor in its series, or -1."""
        order, series = self._in_order, self.series()
        same = series[order[1:]] == series[order[:-1]]
        previous, following = np.full((2, len(order)), -1)
        previous[order[1:][same]], following[order[:-1][same]] = order[:-1][same], order[1:][same]
        return previous, following

    def check(self) -> None:
        frame = self.scatter.frame
        if not self._rho.by_point:
            self._check_range(frame.constant(self._rho))
        previous = self._neighbours[0]
        columns = {name: frame.table.numbers(name) for name in sorted(columns_of(self.scatter.curve)[0])}
        steps = {name: (values - values[previous])[previous >= 0] for name, values in columns.items()}
        moving = {name: each for name, each in steps.items() if each.any()}
        if moving and not self._order and not any(self._is_one_way(each) for each in moving.values()):
            raise InputError(
                f"{self.settings.place}: ar1 links each row to the one before it, but {frame.table.source} "
                f"is not in order of {listing(moving)}. Under noise, name the column of time, as in "
                f"ar1_order: {quoted(next(iter(moving)))}. If there are several series, add ar1_by: COLUMN. "
                "If the file's own order is the right one, add ar1_order: row."
            )

    def _is_one_way(self, steps: FloatArray) -> bool:
        """Whether a column only rises, or only falls, within each series."""
        series = self.series()[self._neighbours[0] >= 0]
        return set(series[steps > 0].tolist()).isdisjoint(series[steps < 0].tolist())

    def _check_range(self, rho: FloatArray) -> None:
        if not (np.abs(rho) < 1).all():
            raise InputError(f"{self.settings.place}: ar1 is a correlation, so it must lie between -1 and 1.")

    def whitened(self) -> tuple[Node, Node]:
        previous, following = self._neighbours
        z, sd = self.scatter.residual / self.scatter.sd, self.scatter.sd
        before = call(linear_map(_shift(previous), _shift(following), self.kept_apart()), z)
        follows = row_constants((previous >= 0).astype(np.float64))
        narrowing = expand("where(follows, sqrt(1 - rho^2), 1)", follows=follows, rho=self._rho)
        return (z - self._rho * before) / narrowing, sd * narrowing

    def leave_one_out(self, points: FloatArray) -> RowBlocks:
        """The precision matrix is tridiagonal, so a row needs only its two neighbours."""
        frame, _, residual, sd, _ = self.scatter
        trees, (previous, following) = [residual / sd, sd, self._rho], self._neighbours
        for rows, _ in frame.blocks(trees, block_rows(trees, len(points))):
            neighbours = np.stack([previous[rows], rows, following[rows]])
            needed = np.unique(neighbours[neighbours >= 0])
            z, sds, rho = (frame if len(needed) == frame.rows else frame.take(needed)).evaluate(trees, points)
            before, own, after = np.searchsorted(needed, neighbours)
            # A neighbour that does not exist has no correlation with the row.
            back, forward = rho[:, own] * (neighbours[0] >= 0), rho[:, after] * (neighbours[2] >= 0)
            precision = 1 / (1 - back**2) + forward**2 / (1 - forward**2)
            pull = (z[:, own] - back * z[:, before]) / (1 - back**2)
            pull -= forward * (z[:, after] - forward * z[:, own]) / (1 - forward**2)
            yield rows, given_the_others(pull, precision) - np.log(sds[:, own])

    def draw(self, points: FloatArray, rng: np.random.Generator) -> FloatArray:
        sds, rho = self.scatter.frame.evaluate([self.scatter.sd, self._rho], points)
        self._check_range(rho)
        previous = self._neighbours[0]
        rho = np.where(previous >= 0, rho, 0).T
        series = rng.standard_normal(sds.shape).T * np.sqrt(1 - rho**2)
        for row in self._in_order:
            series[row] += rho[row] * series[previous[row]]
        return sds * series.T


def _shift(sources: IntArray) -> Callable[[FloatArray], FloatArray]:
    present = sources >= 0
    return lambda values: np.where(present, values.take(sources, axis=-1), 0.0)
