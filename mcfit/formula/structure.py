"""What a tree shows without being evaluated: linear parameters, terms and symmetries."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence

from mcfit.formula.functions import OSCILLATING
from mcfit.formula.tree import ZERO, Node, parameters_in, substitute, walk

_SUMS = ("+", "-", "unary -")
_PRODUCTS = ("*", "/")


def _parameter_sets(roots: Sequence[Node]) -> dict[Node, frozenset[Node]]:
    inside: dict[Node, frozenset[Node]] = {}
    for node in walk(*roots):
        own = frozenset([node] if node.by_point and not node.arguments else [])
        inside[node] = own.union(*(inside[argument] for argument in node.arguments))
    return inside


def linear_parameters(roots: Sequence[Node], candidates: Sequence[Node]) -> list[Node]:
    """Choose as many candidates as possible in which every root is jointly linear."""
    inside = _parameter_sets(roots)
    rivals: dict[Node, set[Node]] = {leaf: set() for leaf in candidates if leaf in inside}
    for node in inside:
        if not node.arguments or node.operation in _SUMS or node.label.transpose:
            continue
        if node.operation == "*":
            left, right = (inside[argument] for argument in node.arguments)
            for leaf in (left | right) & rivals.keys():
                rivals[leaf].update(right if leaf in left else (), left if leaf in right else ())
            continue
        curved = {"/": node.arguments[1:], "where": node.arguments[:1]}.get(node.operation, node.arguments)
        for leaf in frozenset().union(*(inside[argument] for argument in curved)):
            rivals.pop(leaf, None)
    eligible = [leaf for leaf in rivals if leaf not in rivals[leaf]]
    chosen: set[Node] = set()
    for leaf in sorted(eligible, key=lambda leaf: len(rivals[leaf].intersection(eligible))):
        if not rivals[leaf] & chosen:
            chosen.add(leaf)
    return [leaf for leaf in candidates if leaf in chosen]


def is_proportional(root: Node, leaf: Node) -> bool:
    return bool(linear_parameters([root], [leaf])) and substitute(root, {leaf: ZERO}) is ZERO


def oscillating_parameters(*roots: Node) -> list[Node]:
    return parameters_in(
        *(node for node in walk(*roots) if node.kind == "call" and node.label in OSCILLATING)
    )


def _flattened(node: Node, operations: Collection[str]) -> list[tuple[int, Node]]:
    """List the terms of a sum, or the factors of a product, each with its sign or power."""
    parts: list[tuple[int, Node]] = []
    stack = [(1, node)]
    while stack and len(parts) < 10_000:  # shared definitions can double a sum at every level
        sign, part = stack.pop()
        if part.operation not in operations:
            parts.append((sign, part))
            continue
        stack.append((sign if part.operation in ("+", "*") else -sign, part.arguments[-1]))
        stack += [(sign, argument) for argument in part.arguments[:-1]]
    return parts + stack


class _Shapes:
    """Numbers that are equal for trees that differ only in the order of their terms and factors."""

    def __init__(self) -> None:
        self.known: dict[Hashable, int] = {}

    def of(self, root: Node, leaves: Mapping[Node, Hashable]) -> tuple[int, list[Node]]:
        """Return the shape with `leaves` renamed, and those leaves in a canonical order."""
        operations = next((group for group in (_SUMS, _PRODUCTS) if root.operation in group), None)
        parts = _flattened(root, operations) if operations else [(1, part) for part in root.arguments]
        shapes = [(sign, *self.of(part, leaves)) for sign, part in parts]
        if operations:
            shapes.sort(key=lambda shape: shape[:2])
        own = operations or (root.label if parts else leaves.get(root, root))
        key = (own, tuple(shape[:2] for shape in shapes))
        order = [root] if root in leaves else [leaf for shape in shapes for leaf in shape[2]]
        return self.known.setdefault(key, len(self.known)), list(dict.fromkeys(order))


def _sums(roots: Sequence[Node]) -> Iterable[list[tuple[int, Node]]]:
    nodes = [node for node in walk(*roots) if node.operation in _SUMS and node.by_point]
    inner = {argument for node in nodes for argument in node.arguments}
    return (_flattened(node, _SUMS) for node in nodes if node not in inner)


def _is_small(roots: Sequence[Node]) -> bool:
    """Whether the trees can be written out in full, with no sharing, at little cost."""
    size: dict[Node, int] = {}
    for node in walk(*roots):
        size[node] = 1 + sum(size[argument] for argument in node.arguments)
    depth: dict[Node, int] = {}
    for node in size:
        depth[node] = (node.operation not in _SUMS) + max((depth[part] for part in node.arguments), default=0)
    return sum(size[root] for root in roots) < 20_000 and max(depth.values(), default=0) < 200


def _private_parameters(terms: list[tuple[int, Node]]) -> list[list[Node]]:
    used = [parameters_in(term) for _, term in terms]
    everywhere = [leaf for leaves in used for leaf in leaves]
    return [[leaf for leaf in leaves if everywhere.count(leaf) == 1] for leaves in used]


def interchangeable(roots: Sequence[Node], kinds: Mapping[Node, Hashable]) -> list[list[list[Node]]]:
    """Find terms whose own parameters can be swapped without changing any root.

    Only parameters of equal `kinds` may swap. Each result lists, per term, its parameters in
    matching order.
    """
    if not _is_small(roots):
        return []
    shapes = _Shapes()
    found: list[list[list[Node]]] = []

    def keeps_roots(first: list[Node], second: list[Node]) -> bool:
        swap = dict(zip(first + second, second + first, strict=True))
        return all(shapes.of(root, swap)[0] == shapes.of(root, {})[0] for root in roots)

    for terms in _sums(roots):
        alike: dict[Hashable, list[list[Node]]] = {}
        taken = {leaf for group in found for term in group for leaf in term}
        for (sign, term), private in zip(terms, _private_parameters(terms), strict=True):
            if private and all(leaf in kinds and leaf not in taken for leaf in private):
                shape, order = shapes.of(term, {leaf: ("own", kinds[leaf]) for leaf in private})
                alike.setdefault((sign, shape), []).append(order)
        for first, *others in alike.values():
            if twins := [other for other in others if keeps_roots(first, other)]:
                found.append([first, *twins])
    return found


def term_parameters(roots: Sequence[Node]) -> list[list[Node]]:
    """List, for each term of each sum, the parameters that no other term of that sum uses."""
    if not _is_small(roots):
        return []
    return [private for terms in _sums(roots) for private in _private_parameters(terms) if private]
