"""Operators: functions, such as an integral or a root, that evaluate a formula at values of their choosing.

In a tree, a call of an operator has `inner` nodes among its arguments, and is read through `output` nodes.
When it runs, each `inner` node has become a `Closure`. Rows stay independent, and so must points.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mcfit.arrays import IntArray
from mcfit.formula.functions import Function
from mcfit.formula.tree import Node, call, inner_formula, output

# The derivative of one of an operator's arguments, or of a tree in one of its inner formulas, by a leaf.
SlopeOf = Callable[[Node, Node], Node]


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

    def flattened(self, shape: tuple[int, ...]) -> "Closure":
        """Lay out all points and rows along one axis, so that `take` can follow those that need more work."""
        return self._mapped(lambda value: np.broadcast_to(value, shape).ravel())

    def take(self, elements: IntArray | slice) -> "Closure":
        return self._mapped(lambda value: value[elements])

    def _mapped(self, change: Callable[[Any], Any]) -> "Closure":
        return Closure(self.program, [change(value) if np.ndim(value) else value for value in self.captured])


class Operator(Function, ABC):
    """A numerical method. Each step up in `refinement` should cut its error at least tenfold."""

    signature: str  # of a call in a tree
    is_exact = False  # whether it has no numerical error for the accuracy check to look for
    linear_arguments: Sequence[str] = ()  # as Function's `linear_in`
    # For one that users can call: the arguments that they write, and which is the variable of which formulas.
    written: tuple[str, ...]
    variable: str
    formulas: tuple[str, ...]

    def __init__(self, refinement: int = 0) -> None:
        super().__init__(self.signature, self.outputs, linear_in=self.linear_arguments)
        self.refinement = refinement

    def __eq__(self, other: object) -> bool:
        """Equal calls are then one node, wherever they were written."""
        return type(other) is type(self) and other.refinement == self.refinement

    def __hash__(self) -> int:
        return hash((type(self), self.refinement))

    @property
    def has_derivatives(self) -> bool:
        return True

    def build(self, given: Mapping[str, Node]) -> Node:
        """Return the tree of a user's call. The variable is given as the leaf that the formulas hold."""
        inner = {name: inner_formula([given[self.variable]], given[name]) for name in self.formulas}
        return output(call(self, *(inner.get(name) or given[name] for name in self.arguments)))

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


# Those that users can call, by name.
OPERATORS: dict[str, type[Operator]] = {}
