"""What a tree shows without being evaluated: linear parameters, terms and symmetries."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cache, reduce
from itertools import permutations
from operator import or_

from mcfit.formula.tree import MINUS_ONE, ZERO, Node, parameters_in, substitute, walk

_SUMS = ("+", "-", "unary -")
_PRODUCTS = ("*", "/")
_MOST_SWAPS = 32  # tried one by one, each at the cost of the whole tree


def _set_bits(bits: int) -> Iterator[int]:
    while bits:
        yield (lowest := bits & -bits).bit_length() - 1
        bits ^= lowest


def linear_parameters(roots: Sequence[Node], candidates: Sequence[Node]) -> list[Node]:
    """Choose as many candidates as possible in which every root is jointly linear."""
    # Sets of candidates are bit masks: a sum of thousands of terms has one for each partial sum.
    own = {leaf: 1 << position for position, leaf in enumerate(candidates)}
    inside: dict[Node, int] = {}
    rivals = [0] * len(candidates)  # what each one is multiplied by
    present = curved = 0
    for node in walk(*roots):
        parts = [inside[argument] for argument in node.arguments]
        inside[node] = reduce(or_, parts, own.get(node, 0))
        present |= inside[node]
        if node.kind != "call":
            continue
        linear_in = node.label.linear_in
        others = (part for at, part in enumerate(parts) if not any(at in each for each in linear_in))
        curved = reduce(or_, others, curved)
        factors = [reduce(or_, (parts[at] for at in each)) for each in linear_in]
        for factor, other in permutations(filter(None, factors), 2):
            curved |= factor & other
            for position in _set_bits(factor & ~curved):
                rivals[position] |= other
    eligible, chosen = present & ~curved, 0
    for position in sorted(_set_bits(eligible), key=lambda at: (rivals[at] & eligible).bit_count()):
        if not rivals[position] & chosen:
            chosen |= 1 << position
    return [candidates[position] for position in _set_bits(chosen)]


def is_proportional(root: Node, leaf: Node) -> bool:
    return bool(linear_parameters([root], [leaf])) and substitute(root, {leaf: ZERO}) is ZERO


def oscillating_parameters(*roots: Node) -> list[Node]:
    return parameters_in(*(node for node in walk(*roots) if node.function.oscillates))


def _flattened(node: Node, operations: Collection[str]) -> list[tuple[int, Node]]:
    """List the terms of a sum, or the factors of a product, each with its sign or power."""
    parts: list[tuple[int, Node]] = []
    stack = [(1, node)]
    while stack and len(parts) < 10_000:  # shared definitions can double a sum at every level
        sign, part = stack.pop()
        if operations is _PRODUCTS and part.operation == "unary -":  # so that -a * x equals -x * a
            stack += [(1, MINUS_ONE), (sign, part.arguments[0])]
            continue
        if part.operation not in operations:
            parts.append((sign, part))
            continue
        stack.append((sign if part.operation in ("+", "*") else -sign, part.arguments[-1]))
        stack += [(sign, argument) for argument in part.arguments[:-1]]
    return parts + stack


class _CanonicalForms:
    """Numbers that are equal for trees that differ only in the order of their terms and factors."""

    def __init__(self) -> None:
        self.known: dict[Hashable, int] = {}

    def of(self, root: Node, leaves: Mapping[Node, Hashable]) -> tuple[int, list[Node]]:
        """Return the form with `leaves` renamed, and those leaves in a canonical order."""
        operations = next((group for group in (_SUMS, _PRODUCTS) if root.operation in group), None)
        parts = _flattened(root, operations) if operations else [(1, part) for part in root.arguments]
        forms = [(sign, *self.of(part, leaves)) for sign, part in parts]
        if operations:
            forms.sort(key=lambda form: form[:2])
        own = operations or (root.label if parts else leaves.get(root, root))
        key = (own, tuple(form[:2] for form in forms))
        order = [root] if root in leaves else [leaf for form in forms for leaf in form[2]]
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
    return sum(size[root] for root in roots) < 20_000 and max(depth.values(), default=0) < 100


def _private_parameters(terms: list[tuple[int, Node]]) -> list[list[Node]]:
    used = [parameters_in(term) for _, term in terms]
    uses = Counter(leaf for leaves in used for leaf in leaves)
    return [[leaf for leaf in leaves if uses[leaf] == 1] for leaves in used]


def interchangeable(roots: Sequence[Node], kinds: Mapping[Node, Hashable]) -> list[list[list[Node]]]:
    """Find terms whose own parameters can be swapped without changing any root.

    Only parameters of equal `kinds` may swap. Each result lists, per term, its parameters in
    matching order.
    """
    if not _is_small(roots):
        return []
    forms = _CanonicalForms()
    found: list[list[list[Node]]] = []

    unchanged = cache(lambda root: forms.of(root, {})[0])

    def may_rotate(*terms: list[Node]) -> bool:
        leaves = [leaf for term in terms for leaf in term]
        moved = dict(zip(leaves, leaves[len(terms[0]) :] + terms[0], strict=True))
        return all(forms.of(root, moved)[0] == unchanged(root) for root in roots)

    def twins_of(first: list[Node], others: list[list[Node]]) -> list[list[Node]]:
        # One swap and one full rotation generate every permutation.
        if len(others) > 1 and may_rotate(first, others[0]) and may_rotate(first, *others):
            return others
        return [other for other in others[:_MOST_SWAPS] if may_rotate(first, other)]

    for terms in _sums(roots):
        alike: dict[Hashable, list[list[Node]]] = {}
        taken = {leaf for group in found for term in group for leaf in term}
        for (sign, term), private in zip(terms, _private_parameters(terms), strict=True):
            if private and all(leaf in kinds and leaf not in taken for leaf in private):
                form, order = forms.of(term, {leaf: ("own", kinds[leaf]) for leaf in private})
                alike.setdefault((sign, form), []).append(order)
        for first, *others in alike.values():
            if twins := twins_of(first, others):
                found.append([first, *twins])
    return found


def term_parameters(roots: Sequence[Node]) -> list[list[Node]]:
    """List, for each term of each sum, the parameters that no other term of that sum uses."""
    if not _is_small(roots):
        return []
    return [private for terms in _sums(roots) for private in _private_parameters(terms) if private]
