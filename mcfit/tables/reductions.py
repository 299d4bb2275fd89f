"""Values that a column has over a group of rows: its mean, its running sum and the like."""

from collections.abc import Callable, Sequence

import numpy as np

from mcfit.arrays import BoolArray, FloatArray, IntArray
from mcfit.tables.table import Labels


def _sd(values: FloatArray) -> float:
    return float(values.std(ddof=1)) if len(values) > 1 else np.nan


def _cumsum(values: FloatArray) -> FloatArray:
    return np.where(np.isnan(values), np.nan, np.nancumsum(values))


def _previous(values: FloatArray) -> FloatArray:
    return np.concatenate([[np.nan], values[:-1]])


# One value for all of a group, from those that are not missing.
SUMMARIES: dict[str, Callable[[FloatArray], float]] = {
    "min": np.min,
    "max": np.max,
    "mean": np.mean,
    "sum": np.sum,
    "median": np.median,
    "sd": _sd,
    "count": len,
}
# A value for each row, from those above it.
RUNNING = {"cumsum": _cumsum, "previous": _previous}
REDUCTIONS = (*SUMMARIES, *RUNNING)


def summarised(name: str, values: FloatArray) -> float:
    values = values[~np.isnan(values)]
    return float(SUMMARIES[name](values)) if values.size or name == "count" else np.nan


def reduced(name: str, values: FloatArray, by: Sequence[Labels], is_seen: BoolArray) -> FloatArray:
    """Return each row's value, from the rows of its group that are seen. An empty label is no group."""
    results = np.full(len(values), np.nan)
    for rows in _groups(by, len(values)):
        seen = rows[is_seen[rows]]
        if name in SUMMARIES:
            results[rows] = summarised(name, values[seen])
        elif seen.size:
            results[seen] = RUNNING[name](values[seen])
    return results


def _groups(by: Sequence[Labels], count: int) -> list[IntArray]:
    rows = np.arange(count)
    for labels in by:
        rows = rows[labels[rows] != ""]
        rows = rows[np.argsort(labels[rows], kind="stable")]
    is_new = np.zeros(max(len(rows) - 1, 0), dtype=bool)
    for labels in by:
        ordered = labels[rows]
        is_new |= ordered[1:] != ordered[:-1]
    return np.split(rows, np.flatnonzero(is_new) + 1)
