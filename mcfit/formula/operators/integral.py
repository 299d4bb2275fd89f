"""integral(f, u, low, high)"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mcfit.arrays import FloatArray, IntArray, slices
from mcfit.formula.derivative import derivatives
from mcfit.formula.operator import Operator, SlopeOf
from mcfit.formula.operators.breaks import (
    Evolving,
    break_values,
    breaks_of,
    even_cuts,
    has_hidden_steps,
    hidden_breaks,
    holding,
    moving_steps,
)
from mcfit.formula.operators.layout import along_one_axis
from mcfit.formula.operators.quadrature import FEW_NODES, NODES, integrate
from mcfit.formula.parser import expand
from mcfit.formula.tree import (
    ONE,
    ZERO,
    Node,
    add_all,
    call,
    inner_formula,
    output,
    substitute,
    walk,
    with_arguments,
)

_BLOCK_BREAKS = 200_000


class Integral(Operator):
    signature = "integral(f, low, high, breaks, sentinel)"
    linear_arguments = ("f",)
    overhead = 1_500_000
    failure = "it diverges, or f has no value somewhere between the limits. Check f and the limits."

    def __init__(self, refinement: int = 0, counts: tuple[int, ...] = (), is_opaque: bool = False) -> None:
        super().__init__(refinement)
        self.counts, self._is_opaque = counts, is_opaque

    @property
    def settings(self) -> tuple[Any, ...]:
        return self.counts, self._is_opaque

    @property
    def has_derivatives(self) -> bool:
        return not self._is_opaque

    def evaluations(self, rows: int) -> int:
        return rows * (12 * NODES + 2 * FEW_NODES * sum(self.counts))

    def outputs(self, *arguments: Any) -> Sequence[Any]:
        shape, (f, low, high, breaks, *sentinel) = along_one_axis(*arguments)
        size = _BLOCK_BREAKS // (max(self.counts) * len(self.counts))

        def integrals(block: slice) -> FloatArray:
            parts, cuts = [each.take(block) for each in (f, *sentinel)], breaks.take(block)

            def integrand(u: FloatArray, owners: IntArray) -> FloatArray:
                values = [each.take(owners).stacked(u) for each in parts]
                return np.concatenate(values) if sentinel else values[0]

            places = break_values(cuts, self.counts, len(low[block]))
            return integrate(integrand, low[block], high[block], places, self.refinement)

        values = [integrals(block) for block in slices(len(low), size)]
        return list(np.concatenate(values, axis=1).reshape(-1, *shape))

    def slopes(self, node: Node, leaves: Sequence[Node], slope_of: SlopeOf) -> Sequence[Sequence[Node]]:
        f, low, high, *_ = node.arguments
        under = slopes_under(node, 0, leaves, slope_of)
        edges = [edge_slopes(body, f.label[0], low, high, leaves) for body in f.arguments]
        return [
            [inside + edge[position] for inside, edge in zip(under[position], edges, strict=True)]
            for position in range(len(leaves))
        ]


def integral(refinement: int, f: Node, variable: Node, low: Node, high: Node) -> Node:
    factor, f = constant_factor(f, variable)
    f = switched_off(f)
    if f is ONE:
        return factor * (high - low)
    evolving = next((node for node in walk(f) if isinstance(node.label, Evolving)), None)
    if evolving and (own := evolving.label.integral(evolving, f, variable, low, high)):
        return factor * own
    # Once refined, as in the accuracy check, it also looks for peaks whose places the formula hides.
    runs_code = refinement and any(node.function.runs_code for node in holding(variable, f))
    breaks = breaks_of(variable, f, also=even_cuts(low, high, 16 ** min(refinement, 3)) if runs_code else {})
    sentinel = hidden_breaks(f, variable) if refinement else ZERO
    is_opaque = has_hidden_steps(f, variable) or any(
        _may_be_singular(f, variable, end) for end in (low, high)
    )
    operator = Integral(refinement, breaks.counts, is_opaque)
    arguments = [inner_formula([variable], f), low, high, breaks.formula]
    if sentinel is not ZERO:
        # Over an endless range, each decade counts alike.
        fading = "where(abs(high - low) < inf, s, s / (1e-30 + abs(u)))"
        arguments.append(
            inner_formula([variable], expand(fading, s=sentinel, u=variable, low=low, high=high))
        )
    return factor * output(call(operator, *arguments))


def _may_be_singular(f: Node, variable: Node, limit: Node) -> bool:
    """Whether f may be infinite at a limit that moves. Leibniz's rule would then give inf - inf."""
    if not limit.by_point:
        return False
    at_limit = substitute(f, {variable: limit})
    return any(node.operation in ("-", "/") and len(set(node.arguments)) == 1 for node in walk(at_limit))


def constant_factor(tree: Node, variable: Node) -> tuple[Node, Node]:
    """Part a product into the factors that do not depend on the variable, and those that do."""
    varying = holding(variable, tree)

    def parts(node: Node) -> tuple[Node, Node]:
        if node not in varying:
            return node, ONE
        if node.operation not in ("*", "/", "unary -"):
            return ONE, node
        constants, rests = zip(*map(parts, node.arguments), strict=True)
        return call(node.label, *constants), rests[0] if len(rests) == 1 else call(node.label, *rests)

    return parts(tree)


def switched_off(tree: Node) -> Node:
    """Turn each product with a condition into a choice: (t > 0) * exp(-t) overflows where it is off."""
    done: dict[Node, Node] = {}
    for node in walk(tree, enter=lambda node: node.kind == "call"):
        arguments = [done.get(part, part) for part in node.arguments]
        done[node] = with_arguments(node, tuple(arguments)) if node.kind == "call" else node
        for position in {"*": (0, 1), "/": (0,)}.get(node.operation, ()):
            factor = arguments[position]
            choice = (factor, ONE, ZERO) if factor.function.is_condition else factor.arguments
            if factor.function.is_condition or (factor.operation == "where" and choice[2] is ZERO):
                arguments[position] = choice[1]
                done[node] = call("where", choice[0], call(node.label, *arguments), ZERO)
                break
    return done[tree]


def slopes_under(node: Node, position: int, leaves: Sequence[Node], slope_of: SlopeOf) -> list[list[Node]]:
    """Differentiate under an operator that is linear in the formulas at `position`, with one more call."""
    inner = node.arguments[position]
    slopes = [[slope_of(body, leaf) for body in inner.arguments] for leaf in leaves]
    bodies = list(dict.fromkeys(slope for each in slopes for slope in each if slope is not ZERO))
    arguments = list(node.arguments)
    arguments[position] = Node("inner", inner.label, tuple(bodies or [ZERO]))
    again = call(node.label, *arguments)
    return [
        [ZERO if slope is ZERO else output(again, bodies.index(slope)) for slope in each] for each in slopes
    ]


def edge_slopes(
    f: Node, variable: Node, low: Node, high: Node, leaves: Sequence[Node], weight: Node = ONE
) -> list[Node]:
    """Return, for each leaf, what moving limits and moving steps of f add to the integral of f * weight."""
    edges = [
        (high, substitute(f * weight, {variable: high})),
        (low, -substitute(f * weight, {variable: low})),
    ]
    edges += [
        (at, value_within(fall * weight, variable, at, low, high)) for at, fall in moving_steps(f, variable)
    ]
    motions = [(derivatives(at, leaves), size) for at, size in edges]
    return [add_all(_product(size, motion.get(leaf, ZERO)) for motion, size in motions) for leaf in leaves]


def _product(size: Node, speed: Node) -> Node:
    """A step that lies outside the limits may have no position, and so no speed."""
    return ZERO if speed is ZERO else expand("where(size == 0, 0, size * speed)", size=size, speed=speed)


def value_within(f: Node, variable: Node, at: Node, low: Node, high: Node) -> Node:
    """Return the integral of f times a unit spike at `at`."""
    formula = "where(low < at < high, f, 0) - where(high < at < low, f, 0)"
    return expand(formula, f=substitute(f, {variable: at}), at=at, low=low, high=high)
