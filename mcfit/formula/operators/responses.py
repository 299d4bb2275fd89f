"""A convolution's response, laid on a lattice: a table, or a formula between two ends."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from mcfit.arrays import BoolArray, FloatArray, IntArray, slices
from mcfit.formula.operator import Closure
from mcfit.formula.operators.lattice import CUBIC, HAT, ODD_HAT, Response
from mcfit.formula.operators.layout import is_on_lattice
from mcfit.formula.operators.table import Segments

_DISTANCES = (
    2.0 ** np.arange(-64, 65)[:, None, None]
)  # from each break, at which a response's reach is probed
_FADED = 1e-10  # a share of the response's peak
_CELLS = (128, 512, 2048, 8192)  # across a formula, tried in turn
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
    for block in slices(breaks.shape[1], _BLOCK_VALUES // (2 * len(_DISTANCES) * len(breaks))):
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
    ends = _at_edges(g, breaks, reach)
    has_edge = (ends != reach).any(axis=0)[bounded]
    for problems, sampled in ((bounded[~has_edge], _as_cubics), (bounded[has_edge], _as_segments)):
        for cells in _CELLS:
            left = [problems[:0]]
            for some in (problems[block] for block in slices(len(problems), _BLOCK_VALUES // cells)):
                nodes = np.linspace(ends[0, some], ends[1, some], cells * 2**refinement + 1)
                response, is_good = sampled(g.take(some), nodes, breaks[:, some], refinement)
                yield some[is_good], response.take(np.flatnonzero(is_good))
                left.append(some[~is_good])
            problems = np.concatenate(left)


def _at_edges(g: Closure, breaks: FloatArray, reach: FloatArray) -> FloatArray:
    """Move each limit to just inside a break near it, if g is zero beyond that, as beyond a box."""
    inward = np.array([[1e-12], [-1e-12]]) * (reach[1] - reach[0] + np.abs(reach))
    distances = np.nan_to_num(np.abs(breaks[:, None] - reach), nan=np.inf)
    nearest = np.take_along_axis(breaks, distances.argmin(axis=0), 0)
    is_edge = (distances.min(axis=0) < (reach[1] - reach[0]) / 20) & (g.stacked(nearest - inward)[0] == 0)
    return np.where(is_edge, nearest + inward, reach)


def _as_cubics(
    g: Closure, nodes: FloatArray, breaks: FloatArray, refinement: int
) -> tuple[Response, BoolArray]:
    values = g.stacked(nodes)[0]
    peak = np.abs(values).max(axis=0)
    is_smooth = np.abs(np.diff(values, 4, axis=0)).max(axis=0) < 1e-3 / 16**refinement * peak
    # A second, much narrower peak could lie between two nodes.
    is_smooth &= _off_the_chords(g, values, nodes, breaks) < 0.005 * peak
    return Response(nodes[0], _step(nodes), [CUBIC], [values.T]), is_smooth


def _as_segments(
    g: Closure, nodes: FloatArray, breaks: FloatArray, refinement: int
) -> tuple[Response, BoolArray]:
    values, places = g.stacked(nodes)[0], np.vstack([breaks, (nodes[1:] + nodes[:-1]) / 2])
    is_straight = _off_the_chords(g, values, nodes, places) < 2e-5 / 4**refinement * np.abs(values).max(
        axis=0
    )
    values[[0, -1]] /= 2
    falls = np.zeros(values.shape)
    falls[0], falls[-1] = -values[0], values[-1]
    return Response(nodes[0], _step(nodes), [HAT, ODD_HAT], [values.T, falls.T], is_sharp=True), is_straight


def _step(nodes: FloatArray) -> FloatArray:
    return (nodes[-1] - nodes[0]) / (len(nodes) - 1)


def _off_the_chords(g: Closure, values: FloatArray, nodes: FloatArray, places: FloatArray) -> FloatArray:
    """Return how far g strays, at these places, from the straight lines between its values at the nodes."""
    shares = np.nan_to_num(np.clip((places - nodes[0]) / _step(nodes), 0, len(nodes) - 1))
    cells = np.minimum(shares.astype(np.intp), len(nodes) - 2)
    left, right = (np.take_along_axis(values, cells + side, 0) for side in (0, 1))
    found = g.stacked(nodes[0] + shares * _step(nodes))[0]
    return np.abs(found - left - (shares - cells) * (right - left)).max(axis=0)
