"""Operators: functions, such as an integral or a root, that evaluate a formula at values of their choosing.

In a tree, a call of an operator has `inner` nodes among its arguments, and is read through `output` nodes.
When it runs, each `inner` node has become a `Closure`. Rows stay independent, and so must points.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mcfit.arrays import FloatArray, IntArray
from mcfit.formula.functions import Function
from mcfit.formula.tree import Node

# The derivative of one of an operator's arguments, or of a tree in one of its inner formulas, by a leaf.
SlopeOf = Callable[[Node, Node], Node]


def flattened_to(value: Any, shape: tuple[int, ...]) -> Any:
    return np.ravel(value if np.shape(value) == shape else np.broadcast_to(value, shape))


class Closure(NamedTuple):
    """A compiled inner formula, with the values of all that it reads but its variables."""

    program: Callable[[Sequence[Any]], list[Any]]
    captured: Sequence[Any]

    @property
    def shape(self) -> tuple[int, ...]:
        """What the captured values broadcast to: usually (point, row)."""
        return np.broadcast_shapes(*map(np.shape, self.captured))

    def __call__(self, *variables: Any) -> list[Any]:
        """Evaluate each tree. Inner axes come first, as in (node, point, row). Never write to a result."""
        shape = np.broadcast_shapes(self.shape, *map(np.shape, variables))
        return self.program([*self.captured, *(np.broadcast_to(value, shape) for value in variables)])

    def stacked(self, variable: FloatArray) -> FloatArray:
        """Return a new (tree, ...) array of the values, for a variable that already has their shape."""
        trees = self.program([*self.captured, variable])
        values = np.empty((len(trees), *variable.shape))
        for position, tree in enumerate(trees):
            values[position] = tree
        return values

    def flattened(self, shape: tuple[int, ...]) -> "Closure":
        """Lay out all points and rows along one axis, so that `take` can follow those that need more work."""
        return self.mapped(lambda value: flattened_to(value, shape))

    def take(self, elements: IntArray | slice) -> "Closure":
        return self.mapped(lambda value: value[elements])

    def mapped(self, change: Callable[[Any], Any]) -> "Closure":
        return Closure(self.program, [change(value) if np.ndim(value) else value for value in self.captured])


class Operator(Function, ABC):
    """A numerical method. Each step up in `refinement` should cut its error at least tenfold."""

    signature: str  # of a call in a tree
    is_exact = False  # whether it has no numerical error for the accuracy check to look for
    linear_arguments: Sequence[str] = ()  # as Function's `linear_in`
    overhead = 0  # as Function's `call_cost`

    def __init__(self, refinement: int = 0) -> None:
        super().__init__(
            self.signature, self.outputs, linear_in=self.linear_arguments, call_cost=self.overhead
        )
        self.refinement = refinement

    def __eq__(self, other: object) -> bool:
        """Equal calls are then one node, wherever they were written."""
        return type(other) is type(self) and (other.refinement, other.settings) == (
            self.refinement,
            self.settings,
        )

    def __hash__(self) -> int:
        return hash((type(self), self.refinement))

    @property
    def settings(self) -> Hashable:
        """Whatever else tells two operators of one class apart."""
        return ()

    @property
    def has_derivatives(self) -> bool:
        return True

    @abstractmethod
    def outputs(self, *arguments: Any) -> Sequence[Any]:
        """Return arrays of the shape that the arguments, and the closures among them, broadcast to."""

    @abstractmethod
    def slopes(self, node: Node, leaves: Sequence[Node], slope_of: SlopeOf) -> Sequence[Sequence[Node]]:
        """Return, for each leaf, the derivative of each output of this call."""

    @abstractmethod
    def evaluations(self, rows: int) -> int:
        """Return about how many values of its inner formulas one point takes. Tuning budgets by this."""

    def extends(self, node: Node) -> Node | None:
        """Return the call, if any, whose outputs this call repeats as its first, and so makes needless."""
        return None

    @classmethod
    def merged(cls, calls: Sequence[Node]) -> Mapping[Node, Node]:
        """Map outputs of these calls, which one program holds, to equal ones of fewer calls."""
        return {}
