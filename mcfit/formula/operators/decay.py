"""A sum of exponentials convolved with a table or a Gaussian: the commonest cases, in closed form."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mcfit.arrays import FloatArray, slices
from mcfit.formula.operator import Operator, SlopeOf
from mcfit.formula.operators.breaks import holding, is_straight, slope_by
from mcfit.formula.operators.layout import is_on_lattice, sharing_parameters
from mcfit.formula.operators.table import Segments
from mcfit.formula.parser import expand
from mcfit.formula.tree import ONE, ZERO, Node, add_all, call, number, output, substitute

_MOST_TERMS = 16
_BLOCK_VALUES = 100_000
_LARGEST_EXPONENT = 500.0  # that a running sum is scaled by
_FORGOTTEN = 40.0  # a decay by e to this power leaves nothing


def exponentials(tree: Node, t: Node, start: Node) -> list[tuple[Node, Node]] | None:
    """Return the height at `start` and the rate of each term, if the tree is a sum of exponentials in t."""
    varying = holding(t, tree)

    def terms(node: Node) -> list[tuple[Node, Node]] | None:
        if node not in varying:
            return [(node, ZERO)]
        if node.operation == "exp" and is_straight(node.arguments[0], varying):
            return [(substitute(node, {t: start}), -slope_by(node.arguments[0], t))]
        if node.operation not in ("+", "-", "unary -", "*", "/"):
            return None
        first = terms(node.arguments[0]) if len(node.arguments) == 2 else []
        second = None if first is None else terms(node.arguments[-1])
        if first is None or second is None or len(first) * len(second) > _MOST_TERMS:
            return None
        if node.operation == "*":
            return [(a * b, k + m) for a, k in first for b, m in second]
        if node.operation == "/":
            return [(a / b, k - m) for a, k in first for b, m in second] if len(second) == 1 else None
        return first + [(height if node.operation == "+" else -height, rate) for height, rate in second]

    return terms(tree)


def decays_through_gaussian(f: Node, g: Node, t: Node, start: Node) -> Node | None:
    """Return the convolution from `start` on, if f is a sum of exponentials and g is a Gaussian."""
    if g.operation != "exp" or not (terms := exponentials(f, t, start)):
        return None
    slope = slope_by(g.arguments[0], t)
    if not is_straight(slope, holding(t, slope)) or any(node.function.jumps for node in holding(t, g)):
        return None
    curvature = slope_by(slope, t)
    centre, sd = -substitute(slope, {t: ZERO}) / curvature, call("sqrt", -ONE / curvature)
    formula = "height * (area * exp(k * (k * sd^2 / 2 - x) + log_ndtr(x / sd - k * sd)))"
    area = substitute(g, {t: centre}) * expand("sd * sqrt(2 * pi)", sd=sd)
    x = t - (start + centre)
    return add_all(expand(formula, height=height, k=rate, area=area, sd=sd, x=x) for height, rate in terms)


class Decay(Operator):
    """The integral of exp(-rate * u) * table(t - shift - u), from u = 0 on."""

    signature = "convolve(t, rate, shift)"
    overhead = 600_000
    is_exact = True

    def __init__(self, table: Segments) -> None:
        super().__init__()
        self.table = table

    @property
    def settings(self) -> Segments:
        return self.table

    def evaluations(self, rows: int) -> int:
        return 25 * rows + 60 * len(self.table.knots)

    def outputs(self, *arguments: Any) -> Sequence[Any]:
        return list(sharing_parameters(self._solve, np.asarray(arguments[0]), arguments[1:]))

    def slopes(self, node: Node, leaves: Sequence[Node], slope_of: SlopeOf) -> Sequence[Sequence[Node]]:
        t, rate, shift = node.arguments
        by_time = call(self.table, t - shift) - rate * output(node)
        # The closed form is so smooth in the rate that a difference is good to ten digits.
        change = number(1e-5) * call("abs", rate) + number(1e-7 / np.ptp(self.table.knots))
        above, below = (output(call(self, t, each, shift)) for each in (rate + change, rate - change))
        by_rate = (above - below) / (number(2) * change)
        return [
            [by_rate * slope_of(rate, leaf) + by_time * (slope_of(t, leaf) - slope_of(shift, leaf))]
            for leaf in leaves
        ]

    def _solve(self, t: FloatArray, rate: FloatArray, shift: FloatArray) -> FloatArray:
        table = self.table
        at_rows = _on_lattice if table.spacing and is_on_lattice(t, table.spacing) else _anywhere
        values = np.empty((1, len(rate), t.shape[1]))
        for block in slices(len(rate), _BLOCK_VALUES // (t.shape[1] + len(table.knots))):
            arguments = t if len(t) == 1 else t[block], rate[block, None], shift[block, None]
            at_rows(table, *arguments, out=values[0, block])
        return values


def _within_segment(rate: Any, length: Any) -> tuple[Any, Any]:
    """Return the response, after this length, to a unit step and to a unit ramp."""
    z = rate * length
    fall = np.expm1(-z)
    is_small = np.abs(z) < 1e-4
    ramp = np.where(is_small, 0.5 - z / 6 + z * z / 24, (z + fall) / (z * z))
    return length * np.where(is_small, 1 - z * ramp, -fall / z), length * length * ramp


def _shares(table: Segments, step: FloatArray, ramp: FloatArray) -> FloatArray:
    """Return each segment's own (problem, segment) part of the convolution."""
    if table.spacing:
        return np.hstack([step, ramp]) @ np.array([table.starts, table.slopes])
    return step * table.starts + ramp * table.slopes


def _at_knots(table: Segments, rate: FloatArray) -> FloatArray:
    """Return the (problem, knot) convolution: a running sum of each segment's share, scaled by its decay."""
    knots, gaps = table.knots, table.spacing or np.diff(table.knots)
    step, ramp = _within_segment(rate, gaps)
    values = np.zeros((len(rate), len(knots)))
    values[:, 1:] = _shares(table, step, ramp)
    rate = np.minimum(rate, _FORGOTTEN / np.min(gaps))
    reach = _LARGEST_EXPONENT / np.abs(rate).max(initial=1e-300, where=np.isfinite(rate))
    first = 1
    while first < len(knots):
        last = max(int(knots.searchsorted(knots[first] + reach)), first + 1)
        part = values[:, first:last]
        part[:, :1] += values[:, first - 1 : first] * np.exp(rate * (knots[first - 1] - knots[first]))
        scale = np.exp(rate * (knots[first:last] - knots[first]))
        np.cumsum(part * scale, axis=1, out=part)
        part /= scale
        first = last
    return values


def _anywhere(table: Segments, t: FloatArray, rate: FloatArray, shift: FloatArray, out: FloatArray) -> None:
    knots = table.knots
    x = np.maximum(t - shift, knots[0])
    knot = knots.searchsorted(x, side="right") - 1
    since = x - knots[knot]
    np.multiply(np.take_along_axis(_at_knots(table, rate), knot, 1), np.exp(-rate * since), out=out)
    inside = np.nonzero((knot < len(knots) - 1) & (since > 0))
    step, ramp = _within_segment(rate[inside[0], 0], since[inside])
    out[inside] += step * table.starts[knot[inside]] + ramp * table.slopes[knot[inside]]


def _on_lattice(table: Segments, t: FloatArray, rate: FloatArray, shift: FloatArray, out: FloatArray) -> None:
    """Every row then lies the same way into its segment."""
    assert table.spacing
    segments = len(table.starts)
    rows = np.rint((t[0] - t[0, 0]) / table.spacing)
    first_row, since = np.divmod(t[0, 0] - shift - table.knots[0], table.spacing)
    step, ramp = _within_segment(rate, since)
    values = np.zeros((len(rate), segments + 2))  # with one before the table, and one just after it
    np.multiply(_at_knots(table, rate), np.exp(-rate * since), out=values[:, 1:])
    values[:, 1:-1] += _shares(table, step, ramp)
    # The last rows lie beyond the table for every problem, and only decay from its end.
    near = np.flatnonzero(rows + np.fmin.reduce(first_row) < segments).max(initial=-1) + 1
    np.add(rows, first_row - segments, out=out)
    index = np.clip(out[:, :near], -segments - 1, 0).astype(np.intp)
    index += (segments + 2) * np.arange(1, len(rate) + 1)[:, None] - 1
    np.maximum(out[:, :near], 0, out=out[:, :near])
    np.exp(np.multiply(out, -rate * table.spacing, out=out), out=out)
    out[:, :near] *= values.take(index, mode="clip")
    out[:, near:] *= values[:, -1:]
