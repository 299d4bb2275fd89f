"""Integrates over the true x on one grid for all rows, where they share a smooth curve and have normal noise.

The curve is then evaluated once for each point, and all the exponents are one matrix product. The trapezoid
rule is accurate to 0.03% on a normal peak if its nodes are 1.5 sds apart. Whatever the grid cannot resolve
goes to the adaptive rule, which also serves the accuracy check.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mcfit.arrays import FloatArray, IntArray, slices
from mcfit.formula.operator import Closure, Operator, SlopeOf
from mcfit.formula.parser import expand
from mcfit.formula.tree import ZERO, Node, call, output
from mcfit.model.noise.marginal import LogIntegral

_REACH = 7.0  # in sds of x and of y, beyond the outermost rows
_LARGEST_DROP = 16.0  # of a row's log density below its ceiling, for what lies beyond to be negligible
_SPACING = 1.5
_SCAN_NODES, _MOST_NODES, _NODES_STEP = 128, 320, 16
_ROUGH = 0.01  # a fourth difference in the scan, in sds of y, that shows a corner or a step
_BANDS, _FEWEST_IN_BAND, _MOST_IN_BAND = 4, 70, 500
_BLOCK_VALUES = 60_000
# The slope of a normal log density, averaged over the true x. `v` is its value, and `d` marks a slope.
_SCORE = "(m * dv + dm * (v - m) - v_dv) / s^2 + ((v_v - 2 * m * v + m^2) / s^2 - 1) * ds / s"


class SharedGrid(Operator):
    """Gives what `LogIntegral` does with the first four arguments, and with any that follows `spread`.

    `path` holds the true x, the curve, and what the population's shape adds to the log integrand. The first
    two are normal around `x` and `y`, and are counted from an origin among the data.
    """

    signature = "errors in x(f, mean, sd, ceiling, path, x, y, spread)"

    def evaluations(self, rows: int) -> int:
        return 20 * rows

    def slopes(self, node: Node, leaves: Sequence[Node], slope_of: SlopeOf) -> Sequence[Sequence[Node]]:
        _, _, sd, _, path, x, y, spread = node.arguments
        place, curve, shape = path.arguments

        def averaged(value: Node, leaf: Node) -> dict[str, Node]:
            slope = slope_of(value, leaf)
            return {"v": value, "v_v": value * value, "dv": slope, "v_dv": value * slope}

        needed = [
            tree for leaf in leaves for each in (place, curve) for tree in averaged(each, leaf).values()
        ]
        needed += [slope_of(shape, leaf) for leaf in leaves]
        bodies = tuple(dict.fromkeys(tree for tree in needed if tree is not ZERO))
        extended = call(self, *node.arguments, Node("inner", path.label, bodies))
        means = {body: output(extended, position) for position, body in enumerate(bodies, 1)} | {ZERO: ZERO}

        def score(value: Node, m: Node, s: Node, leaf: Node) -> Node:
            moments = {name: means[tree] for name, tree in averaged(value, leaf).items()}
            return expand(_SCORE, m=m, s=s, dm=slope_of(m, leaf), ds=slope_of(s, leaf), **moments)

        return [
            [score(place, x, sd, leaf) + score(curve, y, spread, leaf) + means[slope_of(shape, leaf)]]
            for leaf in leaves
        ]

    def extends(self, node: Node) -> Node | None:
        return call(self, *node.arguments[:8]) if len(node.arguments) > 8 else None

    def outputs(self, *arguments: Any) -> Sequence[Any]:
        f, mean, sd, ceiling, path, x, y, spread, *formulas = arguments
        shape = np.broadcast_shapes((1, 1), *map(np.shape, arguments))
        rows = _Rows(*(np.broadcast_to(each, shape) for each in (mean, x, sd, y, spread)))
        found = _on_grids([each.flattened((shape[0], 1)) for each in (path, *formulas)], rows)
        if (rest := ~(np.abs(ceiling - found[0]) < _LARGEST_DROP)).any():

            def there(value: Any) -> Any:
                if isinstance(value, Closure):
                    return value.mapped(there)
                return np.broadcast_to(value, shape)[rest]

            found[:, rest] = LogIntegral().outputs(*map(there, (f, mean, sd, ceiling, *formulas)))
        return list(found)


class _Rows(NamedTuple):
    """Each is (point, row)."""

    mean: FloatArray
    x: FloatArray
    sd: FloatArray
    y: FloatArray
    spread: FloatArray


def _on_grids(closures: Sequence[Closure], rows: _Rows) -> FloatArray:
    """Return the (output, point, row) values, and NaN at a point that no grid suits."""
    (points, size), order = rows.x.shape, np.argsort(rows.x[0])
    bands = np.array_split(order, -(-size // max(_FEWEST_IN_BAND, min(size // _BANDS, _MOST_IN_BAND))))
    left, right = rows.mean - _REACH * rows.sd, rows.mean + _REACH * rows.sd
    low, high, counts = _grids(closures[0], rows, left.min(axis=1), right.max(axis=1))
    outputs = 1 + sum(len(each.take(slice(1))(low[:1])) for each in closures[1:])
    found = np.full((outputs, points, size), np.nan)
    for count in set(counts[counts <= _MOST_NODES].astype(int).tolist()):
        some = np.flatnonzero(counts == count)
        nodes = np.linspace(low[some], high[some], count)
        (x, y, shape), *values = (each.take(some).stacked(nodes) for each in closures)
        of_nodes = np.array([x * x, y * y, x, y, np.ones_like(x), shape]).T.copy()
        weights = np.concatenate([np.ones((1, *nodes.shape), np.float32), *values]).transpose(2, 0, 1).copy()
        # A spike that the scan missed would be given far too much weight if a node met it here.
        bends = _bends(y / rows.spread[some].min(axis=1), shape).max(axis=0)
        step = np.where(bends < 2 * _SPACING**2, nodes[1] - nodes[0], np.nan)
        for band in bands:  # neighbouring rows, which need only the nodes near them
            cells = some[:, None], band
            is_near = (nodes >= left[cells].min(axis=1)) & (nodes <= right[cells].max(axis=1))
            near = np.flatnonzero(is_near.any(axis=1))
            window = slice(near.min(initial=count - 1), near.max(initial=0) + 1)
            sums = _sums(weights[..., window], of_nodes[:, window], _of_rows(rows, *cells)).swapaxes(0, 1)
            found[0, *cells], found[1:, *cells] = sums[0] * step[:, None], sums[1:] / sums[0]
    found[0] = np.log(found[0] / (2 * np.pi * rows.sd * rows.spread))
    return found


def _of_rows(rows: _Rows, points: IntArray, band: IntArray) -> FloatArray:
    """Return (point, term, row) factors. Times those of the nodes, they add up to the exponent."""
    x, sd, y, spread = (each[points, band] for each in rows[1:])
    by_x, by_y = -0.5 / (sd * sd), -0.5 / (spread * spread)
    terms = by_x, by_y, -2 * x * by_x, -2 * y * by_y, x * x * by_x + y * y * by_y, np.ones_like(x)
    return np.stack(terms, axis=1)


def _grids(path: Closure, rows: _Rows, left: FloatArray, right: FloatArray) -> tuple[FloatArray, ...]:
    """Scan each point's curve. Return the ends of the part that nears the data, and the nodes it needs."""
    _, _, sd, y, spread = rows
    x = np.linspace(left, right, _SCAN_NODES)
    _, curve, shape = path.stacked(x)
    sides = 1 * (curve > (y + _REACH * spread).max(axis=1)) - (curve < (y - _REACH * spread).min(axis=1))
    is_near = sides[1:] * sides[:-1] != 1
    first, last = is_near.argmax(axis=0), len(is_near) - is_near[::-1].argmax(axis=0)
    curve /= spread.min(axis=1)

    def largest(differences: FloatArray) -> FloatArray:
        edge = (len(is_near) - len(differences)) // 2
        return np.where(is_near[edge : edge + len(differences)], differences, 0).max(axis=0)

    bends = ((x[1] - x[0]) / sd.min(axis=1)) ** 2 + largest(_bends(curve, shape))
    counts = _NODES_STEP * np.ceil(((last - first) * np.sqrt(bends) / _SPACING + 1) / _NODES_STEP)
    is_smooth = is_near.any(axis=0) & (largest(np.abs(np.diff(curve, 4, axis=0))) < _ROUGH)
    points = np.arange(len(counts))
    return x[first, points], x[last, points], np.where(is_smooth, counts, np.inf)


def _bends(curve: FloatArray, shape: FloatArray) -> FloatArray:
    """Return how sharply these bend a log integrand at each inner node. A residual is taken as 4 at most."""
    rises = np.diff(curve, axis=0)
    turns = np.abs(rises[1:] - rises[:-1])
    return np.maximum(rises[1:] ** 2, rises[:-1] ** 2) + 4 * turns + np.maximum(-np.diff(shape, 2, axis=0), 0)


def _sums(weights: FloatArray, of_nodes: FloatArray, of_rows: FloatArray) -> FloatArray:
    """Return weights @ exp(of_nodes @ of_rows). Single precision is enough for exp, and much faster."""
    (points, outputs, nodes), rows = weights.shape, of_rows.shape[2]
    sums = np.empty((points, outputs, rows))
    for some in slices(points, _BLOCK_VALUES // (1 + nodes * rows)):
        exponents = (of_nodes[some] @ of_rows[some]).astype(np.float32)
        exponents.clip(-80, 80, out=exponents)  # exp is slow where it underflows
        sums[some] = weights[some] @ np.exp(exponents, out=exponents)
    return sums
