"""Rows between a dataset's own, at which a curve can be drawn smoothly."""

from collections.abc import Sequence

import numpy as np

from mcfit.analysis.fit_view.view import are_alike
from mcfit.arrays import FloatArray, IntArray
from mcfit.formula.tree import Node
from mcfit.model.frame import Frame, columns_of
from mcfit.tables.table import ArrayTable

# Over all groups: the places searched for detail, and the most that are kept.
_SEARCHED, _MOST_KEPT = 20_000, 6000
_EVEN_PLACES = 160
# A straight segment may miss the curve by this share of its height: about a pixel.
TOLERANCE = 0.002
# Error bars and numbers of trials are smoothed over this many stretches of x, of about this many rows.
_STRETCHES, _FEWEST_IN_STRETCH = 10, 5
# The rows of each group at which the other columns are tested for following this one.
_TESTED_ROWS = 200


class CurveGrid:
    """Makes frames in which one column takes new values, and the others follow each group's data."""

    def __init__(self, frame: Frame, column: str, groups: Sequence[IntArray]) -> None:
        self.frame, self.column, self.groups = frame, column, groups
        self.values = frame.table.numbers(column)

    def frame_at(self, places: Sequence[FloatArray], trees: Sequence[Node]) -> Frame:
        """Return the columns that `trees` read, at each group's places in turn."""
        table = self.frame.table
        numeric, labelled = columns_of(*trees)
        owners = np.repeat([rows[0] for rows in self.groups], [len(each) for each in places])
        numbers = {name: self._along(table.numbers(name), places) for name in numeric - {self.column}}
        labels = {name: table.labels(name)[owners] for name in labelled}
        extra = {leaf: self._along(values, places) for leaf, values in self.frame.extra.items()}
        return Frame(ArrayTable(table.source, numbers | {self.column: np.concatenate(places)}, labels), extra)

    def _along(self, values: FloatArray, places: Sequence[FloatArray]) -> FloatArray:
        return np.concatenate(
            [
                _typical(self.values[rows], values[rows], each)
                for rows, each in zip(self.groups, places, strict=True)
            ]
        )

    def miss(self, trees: Sequence[Node], point: FloatArray) -> float:
        """Return how far the trees move when the other columns follow this one, as a share of their range.

        It is near 0 if they are functions of this column: the others cancel, or are nearly copies of it.
        """
        tested = [rows[:: len(rows) // _TESTED_ROWS + 1] for rows in self.groups]
        own = self.frame.take(np.concatenate(tested)).evaluate(trees, point)
        followed = self.frame_at([self.values[rows] for rows in tested], trees).evaluate(trees, point)
        pairs = zip(own, followed, strict=True)
        misses = [np.abs(moved - exact).max() / (np.ptp(exact) or 1) for exact, moved in pairs]
        return float(np.nan_to_num(misses, nan=np.inf).max())

    def is_one_curve(self, curve: Node, point: FloatArray) -> bool:
        """Tell whether every group has the same curve."""
        places = self.values[:: len(self.values) // 20 + 1]
        (heights,) = self.frame_at([places] * len(self.groups), [curve]).evaluate([curve], point)
        return are_alike(heights.reshape(len(self.groups), -1))

    def spans(self) -> list[tuple[float, float]]:
        """Return each group's range of the column, or the whole range if it has only one value."""
        spans = [(self.values[rows].min(), self.values[rows].max()) for rows in self.groups]
        return [span if span[0] < span[1] else (self.values.min(), self.values.max()) for span in spans]

    def places(
        self, curve: Node, spans: Sequence[tuple[float, float]], pilots: FloatArray, share: int
    ) -> list[FloatArray]:
        """Choose each group's places: evenly spaced, with more wherever the curve bends at `pilots`.

        The figure's places are shared among `share` curves.
        """
        least = self.values[self.values > 0].min(initial=np.inf)
        even = [_even(*span, max(40, _EVEN_PLACES // share), least) for span in spans]
        searched = [
            np.unique(
                np.concatenate([start, np.linspace(*span, _SEARCHED // share), self._inside(rows, span)])
            )
            for start, span, rows in zip(even, spans, self.groups, strict=True)
        ]
        (heights,) = self.frame_at(searched, [curve]).evaluate([curve], pilots)
        parts = np.split(heights, np.cumsum([len(each) for each in searched])[:-1], axis=1)
        return [
            _refined(each, part, np.searchsorted(each, start), max(100, _MOST_KEPT // share))
            for each, part, start in zip(searched, parts, even, strict=True)
        ]

    def _inside(self, rows: IntArray, span: tuple[float, float]) -> FloatArray:
        values = self.values[rows]
        return values[(values > span[0]) & (values < span[1])]


def _typical(x: FloatArray, values: FloatArray, places: FloatArray) -> FloatArray:
    """Interpolate a running median, about a straight line if the values keep close to one."""
    if (values == values[0]).all():
        return np.full(len(places), values[0])
    is_straight = abs(np.corrcoef(x, values)[0, 1]) > 0.999
    slope = np.cov(x, values)[0, 1] / x.var(ddof=1) if is_straight else 0.0
    stretches = np.array_split(np.argsort(x), min(len(x) // _FEWEST_IN_STRETCH + 1, _STRETCHES))
    centres, medians = ([np.median(column[rows]) for rows in stretches] for column in (x, values - slope * x))
    return np.interp(places, centres, medians) + slope * places


def _even(low: float, high: float, count: int, least: float) -> FloatArray:
    """Return places that are close together on a linear axis, and on a log one that begins near `least`."""
    places = np.linspace(low, high, count)
    if low >= 0 and high > 10 * low:
        places = np.concatenate([places, np.geomspace(low or min(least / 2, high / 1000), high, count)])
    return np.unique(places)


def _refined(places: FloatArray, heights: FloatArray, kept: IntArray, most: int) -> FloatArray:
    """Halve each segment that misses one of the curves, the worst first, until none does."""
    defined = np.isfinite(heights)
    heights = np.where(defined, heights, heights[defined].min() if defined.any() else 0.0)
    tolerances = TOLERANCE * np.ptp(heights, axis=1) + 1e-12 * np.abs(heights).max(axis=1) + 1e-300
    while 1 < len(kept) < most:
        misses = [
            np.abs(np.interp(places, places[kept], curve[kept]) - curve) / tolerance
            for curve, tolerance in zip(heights, tolerances, strict=True)
        ]
        worst = np.maximum.reduceat(np.max(misses, axis=0), kept[:-1])
        segments = np.argsort(-worst)[: min(most - len(kept), int((worst > 1).sum()))]
        finer = np.union1d(kept, (kept[segments] + kept[segments + 1]) // 2)
        if len(finer) == len(kept):
            break
        kept = finer
    return places[kept]
