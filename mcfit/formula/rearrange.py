"""Rewrites that do less work per row: factors common to all rows are applied once."""

from typing import Any

import numpy as np

from mcfit.formula.functions import Function
from mcfit.formula.parser import expand
from mcfit.formula.tree import ONE, Node, call, number, walk


def _dot(first: Any, second: Any) -> Any:
    return np.vecdot(first, second)[..., None]


def _dot_of_finite(first: Any, second: Any) -> Any:
    total = _dot(first, second)
    if np.isfinite(total).all():
        return total
    products = first * second
    return np.where(np.isfinite(products), products, 0).sum(axis=-1, keepdims=True)


def _exp_of_peak(exponent: Any) -> Any:
    """An exp that underflows is ten times slower, and the tails of a peak nearly all do."""
    clamped = np.asarray(exponent).clip(-700.0, np.inf)
    return np.exp(clamped, out=clamped)


_EXP_OF_PEAK = Function("exp of a peak", _exp_of_peak)
# NumPy vectorises tan but not sin or cos, and one tan serves both.
_BY_TANGENT = {"sin": "2 * (t / (1 + t^2))", "cos": "2 / (1 + t^2) - 1"}
# Their results count as differing by row, which only means that nothing is moved across them.
_DOT = Function("dot", _dot)
_DOT_OF_FINITE = Function("dot", _dot_of_finite)
ONES = Node("column", 1.0)


def _factors(*roots: Node) -> dict[Node, tuple[Node, Node]]:
    """Write each node as (a factor that is the same for all rows) * (the rest)."""
    split: dict[Node, tuple[Node, Node]] = {}
    for node in walk(*roots, enter=lambda node: node.by_row and node.by_point):
        if not node.by_row:
            split[node] = node, ONE
        elif not (node.by_point and node.arguments):
            split[node] = ONE, node
        elif node.operation in ("*", "/", "square", "unary -"):
            commons, rests = zip(*(split[argument] for argument in node.arguments), strict=True)
            split[node] = call(node.label, *commons), _product(node, rests)
        elif node.operation in _BY_TANGENT:
            common, rest = split[node.arguments[0]]
            half_angle = _joined(common * number(0.5), rest)
            split[node] = ONE, expand(_BY_TANGENT[node.operation], t=call("tan", half_angle))
        elif node.operation == "exp" and split[node.arguments[0]][1].operation == "square":
            split[node] = ONE, call(_EXP_OF_PEAK, _joined(*split[node.arguments[0]]))
        else:
            split[node] = ONE, call(node.label, *(_joined(*split[argument]) for argument in node.arguments))
    return split


def _product(node: Node, rests: tuple[Node, ...]) -> Node:
    if node.operation == "unary -":
        return rests[0]
    if node.operation == "/" and not rests[1].by_point:
        return rests[0] * (ONE / rests[1])
    return call(node.label, *rests)


def _joined(common: Node, rest: Node) -> Node:
    if rest.operation == "/" and rest.arguments[0] is ONE:
        return common / rest.arguments[1]
    return rest * common


def rearranged(roots: list[Node]) -> list[Node]:
    split = _factors(*roots)
    return [_joined(*split[root]) for root in roots]


def summed(roots: list[Node], rows: int, *, derivative: bool = False) -> list[Node]:
    """Return the sum of each tree over the rows.

    A `derivative` leaves out rows that are not finite: 0 * inf arises where a value has a limit,
    such as a Hill curve at dose zero. It is also not split into terms, which could cancel.
    """
    split = _factors(*roots)
    totals: dict[Node, Node] = {}

    def is_sum(node: Node) -> bool:
        return not derivative and node.by_row and node.by_point and node.operation in ("+", "-")

    for node in walk(*roots, enter=is_sum):
        common, rest = split[node]
        if is_sum(node):
            totals[node] = call(node.label, *(totals[argument] for argument in node.arguments))
        elif not rest.by_row:
            totals[node] = common * rest * number(rows)
        else:
            pair = {"*": rest.arguments, "square": rest.arguments * 2}.get(rest.operation, (rest, ONES))
            totals[node] = common * call(_DOT_OF_FINITE if derivative else _DOT, *pair)
    return [totals[root] for root in roots]
