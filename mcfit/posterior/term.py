"""A part of the log posterior: one tree, summed over the rows of one frame."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from mcfit.arrays import FloatArray, IntArray, finite_or_zero
from mcfit.formula.derivative import adjoints, is_opaque
from mcfit.formula.program import Program
from mcfit.formula.rearrange import summed
from mcfit.formula.tree import ZERO, Node
from mcfit.model.frame import Frame
from mcfit.posterior.parts import BLOCK_ROWS
from mcfit.posterior.slopes import Nudge, Slopes
from mcfit.posterior.squares import Squares, sum_by_position

# Values among a chunk's temporaries, so that they stay in the processor's cache.
CHUNK_VALUES = 262_144
_FEWEST_CHUNK_VALUES = 40_000  # per array; below this, calling NumPy costs as much as the arithmetic


@contextmanager
def arithmetic(rows: int) -> Iterator[None]:
    """Silence floating-point warnings, since NaN just means zero density."""
    with np.errstate(all="ignore"):
        if rows >= 128:
            np.setbufsize(128)  # NumPy then broadcasts along whole rows without copying: twice as fast
        yield


def chunks(points: int, rows: int, width: int, call_cost: int = 0) -> list[slice]:
    # Long rows are spread over threads, which need long calls so as not to queue for the interpreter.
    values = CHUNK_VALUES * (8 if rows > 0.75 * BLOCK_ROWS else 1)
    # A function that steps along the rows makes many calls, and needs more points to share them.
    size = max(1, max(values // max(width, 1), _FEWEST_CHUNK_VALUES, min(call_cost, CHUNK_VALUES)) // rows)
    return [slice(first, first + size) for first in range(0, points, size)]


class MemberSums:
    """Adds up (point, row) values for each member of a family, at a cost that grows with rows alone."""

    def __init__(self, positions: IntArray) -> None:
        self._rows = len(positions)
        self._order = None if (np.diff(positions) >= 0).all() else np.argsort(positions, kind="stable")
        ordered = positions if self._order is None else positions[self._order]
        self._starts = np.flatnonzero(np.diff(ordered, prepend=-1))
        sizes = np.diff(self._starts, append=self._rows)
        self._ones = np.ones(sizes[0]) if (sizes == sizes[0]).all() else None
        members = ordered[self._starts]
        whole = members[-1] - members[0] + 1 == len(members)
        self._members = slice(members[0], members[-1] + 1) if whole else members

    def add(self, values: FloatArray, totals: FloatArray) -> None:
        if len(self._starts) < self._rows or self._order is not None:
            if np.shape(values)[-1:] != (self._rows,):
                values = np.broadcast_to(values, (len(totals), self._rows))
            if self._order is not None:
                values = values.take(self._order, axis=-1)
            if self._ones is None:
                values = np.add.reduceat(values, self._starts, axis=-1)
            else:  # members with equally many rows, for which a product is several times faster
                values = (values.reshape(-1, len(self._ones)) @ self._ones).reshape(-1, len(self._starts))
        totals[:, self._members] += values


class Term:
    def __init__(
        self, frame: Frame, log_density: Node, information: Sequence[tuple[Node, Node]], nudge: Nudge
    ) -> None:
        self.frame, self.log_density = frame, log_density
        self._information = [pair for pair in information if pair[0].by_point]
        self._nudge = nudge

    @cached_property
    def cost(self) -> int:
        return self.frame.rows + self._values.cost(self.frame.rows)

    @property
    def call_cost(self) -> int:
        return self._values.call_cost

    @cached_property
    def _total(self) -> Node:
        return summed(self.log_density)

    @cached_property
    def _values(self) -> Program:
        return self.frame.compile([self._total])

    @cached_property
    def rows(self) -> Program:
        """Gives each row's log density."""
        return self.frame.compile([self.log_density])

    def add_values(self, points: FloatArray, totals: FloatArray) -> None:
        program, column = self._values, totals[:, None]
        for chunk in chunks(len(points), self.frame.rows, program.width, program.call_cost):
            column[chunk] += program(points[chunk])[0]

    @cached_property
    def _gradient(self) -> tuple[Program, list[int | MemberSums]]:
        shares = {leaf: share for leaf, share in adjoints(self.log_density).items() if share is not ZERO}
        single, grouped = (
            [leaf for leaf in shares if leaf.kind == kind] for kind in ("parameter", "grouped")
        )
        trees = [summed(shares[leaf], finite=True) for leaf in single]
        trees += [shares[leaf] for leaf in grouped]
        positions = [self.frame.position(leaf) for leaf in (*single, *grouped)]
        targets = [position if isinstance(position, int) else MemberSums(position) for position in positions]
        return self.frame.compile([self._total, *trees], exact=1), targets

    @cached_property
    def _numerical_gradient(self) -> Slopes | None:
        return (
            Slopes(self.frame, [self.log_density], [], self._nudge) if is_opaque(self.log_density) else None
        )

    def add_gradient(self, points: FloatArray, totals: FloatArray, gradients: FloatArray) -> None:
        if self._numerical_gradient:
            self.add_values(points, totals)
            for chunk in chunks(len(points), self.frame.rows, self._numerical_gradient.width):
                slopes = self._numerical_gradient(points[chunk])[0][0]
                shape = len(gradients[chunk]), self.frame.rows
                add_slopes(
                    [(at, finite_or_zero(np.broadcast_to(values, shape))) for at, values in slopes],
                    gradients[chunk],
                )
            return
        program, targets = self._gradient
        for chunk in chunks(len(points), self.frame.rows, program.width, program.call_cost):
            value, *shares = program(points[chunk])
            totals[chunk, None] += value
            for target, share in zip(targets, shares, strict=True):
                if isinstance(target, int):
                    gradients[chunk, target, None] += share
                else:
                    target.add(finite_or_zero(share), gradients[chunk])

    @cached_property
    def slopes(self) -> Slopes:
        trees, weights = zip(*self._information, strict=True) if self._information else ((), ())
        return Slopes(self.frame, trees, weights, self._nudge)

    def add_information(self, points: FloatArray, squares: Squares) -> None:
        if not self._information:
            return
        for slopes, weight in zip(*self.slopes(points), strict=True):
            squares.add(slopes, weight, self.frame.rows)


def add_slopes(slopes: Sequence[tuple[int | IntArray, FloatArray]], gradients: FloatArray) -> None:
    """Add the sum over rows of each (point, row) slope to the gradient."""
    for position, values in slopes:
        if isinstance(position, int):
            gradients[:, position] += values.sum(axis=1)
        else:
            gradients += sum_by_position(values, position, *gradients.shape)
