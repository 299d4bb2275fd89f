"""Rewrites rates for a stepper, which evaluates them hundreds of times and pays for every call."""

from collections.abc import Collection, Sequence
from functools import reduce
from operator import mul

from mcfit.formula.tree import ONE, ZERO, Node, call, walk, with_arguments


def for_stepping(rates: Sequence[Node], varying: Collection[Node]) -> list[Node]:
    """Gather each product's constants, so that they are multiplied once, and equal fluxes become one node."""
    order = walk(*rates, enter=lambda node: node.kind == "call")
    rank = {node: position for position, node in enumerate(order)}
    rewritten: dict[Node, Node] = {}
    products: dict[Node, _Product] = {}
    for node in order:
        if node.kind == "call":
            varies = any(products[argument].varies for argument in node.arguments)
        else:
            varies = any(leaf in varying for leaf in walk(node))
        if varies and node.operation in ("*", "/", "unary -"):
            products[node] = _combined(node.operation, *(products[argument] for argument in node.arguments))
            rewritten[node] = products[node].tree(rank)
            continue
        rewritten[node] = node
        if varies and node.kind == "call":
            rewritten[node] = _call(node, [rewritten[argument] for argument in node.arguments])
        rank.setdefault(rewritten[node], rank[node])
        products[node] = _Product(1, ONE, [rewritten[node]], []) if varies else _constant(node)
    return [rewritten[rate] for rate in rates]


class _Product:
    def __init__(self, sign: int, constant: Node, factors: list[Node], divisors: list[Node]) -> None:
        self.sign, self.constant, self.factors, self.divisors = sign, constant, factors, divisors
        self.varies = bool(factors or divisors)

    def tree(self, rank: dict[Node, int]) -> Node:
        size = reduce(mul, sorted(self.factors, key=rank.__getitem__), self.constant)
        size = size / reduce(mul, sorted(self.divisors, key=rank.__getitem__), ONE)
        return size if self.sign > 0 else -size


def _constant(node: Node) -> _Product:
    if node.operation == "unary -":
        return _Product(-1, node.arguments[0], [], [])
    return _Product(1, node, [], [])


def _combined(operation: str, first: _Product, *others: _Product) -> _Product:
    if operation == "unary -":
        return _Product(-first.sign, first.constant, first.factors, first.divisors)
    (second,) = others
    above, below = (second.factors, second.divisors)[:: 1 if operation == "*" else -1]
    constant = call(operation, first.constant, second.constant)
    return _Product(first.sign * second.sign, constant, first.factors + above, first.divisors + below)


def _call(node: Node, arguments: list[Node]) -> Node:
    first, last = arguments[0], arguments[-1]
    if node.operation in ("+", "-") and last.operation == "unary -":
        return call("-" if node.operation == "+" else "+", first, last.arguments[0])
    if node.operation == "+" and first.operation == "unary -":
        return last - first.arguments[0]
    is_whole_power = last.kind == "number" and last.label.is_integer()
    if node.operation == "sqrt" or (node.operation == "^" and not is_whole_power):
        # A state that has died away can fall below 0 by rounding alone, where its root would be undefined.
        arguments[0] = call("max", first, ZERO)
    return with_arguments(node, tuple(arguments))
