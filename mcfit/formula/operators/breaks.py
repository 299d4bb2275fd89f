"""Where a formula of one variable may step, bend or peak, found from its tree.

No sampling can be trusted to find a narrow peak between wide limits. But such a peak lies where a difference
like `u - centre` vanishes, and that equation can be solved. A needless break costs only a little time.
Where it cannot be solved, a sentinel makes an adaptive method close in on the place.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.errors import InputError
from mcfit.formula.derivative import derivatives
from mcfit.formula.functions import Function
from mcfit.formula.operator import Closure, Operator
from mcfit.formula.operators.table import Segments
from mcfit.formula.parser import expand
from mcfit.formula.tree import (
    MINUS_ONE,
    ONE,
    ZERO,
    Node,
    add_all,
    call,
    inner_formula,
    number,
    substitute,
    walk,
)

_INDEX = Node("stand_in", "index of a knot")
COMPARISONS = ("<", "<=", ">", ">=")
_TURNING_AT_ONE = ("^", "log", "log10", "log2")  # as (ec50 / u)^slope and log(u / centre) do
_CROSSINGS = {name: [(0, 1)] for name in (*COMPARISONS, "min", "max")} | {"clip": [(0, 1), (0, 2)]}
# Each vanishes wherever the function steps, turns or passes through zero.
_REPEATING = dict.fromkeys(("sin", "cos", "tan"), "sin(2 * x)") | {"mod": "sin(pi * x / b)"}
_REPEATING |= dict.fromkeys(("floor", "ceil", "round"), "sin(2 * pi * x)")
_GENTLE = ("+", "-", "*", "unary -", "square", "sin", "cos")  # these alone make no narrow peak


class Evolving(Operator):
    """An operator whose value follows a time, and which knows more of its course than its call shows."""

    @abstractmethod
    def time_of(self, node: Node) -> Node: ...

    @abstractmethod
    def turns(self, node: Node, index: Node) -> dict[Node, int]:
        """Return the times at which it steps or bends. Each is a tree of `index`, with so many values."""

    @abstractmethod
    def integral(self, node: Node, f: Node, variable: Node, low: Node, high: Node) -> Node | None:
        """Return the integral of a formula that holds this call, if it can do without quadrature."""


def slope_by(tree: Node, leaf: Node) -> Node:
    return derivatives(tree, [leaf]).get(leaf, ZERO)


def derivative(_: int, f: Node, variable: Node) -> Node:
    for node in holding(variable, f):
        if node.kind == "call" and not node.function.has_derivatives:
            raise InputError(
                f"the exact derivative of {node.function.name} is not known here. Write the derivative "
                "as a formula, or as a difference of two values."
            )
    return slope_by(f, variable)


def holding(leaf: Node, *trees: Node) -> set[Node]:
    """Return the subtrees that depend on a leaf."""
    found: set[Node] = set()
    for node in walk(*trees):
        rebinds = node.kind == "inner" and leaf in node.label
        if node is leaf or (not rebinds and not found.isdisjoint(node.arguments)):
            found.add(node)
    return found


def solutions(tree: Node, value: Node, variable: Node) -> list[Node]:
    """Solve `tree == value` by undoing one function at a time. Some results may be NaN, or spurious."""
    varying = holding(variable, tree)
    found, pending = [], [(tree, value)]
    while pending:
        node, value = pending.pop()
        inside = [position for position, part in enumerate(node.arguments) if part in varying]
        if node is variable:
            found.append(value)
        elif node.operation in ("square", "abs"):
            size = call("sqrt", value) if node.operation == "square" else value
            pending += [(node.arguments[0], each) for each in dict.fromkeys([size, -size])]
        elif len(inside) == 1 and node.function.inverses:
            others = dict(zip(node.function.arguments, node.arguments, strict=True))
            undone = expand(node.function.inverses[inside[0]], result=value, **others)
            pending.append((node.arguments[inside[0]], undone))
        elif is_straight(node, varying):
            found.append((value - substitute(node, {variable: ZERO})) / slope_by(node, variable))
    return [root for root in found if root.kind != "number" or np.isfinite(root.label)]


def is_straight(tree: Node, varying: set[Node]) -> bool:
    parts = [node for node in walk(tree, enter=varying.__contains__) if node in varying and node.arguments]
    return tree in varying and all(_is_linear_call(node, varying) for node in parts)


def _is_linear_call(node: Node, varying: set[Node]) -> bool:
    inside = {position for position, part in enumerate(node.arguments) if part in varying}
    return node.operation in ("+", "-", "*", "/", "unary -") and any(
        inside <= set(positions) for positions in node.function.linear_in
    )


def _differences(tree: Node, variable: Node) -> Iterator[Node]:
    """Yield the subtrees at whose zeros something may happen: those that a curved function receives."""
    varying = holding(variable, tree)
    curved = []
    for node in walk(tree):
        if node in varying and node.kind == "call":
            linear = {position for positions in node.function.linear_in for position in positions}
            for first, second in _CROSSINGS.get(node.operation, ()):
                yield node.arguments[first] - node.arguments[second]
            if node.operation in _TURNING_AT_ONE and node.arguments[0] in varying:
                yield node.arguments[0] - ONE
            if node.operation == "exp" and all(
                part.function.partials for part in walk(node) if part.arguments
            ):
                curved.append(slope_by(node.arguments[0], variable))  # it peaks where its exponent does
            if node.operation in _REPEATING:
                yield expand(_REPEATING[node.operation], x=node.arguments[0], b=node.arguments[-1])
            curved += [part for position, part in enumerate(node.arguments) if position not in linear]
    varying = holding(variable, *curved)
    for node in walk(*curved, enter=varying.__contains__):
        if node in varying and node.operation in ("+", "-"):
            yield node
    if curved:
        yield variable


def sentinel(
    trees: Sequence[Node], variables: Sequence[Node], is_placed: Callable[[Node], bool], width: float
) -> Node:
    """Return a formula that steps wherever the trees may peak, unless that place is known already.

    A peak can lie unseen between two nodes, but a step cannot. A method that also follows this formula
    closes in on each step, and so meets the peak. `width` is a step's, as a share of the terms that cancel.
    """
    free = frozenset().union(*(tree.variables for tree in trees))
    found: list[Node] = []
    for variable in variables:
        varying = holding(variable, *trees)
        for node in walk(*trees):
            if node in varying and node.kind == "call" and not _is_gentle(node, varying):
                found += (each for each in _differences(node, variable) if each in holding(variable, each))
    steps: list[Node] = []
    for difference in dict.fromkeys(each for each in found if each.variables <= free and not is_placed(each)):
        terms = difference.arguments if difference.operation in ("+", "-") else [ONE]
        blur = number(width**2) * add_all(term * term for term in terms)
        step = expand("d / sqrt(d^2 + blur)", d=difference, blur=blur)
        # Unequal heights, so that two steps never cancel.
        steps.append(number(np.sqrt(len(steps) + 2)) * expand("where(s == s, s, 0)", s=step))
    return add_all(steps)


def _is_gentle(node: Node, varying: set[Node]) -> bool:
    return node.operation in _GENTLE or (node.operation == "/" and node.arguments[1] not in varying)


def hidden_breaks(tree: Node, variable: Node) -> Node:
    """Return the sentinel of the places that `breaks_of` cannot find, or ZERO if there are none."""
    return sentinel([tree], [variable], lambda difference: _has_one_path(difference, variable), 1e-12)


@lru_cache(maxsize=32)
def _knot_of(table: Segments) -> Function:
    """Return the function that gives a table's knots by their index, and NaN past the last."""
    padded = np.append(table.knots, np.nan)
    return Function("knot(index)", lambda index: padded.take(index.astype(np.intp), mode="clip"), "0")


class Breaks(NamedTuple):
    formula: Node  # an inner formula of an index, with a tree for each break or each table's knots
    counts: tuple[int, ...]  # how many values each tree has


def even_cuts(low: Node, high: Node, count: int) -> dict[Node, int]:
    return {low + (high - low) * (_INDEX / number(count)): count}


def breaks_of(variable: Node, *trees: Node, also: Mapping[Node, int] = {}) -> Breaks:
    counts = dict(also)
    for tree in trees:
        for difference in dict.fromkeys(_differences(tree, variable)):
            counts |= dict.fromkeys(solutions(difference, ZERO, variable), 1)
        for node in walk(tree):
            if isinstance(node.label, Segments):
                roots = solutions(node.arguments[0], call(_knot_of(node.label), _INDEX), variable)
                counts |= dict.fromkeys(roots, len(node.label.knots))
            elif isinstance(node.label, Evolving):
                for time, count in node.label.turns(node, _INDEX).items():
                    counts |= dict.fromkeys(solutions(node.label.time_of(node), time, variable), count)
    # One inside a nested operator may depend on that operator's own variable.
    free = frozenset().union(*(tree.variables for tree in (*trees, *also)))
    counts = {root: count for root, count in counts.items() if root.variables <= free} or {ZERO: 1}
    return Breaks(inner_formula([_INDEX], *counts), tuple(counts.values()))


def break_values(breaks: Closure, counts: Sequence[int], size: int) -> FloatArray:
    """Return the (break, element) positions, from a closure laid out along `size` elements."""
    values = breaks(np.arange(float(max(counts)))[:, None])
    shape = max(counts), size
    return np.concatenate(
        [np.broadcast_to(value, shape)[:count] for value, count in zip(values, counts, strict=True)]
    )


class Step(NamedTuple):
    position: Node
    fall: Node  # the formula just before it, less the formula just after, once the variable is put there


class _Cause(NamedTuple):
    """A node that is `below` where a difference is negative, and `above` where it is positive."""

    node: Node
    difference: Node
    below: Node
    above: Node


def moving_steps(tree: Node, variable: Node) -> list[Step]:
    """List the steps whose positions can be solved for. Their motion adds to an integral's derivative."""
    steps = []
    for node, difference, below, above in _causes(tree, variable):
        change = substitute(tree, {node: below}) - substitute(tree, {node: above})
        fall = change * call("sign", slope_by(difference, variable))
        steps += [Step(at, fall) for at in solutions(difference, ZERO, variable)]
    return steps


def has_hidden_steps(tree: Node, variable: Node) -> bool:
    """Whether a parameter moves a step that `moving_steps` cannot place."""
    placed = {cause.node for cause in _causes(tree, variable) if _has_one_path(cause.difference, variable)}
    return any(
        node.function.jumps
        and _holds_parameter(node, variable)
        and node.operation not in ("and", "or", "not")
        for node in holding(variable, tree) - placed
    )


def _holds_parameter(tree: Node, variable: Node) -> bool:
    return any(not node.arguments and node.by_point and node is not variable for node in walk(tree))


def _has_one_path(difference: Node, variable: Node) -> bool:
    """Whether `solutions` finds every zero."""
    varying = holding(variable, difference)
    node = difference
    while node is not variable and not is_straight(node, varying):
        inside = [part for part in node.arguments if part in varying]
        if len(inside) != 1 or not (node.function.inverses or node.operation == "abs"):
            return False
        node = inside[0]
    return True


def _causes(tree: Node, variable: Node) -> Iterator[_Cause]:
    varying = holding(variable, tree)
    for node in filter(varying.__contains__, walk(tree, enter=lambda node: node.kind != "inner")):
        if node.operation in COMPARISONS:
            sides = (ONE, ZERO) if "<" in node.operation else (ZERO, ONE)
            yield _Cause(node, node.arguments[0] - node.arguments[1], *sides)
        elif node.operation == "sign":
            yield _Cause(node, node.arguments[0], MINUS_ONE, ONE)
        elif isinstance(node.label, Segments):
            for knot, before, after in node.label.steps:
                yield _Cause(node, node.arguments[0] - number(knot), number(before), number(after))
