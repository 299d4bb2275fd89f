"""Decides how a dataset's fit is best shown, and works out the numbers of its figure."""

from functools import cached_property

import numpy as np

from mcfit.analysis.fit_view.grid import Grid, groups_by
from mcfit.analysis.fit_view.histogram import histograms
from mcfit.analysis.fit_view.view import Curves, Names, Points, View, Words, select
from mcfit.analysis.predict import bands, curve_of, limit_directions, residuals
from mcfit.analysis.summary import DEFAULT_INTERVAL, interval_of
from mcfit.arrays import FloatArray, IntArray
from mcfit.chain.restore import best_draw, generator_for, is_prior_only, some_draws
from mcfit.chain.stored import StoredChain
from mcfit.formula.tree import Node, walk
from mcfit.limits import MAX_FIGURE_ROWS
from mcfit.model.dataset import Dataset
from mcfit.model.frame import Frame, columns_of, couples_rows, distinct
from mcfit.model.model import Model
from mcfit.model.noise.simulation import COVARIANCE_SD, Replicator, fitted_rows, marginal_noise
from mcfit.model.python_model import UserCodeError

_MOST_DRAWS = 2000
# Draws times places: a few hundredths of a second.
_CURVE_VALUES, _RESIDUAL_VALUES = 600_000, 200_000
_PILOTS = 3
# A second input splits the rows into curves if it has so few levels, each with so many values of x.
_MOST_SERIES, _FEWEST_IN_SERIES = 12, 4
# A curve stands for the fitted values if it misses none by more than this share of their range.
_AGREEMENT = 0.02


def view_of(chain: StoredChain, model: Model, dataset: Dataset, most_draws: int = _MOST_DRAWS) -> View | None:
    """Return the figure's contents, or None where no figure makes sense."""
    if not dataset.has_data:
        return None
    with np.errstate(all="ignore"):
        viewer = _Viewer(chain, model, dataset, most_draws)
        return viewer.regression() if dataset.model else viewer.density()


class _Viewer:
    def __init__(self, chain: StoredChain, model: Model, dataset: Dataset, most_draws: int) -> None:
        self.chain, self.dataset, self.most_draws = chain, dataset, most_draws
        self.labels = model.config.labels
        self.rng, self.best = generator_for(chain), best_draw(chain)[None]
        self.frame, self.curve = fitted_rows(dataset), curve_of(dataset)
        self.groups = groups_by(self.frame, self._group_columns(model))
        self.components = {name: tree for name, tree in model.components.items() if self._can_show(tree)}
        self.x, self.x_name = self._choose_x(model)
        self.is_coupled = couples_rows([*dataset.trees, *self.components.values(), self.x or self.curve])

    def _can_show(self, tree: Node) -> bool:
        return set.union(*columns_of(tree)) <= set(self.frame.table.names)

    def _group_columns(self, model: Model) -> list[str]:
        if model.plot_group in self.frame.table.names:
            return [model.plot_group]
        columns = sorted(columns_of(self.curve)[1]) or self._series_column(model.plot_x)
        return sorted(columns, key=lambda name: -self._levels(name))

    def _levels(self, column: str) -> int:
        return len(distinct(self.frame.table.labels(column))[0])

    def _series_column(self, x: Node | None) -> list[str]:
        """Of two inputs, find one that is held at a few levels while the other is swept."""
        inputs = self.dataset.inputs
        if len(inputs) != 2 or not self.dataset.model:
            return []
        along_x = columns_of(x)[0] if x else set()
        held, swept = sorted(inputs, key=lambda name: (name in along_x, self._levels(name)))
        if held in along_x or self._levels(held) > _MOST_SERIES:
            return []
        values = self.frame.table.numbers(swept)
        sweeps = [len(set(values[rows].tolist())) for rows in groups_by(self.frame, [held]).rows()]
        return [held] if min(sweeps) >= _FEWEST_IN_SERIES else []

    def _varying(self, *trees: Node) -> list[str]:
        """List the columns that the trees read and that change within a group."""
        table, (numeric, labelled) = self.frame.table, columns_of(*trees)
        columns = {name: table.numbers(name) for name in numeric} | {n: table.labels(n) for n in labelled}
        return [name for name, values in columns.items() if not self.groups.is_constant(values)]

    def _choose_x(self, model: Model) -> tuple[Node | None, str]:
        if model.plot_x and model.config.plot.x and self._can_show(model.plot_x):
            return model.plot_x, model.config.plot.x.text.strip("`")
        names = self._varying(self.curve) or ([] if self.groups.columns else ["row"])
        if len(names) == 1 and names[0] not in columns_of(self.curve)[1]:
            return Node("column", names[0]), names[0]
        return None, ""

    def _at_best(self, tree: Node, frame: Frame) -> FloatArray:
        return frame.evaluate([tree], self.best)[0][0]

    def _draws(self, rows: int, values: int) -> FloatArray:
        return some_draws(self.chain, rows, self.most_draws, values)

    def _title(self, name: str) -> str:
        """Prefer the header of a renamed column, which has the unit, unless the config gives a label."""
        source = self.dataset.settings.data
        header = source.columns.get(name) if source and name not in self.labels else None
        return header if isinstance(header, str) else name

    def _view(self, kind: str, x_name: str, y_name: str, remark: str, points: Points, curves: Curves) -> View:
        titles = map(self._title, (x_name, y_name, ", ".join(self.groups.columns)))
        words = Words._make([kind, self.dataset.name, *titles, remark])
        names = Names(np.array(self.groups.labels, np.str_), np.array(list(self.components), np.str_))
        return View(words, names, points, curves)

    def regression(self) -> View:
        curves = self._smooth_curves()
        rows = self._rows_to_draw(curves)
        # A function that couples rows must see them all, so its rows are thinned afterwards.
        frame = self.frame if self.is_coupled else self.frame.take(rows)
        group = self.groups.of_row if self.is_coupled else self.groups.of_row[rows]
        kind, x_name = "curve", self.x_name
        if curves is None:
            at_rows = self._curves(frame, group)
            kind, x_name, x = self._without_curve(at_rows)
            points = self._points(frame, group, x, at_rows.median)
            curves = at_rows._replace(x=x)
            if self.is_coupled:
                points, curves = select(points, rows), select(curves, rows)
            curves = select(curves, np.lexsort((curves.x, curves.group)))
        else:
            assert self.x
            points = self._points(frame, group, self._at_best(self.x, frame), None)
        remark = f"{len(rows):,} of {self.frame.rows:,} rows drawn" if len(rows) < self.frame.rows else ""
        return self._view(kind, x_name, self._response_name, remark, points, curves)

    @cached_property
    def _is_proportion(self) -> bool:
        return bool(self.dataset.noise and self.dataset.noise.kind.name == "binomial")

    @property
    def _response_name(self) -> str:
        return self.dataset.response_text + (" / trials" if self._is_proportion else "")

    def _trials(self, frame: Frame) -> FloatArray | float:
        """Return what divides the response, so that successes are drawn as a proportion."""
        if not (self._is_proportion and self.dataset.noise):
            return 1.0
        return np.rint(self._at_best(self.dataset.noise.tree("n", self.curve), frame))

    def _without_curve(self, at_rows: Curves) -> tuple[str, str, FloatArray]:
        if self.x:
            is_function = len(self._varying(self.curve, self.x)) <= 1 and self.x.kind == "column"
            return "curve" if is_function else "rows", self.x_name, at_rows.x
        if not self._varying(self.curve):
            return "groups", ", ".join(self.groups.columns), at_rows.group.astype(np.float64)
        return "parity", self._response_name, at_rows.median

    def _rows_to_draw(self, curves: Curves | None) -> IntArray:
        """Thin at random, since a stride would alias, but keep the rows where the curve has detail."""
        if self.frame.rows <= MAX_FIGURE_ROWS:
            return np.arange(self.frame.rows)
        rows = self.rng.choice(self.frame.rows, MAX_FIGURE_ROWS, replace=False)
        if curves is not None and self.x:
            x = self._at_best(self.x, self.frame)
            order = np.argsort(x)
            rows = np.append(rows, order[np.minimum(np.searchsorted(x[order], curves.x), len(x) - 1)])
        return np.unique(rows)

    def _points(self, frame: Frame, group: IntArray, x: FloatArray, fitted: FloatArray | None) -> Points:
        assert self.dataset.response
        noise, draws = marginal_noise(self.dataset), self._draws(frame.rows, _RESIDUAL_VALUES)
        if fitted is None:
            fitted = bands(self.curve, frame, draws, DEFAULT_INTERVAL).median
        misses = residuals(self.dataset, frame, fitted, draws)
        nothing = np.full(frame.rows, np.nan)
        scale = noise.arguments.get(noise.kind.scale)
        # Fitted scatter is what the predictive band shows; bars are for errors that came with the data.
        has_bars = scale and (not scale.by_point or columns_of(scale)[0] or COVARIANCE_SD in walk(scale))
        x_sds = [uncertain.sd for uncertain in noise.uncertain if uncertain.column is self.x]
        return Points(
            group,
            x,
            frame.constant(self.dataset.response) / self._trials(frame),
            self._at_best(x_sds[0], frame) if x_sds else nothing,
            misses.spread if has_bars else nothing,
            limit_directions(self.dataset, frame),
            misses.standardised,
        )

    def _curves(self, frame: Frame, group: IntArray) -> Curves:
        draws = self._draws(frame.rows, _CURVE_VALUES)
        interval = interval_of(self.chain)
        replicator = Replicator(self.dataset, draws, self.rng, whole=False) if self.dataset.noise else None
        band, trials = bands(self.curve, frame, draws, interval, replicator), self._trials(frame)
        few = self._draws(frame.rows, _RESIDUAL_VALUES)
        parts = [bands(tree, frame, few, interval).median for tree in self.components.values()]
        return Curves(
            group,
            self._at_best(self.x, frame) if self.x else np.zeros(frame.rows),
            band.median,
            band.lower,
            band.upper,
            band.predictive_lower / trials,
            band.predictive_upper / trials,
            np.reshape(parts, (len(parts), frame.rows)).T,
        )

    def _smooth_curves(self) -> Curves | None:
        """Evaluate between the data's rows, if the model is a function of x within each group."""
        if self.x is None or self.is_coupled:
            return None
        shown = [self.curve, self.x, *self.components.values()]
        varying = self._varying(*shown)
        if len(varying) != 1 or varying[0] in columns_of(*shown)[1]:
            return None
        grid = Grid(self.frame, varying[0], self.groups.rows())
        pilots = np.vstack([self.best, some_draws(self.chain, 1, _PILOTS - 1)])
        try:
            places = grid.places(self.curve, self._spans(grid), pilots)
            frame = grid.frame_at(places, [*shown, *self.dataset.trees])
            group = np.repeat(np.arange(len(places)), [len(each) for each in places])
            if not self._follows_x(frame, group):
                return None
            curves = self._curves(frame, group)
        except UserCodeError:  # the function accepts only the data's own values
            return None
        return select(curves, np.lexsort((curves.x, curves.group)))

    def _spans(self, grid: Grid) -> list[tuple[float, float]]:
        """Return each group's range of the column: its data's, or one cycle if x folds the column."""
        assert self.x
        spans = [(grid.values[rows].min(), grid.values[rows].max()) for rows in grid.groups]
        spans = [span if span[0] < span[1] else (grid.values.min(), grid.values.max()) for span in spans]
        folds = [node for node in walk(self.x) if node.operation == "mod" and node.by_row]
        if not folds:
            return spans
        ends = grid.frame_at([np.array(span) for span in spans], [self.x])
        phases, periods = (self._at_best(tree, ends).reshape(-1, 2) for tree in folds[-1].arguments)
        return [_middle_cycle(*each) for each in zip(spans, phases / periods, strict=True)]

    def _follows_x(self, frame: Frame, group: IntArray) -> bool:
        """Whether the curve over these rows, as a function of x, is also the fit at the data's rows."""
        assert self.x
        if self.x.kind == "column":
            return True
        x, curve = (self._at_best(tree, frame) for tree in (self.x, self.curve))
        data_x, fitted = (self._at_best(tree, self.frame) for tree in (self.x, self.curve))
        for index, rows in enumerate(self.groups.rows()):
            own = np.flatnonzero((group == index) & np.isfinite(x))
            own = own[np.argsort(x[own])]
            if not own.size:
                return False
            misses = np.abs(np.interp(data_x[rows], x[own], curve[own]) - fitted[rows])
            if (misses > _AGREEMENT * np.ptp(fitted)).any():
                return False
        return True

    def density(self) -> View | None:
        """Show a log likelihood of one column as that column's histogram and fitted density."""
        varying = self._varying(self.curve)
        if len(varying) != 1 or varying[0] not in self.dataset.inputs:
            return None
        self.x = Node("column", varying[0])
        values = self.frame.table.numbers(varying[0])
        curves = self._smooth_curves() if len(np.unique(values)) > 2 else None
        if curves is None:
            return None
        found = histograms(values, self.groups.rows(), curves, rescale=not is_prior_only(self.chain))
        return found and self._view("density", varying[0], "Probability density", *found)


def _middle_cycle(span: tuple[float, float], cycles: FloatArray) -> tuple[float, float]:
    """Narrow a span, over which the count of cycles runs between these two values, to one whole cycle."""
    if not abs(cycles[1] - cycles[0]) > 1:
        return span
    # Just inside the cycle, so that rounding does not wrap its ends.
    ends = np.floor(cycles.mean()) + np.array([1e-6, 1 - 1e-6])
    low, high = np.sort(span[0] + (ends - cycles[0]) / (cycles[1] - cycles[0]) * (span[1] - span[0]))
    return low, high
