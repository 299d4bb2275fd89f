"""Finds the times at which rates jump, kink or peak, so that a solver stops there rather than step over them.

Between two such times, each switch is frozen as it stands at `PROBE`, a moment after the first.
"""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from mcfit.formula.derivative import derivatives
from mcfit.formula.functions import Function
from mcfit.formula.operators.breaks import COMPARISONS, sentinel
from mcfit.formula.operators.table import Segments
from mcfit.formula.parser import expand
from mcfit.formula.tree import ZERO, Node, call, number, substitute, walk, with_arguments

TIME = Node("stand_in", "time of a solve")
PROBE = Node("stand_in", "probe of a solve")

# Each in terms of comparisons and floor, the two kinds of switch.
_AS_SWITCHES = {
    "abs": "where(x < 0, -x, x)",
    "sign": "(x > 0) - (x < 0)",
    "min": "where(a < b, a, b)",
    "max": "where(a > b, a, b)",
    "clip": "min(max(x, low), high)",
    "ceil": "-floor(-x)",
    "round": "floor(x + 0.5)",
    "mod": "a - b * floor(a / b)",
}
# Smooth pulses and edges are built from these, and lie where the argument is 0.
_CENTRED = ("square", "expit", "tanh", "cosh", "erf", "erfc", "arctan")
_SHARPENING = ("exp", "^", "expit", "tanh")  # these can turn a sine into a train of pulses


class Switches:
    def __init__(self, rates: Sequence[Node], states: Sequence[Node]) -> None:
        self._variables, self._states = [TIME, *states], set(states)
        self._times: list[Node] = []
        self._frozen: dict[Node, Node] = {}
        self.rates = [self._freeze(rate) for rate in rates]
        self._add_landmarks()
        self.times = list(dict.fromkeys(self._times))  # of each one's next turn, or inf
        self.remain = any(  # whether some jump has a time that only the solution shows
            node.function.jumps and self._varies(node) for node in walk(*self.rates)
        )

    @property
    def sentinel(self) -> Node:
        """A rate that steps at each pulse whose time only the solution shows, or ZERO if none can be."""
        return sentinel(self.rates, self._variables, lambda tree: self._line(tree) is not None, 1e-6)

    def _varies(self, tree: Node) -> bool:
        return any(node is TIME or node in self._states for node in walk(tree))

    def _line(self, tree: Node) -> tuple[Node, Node] | None:
        """Return the intercept and the slope of a tree that is a straight line in time alone."""
        nodes = walk(tree)
        if TIME not in nodes or not self._states.isdisjoint(nodes):
            return None
        if any(not node.function.linear_in and node.arguments and self._varies(node) for node in nodes):
            return None
        slope = derivatives(tree, [TIME]).get(TIME, ZERO)
        return None if self._varies(slope) else (substitute(tree, {TIME: ZERO}), slope)

    def _freeze(self, root: Node) -> Node:
        for node in walk(root, enter=lambda node: node.kind == "call" and node not in self._frozen):
            if node not in self._frozen and node.kind == "call":
                arguments = tuple(self._frozen[argument] for argument in node.arguments)
                self._frozen[node] = self._frozen_call(with_arguments(node, arguments))
            self._frozen.setdefault(node, node)
        return self._frozen[root]

    def _frozen_call(self, node: Node) -> Node:
        if node.operation in _AS_SWITCHES:
            varying = [argument for argument in node.arguments if self._varies(argument)]
            if varying and all(map(self._line, varying)):
                arguments = dict(zip(node.function.arguments, node.arguments, strict=True))
                return self._freeze(expand(_AS_SWITCHES[node.operation], **arguments))
        elif node.operation in COMPARISONS and (line := self._line(node.arguments[0] - node.arguments[1])):
            self._add_crossing(line, ZERO)
            return substitute(node, {TIME: PROBE})
        elif node.operation == "floor" and (line := self._line(node.arguments[0])):
            self._add_whole_numbers(line)
            return substitute(node, {TIME: PROBE})
        return node

    def _add_landmarks(self) -> None:
        """A step that ends on a pulse cannot miss it, and its error estimate then does the rest."""
        nodes = walk(*self.rates)
        sharp = [
            node
            for node in nodes
            if node.function.jumps or node.function.kinks or node.operation in _SHARPENING
        ]
        sharpened = set(walk(*sharp))
        for node in nodes:
            is_table = isinstance(node.label, Segments)
            is_wave = node.operation in ("sin", "cos") and node in sharpened
            if not (node.operation in _CENTRED or is_wave or is_table):
                continue
            if not (line := self._line(node.arguments[0])):
                continue
            intercept, slope = line
            if is_wave:
                self._add_whole_numbers((intercept / number(math.pi / 2), slope / number(math.pi / 2)))
            elif is_table:
                self._add_crossing(line, call(_next_knot(node.label), intercept + slope * PROBE, slope))
            else:
                self._add_crossing(line, ZERO)

    def _add_whole_numbers(self, line: tuple[Node, Node]) -> None:
        self._add_crossing(line, expand("floor(a + b * t) + (b > 0)", a=line[0], b=line[1], t=PROBE))

    def _add_crossing(self, line: tuple[Node, Node], level: Node) -> None:
        formula = "where(b != 0 and (a + b * t - level) * b <= 0, max((level - a) / b, t), inf)"
        self._times.append(expand(formula, a=line[0], b=line[1], t=PROBE, level=level))


@cache
def _next_knot(table: Segments) -> Function:
    """Return the function that gives a table's next point beyond x, in the direction of a slope."""
    knots = np.concatenate([[-np.inf], table.knots, [np.inf]])

    def evaluate(x: np.ndarray, slope: np.ndarray) -> np.ndarray:
        return knots.take(knots.searchsorted(x) - (slope < 0), mode="clip")

    return Function("next knot(x, slope)", evaluate, "0", "0")
