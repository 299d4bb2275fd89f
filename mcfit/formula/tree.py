"""The frozen tree of a formula. Equal subtrees are one object, so they are computed once."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, Literal
from weakref import WeakValueDictionary

import numpy as np

from mcfit.formula.functions import FUNCTIONS, Function

Kind = Literal[
    # As parsed:
    "name",  # label: the name
    "text",  # label: what stood in quotes
    "member",  # A[key]; label: "A"; one argument, the key
    "apply",  # label: a function's name, an operator or "file.py:function"
    "keyword",  # name=value among a call's arguments
    # Once names have their meaning:
    "number",
    "column",  # the same for every point, and different from row to row
    "parameter",  # the same for every row
    "grouped",  # differs between points and between rows
    "call",  # label: a Function
]

_NODES: "WeakValueDictionary[Hashable, Node]" = WeakValueDictionary()


class Node:
    __slots__ = ("__weakref__", "arguments", "by_point", "by_row", "kind", "label")

    kind: Kind
    label: Any
    arguments: tuple["Node", ...]
    by_point: bool  # whether the value depends on the parameters
    by_row: bool

    def __new__(cls, kind: Kind, label: Any, arguments: tuple["Node", ...] = ()) -> "Node":
        key = (kind, label, arguments)
        node = _NODES.get(key)
        if node is None:
            node = super().__new__(cls)
            node.kind, node.label, node.arguments = key
            node.by_point = kind in ("parameter", "grouped")
            node.by_row = kind in ("column", "grouped") or (kind == "call" and label.mixes_rows)
            for argument in arguments:
                node.by_point |= argument.by_point
                node.by_row |= argument.by_row
            _NODES[key] = node
        return node

    @property
    def operation(self) -> str:
        """The name of the function called, or nothing for other kinds of node."""
        return self.label.name if self.kind == "call" else ""

    def __add__(self, other: "Node") -> "Node":
        return call("+", self, other)

    def __sub__(self, other: "Node") -> "Node":
        return call("-", self, other)

    def __mul__(self, other: "Node") -> "Node":
        return call("*", self, other)

    def __truediv__(self, other: "Node") -> "Node":
        return call("/", self, other)

    def __neg__(self) -> "Node":
        return call("unary -", self)


def number(value: float) -> Node:
    return Node("number", float(value))


ZERO, ONE, MINUS_ONE = number(0), number(1), number(-1)


def call(function: str | Function, *arguments: Node) -> Node:
    """Build a call, simplified where that is plainly safe."""
    if isinstance(function, str):
        function = FUNCTIONS[function]
    if function.partials and all(argument.kind == "number" for argument in arguments):
        with np.errstate(all="ignore"):
            return number(function.evaluate(*(np.float64(argument.label) for argument in arguments)))
    if function.transpose and arguments[0] is ZERO:
        return ZERO
    return _simplified(function.name, *arguments) or Node("call", function, arguments)


def _simplified(name: str, first: Node = ONE, second: Node = ONE, *rest: Node) -> Node | None:
    match name:
        case "+" if first is ZERO or second is ZERO:
            return second if first is ZERO else first
        case "-" if first is ZERO or second is ZERO:
            return -second if first is ZERO else first
        case "*" | "/" if first is ZERO or second is ONE:
            return first
        case "*" if second is ZERO or first is ONE:
            return second
        case "*" if first is MINUS_ONE or second is MINUS_ONE:
            return -second if first is MINUS_ONE else -first
        case "*" if first is second:
            return call("square", first)
        case "unary -" if first.operation == "unary -":
            return first.arguments[0]
        case "log" if first.operation == "exp":
            return first.arguments[0]
        case "^" if second.kind == "number":
            return _small_power(first, second.label)
        case "where" if first.kind == "number" or second is rest[0]:
            return rest[0] if first is ZERO else second
    return None


def _small_power(base: Node, exponent: float) -> Node | None:
    """Products and square roots are several times faster than a general power."""
    if exponent < 0:
        positive = _small_power(base, -exponent)
        return positive and ONE / positive
    if exponent in (0, 0.5, 1):
        return ONE if exponent == 0 else base if exponent == 1 else call("sqrt", base)
    if exponent in (2, 3, 4, 5, 6):
        even = call("square", call("^", base, number(exponent // 2)))
        return even * base if exponent % 2 else even
    return None


def add_all(terms: Iterable[Node]) -> Node:
    return sum(terms, ZERO)


def walk(*roots: Node, enter: Callable[[Node], bool] | None = None) -> list[Node]:
    """List each distinct node once, after its arguments; those that `enter` refuses count as leaves."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack = [(root, False) for root in reversed(roots)]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            if node.arguments and (enter is None or enter(node)):
                stack += [(argument, False) for argument in reversed(node.arguments)]
    return order


def parameters_in(*roots: Node) -> list[Node]:
    return [node for node in walk(*roots) if node.kind in ("parameter", "grouped")]


def substitute(root: Node, replacements: Mapping[Node, Node]) -> Node:
    rebuilt = dict(replacements)
    for node in walk(root):
        if node not in rebuilt:
            arguments = tuple(rebuilt[argument] for argument in node.arguments)
            rebuilt[node] = node if arguments == node.arguments else call(node.label, *arguments)
    return rebuilt[root]
