"""Decides how a dataset's fit is best shown, and works out the numbers of its figure."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property

import numpy as np

from mcfit.analysis.fit_view.grid import TOLERANCE, CurveGrid
from mcfit.analysis.fit_view.histogram import histograms
from mcfit.analysis.fit_view.polar import continuous_phase, polar_part
from mcfit.analysis.fit_view.view import Curves, LegendNames, Points, View, Words, select
from mcfit.analysis.predict import (
    bands,
    conditioned_bands,
    curve_of,
    innovations,
    limit_directions,
    process_trees,
    residuals,
    without_process,
)
from mcfit.analysis.summary import DEFAULT_INTERVAL, interval_of
from mcfit.arrays import FloatArray, IntArray
from mcfit.chain.stored import StoredChain, best_draw, generator_for, some_draws
from mcfit.errors import InputError, UserCodeError
from mcfit.formula.parser import unquoted
from mcfit.formula.tree import ZERO, HasLabel, Node, add_all, walk
from mcfit.limits import MAX_FIGURE_ROWS
from mcfit.model.dataset import Dataset
from mcfit.model.frame import Frame, columns_of, couples_rows, distinct, groups_by
from mcfit.model.model import Model
from mcfit.model.noise.simulation import Replicator, fitted_rows, marginal_noise
from mcfit.records import StoredDataset

_MOST_DRAWS = 2000
# Draws times places: a few hundredths of a second.
_CURVE_VALUES, _RESIDUAL_VALUES = 600_000, 200_000
_PILOTS = 3
# A curve of more columns than this is seldom a function of one.
_MOST_COLUMNS = 12
# A second input splits the rows into curves if it has so few levels, each with so many values of x.
_MOST_SERIES, _FEWEST_IN_SERIES = 12, 4
# A curve stands for the fitted values if it misses none by more than this share of their range.
_AGREEMENT = 0.02
_CURVE_ALONE = "Without the process"
_PROCESS_PLACES = 600


def view_of(chain: StoredChain, model: Model, dataset: Dataset, most_draws: int | None = None) -> View | None:
    """Return the figure's contents, or None where no figure makes sense."""
    if not dataset.has_data:
        return None
    number, most_draws = model.datasets.index(dataset), most_draws or _MOST_DRAWS
    stored = chain.record.data.datasets[number]
    with np.errstate(all="ignore"):
        if not dataset.settings.part:
            viewer = _Viewer(chain, model, dataset, stored, most_draws)
            return viewer.regression() if dataset.model else viewer.density()
        if model.subtracted or model.components:
            raise InputError("plot.subtract and plot.components are for real data. Leave them out.")
        # Of complex data, the real response is shown as the magnitude, and the imaginary one as the phase.
        is_phase = dataset.settings.part == "imag"
        real, imag = model.datasets[number - is_phase :][:2]
        part, title = ("phase", "Phase (°)") if is_phase else ("magnitude", "Magnitude")
        view = _Viewer(chain, model, polar_part(real, imag, part), stored, most_draws).regression()
        view = view._replace(words=view.words._replace(y=title, part=part))
        return continuous_phase(view) if is_phase else view


class _Viewer:
    def __init__(
        self, chain: StoredChain, model: Model, dataset: Dataset, stored: StoredDataset, most_draws: int
    ) -> None:
        self.chain, self.dataset, self.most_draws = chain, dataset, most_draws
        self.labels, self.plot, self.stored = model.config.labels, model.config.plot, stored
        self.pilots = np.vstack([some_draws(chain, 1, _PILOTS - 1), best_draw(chain)])
        self.rng, self.best = generator_for(chain), self.pilots[-1:]
        self.frame, self.fitted = fitted_rows(dataset), curve_of(dataset)
        self.subtracted = self._usable(model.subtracted) if dataset.model else {}
        if self.subtracted and self._is_proportion:
            raise InputError(
                "plot.subtract: successes are drawn as proportions, from which nothing can be taken."
            )
        self.less = add_all(self.subtracted.values())
        self.curve = self.fitted - self.less  # as it is drawn
        self.components = self._usable(model.components)
        given_x = model.plot_x if model.plot_x and self.frame.can_evaluate(model.plot_x) else None
        # A Gaussian process is drawn with the curve, unless x folds it. Then it is taken from the data.
        self.process = [] if chain.run.is_prior_only else process_trees(dataset)
        self.drawn_process = [] if given_x and _folds(given_x) else self.process
        self.groups = groups_by(self.frame, self._group_columns(model))
        self.shown = [self.curve, *self.components.values(), *self.drawn_process, *filter(None, [given_x])]
        self.is_coupled = couples_rows([*dataset.trees, *self.shown])
        self.swept = self._swept_column(given_x)
        self.x, self.x_name = self._choose_x(given_x)

    def _usable(self, trees: Mapping[str, Node]) -> dict[str, Node]:
        return {name: tree for name, tree in trees.items() if self.frame.can_evaluate(tree)}

    def _group_columns(self, model: Model) -> list[str]:
        if model.plot_group in self.frame.table.names:
            return [model.plot_group]
        columns = sorted(columns_of(self.curve, *self.drawn_process)[1]) or self._series_column(model.plot_x)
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

    def _swept_column(self, x: Node | None) -> str | None:
        """Return the column of which all that is shown is a function within each group, if there is one."""
        varying = self._varying(*self.shown)
        if self.is_coupled or set(varying) & columns_of(*self.shown)[1] or len(varying) > _MOST_COLUMNS:
            return None
        if len(varying) < 2:
            return next(iter(varying), None if self.groups.columns else "row")
        candidates = [name for name in self.frame.table.names if name in (self._varying(x) if x else varying)]
        with suppress(UserCodeError):  # the function accepts only the data's own values
            rows = self.groups.rows()
            misses = {
                name: CurveGrid(self.frame, name, rows).miss(self.shown, self.best) for name in candidates
            }
            # Of columns that serve equally, the first in the table is the likeliest x.
            return next((name for name, miss in misses.items() if miss <= TOLERANCE), None)
        return None

    def _choose_x(self, given: Node | None) -> tuple[Node | None, str]:
        if given and self.plot.x:
            return given, unquoted(self.plot.x.text)
        names = [self.swept] if self.swept else self._varying(self.curve, *self.drawn_process)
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
        headers = {**(source.columns if source else {}), **self.stored.get("headers", {})}
        header = None if name in self.labels else headers.get(name)
        return header if header and isinstance(header, str) else name

    def _view(self, kind: str, x_name: str, y_name: str, remark: str, points: Points, curves: Curves) -> View:
        x, y, group = map(self._title, (x_name, y_name, ", ".join(self.groups.columns)))
        taken = [*self.subtracted, *["process"] * bool(self.process and not self.drawn_process)]
        # Say what was subtracted, unless the user has labelled the axis.
        y += "".join(f" − {_as_term(name)}" for name in taken if y_name not in self.labels)
        dates = self.stored.get("dates", ())
        is_date = kind in ("curve", "rows", "density") and self.x and self.x.label in dates
        words = Words(kind, self.dataset.settings.table_name, x, y, group, remark, "date" if is_date else "")
        names = LegendNames(
            np.array(self.groups.labels, np.str_),
            np.array([*self.components, *[_CURVE_ALONE] * bool(self.drawn_process)], np.str_),
        )
        return View(words, names, points, curves)

    def regression(self) -> View:
        curves = self._smooth_curves()
        rows = self._rows_to_draw(curves)
        # A function that couples rows must see them all, so its rows are thinned afterwards.
        kept = np.arange(self.frame.rows) if self.is_coupled else rows
        frame = self.frame if self.is_coupled else self.frame.take(kept)
        kind, x_name = "curve", self.x_name
        if curves is None:
            at_rows = self._curves(frame, self.groups.of_row[kept])
            kind, x_name, x = self._without_curve(at_rows)
            points = self._points(frame, kept, x)
            curves = at_rows._replace(x=x)
            if self.is_coupled:
                points, curves = select(points, rows), select(curves, rows)
            curves = select(curves, np.lexsort((curves.x, curves.group)))
        else:
            assert self.x
            points = self._points(frame, kept, self._at_best(self.x, frame))
        remark = f"{len(rows):,} of the {self.frame.rows:,} rows are drawn." * (len(rows) < self.frame.rows)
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
        return np.rint(self._at_best(self.dataset.noise.tree("n", self.fitted), frame))

    def _without_curve(self, at_rows: Curves) -> tuple[str, str, FloatArray]:
        if self.x:
            is_function = (
                len(self._varying(self.curve, self.x, *self.drawn_process)) <= 1 and self.x.kind == "column"
            )
            return "curve" if is_function else "rows", self.x_name, at_rows.x
        if not self._varying(self.curve, *self.drawn_process):
            return "groups", ", ".join(self.groups.columns), at_rows.group.astype(np.float64)
        return "parity", self._response_name, at_rows.median

    def _rows_to_draw(self, curves: Curves | None) -> IntArray:
        """Thin at random, since a stride would alias, but keep the rows where the curve has detail."""
        is_averaged = curves is not None and (self.plot.bins or self.plot.points == "mean")
        if self.frame.rows <= MAX_FIGURE_ROWS or is_averaged:
            return np.arange(self.frame.rows)
        rows = generator_for(self.chain).choice(self.frame.rows, MAX_FIGURE_ROWS, replace=False)
        # The two views of complex data must have the same rows.
        if curves is not None and self.x and not self.dataset.settings.part:
            x = self._at_best(self.x, self.frame)
            order = np.argsort(x)
            rows = np.append(rows, order[np.minimum(np.searchsorted(x[order], curves.x), len(x) - 1)])
        return np.unique(rows)

    def _points(self, frame: Frame, rows: IntArray, x: FloatArray) -> Points:
        """`frame` has these `rows` of the dataset."""
        assert self.dataset.response
        white = without_process(self.dataset)
        noise, draws = marginal_noise(white), self._draws(frame.rows, _RESIDUAL_VALUES)
        few = draws[:: frame.rows // (2 * MAX_FIGURE_ROWS) + 1]
        fitted, taken = _median(self.fitted, frame, few), _median(self.less, frame, few)
        if self.process:
            process = conditioned_bands(self.dataset, ZERO, frame, few, DEFAULT_INTERVAL, self.rng).median
            fitted, taken = fitted + process, taken + (0 if self.drawn_process else process)
        misses, trials = residuals(white, frame, fitted, draws), self._trials(frame)
        nothing = np.full(frame.rows, np.nan)
        scale = noise.arguments.get(noise.kind.scale)
        # Fitted scatter is what the predictive band shows; bars are for errors that came with the data.
        has_bars = noise.kind.error_bars or (
            scale and (not scale.by_point or _number_leaves(scale) - _number_leaves(self.fitted))
        )
        sides = noise.kind.error_bars or ("0", "0")
        below, above = (self._at_best(noise.tree(name, self.fitted), frame) for name in sides)
        x_sds = [uncertain.sd for uncertain in noise.uncertain if uncertain.column is self.x]
        return Points(
            group=self.groups.of_row[rows],
            x=x,
            y=frame.constant(self.dataset.response) / trials - taken,
            x_error=self._at_best(x_sds[0], frame) if x_sds else nothing,
            y_error=misses.spread if has_bars else nothing,
            limit=limit_directions(self.dataset, frame),
            residual=innovations(self.dataset, draws)[rows] if self.process else misses.standardised,
            miss=misses.raw / trials,
            bar_shift=(above - below) / 2,
        )

    def _curves(self, frame: Frame, group: IntArray) -> Curves:
        draws, interval = self._draws(frame.rows, _CURVE_VALUES), interval_of(self.chain)
        few = self._draws(frame.rows, _RESIDUAL_VALUES)
        parts = [_median(tree, frame, few) for tree in self.components.values()]
        if self.drawn_process:
            band = conditioned_bands(self.dataset, self.curve, frame, few, interval, self.rng)
            parts.append(_median(self.curve, frame, few))
        else:
            measured = without_process(self.dataset) if self.process else self.dataset
            replicator = Replicator(measured, draws, self.rng, whole=False) if measured.noise else None
            band = bands(self.fitted, frame, draws, interval, replicator, self.less)
        trials = self._trials(frame)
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
        if self.x is None or self.swept is None or self.is_coupled:
            return None
        grid = CurveGrid(self.frame, self.swept, self.groups.rows())
        try:
            places = self._places(grid)
            frame = grid.frame_at(places, [*self.shown, self.x, *self.dataset.trees])
            group = np.repeat(np.arange(len(places)), [len(each) for each in places])
            if not self._follows_x(frame, group):
                return None
            curves = self._curves(frame, group)
        except UserCodeError:  # the function accepts only the data's own values
            return None
        return select(curves, np.lexsort((curves.x, curves.group)))

    def _places(self, grid: CurveGrid) -> list[FloatArray]:
        """Choose the values of the swept column at which each group's curve is drawn."""
        count = len(grid.groups)
        may_share = count > 1 and self.dataset.model and not columns_of(*self.drawn_process)[1]
        if may_share and grid.is_one_curve(self.curve, self.best):
            spans = [(grid.values.min(), grid.values.max())]
            grid = CurveGrid(self.frame, grid.column, grid.groups[:1])
        else:
            spans = grid.spans()
        places = grid.places(self.curve, self._cycles(grid, spans), self.pilots, count)
        if self.drawn_process:
            places = [np.union1d(own, np.linspace(own[0], own[-1], _PROCESS_PLACES)) for own in places]
        return places * (count // len(places))

    def _cycles(self, grid: CurveGrid, spans: list[tuple[float, float]]) -> list[tuple[float, float]]:
        """Narrow each group's span to one cycle, if x folds the column."""
        assert self.x
        if not (folds := _folds(self.x)):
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
        self.x, self.swept = Node("column", varying[0]), varying[0]
        values = self.frame.table.numbers(varying[0])
        curves = self._smooth_curves() if len(np.unique(values)) > 2 else None
        if curves is None:
            return None
        found = histograms(values, self.groups.rows(), curves, rescale=not self.chain.run.is_prior_only)
        return found and self._view("density", varying[0], "Probability density", *found)


def _number_leaves(tree: Node) -> set[Node]:
    return {node for node in walk(tree) if node.kind == "column" and not isinstance(node.label, HasLabel)}


def _folds(x: Node) -> list[Node]:
    return [node for node in walk(x) if node.operation == "mod" and node.by_row]


def _median(tree: Node, frame: Frame, draws: FloatArray) -> FloatArray:
    return np.zeros(frame.rows) if tree is ZERO else bands(tree, frame, draws, DEFAULT_INTERVAL).median


def _as_term(formula: str) -> str:
    return f"({formula})" if "+" in formula or "-" in formula else formula


def _middle_cycle(span: tuple[float, float], cycles: FloatArray) -> tuple[float, float]:
    """Narrow a span, over which the count of cycles runs between these two values, to one whole cycle."""
    if not abs(cycles[1] - cycles[0]) > 1:
        return span
    # Just inside the cycle, so that rounding does not wrap its ends.
    ends = np.floor(cycles.mean()) + np.array([1e-6, 1 - 1e-6])
    low, high = np.sort(span[0] + (ends - cycles[0]) / (cycles[1] - cycles[0]) * (span[1] - span[0]))
    return low, high
