"""The frozen tree of a formula. Equal subtrees are one object, so they are computed once."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from mcfit.arrays import IntArray
from mcfit.formula.functions import FUNCTIONS, Function

Kind = Literal[
    # As parsed:
    "name",  # label: the name
    "text",  # label: what stood in quotes
    "member",  # A[key]; label: "A"; one argument, the key
    "apply",  # label: a function's name, a symbol or "file.py:function"
    "function",  # "file.py:function" with no arguments; label: that
    "keyword",  # name=value among a call's arguments
    # Once names have their meaning:
    "number",
    "column",  # the same for every point; label: a header, a HasLabel, or any key of a frame's own columns
    "parameter",  # the same for every row; label: its position in a point
    "grouped",  # a family's member for each row; label: the Family
    "stand_in",  # for a tree that is substituted later, such as the fitted curve in the noise
    "call",  # label: a Function
    # For operators, which evaluate a formula at values of their own choosing:
    "variable",  # label: (nesting height, position)
    "inner",  # label: its variables; the arguments are formulas of those
    "output",  # label: which of the outputs of its one argument, a call of an operator
]

_NODES: "WeakValueDictionary[Hashable, Node]" = WeakValueDictionary()
_NO_VARIABLES: frozenset["Node"] = frozenset()


class Node:
    __slots__ = (
        "__weakref__",
        "arguments",
        "by_point",
        "by_row",
        "couples_rows",
        "kind",
        "label",
        "variables",
    )

    kind: Kind
    label: Any
    arguments: tuple["Node", ...]
    by_point: bool  # whether the value depends on the parameters
    by_row: bool
    couples_rows: bool  # whether a row's value depends on other rows
    variables: frozenset["Node"]  # those that an enclosing operator has yet to give a value

    def __new__(cls, kind: Kind, label: Any, arguments: tuple["Node", ...] = ()) -> "Node":
        key = (kind, label, arguments)
        node = _NODES.get(key)
        if node is None:
            node = _NODES[key] = super().__new__(cls)
            node.kind, node.label, node.arguments = key
            node.couples_rows = kind == "call" and label.couples_rows
            node.by_point = kind in ("parameter", "grouped", "stand_in")
            node.by_row = kind in ("column", "grouped", "stand_in") or node.couples_rows
            node.variables = frozenset([node]) if kind == "variable" else _NO_VARIABLES
            for argument in arguments:
                node.by_point |= argument.by_point
                node.by_row |= argument.by_row
                node.couples_rows |= argument.couples_rows
                if argument.variables:
                    node.variables |= argument.variables.difference(label if kind == "inner" else ())
        return node

    @property
    def function(self) -> Function:
        """The function called. For other kinds of node, one with no name and no properties."""
        return self.label if self.kind == "call" else _NO_FUNCTION

    @property
    def operation(self) -> str:
        """The function's name, for the rules of algebra. Anything else goes by its properties."""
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


class HasLabel(NamedTuple):
    """The label of a `column` leaf that is 1 where a column holds this text."""

    column: str
    text: str


class Family(NamedTuple):
    """A parameter that has one member for each group. A group is the rows with one label in a column."""

    name: str
    column: str
    labels: tuple[str, ...]
    first: int  # the first member's position in a point

    @property
    def indices(self) -> IntArray:
        return np.arange(self.first, self.first + len(self.labels))

    def members(self) -> dict[Node, Node]:
        """Map each member, as a parameter of its own, to the column that is 1 in its group."""
        return {
            Node("parameter", index): Node("column", HasLabel(self.column, label))
            for index, label in enumerate(self.labels, self.first)
        }

    def __hash__(self) -> int:
        return hash((self.name, self.column, self.first))


def number(value: float) -> Node:
    return Node("number", float(value))


_NO_FUNCTION = Function("()", np.positive)
ZERO, ONE, MINUS_ONE = number(0), number(1), number(-1)
ONES = Node("column", 1.0)  # every frame has it


@lru_cache(maxsize=256)  # Every curve of a batch builds the same trees.
def call(function: str | Function, *arguments: Node) -> Node:
    """Build a call, simplified where that changes no value. A zero factor also cancels an undefined one."""
    if isinstance(function, str):
        function = FUNCTIONS[function]
    if function.partials and all(argument.kind == "number" for argument in arguments):
        with np.errstate(all="ignore"):
            return number(function.evaluate(*(np.float64(argument.label) for argument in arguments)))
    for positions in function.linear_in:
        if all(_is_zero(arguments[position]) for position in positions):
            return ZERO
    if function.couples_rows and not function.takes_scalars:
        arguments = tuple(argument if argument.by_row else argument * ONES for argument in arguments)
    return _simplified(function.name, *arguments) or Node("call", function, arguments)


def _is_zero(node: Node) -> bool:
    return node is ZERO or (node.kind == "inner" and set(node.arguments) == {ZERO})


def _simplified(name: str, first: Node = ONE, second: Node = ONE, *rest: Node) -> Node | None:
    match name:
        case "+" if first is ZERO or second is ZERO:
            return second if first is ZERO else first
        case "-" if first is ZERO or second is ZERO:
            return -second if first is ZERO else first
        case "*" | "/" if second is ONE:
            return first
        case "*" if first is ONE:
            return second
        case "*" if first is MINUS_ONE or second is MINUS_ONE:
            return -second if first is MINUS_ONE else -first
        case "*" if first is second:
            return call("square", first)
        case "unary -" if first.operation == "unary -":
            return first.arguments[0]
        case "log" if first.operation == "exp":  # exact, even where the exp would underflow
            return first.arguments[0]
        case "^" if second.kind == "number":
            return _small_power(first, second.label)
        case "where" if first.kind == "number" or second is rest[0]:
            return rest[0] if first is ZERO else second
    return None


def _small_power(base: Node, exponent: float) -> Node | None:
    """Products and square roots are several times faster than a general power."""
    if exponent == -0.5:
        return ONE / call("sqrt", base)
    if exponent < 0:  # inverted first, as the positive power could overflow
        return _small_power(ONE / base, -exponent)
    if exponent in (0, 0.5, 1):
        return ONE if exponent == 0 else base if exponent == 1 else call("sqrt", base)
    if exponent in (2, 3, 4, 5, 6):
        even = call("square", call("^", base, number(exponent // 2)))
        return even * base if exponent % 2 else even
    return None


def add_all(terms: Iterable[Node]) -> Node:
    return sum(terms, ZERO)


def inner_formula(leaves: Sequence[Node], *bodies: Node) -> Node:
    """Make formulas into an operator's argument, in which the operator gives these leaves their values."""
    # Higher than any inside, so that nested operators never mistake each other's variables.
    height = 1 + max((node.label[0] for node in walk(*bodies) if node.kind == "variable"), default=0)
    variables = {leaf: Node("variable", (height, position)) for position, leaf in enumerate(leaves)}
    return Node("inner", tuple(variables.values()), tuple(substitute(body, variables) for body in bodies))


def value_at(inner: Node, *values: Node) -> list[Node]:
    """Return an inner formula's trees with these values in place of its variables."""
    return [substitute(body, dict(zip(inner.label, values, strict=True))) for body in inner.arguments]


def output(operator_call: Node, position: int = 0) -> Node:
    return ZERO if operator_call is ZERO else Node("output", position, (operator_call,))


def walk(*roots: Node, enter: Callable[[Node], bool] | None = None) -> list[Node]:
    """List each distinct node once, after its arguments; those that `enter` refuses count as leaves."""
    return _walk(roots, enter) if enter else _whole_walk(roots).copy()


def _walk(roots: tuple[Node, ...], enter: Callable[[Node], bool] | None = None) -> list[Node]:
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


# A fit asks many questions of a few trees, and every curve of a batch asks them again.
_whole_walk = lru_cache(maxsize=128)(_walk)


def parameters_in(*roots: Node) -> list[Node]:
    return [node for node in _whole_walk(roots) if node.kind in ("parameter", "grouped")]


def with_arguments(node: Node, arguments: tuple[Node, ...]) -> Node:
    if arguments == node.arguments:
        return node
    if node.kind == "output":
        return output(arguments[0], node.label)
    return call(node.label, *arguments) if node.kind == "call" else Node(node.kind, node.label, arguments)


def substitute(root: Node, replacements: Mapping[Node, Node]) -> Node:
    rebuilt = dict(replacements)
    for node in walk(root, enter=lambda node: node not in replacements):
        if node in rebuilt:
            continue
        if node.kind == "inner" and any(variable in replacements for variable in node.label):
            others = {old: new for old, new in replacements.items() if old not in node.label}
            rebuilt[node] = substitute(node, others)  # these variables are its own
        else:
            rebuilt[node] = with_arguments(node, tuple(rebuilt[argument] for argument in node.arguments))
    return rebuilt[root]
