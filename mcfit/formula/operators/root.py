"""solve(left == right, u, low, high), by Chandrupatla's method: inverse quadratic steps within a bracket."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mcfit.arrays import FloatArray, slices
from mcfit.errors import InputError
from mcfit.formula.derivative import derivatives
from mcfit.formula.operator import Closure, Operator, SlopeOf
from mcfit.formula.operators.breaks import slope_by
from mcfit.formula.operators.layout import along_one_axis
from mcfit.formula.tree import ZERO, Node, call, inner_formula, output, substitute

_BLOCK = 8192  # roots sought together, so that their arrays stay in the cache
_MOST_STEPS = 400
_DISTANCES = 10.0 ** np.array([0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 100])[:, None]
_INSETS = 10.0 ** np.array([-100, -30, -15, -12, -9, -6, -3])[:, None]


class Root(Operator):
    signature = "solve(f, low, high)"
    overhead = 3_000_000
    failure = "left - right has the same sign at both limits. Choose limits with one root between them."

    def evaluations(self, rows: int) -> int:
        return 200 * rows

    def outputs(self, *arguments: Any) -> Sequence[Any]:
        shape, (f, low, high) = along_one_axis(*arguments)
        tolerance = max(1e-12 / 100**self.refinement, 4e-16)
        roots = np.empty(len(low))
        for block in slices(len(low), _BLOCK):
            roots[block] = _roots(f.take(block), low[block], high[block], tolerance)
        return [roots.reshape(shape)]

    def slopes(self, node: Node, leaves: Sequence[Node], slope_of: SlopeOf) -> Sequence[Sequence[Node]]:
        return [[slope] for slope in root_slopes(node.arguments[0].arguments[0], node, leaves)]


def solve(refinement: int, equation: Node, variable: Node, low: Node, high: Node) -> Node:
    if equation.operation == "==":
        equation = equation.arguments[0] - equation.arguments[1]
    elif equation.function.is_condition:
        raise InputError("solve takes one equation. Write solve(left == right, u, low, high).")
    return output(call(Root(refinement), inner_formula([variable], equation), low, high))


def root_slopes(f: Node, node: Node, leaves: Sequence[Node]) -> list[Node]:
    """The implicit function theorem, where an operator's call gives a zero of f, a tree of its variable."""
    (variable,) = node.arguments[0].label
    slopes, steepness = derivatives(f, leaves), slope_by(f, variable)
    return [substitute(-slopes.get(leaf, ZERO) / steepness, {variable: output(node)}) for leaf in leaves]


def _bracket(f: Closure, low: FloatArray, high: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return (2, root) finite limits and f there. Where f has no value at a limit, it moves in a little."""
    ends = np.array([np.minimum(low, high), np.maximum(low, high)])
    values = f.stacked(ends)[0].copy()
    awkward = np.flatnonzero((np.isinf(ends) | np.isnan(values)).any(axis=0))
    if not awkward.size:
        return ends, values
    start, end = ends[:, awkward]
    origin = np.where(np.isfinite(start), start, np.where(np.isfinite(end), end, 0))
    width = np.where(np.isfinite(end - start), end - start, 1)
    below = np.where(np.isinf(start), origin - _DISTANCES, start)
    above = np.where(np.isinf(end), origin + _DISTANCES, end)
    probes = np.vstack([below, above, start + width * _INSETS, end - width * _INSETS])
    probes = np.sort(np.where(np.isfinite(probes), probes, origin), axis=0)
    found = f.take(awkward).stacked(probes)[0]
    # The change of sign nearest to the origin. Far out, a formula may underflow to a false zero.
    changes = np.sign(found[:-1]) * np.sign(found[1:]) <= 0
    distances = np.minimum(np.abs(probes[:-1] - origin), np.abs(probes[1:] - origin))
    pair = np.where(changes, distances, np.inf).argmin(axis=0) + np.arange(2)[:, None]
    ends[:, awkward], values[:, awkward] = (np.take_along_axis(each, pair, 0) for each in (probes, found))
    return ends, values


def _roots(f: Closure, low: FloatArray, high: FloatArray, tolerance: float) -> FloatArray:
    ends, values = _bracket(f, low, high)
    roots = np.where(values[0] == 0, ends[0], np.where(values[1] == 0, ends[1], np.nan))
    active = np.flatnonzero(np.sign(values[0]) * np.sign(values[1]) < 0)
    # As in the paper: the root lies between a, the newest point, and b; c is the point last dropped.
    (a, b), (f_a, f_b), f = ends[:, active], values[:, active], f.take(active)
    share: Any = 0.5
    for _ in range(_MOST_STEPS if active.size else 0):
        new = a + share * (b - a)
        f_new = f.stacked(new)[0]
        is_same_side = (f_new > 0) == (f_a > 0)
        c, f_c = np.where(is_same_side, a, b), np.where(is_same_side, f_a, f_b)
        b, f_b = np.where(is_same_side, b, a), np.where(is_same_side, f_b, f_a)
        a, f_a = new, f_new
        least = (tolerance * np.abs(a) + 1e-100) / np.abs(b - a)
        if not (is_open := (least < 0.5) & (np.abs(f_a) > 0)).all():
            done = np.flatnonzero(~is_open)
            # The sign changes at a pole too.
            is_root = np.abs(f_a[done]) <= np.abs(values[:, active[done]]).max(axis=0)
            roots[active[done]] = np.where(is_root, a[done], np.nan)
            if not (left := np.flatnonzero(is_open)).size:
                break
            active, a, b, c, f_a, f_b, f_c, least = (x[left] for x in (active, a, b, c, f_a, f_b, f_c, least))
            f = f.take(left)
        share = np.minimum(
            np.maximum(_next_share(a, b, c, f_a, f_b, f_c), least), 1 - np.maximum(least, 1e-15)
        )
    return roots


def _next_share(a: Any, b: Any, c: Any, f_a: Any, f_b: Any, f_c: Any) -> FloatArray:
    """Return how far from a to b to look next: by interpolation where that is safe, else half way."""
    rise, span = f_a - f_b, f_c - f_b
    xi, phi = (a - b) / (c - b), rise / span
    is_safe = (phi * phi < xi) & (np.square(1 - phi) < 1 - xi)
    interpolated = f_a / span * (f_c / rise + (c - a) / (b - a) * f_b / (f_c - f_a))
    return np.where(is_safe, interpolated, 0.5)
