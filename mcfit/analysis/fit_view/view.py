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
