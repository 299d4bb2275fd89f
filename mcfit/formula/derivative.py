"""Exact derivatives of a tree, as trees."""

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
    for node in walk(root):
        inner = [found.get(argument, {}) for argument in node.arguments]
        leaves = [leaf for slopes in inner for leaf in slopes]
        if not leaves:
            continue
        if node.label.transpose:
            found[node] = {leaf: call(node.label, slope) for leaf, slope in inner[0].items()}
        elif node.operation == "where":
            # Choosing, rather than multiplying by zero, keeps out a NaN in the branch not taken.
            found[node] = {
                leaf: call("where", node.arguments[0], inner[1].get(leaf, ZERO), inner[2].get(leaf, ZERO))
                for leaf in leaves
            }
        else:
            chained = found[node] = {}
            for position, slopes in enumerate(inner):
                partial = _partial(node, position) if slopes else ZERO
                for leaf, slope in slopes.items():
                    chained[leaf] = chained.get(leaf, ZERO) + partial * slope
    return found.get(root, {})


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
