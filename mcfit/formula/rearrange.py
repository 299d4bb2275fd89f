"""Rewrites that do less work per row: factors common to all rows are applied once.

A product in another order can overflow or underflow where the plain one does not. So each such step is
reported, and a program falls back on the plain tree if one of them leaves the range of float64.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mcfit.formula.functions import Function
from mcfit.formula.parser import expand
from mcfit.formula.tangent import tangent
from mcfit.formula.tree import ONE, ONES, Node, call, number, walk, with_arguments

_LEAST_HALF_EXPONENT = -400.0  # whose exp, when squared, is far below the least float
# One tan of the half angle gives both. The error is that of rounding the angle itself.
_BY_TANGENT = {"sin": "t * (2 / (1 + t^2))", "cos": "2 / (1 + t^2) - 1"}


def _dot(first: Any, second: Any) -> Any:
    return np.vecdot(first, second)[..., None]


def _dot_of_finite(first: Any, second: Any) -> Any:
    total = _dot(first, second)
    return total if np.isfinite(total).all() else _sum_of_finite(first, second)


def _sum(first: Any, second: Any) -> Any:
    return (first * second).sum(axis=-1, keepdims=True)


def _sum_of_finite(first: Any, second: Any) -> Any:
    products = first * second
    return np.where(np.isfinite(products), products, 0).sum(axis=-1, keepdims=True)


def _exp_of_twice(half_exponent: Any) -> Any:
    """An exp that underflows is slow, and the tails of a narrow peak nearly all do. Its root need not."""
    root = half_exponent.clip(_LEAST_HALF_EXPONENT, np.inf)
    np.exp(root, out=root)
    root -= np.exp(_LEAST_HALF_EXPONENT)  # Some processors are slow to square down to zero, too.
    return np.square(root, out=root)


_TANGENT = Function("tangent(x)", tangent)
_EXP_OF_TWICE = Function("exp of twice(x)", _exp_of_twice)
_SUM, _SUM_OF_FINITE = Function("sum(a, b)", _sum), Function("sum of finite(a, b)", _sum_of_finite)
_AS_DOT = {_SUM: Function("dot(a, b)", _dot), _SUM_OF_FINITE: Function("dot(a, b)", _dot_of_finite)}


def summed(tree: Node, *, finite: bool = False) -> Node:
    """Return the sum of a tree over the rows, as (point, 1). It can only be the root of a program.

    With `finite`, rows that are not are left out. Derivatives need that: 0 * inf arises where a value has
    a limit, as a Hill curve has at dose zero.
    """
    return call(_SUM_OF_FINITE if finite else _SUM, tree, ONES)


class Rearrangement:
    def __init__(self, roots: Sequence[Node]) -> None:
        self.reordered: set[Node] = set()  # the steps that could leave the range on their own
        # Each node as (a factor that is the same for all rows) * (the rest).
        self._split: dict[Node, tuple[Node, Node]] = {}
        trees = [root.arguments[0] if root.function in _AS_DOT else root for root in roots]
        order = walk(*trees, enter=lambda node: node.by_row and node.by_point)
        for node in order:
            self._split[node] = self._factors(node)
        self.roots = [self._total(root) if root.function in _AS_DOT else self._whole(root) for root in roots]

    def _whole(self, node: Node) -> Node:
        return _joined(*self._split[node])

    def _factors(self, node: Node) -> tuple[Node, Node]:
        if not node.by_row:
            return node, ONE
        if not (node.by_point and node.arguments):
            return ONE, node
        commons, rests = zip(*(self._split[argument] for argument in node.arguments), strict=True)
        if node.operation == "unary -":
            return -commons[0], rests[0]
        if node.operation == "*" and ONE in commons and ONE in rests:
            return commons[0] * commons[1], rests[0] * rests[1]  # a number times a row, as written
        if node.operation in ("/", "square") or (
            node.operation == "*" and _is_worth_splitting(commons, rests)
        ):
            common = call(node.label, *commons)
            by_data = node.operation == "/" and not rests[1].by_point
            rest = rests[0] * (ONE / rests[1]) if by_data else call(node.label, *rests)
            if by_data:
                self.reordered.add(ONE / rests[1])
            if common is not ONE:
                self.reordered |= {common, rest} - {*commons, *rests}
            return common, rest
        if node.operation in _BY_TANGENT:
            half_angle = _joined(commons[0] * number(0.5), rests[0])
            return ONE, expand(_BY_TANGENT[node.operation], t=call(_TANGENT, half_angle))
        if node.operation == "exp" and rests[0].operation == "square":
            return ONE, call(_EXP_OF_TWICE, _joined(commons[0] * number(0.5), rests[0]))
        return ONE, with_arguments(node, tuple(map(self._whole, node.arguments)))

    def _total(self, root: Node) -> Node:
        tree, dot = root.arguments[0], _AS_DOT[root.label]
        totals: dict[Node, Node] = {}

        def is_sum(node: Node) -> bool:
            # The terms of a derivative could cancel, so they are added row by row.
            return root.label is _SUM and node.by_row and node.by_point and node.operation in ("+", "-")

        for node in walk(tree, enter=is_sum):
            common, rest = self._split[node]
            if is_sum(node):
                totals[node] = call(node.label, *(totals[argument] for argument in node.arguments))
                self.reordered.add(totals[node])
            else:
                total = call(dot, *_as_pair(rest))
                self.reordered.add(total)
                totals[node] = common * total
        return totals[tree]


def _as_pair(rest: Node) -> tuple[Node, ...]:
    """Return two trees along the rows whose product this is."""
    pair = {"*": rest.arguments, "square": rest.arguments * 2}.get(rest.operation, ())
    return pair if pair and all(part.by_row for part in pair) else (rest if rest.by_row else ONES, ONES)


def _is_worth_splitting(commons: Sequence[Node], rests: Sequence[Node]) -> bool:
    """Whether two common factors merge, or two columns of data do."""
    return ONE not in commons or not any(rest.by_point for rest in rests)


def _joined(common: Node, rest: Node) -> Node:
    if rest.operation == "/" and rest.arguments[0] is ONE:
        return common / rest.arguments[1]
    return rest * common
