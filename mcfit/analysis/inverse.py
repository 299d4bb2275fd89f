"""Inverse prediction: the x at which a standard curve gives a measured response.

Each draw of the parameters and of the noise is a curve of possible readings, which meets the measured one at
some x. Where the curves rise, x is below a value exactly if the draw's curve is above the reading there.
So the quantiles of x are where the predictive band's edges meet the reading (Fieller 1954), and one band
serves all the unknowns that differ only in their readings.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mcfit.analysis.predict import limit_directions, ordered_by_row
from mcfit.analysis.statistics import band_levels, quantiles_of_sorted
from mcfit.arrays import FloatArray, IntArray
from mcfit.chain.stored import StoredChain, best_draw, generator_for, some_draws
from mcfit.errors import UserCodeError
from mcfit.formula.tree import Node
from mcfit.model.dataset import Dataset
from mcfit.model.frame import Frame, columns_of, groups_by
from mcfit.model.noise.simulation import Replicator
from mcfit.tables.table import ArrayTable

STATUSES = ("", "ok", "below", "above", "ambiguous")
_UNREAD, _OK, _BELOW, _ABOVE, _AMBIGUOUS = range(len(STATUSES))
# The places within the standards' range, and on each side of it, which reach this many ranges away.
_INSIDE, _OUTSIDE, _REACH = 700, 300, 1e3
# A curve is level where it changes by less than this share of its range from place to place.
_LEVEL = 1e-7
# Draws times rows that are held at once, and about how many places one unknown's search visits.
_BLOCK_VALUES, _VISITS = 1_000_000, 10


class Unknowns(NamedTuple):
    """Each is (sample,). An end of the interval is infinite where the curve sets no limit."""

    median: FloatArray
    lower: FloatArray
    upper: FloatArray
    status: np.ndarray


def with_exact_x(dataset: Dataset) -> Dataset:
    """The standards' errors in x are no part of an unknown's reading."""
    assert dataset.noise
    return replace(dataset, noise=dataset.noise._replace(uncertain=()))


def other_columns(dataset: Dataset, column: str) -> list[str]:
    """List what a reading depends on, apart from x."""
    assert dataset.noise
    return sorted(set.union(*columns_of(dataset.formula, *dataset.noise.arguments.values())) - {column})


@np.errstate(all="ignore")
def read_unknowns(
    chain: StoredChain, dataset: Dataset, column: str, frame: Frame, samples: list[IntArray], interval: float
) -> Unknowns:
    """Find `column` for each sample, from the readings in its rows of `frame`."""
    assert dataset.response and dataset.noise
    readings = frame.constant(dataset.response)
    # Rows that agree in the other columns are of one condition.
    conditions = groups_by(frame, other_columns(dataset, column)).of_row
    standard = _StandardCurve(chain, dataset, column, frame, _VISITS * (conditions.max() + 1), interval)
    limits = np.zeros(frame.rows)
    if all(map(frame.can_evaluate, dataset.noise.limits)):
        limits = limit_directions(dataset, frame)
    found, status = np.full((3, len(samples)), np.nan), np.full(len(samples), _UNREAD)
    sizes = np.array([len(rows) for rows in samples])
    for size in np.unique(sizes[sizes > 0]):
        chosen = np.flatnonzero(sizes == size)
        rows = np.array([samples[index] for index in chosen])
        rows = np.take_along_axis(rows, conditions[rows].argsort(axis=1), axis=1)
        _, first, design_of = np.unique(conditions[rows], axis=0, return_index=True, return_inverse=True)
        step = max(1, _BLOCK_VALUES // (size * len(standard.places)))
        for start in range(0, len(first), step):
            own = (design_of >= start) & (design_of < start + step)
            search = _Search(standard, rows[first[start : start + step]], design_of[own] - start)
            found[:, chosen[own]], status[chosen[own]] = search.read(readings[rows[own]], limits[rows[own]])
    return Unknowns(found[0], found[1], found[2], np.array(STATUSES)[status])


class _StandardCurve:
    """The curve and its predictive band at fixed places along x, for the mean of some rows' readings.

    A design is the rows of one sample. It stands for all samples whose rows are of the same conditions.
    """

    def __init__(
        self, chain: StoredChain, dataset: Dataset, column: str, frame: Frame, cost: int, interval: float
    ) -> None:
        assert dataset.noise
        self._dataset, self._noise, self._column, self._frame = dataset, dataset.noise, column, frame
        self._best, self._rng = best_draw(chain)[None], generator_for(chain)
        self._points = some_draws(chain, cost)
        self._levels = band_levels(interval)
        self._replicators: list[Replicator] = []
        standards = dataset.frame.table.numbers(column)
        self.places = _places(standards)
        try:
            self._at_best("model", np.zeros(1, np.intp), np.arange(len(self.places)))
        except UserCodeError:  # the function accepts only values like the standards'
            self.places = self.places[(self.places >= standards.min()) & (self.places <= standards.max())]
        self.first, self.last = np.searchsorted(self.places, [standards.min(), standards.max()])

    def _at(self, rows: IntArray, places: IntArray) -> Frame:
        table = self._frame.table
        rows, places = (each.ravel() for each in np.broadcast_arrays(rows, places))
        numeric, labelled = columns_of(self._dataset.formula, *self._noise.arguments.values())
        numbers = {name: table.numbers(name)[rows] for name in numeric - {self._column}}
        labels = {name: table.labels(name)[rows] for name in labelled}
        return Frame(ArrayTable(table.source, numbers | {self._column: self.places[places]}, labels))

    def _at_best(self, formula: str, rows: IntArray, places: IntArray) -> FloatArray:
        tree: Node = self._noise.tree(formula, self._dataset.formula)
        shape = np.broadcast_shapes(rows.shape, places.shape)
        return self._at(rows, places).evaluate([tree], self._best)[0].reshape(shape)

    def weights(self, designs: IntArray) -> FloatArray:
        """Weigh the (design, row) readings by their noise at one x, so that error bars count."""
        middle = np.array([(self.first + self.last) // 2])
        weights = self._at_best(self._noise.kind.spread, designs, middle) ** -2.0
        is_usable = np.isfinite(weights).all(axis=1, keepdims=True) & (not self._noise.kind.counts)
        weights = np.where(is_usable, weights, 1)
        return weights / weights.sum(axis=1, keepdims=True)

    def curves(self, designs: IntArray, weights: FloatArray) -> FloatArray:
        """Return the (design, place) readings that the best fit expects."""
        expected = self._at_best(self._noise.kind.expected, designs[:, :, None], np.arange(len(self.places)))
        return (weights[:, :, None] * expected).sum(axis=1)

    def band(self, designs: IntArray, weights: FloatArray, places: IntArray) -> FloatArray:
        """Return the median, lower and upper reading, (3, design), of each design at its own place."""
        size, band = designs.shape[1], np.empty((3, len(places)))
        while len(self._replicators) < size:
            self._replicators.append(Replicator(self._dataset, self._points, self._rng, whole=False))
        step = max(1, _BLOCK_VALUES // (len(self._points) * size))
        for block in (slice(start, start + step) for start in range(0, len(places), step)):
            frame = self._at(designs[block].T, places[block])
            values = frame.compile(self._replicators[0].trees)(self._points)
            count = len(places[block])
            arguments = [np.broadcast_to(each, (len(self._points), frame.rows)) for each in values]
            mean = sum(
                weights[block, row]
                * replicator([each[:, row * count :][:, :count] for each in arguments], count)
                for row, replicator in enumerate(self._replicators[:size])
            )
            band[:, block] = quantiles_of_sorted(
                ordered_by_row(np.asarray(mean)), self._levels, stratified=True
            )
        return band


def _places(standards: FloatArray) -> FloatArray:
    """Return values of x: fine among the standards, on a linear and a log scale, and ever coarser outside."""
    low, high = standards.min(), standards.max()
    beyond = (high - low) * np.geomspace(1 / _INSIDE, _REACH, _OUTSIDE)
    parts = [np.linspace(low, high, _INSIDE), high + beyond, low - beyond]
    if low >= 0:
        least = standards[standards > 0].min()
        parts += [
            np.geomspace(least, high, _INSIDE),
            np.geomspace(least / _REACH**2, least, _OUTSIDE),
            np.zeros(1),
        ]
    return np.unique(np.concatenate(parts))


class _Branches(NamedTuple):
    """For each sample, the stretch of places over which its curve only rises or only falls."""

    first: IntArray
    last: IntArray
    start: IntArray  # the place nearest to the reading
    sign: IntArray  # 1 if the curve rises, -1 if it falls, and 0 if the reading is ambiguous


class _Search:
    """Finds where the band meets the readings of samples, working out only the places that it visits."""

    def __init__(self, standard: _StandardCurve, designs: IntArray, design_of: IntArray) -> None:
        self._standard, self._designs, self._design_of = standard, designs, design_of
        self._weights = standard.weights(designs)
        self._curves = standard.curves(designs, self._weights)
        self._band = np.full((3, *self._curves.shape), np.nan)
        self._is_known = np.zeros(self._curves.shape, dtype=bool)

    def read(self, readings: FloatArray, limits: FloatArray) -> tuple[FloatArray, IntArray]:
        """Map (sample, row) readings to x's median, lower and upper, (3, sample), and each one's status."""
        standard, means = self._standard, (self._weights[self._design_of] * readings).sum(axis=1)
        parts = np.zeros((len(_Branches._fields), len(means)), dtype=np.intp)
        for design, curve in enumerate(self._curves):
            own = self._design_of == design
            parts[:, own] = _branches(curve, means[own], standard.first, standard.last)
        branches = _Branches(*parts)
        # Where the curve rises, the band's upper edge is the first to meet the reading.
        edges = np.where(branches.sign > 0, [[0], [2], [1]], [[0], [1], [2]])
        median, lower, upper = (
            self._crossing(branches, edge, means, is_upper=index == 2) for index, edge in enumerate(edges)
        )
        ends = standard.places[[standard.first, standard.last]]
        status = np.select([median < ends[0], median > ends[1]], [_BELOW, _ABOVE], _OK)
        median[np.isinf(median)], lower[lower == np.inf], upper[upper == -np.inf] = np.nan, np.nan, np.nan
        lower = np.where(lower == -np.inf, self._end(branches.first, -1), lower)
        upper = np.where(upper == np.inf, self._end(branches.last, 1), upper)
        # A reading that is only a limit gives no value.
        is_limit = limits.any(axis=1)
        status[is_limit] = np.where(limits.sum(axis=1) * branches.sign < 0, _BELOW, _ABOVE)[is_limit]
        status[branches.sign == 0] = _AMBIGUOUS
        return np.where(is_limit | (branches.sign == 0), np.nan, [median, lower, upper]), status

    def _end(self, places: IntArray, side: int) -> FloatArray:
        """Return the x at which the curve stops being defined, as at a dose of 0, or else infinity."""
        beyond = np.clip(places + side, 0, len(self._standard.places) - 1)
        is_edge = np.isnan(self._curves[self._design_of, beyond])
        return np.where(is_edge, self._standard.places[places], side * np.inf)

    def _edge_at(self, edges: IntArray, samples: IntArray, places: IntArray) -> FloatArray:
        designs = self._design_of[samples]
        is_new = ~self._is_known[designs, places]
        if is_new.any():
            design, place = np.unique([designs[is_new], places[is_new]], axis=1)
            self._band[:, design, place] = self._standard.band(
                self._designs[design], self._weights[design], place
            )
            self._is_known[design, place] = True
        return self._band[edges[samples], designs, places]

    def _crossing(
        self, branches: _Branches, edges: IntArray, means: FloatArray, is_upper: bool
    ) -> FloatArray:
        """Gallop from the start until the edge is passed, then bisect. Infinite if the branch ends first."""

        def excess(samples: IntArray, places: IntArray) -> FloatArray:
            return branches.sign[samples] * (self._edge_at(edges, samples, places) - means[samples])

        def is_past(samples: IntArray, places: IntArray) -> np.ndarray:
            # The band of counts rests on zero for a stretch, all of which is within the interval.
            return excess(samples, places) > 0 if is_upper else excess(samples, places) >= 0

        every = np.arange(len(means))
        began_past = is_past(every, branches.start)
        direction, end = np.where(began_past, -1, 1), np.where(began_past, branches.first, branches.last)
        near, far, is_found = branches.start.copy(), branches.start.copy(), np.zeros(len(means), dtype=bool)
        step = 8
        while (going := np.flatnonzero(~is_found & (far != end))).size:
            near[going] = far[going]
            far[going] += direction[going] * np.minimum(step, np.abs(end - far)[going])
            is_found[going], step = is_past(going, far[going]) != began_past[going], 3 * step
        while (going := np.flatnonzero(is_found & (np.abs(far - near) > 1))).size:
            middle = (near[going] + far[going]) // 2
            has_crossed = is_past(going, middle) != began_past[going]
            far[going], near[going] = np.where(has_crossed, [middle, near[going]], [far[going], middle])
        before, after, x = excess(every, near), excess(every, far), self._standard.places
        share = np.nan_to_num(before / (before - after))
        return np.where(is_found, x[near] + share * (x[far] - x[near]), direction * np.inf)


def _monotone_stretches(curve: FloatArray, first: int, last: int) -> tuple[IntArray, IntArray]:
    """Return the (stretch, 2) ends of those that reach between `first` and `last`, and each one's sign."""
    steps, inside = np.diff(curve), np.nan_to_num(curve[first : last + 1], posinf=0, neginf=0)
    # Steps that are lost in rounding, or in a solver's error, follow the slope before them.
    sloping = np.flatnonzero(np.abs(steps) > _LEVEL * np.ptp(inside) + 1e-14 * np.abs(inside).max())
    before = np.maximum(np.searchsorted(sloping, np.arange(len(steps)), "right") - 1, 0)
    slopes = np.sign(steps[sloping[before]]) if sloping.size else 0
    signs = np.where(np.isfinite(steps), slopes, 0).astype(np.intp)
    turns = np.flatnonzero(np.diff(signs)) + 1
    ends = np.column_stack([np.append(0, turns), np.append(turns, len(signs))])
    ends = ends[(ends[:, 1] > first) & (ends[:, 0] < last) & (signs[ends[:, 0]] != 0)]
    return ends, signs[ends[:, 0]]


def _branches(curve: FloatArray, readings: FloatArray, first: int, last: int) -> _Branches:
    """Find the branch that gives each reading between the places `first` and `last`, or else leads to it."""
    ends, signs = _monotone_stretches(curve, first, last)
    within = curve[ends.clip(first, last)]
    holds = (within.min(axis=1) <= readings[:, None]) & (readings[:, None] <= within.max(axis=1))
    if len(ends):
        outside = ~holds.any(axis=1)
        holds[:, 0] |= outside & (signs[0] * (readings - within[0, 0]) < 0)
        holds[:, -1] |= outside & (signs[-1] * (readings - within[-1, 1]) > 0)
    found = _Branches(*np.zeros((4, len(readings)), dtype=np.intp))
    for (low, high), sign, own in zip(ends, signs, holds.T & (holds.sum(axis=1) == 1), strict=True):
        found.first[own], found.last[own], found.sign[own] = low, high, sign
        found.start[own] = low + np.searchsorted(sign * curve[low:high], sign * readings[own])
    return found
