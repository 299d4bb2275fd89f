"""`gp`: a Gaussian process, which is a sum of kernels, beside independent normal noise."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray, IntArray, slices
from mcfit.config.settings import NoiseSettings
from mcfit.errors import InputError, listing, suggestion
from mcfit.formula.parser import expand, match_arguments, parse
from mcfit.formula.tree import Node, add_all, call, walk
from mcfit.limits import MAX_DENSE_PROCESS_ROWS
from mcfit.model.binding.scope import Scope
from mcfit.model.frame import Frame, distinct
from mcfit.model.noise.correlated.base import Scatter, group_column
from mcfit.model.noise.correlated.factors import CovarianceFactor, DenseFactor, Factorised, as_batch
from mcfit.model.noise.correlated.kalman import FilterLayout, KalmanFactor
from mcfit.model.noise.correlated.kernels import KERNELS, Kernel

# New rows that are conditioned at once under a dense kernel.
_NEW_ROWS = 1000


class _Term(NamedTuple):
    kernel: Kernel
    time: Node
    arguments: dict[str, Node]  # sd, and then the kernel's own


class _Rows(NamedTuple):
    times: Sequence[FloatArray]  # of each term
    series: IntArray


class GaussianProcess(Factorised):
    is_process = True

    def __init__(self, settings: NoiseSettings, scope: Scope, scatter: Scatter) -> None:
        super().__init__(settings, scope, scatter)
        assert settings.gp
        self._place, self.by = settings.gp.place, group_column(settings.gp_by, scope)
        self._terms = [_bind_term(part, scope, self._place) for part in _summands(parse(*settings.gp))]
        given = [pair for term in self._terms for pair in term.arguments.items()]
        self.trees = [*(term.time for term in self._terms), *(tree for _, tree in given)]
        # An argument out of range means zero density.
        self.arguments = [
            expand("where(x >= 0, x, inf - inf)" if name == "sd" else "where(x > 0, x, inf - inf)", x=tree)
            for name, tree in given
        ]
        self.added_sd = call("sqrt", add_all(tree * tree for name, tree in given if name == "sd"))
        is_one_axis = len({term.time for term in self._terms}) == 1
        self._is_linear = is_one_axis and all(term.kernel.transition for term in self._terms)

    @cached_property
    def _rows(self) -> _Rows:
        return _Rows([self.scatter.frame.constant(term.time) for term in self._terms], self.series())

    def check(self) -> None:
        frame, (times, series) = self.scatter.frame, self._rows
        if (undefined := ~np.isfinite(sum(times, np.zeros(frame.rows)))).any():
            raise InputError(
                f"{frame.table.places(undefined)}: the t of the gp is not finite. Correct the row."
            )
        for name, tree in (pair for term in self._terms for pair in term.arguments.items()):
            self._check_argument(name, tree)
        if not self._is_linear and (longest := np.bincount(series).max()) > MAX_DENSE_PROCESS_ROWS:
            linear = [name for name, kernel in KERNELS.items() if kernel.transition]
            raise InputError(
                f"{self._place}: this takes time in the cube of the rows, so its limit is "
                f"{MAX_DENSE_PROCESS_ROWS:,} rows in a series, and there are {longest:,}. Use kernels of one "
                f"t from among {listing(linear)}, which have no limit."
            )

    def _check_argument(self, name: str, tree: Node) -> None:
        frame, series = self.scatter.frame, self._rows.series
        first_rows = np.unique(series, return_index=True)[1][series]
        for leaf in (node for node in walk(tree) if node.kind in ("column", "grouped")):
            values = np.asarray(frame.position(leaf) if leaf.by_point else frame.column(leaf))
            if (values != values[first_rows]).any():
                raise InputError(
                    f"{self._place}: a kernel's {name} must be the same for all the rows of a series. If it "
                    "differs between groups, make them independent with gp_by: COLUMN."
                )
        if not tree.by_point and not (np.isfinite(values := frame.constant(tree)) & (values > 0)).all():
            raise InputError(f"{self._place}: a kernel's {name} must be a number above zero.")

    def sizes(self) -> tuple[int, int]:
        if self._is_linear:
            states = sum(term.kernel.states for term in self._terms)
            return 100 + 50 * states**2 + 10 * states**3, (states + 2) ** 2
        counts = np.bincount(self._rows.series)
        width = int(counts @ counts // counts.sum())
        return 60 * width * len(self._terms) + width**2 // 10, 2 * width

    def _by_term(self, values: Sequence[FloatArray]) -> Iterator[tuple[Kernel, FloatArray, list[FloatArray]]]:
        """Deal out the values of `arguments`: each kernel's sd, and its others."""
        each = iter(values)
        for term in self._terms:
            yield term.kernel, next(each), [next(each) for _ in term.kernel.arguments]

    def factor(self, sd: FloatArray, *arguments: FloatArray) -> CovarianceFactor:
        sd = np.where(sd > 0, sd, np.nan)
        if self._is_linear:
            return self._kalman(self._rows, sd, arguments)
        return self._dense(sd, arguments)

    def _kalman(self, rows: _Rows, sd: FloatArray, arguments: Sequence[FloatArray]) -> KalmanFactor:
        order = np.lexsort([rows.times[0], rows.series])
        layout, (gaps, follows) = FilterLayout(order, len(sd)), np.zeros((2, 1, len(order)))
        follows[0, order[1:]] = np.diff(rows.series[order]) == 0
        gaps[0, order[1:]] = np.diff(rows.times[0][order])
        gaps, follows = layout.arranged(gaps * follows), layout.arranged(follows)
        values = [layout.arranged(value) for value in arguments]
        states = sum(term.kernel.states for term in self._terms)
        moves = np.zeros((states, states, *layout.is_padding.shape, len(sd)))
        links, first = np.zeros((states, *np.broadcast_shapes(*map(np.shape, values)))), 0
        for kernel, size, others in self._by_term(values):
            assert kernel.transition
            matrix, vector = kernel.transition(gaps, *others)
            for row, column in np.ndindex(kernel.states, kernel.states):
                moves[first + row, first + column] = matrix[row][column]
                links[first + row] = size**2 * vector[row]
            if first:  # the filter observes only the first state, so make that the sum of the processes
                moves[0] += moves[first]
                moves[:, first] -= moves[:, 0]
                links[0] += links[first]
            first += kernel.states
        moves[:, :, follows[..., 0] == 0] = 0
        return KalmanFactor(layout, moves, links, layout.arranged(sd**2))

    def _covariance(
        self, gaps: Sequence[FloatArray], arguments: Sequence[FloatArray], row: int
    ) -> FloatArray:
        """Return the (point, ...) covariance at each term's gaps, in the series that has this row."""
        values = [value[:, min(row, value.shape[1] - 1), None, None] for value in arguments]
        terms = zip(self._by_term(values), gaps, strict=True)
        return sum(size**2 * kernel.correlation(gap, *others) for (kernel, size, others), gap in terms)  # type: ignore[return-value]

    def _dense(self, sd: FloatArray, arguments: Sequence[FloatArray]) -> DenseFactor:
        times, series = self._rows
        groups = np.split(np.argsort(series, kind="stable"), np.bincount(series).cumsum()[:-1])
        gaps = ([np.abs(time[rows, None] - time[rows]) for time in times] for rows in groups)
        pairs = zip(groups, gaps, strict=True)
        return DenseFactor([(rows, self._covariance(each, arguments, rows[0])) for rows, each in pairs], sd)

    @np.errstate(all="ignore")
    def conditioned(self, frame: Frame, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        own = self.scatter.frame
        series = np.zeros(frame.rows, dtype=np.intp)
        if self.by:
            series = distinct(np.concatenate([each.table.labels(self.by) for each in (own, frame)]))[2][
                own.rows :
            ]
        new = _Rows([frame.constant(term.time) for term in self._terms], series)
        at_own = own.compile([self.scatter.residual, *self.inputs])
        at_new = frame.compile(self.arguments)
        condition = self._by_smoothing if self._is_linear else self._by_solving
        added = frame.rows if self._is_linear else min(frame.rows, _NEW_ROWS)
        parts = [
            condition(as_batch(at_own(batch), len(batch)), new, as_batch(at_new(batch), len(batch)))
            for batch in self.batches(points, self.sizes()[1] * (own.rows + added))
        ]
        means, variances = (np.vstack(each) for each in zip(*parts, strict=True))
        is_placed = np.isfinite(new.times).all(axis=0)
        return np.where(is_placed, means, np.nan), np.sqrt(np.maximum(variances, 0))

    def _by_smoothing(
        self, own: Sequence[FloatArray], new: _Rows, arguments: Sequence[FloatArray]
    ) -> tuple[FloatArray, FloatArray]:
        """Put the new rows among the data, as rows that were not observed."""
        count, points = self.scatter.frame.rows, len(own[0])
        residuals, sd, *joined = (
            np.hstack(
                [np.broadcast_to(old, (points, count)), np.broadcast_to(added, (points, len(new.series)))]
            )
            for old, added in zip(own, [np.zeros(1), np.full(1, np.inf), *arguments], strict=True)
        )
        times = np.concatenate([self._rows.times[0], np.nan_to_num(new.times[0], posinf=0, neginf=0)])
        rows = _Rows([times], np.concatenate([self._rows.series, new.series]))
        means, variances = self._kalman(rows, sd, joined).unobserved(residuals)
        return means[:, count:], variances[:, count:]

    def _by_solving(
        self, own: Sequence[FloatArray], new: _Rows, arguments: Sequence[FloatArray]
    ) -> tuple[FloatArray, FloatArray]:
        residuals, sd, *own_arguments = own
        factor, means = self._dense(sd, own_arguments), np.zeros((len(sd), len(new.series)))
        whitened = factor.whiten(residuals)[0]
        variances = means + sum(size**2 for _, size, _ in self._by_term(arguments))
        for series, (rows, lower) in enumerate(factor.lowers):
            wanted = np.flatnonzero(new.series == series)
            for block in (wanted[some] for some in slices(len(wanted), _NEW_ROWS)):
                pairs = zip(self._rows.times, new.times, strict=True)
                gaps = [np.abs(old[rows, None] - added[block]) for old, added in pairs]
                links = np.linalg.solve(lower, self._covariance(gaps, own_arguments, rows[0]))
                means[:, block] = np.einsum("pi,pij->pj", whitened[:, rows], links)
                variances[:, block] -= (links**2).sum(axis=1)
        return means, variances


def _summands(tree: Node) -> list[Node]:
    is_sum = tree.kind == "apply" and tree.label == "+"
    return [part for side in tree.arguments for part in _summands(side)] if is_sum else [tree]


def _bind_term(tree: Node, scope: Scope, place: str) -> _Term:
    name = tree.label.lower() if tree.kind in ("name", "apply") else ""
    if name not in KERNELS:
        hint = suggestion(name, KERNELS) or f" The kernels are {listing(KERNELS)}."
        raise InputError(f"{place}: gp is a kernel, or a sum of them, as in matern32(t, sd, length).{hint}")
    names = ("t", "sd", *KERNELS[name].arguments)
    given = match_arguments(tree, names, place)
    time, *arguments = (scope.bind(given[key], place) for key in names)
    if time.by_point or not time.by_row:
        raise InputError(f"{place}: the first argument of {name} is a column, or a formula of columns.")
    return _Term(KERNELS[name], time, dict(zip(names[1:], arguments, strict=True)))
