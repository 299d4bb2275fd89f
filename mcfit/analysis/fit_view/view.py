"""What the fit figure shows of one dataset, as plain arrays that a chain can store."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcfit.arrays import FloatArray, IntArray

Texts = NDArray[np.str_]


class Words(NamedTuple):
    # curve: against x. rows: the same, but known only row by row. groups: x counts the groups.
    # parity: x is the fitted value. density: the data are a histogram's bins. plane: x and y are the
    # parts of a complex value.
    kind: str
    dataset: str
    x: str
    y: str
    group: str
    remark: str  # for the user, on what the figure leaves out
    x_unit: str = ""  # "date" if x is in Unix seconds
    part: str = ""  # of a complex response: "magnitude" or "phase"


class Points(NamedTuple):
    """Each is (row,), with NaN for an error bar or a residual that does not apply."""

    group: IntArray
    x: FloatArray
    y: FloatArray
    x_error: FloatArray
    y_error: FloatArray
    limit: FloatArray  # as in `limit_directions`
    residual: FloatArray  # standardised
    miss: FloatArray  # the residual in the units of y
    bar_shift: FloatArray  # from y up to the middle of its error bar, where that is asymmetric


class Curves(NamedTuple):
    """Each is (place,), rising in x within each group."""

    group: IntArray
    x: FloatArray
    median: FloatArray
    lower: FloatArray
    upper: FloatArray
    predictive_lower: FloatArray
    predictive_upper: FloatArray
    components: FloatArray  # (place, component)


class LegendNames(NamedTuple):
    groups: Texts
    components: Texts


class View(NamedTuple):
    words: Words
    names: LegendNames
    points: Points
    curves: Curves

    def has_one_curve(self) -> bool:
        """Tell whether the groups differ only in their data and their noise."""
        count, curves = len(self.names.groups), self.curves
        if self.words.kind != "curve" or len(curves.x) % count:
            return False
        x, median = curves.x.reshape(count, -1), curves.median.reshape(count, -1)
        return bool((x == x[0]).all()) and are_alike(median)

    def suits_log_x(self) -> bool:
        """Tell whether a linear axis would crowd half of x into its start. A straight line stays straight."""
        levels = np.unique(self.points.x[np.isfinite(self.points.x) & (self.points.x != 0)])
        is_crowded = len(levels) > 3 and 0 < 150 * levels[0] < levels[-1]
        is_crowded = is_crowded and np.median(levels) < 0.12 * levels[-1]
        return bool(is_crowded and (self.words.part or not self._is_straight()))

    @np.errstate(all="ignore")
    def _is_straight(self) -> bool:
        own = (select(self.curves, self.curves.group == group) for group in np.unique(self.curves.group))
        return all(len(each.x) > 2 and abs(np.corrcoef(each.x, each.median)[0, 1]) > 0.99999 for each in own)


def are_alike(curves: FloatArray) -> bool:
    """Tell whether curves, along the first axis, are the same but for rounding."""
    curves = np.nan_to_num(curves, posinf=0, neginf=0)
    return bool(np.abs(curves - curves[0]).max() <= 1e-6 * np.ptp(curves))


def select(part: Any, rows: NDArray[Any]) -> Any:
    """Return some rows of `Points` or `Curves`."""
    return type(part)(*(column[rows] for column in part))


def stacked_rows(parts: Sequence[Any]) -> Any:
    """Return the rows of several `Points` or `Curves` together."""
    return type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))


@np.errstate(all="ignore")
def averaged(points: Points, keys: np.ndarray) -> Points:
    """Average the points of each group that share a key. Limits are no measurements, and stay as they are.

    Points with error bars are weighted by them. Others take their standard error from their own scatter.
    """
    is_exact = (points.limit == 0) & np.isfinite(points.x + points.y)
    exact: Points = select(points, is_exact)
    pairs = np.column_stack([exact.group, keys[is_exact]])
    _, first, of_point, counts = np.unique(
        pairs, axis=0, return_index=True, return_inverse=True, return_counts=True
    )
    has_bars = bool((exact.y_error > 0).all())
    weights = exact.y_error**-2.0 if has_bars else np.ones(len(exact.y))
    totals = np.bincount(of_point, weights)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(of_point, weights * values) / totals

    # Within a bin the curve changes too, which is no scatter. The residuals leave that out.
    misses = exact.y if np.isnan(exact.miss).any() else exact.miss
    variances = mean((misses - mean(misses)[of_point]) ** 2) / (counts - 1)
    means = Points(
        group=exact.group[first],
        x=mean(exact.x),
        y=mean(exact.y),
        x_error=np.where(counts == 1, exact.x_error[first], np.nan),
        y_error=np.sqrt(1 / totals if has_bars else variances),
        limit=np.zeros(len(first)),
        residual=np.bincount(of_point, np.sqrt(weights) * exact.residual) / np.sqrt(totals),
        miss=mean(exact.miss),
        bar_shift=np.where(counts == 1, exact.bar_shift[first], 0),
    )
    return stacked_rows([means, select(points, points.limit != 0)])
