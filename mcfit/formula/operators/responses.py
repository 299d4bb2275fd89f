"""A convolution's response, laid on a lattice: a table, or a smooth formula that fades on both sides."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from mcfit.arrays import BoolArray, FloatArray, IntArray
from mcfit.formula.operator import Closure
from mcfit.formula.operators.lattice import CUBIC, HAT, ODD_HAT, Response
from mcfit.formula.operators.layout import is_on_lattice
from mcfit.formula.operators.table import Segments

_DISTANCES = (
    2.0 ** np.arange(-64, 65)[:, None, None]
)  # from each break, at which a response's reach is probed
_FADED = 1e-10  # a share of the response's peak
_CELLS = (128, 512, 2048)  # across a formula, tried in turn
_BLOCK_VALUES = 100_000


def table_response(table: Segments, shift: FloatArray, t: FloatArray, refinement: int) -> Response:
    """Use the table's own knots if the rows lie on their lattice, which is exact, or else a finer one."""
    knots = table.knots
    span, cells = knots[-1] - knots[0], len(knots) - 1
    if not table.spacing:
        cells = int(np.clip(4 * span / np.diff(knots).min(), 1024, 16_384)) * 4**refinement
    elif not is_on_lattice(t, table.spacing):
        cells *= max(2, -(-512 // cells)) * 4**refinement
    coefficients = _projected(table, cells)
    return Response(
        knots[0] + shift, np.full(len(shift), span / cells), [HAT, ODD_HAT][: len(coefficients)], coefficients
    )


@lru_cache(maxsize=16)
def _projected(table: Segments, cells: int) -> list[FloatArray]:
    """Fit a line to the table in each of some even cells. Return the mean and half the fall at each node."""
    knots = (table.knots - table.knots[0]) * (cells / (table.knots[-1] - table.knots[0]))
    knots = np.rint(knots) if table.spacing else np.minimum(knots, cells)
    edges = np.union1d(knots, np.arange(cells + 1))
    widths, middles = np.diff(edges), (edges[:-1] + edges[1:]) / 2
    cell, segment = np.minimum(middles.astype(np.intp), cells - 1), np.searchsorted(knots[1:-1], middles)
    slopes = ((table.ends - table.starts) / np.diff(knots))[segment]
    areas = widths * (table.starts[segment] + slopes * (middles - knots[segment]))
    means = np.bincount(cell, areas)
    half_rises = 6 * np.bincount(cell, areas * (middles - cell - 0.5) + slopes * widths**3 / 12)
    before, after = np.append(0, means + half_rises), np.append(means - half_rises, 0)
    falls = np.where(np.abs(before - after) > 1e-10 * np.abs(means).max(), before - after, 0)
    return [(before + after)[None] / 2, falls[None] / 2][: 1 + bool(falls.any())]


def response_limits(g: Closure, breaks: FloatArray) -> FloatArray:
    """Return the (2, problem) limits beyond which g is negligible. They are infinite if it fades slowly."""
    reach = np.empty((2, breaks.shape[1]))
    size = max(1, _BLOCK_VALUES // (2 * len(_DISTANCES) * len(breaks)))
    for first in range(0, breaks.shape[1], size):
        block = slice(first, first + size)
        part, anchors = g.take(block), np.nan_to_num(breaks[:, block], posinf=0, neginf=0)
        probes = np.vstack([anchors, *(anchors - _DISTANCES), *(anchors + _DISTANCES)])
        ends, peak = _faded(part, np.sort(probes, axis=0))
        farther = np.abs(part.stacked(2 * ends - ends[::-1])[0]).max(axis=0)
        ends = _faded(part, np.linspace(ends[0], ends[1], 65))[0]
        reach[:, block] = np.where(
            (farther <= _FADED**1.5 * peak) & (peak < np.inf), ends, [[-np.inf], [np.inf]]
        )
    return reach


def _faded(g: Closure, probes: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the probes just beyond those at which g has not faded, and g's peak."""
    sizes = np.abs(g.stacked(probes)[0])
    matters = ~(sizes <= _FADED * sizes.max(axis=0))
    ends = np.array([matters.argmax(axis=0) - 1, len(probes) - matters[::-1].argmax(axis=0)])
    return np.take_along_axis(probes, np.clip(ends, 0, len(probes) - 1), 0), sizes.max(axis=0)


def formula_responses(
    g: Closure, breaks: FloatArray, reach: FloatArray, refinement: int
) -> Iterator[tuple[IntArray, Response]]:
    """Yield some problems and their response. Those whose g is rough, or never fades, are left out."""
    bounded = np.flatnonzero(np.isfinite(reach).all(axis=0))
    for problems in np.array_split(bounded, 1 + len(bounded) * _CELLS[1] // _BLOCK_VALUES):
        for cells in _CELLS:
            if not problems.size:
                break
            nodes, step = np.linspace(
                reach[0, problems], reach[1, problems], cells * 2**refinement + 1, retstep=True
            )
            values = g.take(problems).stacked(nodes)[0]
            is_smooth = _is_smooth(values, nodes, g.take(problems), breaks[:, problems], refinement)
            response = Response(nodes[0], step, [CUBIC], [values.T])
            yield problems[is_smooth], response.take(np.flatnonzero(is_smooth))
            problems = problems[~is_smooth]


def _is_smooth(
    values: FloatArray, nodes: FloatArray, g: Closure, breaks: FloatArray, refinement: int
) -> BoolArray:
    peak = np.abs(values).max(axis=0)
    is_smooth = np.abs(np.diff(values, 4, axis=0)).max(axis=0) < 1e-3 / 16**refinement * peak
    # A second, much narrower peak could lie between two nodes.
    places = np.nan_to_num(np.clip((breaks - nodes[0]) / (nodes[1] - nodes[0]), 0, len(nodes) - 1))
    cells = np.minimum(places.astype(np.intp), len(nodes) - 2)
    left, right = (np.take_along_axis(values, cells + side, 0) for side in (0, 1))
    surprise = np.abs(
        g.stacked(nodes[0] + places * (nodes[1] - nodes[0]))[0] - left - (places - cells) * (right - left)
    )
    return is_smooth & (surprise.max(axis=0) < 0.005 * peak)
