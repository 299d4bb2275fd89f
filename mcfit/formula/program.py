"""Trees compiled to a list of NumPy calls on a batch of points."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcfit.formula.tree import Node, walk


class Program:
    """Evaluates trees, each to an array that broadcasts to (point, row).

    Whatever does not depend on the parameters is computed here, once. `column` gives a column
    leaf's values, and `position` says where a parameter leaf is found in a point. The caller
    decides how to treat floating-point warnings, and must not write to the results.
    """

    def __init__(
        self,
        roots: Sequence[Node],
        column: Callable[[Node], NDArray[np.float64]],
        position: Callable[[Node], int | NDArray[np.intp]],
    ) -> None:
        order = walk(*roots)
        register = {node: index for index, node in enumerate(order)}
        varying = [node for node in order if node.by_point]
        last_use = {argument: node for node in varying for argument in node.arguments}
        last_use |= dict.fromkeys(roots, None)  # type: ignore[arg-type]
        constants = _constants(order, column)
        self._registers = [constants.get(node) if node in last_use else None for node in order]
        self._outputs = [register[root] for root in roots]
        self._inputs = [(register[node], position(node)) for node in varying if not node.arguments]
        self._steps = []
        self.width = alive = 0  # the most (point, row) arrays held at once
        for node in varying:
            spent = [part for part in set(node.arguments) if part.by_point and last_use[part] is node]
            alive += node.by_row - sum(part.by_row for part in spent)
            self.width = max(self.width, alive)
            if node.arguments:
                reusable = [register[part] for part in spent if _can_hold(part, node)]
                self._steps.append(
                    (
                        node.label.evaluate,
                        [register[argument] for argument in node.arguments],
                        reusable[0] if reusable else None,
                        [register[part] for part in spent],
                        register[node],
                    )
                )

    def __call__(self, points: NDArray[np.float64]) -> list[Any]:
        values = self._registers.copy()
        for target, position in self._inputs:
            values[target] = (
                points[:, position, None] if isinstance(position, int) else points.take(position, axis=1)
            )
        for evaluate, sources, reusable, spent, target in self._steps:
            arguments = [values[source] for source in sources]
            values[target] = (
                evaluate(*arguments) if reusable is None else evaluate(*arguments, out=values[reusable])
            )
            for source in spent:
                values[source] = None
        return [values[output] for output in self._outputs]


def _constants(order: list[Node], column: Callable[[Node], NDArray[np.float64]]) -> dict[Node, Any]:
    constants: dict[Node, Any] = {}
    with np.errstate(all="ignore"):
        for node in order:
            if node.kind == "number":
                constants[node] = np.float64(node.label)
            elif node.kind == "column":
                constants[node] = column(node)
            elif not node.by_point:
                constants[node] = node.label.evaluate(*(constants[part] for part in node.arguments))
    return constants


def _can_hold(argument: Node, node: Node) -> bool:
    """Whether a result may overwrite this argument: an array of our own making, as wide as it."""
    return argument.kind == "call" and argument.by_row and isinstance(node.label.evaluate, np.ufunc)
