"""Trees recorded as NumPy calls on fixed arrays, which a stepper can repeat with next to no overhead.

Derivatives are taken by complex step: a tiny imaginary part rides along with each value, and comes out
multiplied by the slope. That is exact, and takes no more calls than the values alone.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np

from mcfit.formula.derivative import derivatives
from mcfit.formula.functions import Function
from mcfit.formula.program import Program
from mcfit.formula.tree import ZERO, Node, add_all, call, substitute, walk

Array = np.ndarray[Any, Any]  # real, or complex while derivatives ride along
Call = tuple[Callable[..., Any], tuple[Any, ...]]

# NumPy's complex versions of the others are slow, missing, or defined where the real ones are not.
_CARRY_SLOPES = ("+", "-", "*", "/", "unary -", "square", "where")
# An infinite slope, as of sqrt at 0, counts for nothing where its argument stands still.
_CHAINED = Function("chained(slope, change)", lambda slope, change: np.where(change == 0, 0, slope * change))


def play(calls: Iterable[Call]) -> None:
    for function, arguments in calls:
        function(*arguments)


class Tape:
    """Evaluates trees. Whatever is free of the `varying` leaves is computed only once, by `bind`."""

    def __init__(self, trees: Sequence[Node], varying: Collection[Node] = ()) -> None:
        self.trees = trees
        order = walk(*trees, enter=lambda node: node.kind == "call")
        self._numbers = [node for node in order if node.kind == "number"]
        self._operations = {node: _Operation(node) for node in order if node.arguments}
        self._varying = set(varying)
        for node, operation in self._operations.items():
            if not self._varying.isdisjoint(operation.operands):
                self._varying.add(node)
        self.width = len(self._operations)  # the arrays that it holds
        self.calls = len(self._varying) - len(varying)

    def bind(self, leaves: Mapping[Node, Array], results: Sequence[Array]) -> list[Call]:
        """Return the calls that write each tree's value, for the leaves' values at the time, to `results`."""
        like = results[0]
        arrays = {node: np.array(node.label, like.dtype) for node in self._numbers} | dict(leaves)
        targets = dict(zip(self.trees, results, strict=True))
        once: list[Call] = []
        repeated: list[Call] = []
        for node, operation in self._operations.items():
            arrays[node] = targets[node] if node in targets else np.empty(like.shape, like.dtype)
            calls = operation.bind([arrays[operand] for operand in operation.operands], arrays[node])
            (repeated if node in self._varying else once).extend(calls)
        for tree, result in zip(self.trees, results, strict=True):
            if arrays[tree] is not result:
                (repeated if tree in self._varying else once).append(
                    (result.__setitem__, (..., arrays[tree]))
                )
        play(once)
        return repeated

    def __call__(self, leaves: Mapping[Node, Array], shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        """Return the (tree, *shape) values."""
        results = np.empty((len(self.trees), *shape), dtype)
        play(self.bind(leaves, list(results)))
        return results


class _Operation:
    """One function's call, or one operator's output."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self.operands = node.arguments
        if node.kind == "output":
            self.operands = tuple(leaf for leaf in walk(node) if leaf.by_point and not leaf.arguments)

    def bind(self, operands: Sequence[Array], result: Array) -> list[Call]:
        if result.dtype.kind == "c" and self._node.operation not in _CARRY_SLOPES:
            leaves = {}
            for position, operand in enumerate(operands):
                leaves[Node("stand_in", ("real", position))] = operand.real
                leaves[Node("stand_in", ("imaginary", position))] = operand.imag
            return self._by_parts.bind(leaves, [result.real, result.imag])
        evaluate = self._evaluate
        if isinstance(evaluate, np.ufunc) and evaluate not in (np.minimum, np.maximum):  # these need out=
            return [(evaluate, (*operands, result))]
        return [(lambda: result.__setitem__(..., evaluate(*operands)), ())]

    @cached_property
    def _evaluate(self) -> Callable[..., Any]:
        if self._node.kind == "call":
            return self._node.function.evaluate
        program = Program([self._node], lambda _: None, lambda leaf: itemgetter(self.operands.index(leaf)))
        return lambda *operands: program(operands)[0]

    @cached_property
    def _by_parts(self) -> Tape:
        """Gives the real and the imaginary part of the result, from those of the operands."""
        parts = {
            operand: (Node("stand_in", ("real", position)), Node("stand_in", ("imaginary", position)))
            for position, operand in enumerate(self.operands)
            if operand.kind != "number"
        }
        value = substitute(self._node, {operand: real for operand, (real, _) in parts.items()})
        slopes = derivatives(value, [real for real, _ in parts.values()])
        change = add_all(
            slope * imaginary if slope is value else call(_CHAINED, slope, imaginary)
            for real, imaginary in parts.values()
            if (slope := slopes.get(real, ZERO)) is not ZERO
        )
        return Tape([value, change], [leaf for pair in parts.values() for leaf in pair])
