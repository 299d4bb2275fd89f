"""Finding the valleys between separate peaks of one parameter's draws.

The density over a run of sorted draws is their share of the whole divided by their span, so no bandwidth
is needed and a narrow peak is as visible as a wide one. A valley is a run whose density is surely lower
than that of some run on each side of it, which cannot happen with a single peak of any shape.
"""

import numpy as np

from mcfit.arrays import FloatArray

# Runs are made of whole cells of equally many distinct draws, from 0.5% to 16% of them.
_CELLS = 400
_MIN_CELL_DRAWS = 4
_RUN_CELLS = np.array([2, 4, 8, 16, 32, 64])
# A shallower dip does not make the mean and sd misleading.
_DEPTH = 1.5
# Each density must hold by this many standard errors, since thousands of runs are compared.
_STANDARD_ERRORS = 3.0
# A peak needs this many independent draws, so a point where a chain stuck is none.
_MIN_PEAK_DRAWS = 6


def valleys(ordered: FloatArray, ess: float) -> list[float]:
    """Return the values that separate the modes of sorted draws worth `ess` independent ones."""
    if not ordered.size:
        return []
    starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    repeats = np.diff(starts, append=ordered.size).astype(np.float64)
    # Repeats are counted where they occur; `worth` covers what else the draws lose to correlation.
    worth = min(1.0, ess * float((repeats**2).sum()) / ordered.size**2)
    return _split(ordered[starts], repeats, worth)


def _split(points: FloatArray, repeats: FloatArray, worth: float) -> list[float]:
    cut = _deepest_valley(points, repeats, worth)
    if cut is None:
        return []
    index = np.searchsorted(points, cut)
    return [
        *_split(points[:index], repeats[:index], worth),
        cut,
        *_split(points[index:], repeats[index:], worth),
    ]


def _deepest_valley(points: FloatArray, repeats: FloatArray, worth: float) -> float | None:
    cells = min(_CELLS, (points.size - 1) // _MIN_CELL_DRAWS)
    if cells < 3 * _RUN_CELLS[0]:
        return None
    edges = np.arange(cells + 1) * (points.size - 1) // cells
    # (run length, first cell); runs that would pass the last cell are cut short, and not used.
    first = np.arange(cells)
    last = np.minimum(first + _RUN_CELLS[:, None], cells)
    whole = last - first == _RUN_CELLS[:, None]
    mass, squares, span = (
        at_edges[last] - at_edges[first]
        for at_edges in (repeats.cumsum()[edges], (repeats**2).cumsum()[edges], points[edges])
    )
    log_density = np.log(mass) - np.log(span)
    # A run that happens to hold few repeats is no more precise for it.
    independent = worth * mass / np.maximum(squares / mass, (repeats**2).sum() / repeats.sum())
    error = _STANDARD_ERRORS / np.sqrt(independent)
    height = np.where(whole & (independent >= _MIN_PEAK_DRAWS), log_density - error, -np.inf)

    # The highest peak that lies wholly before, and wholly after, each edge.
    ending = np.full(cells + 1, -np.inf)
    np.maximum.at(ending, last.ravel(), height.ravel())
    before = np.maximum.accumulate(ending)
    after = np.maximum.accumulate(np.append(height.max(axis=0), -np.inf)[::-1])[::-1]

    depth = np.minimum(before[first], after[last]) - (log_density + error)
    length, start = np.unravel_index(depth.argmax(), depth.shape)
    if not depth[length, start] > np.log(_DEPTH):
        return None
    run = points[edges[start] : edges[last[length, start]] + 1]
    widest = np.diff(run).argmax()
    return float(run[widest + 1])
