"""Row-by-row derivatives of trees: exact where possible, else by finite differences."""

from collections.abc import Callable, Sequence

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.formula.derivative import derivatives, is_opaque, mixed_families
from mcfit.formula.tree import ZERO, Node, parameters_in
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
        wanted = [
            [leaf for leaf in parameters_in(tree) if leaves is None or leaf in leaves] for tree in trees
        ]
        self._numerical = frame.compile(trees) if is_opaque(*trees) else None
        exact: list[Node] = []
        if self._numerical:
            mixed = mixed_families(*trees)
            self._leaves = [
                [each for leaf in some for each in (leaf.label.members() if leaf in mixed else [leaf])]
                for some in wanted
            ]
        else:
            found = [derivatives(tree, some) for tree, some in zip(trees, wanted, strict=True)]
            self._leaves = [[leaf for leaf in slopes if slopes[leaf] is not ZERO] for slopes in found]
            exact = [slope for slopes in found for slope in slopes.values() if slope is not ZERO]
        self._program = frame.compile([*others, *exact], len(others))
        self.call_cost = self._program.call_cost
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
            # A leaf is still grouped only if each row depends on one member, so all can move at once.
            position = self._frame.position(leaf)
            above, below = (self._nudge(points, indices_of(leaf), sign) for sign in (1, -1))
            step = (above - below)[:, np.atleast_1d(position)]
            ends = zip(slopes, self._leaves, self._numerical(above), self._numerical(below), strict=True)
            for found, leaves, high, low in ends:
                if leaf in leaves:
                    found.append(Slope(position, (high - low) / step))
        return slopes
