"""What the fit figure shows of one dataset, as plain arrays that a chain can store."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcfit.arrays import FloatArray, IntArray

Texts = NDArray[np.str_]


class Words(NamedTuple):
    # curve: against x. rows: the same, but known only row by row. groups: x counts the groups.
    # parity: x is the fitted value. density: the data are a histogram's bins.
    kind: str
    dataset: str
    x: str
    y: str
    group: str
    remark: str


class Points(NamedTuple):
    """Each is (row,), with NaN for an error bar or a residual that does not apply."""

    group: IntArray
    x: FloatArray
    y: FloatArray
    x_error: FloatArray
    y_error: FloatArray
    limit: FloatArray  # as in `limit_directions`
    residual: FloatArray  # standardised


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


class Names(NamedTuple):
    groups: Texts
    components: Texts


class View(NamedTuple):
    words: Words
    names: Names
    points: Points
    curves: Curves


def select(part: Any, rows: NDArray[Any]) -> Any:
    """Return some rows of `Points` or `Curves`."""
    return type(part)(*(column[rows] for column in part))
