"""Exact derivatives of a tree, as trees."""

from collections import Counter

from mcfit.formula.parser import expand
from mcfit.formula.tree import ONE, ZERO, Node, add_all, call, parameters_in, walk


def is_opaque(*roots: Node) -> bool:
    """Whether a parameter passes through a function whose derivative is unknown."""
    return any(
        node.kind == "call" and node.by_point and not (node.label.partials or node.label.transpose)
        for node in walk(*roots)
    )


def _partial(node: Node, position: int) -> Node:
    return expand(
        node.label.partials[position], result=node, **dict(zip("abc", node.arguments, strict=False))
    )


def derivatives(root: Node, seeds: dict[Node, Node] | None = None) -> dict[Node, Node]:
    """Differentiate row by row (forward mode), by each parameter that the tree holds.

    `seeds` limits the parameters, and gives each one's own derivative.
    """
    seeds = seeds if seeds is not None else dict.fromkeys(parameters_in(root), ONE)
    found: dict[Node, dict[Node, Node]] = {leaf: {leaf: seed} for leaf, seed in seeds.items()}
    order = walk(root)
    uses = Counter(argument for node in order for argument in node.arguments)
    for node in order:
        # Slopes with no further use are taken over, not copied, so that a long sum costs linear time.
        owned = [uses[argument] == 1 for argument in node.arguments]
        inner = [
            found.pop(argument, {}) if own else found.get(argument, {})
            for argument, own in zip(node.arguments, owned, strict=True)
        ]
        if any(inner):
            found[node] = _chained(node, inner, owned[0])
    return found.get(root, {})


def _chained(node: Node, inner: list[dict[Node, Node]], may_change_first: bool) -> dict[Node, Node]:
    """Apply the chain rule to the slopes of each argument."""
    if node.label.transpose:
        return {leaf: call(node.label, slope) for leaf, slope in inner[0].items()}
    if node.operation == "where":
        # Choosing, rather than multiplying by zero, keeps out a NaN in the branch not taken.
        return {
            leaf: call("where", node.arguments[0], inner[1].get(leaf, ZERO), inner[2].get(leaf, ZERO))
            for leaf in inner[0] | inner[1] | inner[2]
        }
    chained: dict[Node, Node] = {}
    for position, slopes in enumerate(inner):
        partial = _partial(node, position) if slopes else ZERO
        if position == 0 and partial is ONE and may_change_first:
            chained = slopes
            continue
        for leaf, slope in slopes.items():
            chained[leaf] = chained.get(leaf, ZERO) + partial * slope
    return chained


def adjoints(root: Node) -> dict[Node, Node]:
    """Return each row's share of the derivative of the sum over rows (reverse mode), by parameter."""
    shares: dict[Node, list[Node]] = {root: [ONE]}
    order = walk(root, enter=lambda node: node.by_point)
    for node in reversed(order):
        if not (node.arguments and node.by_point and node in shares):
            continue
        adjoint = add_all(shares[node])
        if node.label.transpose:
            passed = [(node.arguments[0], call(node.label.transpose, adjoint))]
        elif node.operation == "where":
            passed = [(leaf, adjoint * slope) for leaf, slope in derivatives(node).items()]
        else:
            passed = [
                (argument, adjoint * _partial(node, position))
                for position, argument in enumerate(node.arguments)
                if argument.by_point
            ]
        for argument, share in passed:
            shares.setdefault(argument, []).append(share)
    return {node: add_all(shares[node]) for node in order if node.by_point and not node.arguments}
