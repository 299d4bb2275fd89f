"""The config's `tables`: from a file to the points that a function is drawn through."""

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.config.settings import DataSource
from mcfit.errors import InputError
from mcfit.formula.operators.table import Segments
from mcfit.model.frame import x_and_y
from mcfit.tables.table import Table


def points_of(name: str, table: Table, source: DataSource) -> FloatArray:
    """Return the table's (2, point) x and y, with x rising. A row with an empty cell is left out."""
    remedy = f"say which two make {name}(x): {name}: {{file: ..., columns: {{x: 1, y: 2}}}}"
    points = np.array([table.numbers(column) for column in x_and_y(table, source.place, remedy)])
    rows = np.flatnonzero(~np.isnan(points).any(axis=0))
    if len(rows) < 2:
        raise InputError(
            f"{table.source}: the table {name} needs two points or more, and has {len(rows)}. Add rows."
        )
    points = points[:, rows]
    for row in rows[np.isinf(points).any(axis=0)]:
        raise InputError(f"{table.place(row)}: the table {name} has an infinite value. Remove that row.")
    steps = np.diff(points[0])
    if (steps < 0).all():
        return np.ascontiguousarray(points[:, ::-1])
    for step in np.flatnonzero(steps * (np.sign(steps).sum() or 1) <= 0):
        before, x = points[0, step : step + 2]
        problem = (
            f"repeats x = {x:.10g}. Keep one row for each x"
            if x == before
            else f"is not in order: x = {x:.10g} follows {before:.10g}. Sort its rows by x"
        )
        raise InputError(f"{table.place(rows[step + 1])}: the table {name} {problem}.")
    return points


def function_of(name: str, points: FloatArray, source: DataSource) -> Segments:
    x, y = points
    outside = np.nan if source.outside is None else source.outside
    return Segments(name, x, y[:-1], y[1:], None if isinstance(outside, str) else outside)
