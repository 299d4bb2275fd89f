"""Row-by-row derivatives of trees: exact where possible, else by finite differences."""

from collections.abc import Callable, Sequence

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.formula.derivative import derivatives, is_opaque
from mcfit.formula.rearrange import rearranged
from mcfit.formula.tree import ONE, ZERO, Node, parameters_in
from mcfit.model.frame import Frame, indices_of
from mcfit.posterior.squares import Slope

# Moves the given parameters a little in one direction (±1), but never to where the prior is zero.
Nudge = Callable[[FloatArray, np.ndarray, int], FloatArray]


class Slopes:
    """Maps points to each tree's slopes, and to the values of some `others`."""

    def __init__(
        self,
        frame: Frame,
        trees: Sequence[Node],
        others: Sequence[Node],
        nudge: Nudge,
        leaves: Sequence[Node] | None = None,
    ) -> None:
        self._frame, self._nudge = frame, nudge
        self._leaves = [
            [leaf for leaf in parameters_in(tree) if leaves is None or leaf in leaves] for tree in trees
        ]
        self._numerical = frame.compile(rearranged(list(trees))) if is_opaque(*trees) else None
        exact: list[Node] = []
        if not self._numerical:
            for position, tree in enumerate(trees):
                found = derivatives(tree, dict.fromkeys(self._leaves[position], ONE))
                self._leaves[position] = [leaf for leaf in found if found[leaf] is not ZERO]
                exact += [found[leaf] for leaf in self._leaves[position]]
        self._program = frame.compile(rearranged([*others, *exact]))
        self._others = len(others)
        self.width = self._program.width + sum(map(len, self._leaves))

    def __call__(self, points: FloatArray) -> tuple[list[list[Slope]], list[FloatArray]]:
        values = self._program(points)
        if self._numerical:
            return self._differences(points), values
        exact = iter(values[self._others :])
        slopes = [
            [Slope(self._frame.position(leaf), next(exact)) for leaf in leaves] for leaves in self._leaves
        ]
        return slopes, values[: self._others]

    def _differences(self, points: FloatArray) -> list[list[Slope]]:
        assert self._numerical
        slopes: list[list[Slope]] = [[] for _ in self._leaves]
        for leaf in dict.fromkeys(leaf for leaves in self._leaves for leaf in leaves):
            # Each row depends on one member of a family, so all members can move at once.
            position = self._frame.position(leaf)
            above, below = (self._nudge(points, indices_of(leaf), sign) for sign in (1, -1))
            step = (above - below)[:, np.atleast_1d(position)]
            ends = zip(slopes, self._leaves, self._numerical(above), self._numerical(below), strict=True)
            for found, leaves, high, low in ends:
                if leaf in leaves:
                    found.append(Slope(position, (high - low) / step))
        return slopes
