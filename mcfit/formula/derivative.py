"""Exact derivatives of a tree, as trees."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from mcfit.formula.operator import Operator
from mcfit.formula.operators.table import Segments
from mcfit.formula.parser import expand
from mcfit.formula.tree import ONE, ZERO, Node, add_all, call, parameters_in, walk

_Slopes = dict[Node, Node]  # by leaf


def is_opaque(*roots: Node) -> bool:
    """Whether a parameter or a variable passes through a function whose derivative is unknown."""
    return any(
        node.kind == "call" and (node.by_point or node.variables) and not node.label.has_derivatives
        for node in walk(*roots)
    )


def mixed_families(*roots: Node) -> set[Node]:
    """Return the grouped leaves of which one row's value depends on several members."""
    return {
        leaf
        for node in walk(*roots, enter=lambda node: node.couples_rows)
        if node.function.couples_rows
        for leaf in parameters_in(node)
        if leaf.kind == "grouped" and leaf.label.column not in node.label.keeps_apart
    }


def _partial(node: Node, position: int) -> Node:
    if isinstance(node.label, Segments):
        return call(node.label.derivative, *node.arguments)
    arguments = dict(zip(node.label.arguments, node.arguments, strict=True))
    return expand(node.label.partials[position], result=node, **arguments)


def derivatives(root: Node, leaves: Iterable[Node] | None = None) -> Mapping[Node, Node]:
    """Differentiate row by row (forward mode) by some leaves: by default, by every parameter.

    A grouped leaf stands for each row's own member. Where rows mix the members, each has its own entry.
    """
    return _derivatives(root, tuple(parameters_in(root) if leaves is None else leaves))


@lru_cache(maxsize=16)
def _derivatives(root: Node, leaves: tuple[Node, ...]) -> _Slopes:
    mixed = mixed_families(root)
    found = {leaf: leaf.label.members() if leaf in mixed else {leaf: ONE} for leaf in leaves}
    of_outputs: dict[Node, dict[Node, Sequence[Node]]] = {}
    order = walk(root)
    uses = Counter(argument for node in order for argument in node.arguments)
    for node in order:
        if node.kind == "output":
            found[node] = {leaf: each[node.label] for leaf, each in of_outputs[node.arguments[0]].items()}
        elif isinstance(node.label, Operator):
            of_outputs[node] = _through_operator(node, found)
        elif node.kind == "call":
            # Slopes with no further use are taken over, not copied, so that a long sum costs linear time.
            owned = [uses[argument] == 1 for argument in node.arguments]
            inner = [
                found.pop(argument, {}) if own else found.get(argument, {})
                for argument, own in zip(node.arguments, owned, strict=True)
            ]
            if any(inner):
                found[node] = _chained(node, inner, owned[0])
    return found.get(root, {})


def frequencies_in(*roots: Node) -> set[Node]:
    """Return the parameters that set how fast a wave runs along the rows, as its phase and epoch do not."""
    found: set[Node] = set()
    for node in walk(*roots):
        for angle in node.arguments if node.function.oscillates or node.function.runs_code else ():
            if node.function.runs_code or not node.function.partials or angle.variables or is_opaque(angle):
                found.update(parameters_in(angle))
            else:
                found.update(leaf for leaf, slope in derivatives(angle).items() if slope.by_row)
    return found


def _through_operator(node: Node, found: Mapping[Node, _Slopes]) -> dict[Node, Sequence[Node]]:
    parts = [tree for part in node.arguments for tree in (part.arguments if part.kind == "inner" else [part])]
    reached = dict.fromkeys(leaf for part in parts for leaf in found.get(part, {}))
    leaves = [leaf for leaf in reached if leaf.variables <= node.variables]  # not by its own variables
    slopes = leaves and node.label.slopes(
        node, leaves, lambda tree, leaf: found.get(tree, {}).get(leaf, ZERO)
    )
    return dict(zip(leaves, slopes, strict=True))  # type: ignore[arg-type]


def _chained(node: Node, inner: list[_Slopes], may_change_first: bool) -> _Slopes:
    """Apply the chain rule to the slopes of each argument."""
    if node.label.transpose:
        return {leaf: call(node.label, slope) for leaf, slope in inner[0].items()}
    if node.operation == "where":
        # Choosing, rather than multiplying by zero, keeps out a NaN in the branch not taken.
        return {
            leaf: call("where", node.arguments[0], inner[1].get(leaf, ZERO), inner[2].get(leaf, ZERO))
            for leaf in inner[0] | inner[1] | inner[2]
        }
    chained: _Slopes = {}
    for position, slopes in enumerate(inner):
        partial = _partial(node, position) if slopes else ZERO
        if position == 0 and partial is ONE and may_change_first:
            chained = slopes
            continue
        for leaf, slope in slopes.items():
            chained[leaf] = chained.get(leaf, ZERO) + partial * slope
    return chained


@lru_cache(maxsize=8)
def adjoints(root: Node) -> Mapping[Node, Node]:
    """Return each row's share of the derivative of the sum over rows (reverse mode), by parameter."""
    shares: dict[Node, list[Node]] = {root: [ONE]}
    for node in reversed(walk(root, enter=lambda node: node.by_point)):
        if not (node.arguments and node.by_point and node in shares):
            continue
        adjoint = add_all(shares.pop(node))
        if node.kind == "output" or node.operation == "where":
            passed = [(leaf, adjoint * slope) for leaf, slope in derivatives(node).items()]
        elif node.label.transpose:
            passed = [(node.arguments[0], call(node.label.transpose, adjoint))]
        else:
            passed = [
                (argument, adjoint * _partial(node, position))
                for position, argument in enumerate(node.arguments)
                if argument.by_point
            ]
        for argument, share in passed:
            shares.setdefault(argument, []).append(share)
    return {leaf: add_all(each) for leaf, each in shares.items() if leaf.by_point}
