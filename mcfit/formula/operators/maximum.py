"""argmax(f, u, low, high) and max_over(f, u, low, high): a scan, then finer ones around its best peaks."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mcfit.arrays import FloatArray, slices
from mcfit.formula.derivative import derivatives
from mcfit.formula.operator import Closure, Operator, SlopeOf
from mcfit.formula.operators.breaks import break_values, breaks_of, slope_by
from mcfit.formula.operators.layout import along_one_axis
from mcfit.formula.operators.root import root_slopes
from mcfit.formula.parser import expand
from mcfit.formula.tree import ZERO, Node, call, inner_formula, output, substitute

_BLOCK_VALUES = 100_000
_EVEN_NODES = 129
_PEAKS = 3  # the highest in the scan need not be the highest between its nodes
_ZOOM = np.linspace(0, 1, 9)[1:, None, None]
_ZOOMS = 8  # each narrows the bracket eightfold, to where rounding hides the peak's curvature
# From each limit and break, for peaks that the even nodes would miss: in shares of a finite range.
_SHARES = 10.0 ** np.arange(-9, -2, 0.5)[:, None, None]
_DISTANCES = 10.0 ** np.arange(-20, 30.1, 0.2)[:, None, None]


class Argmax(Operator):
    signature = "argmax(f, low, high, breaks)"
    overhead = 3_000_000
    failure = "f has no value between the limits, or rises for ever. Check f, or give finite limits."

    def __init__(self, refinement: int = 0, counts: tuple[int, ...] = ()) -> None:
        super().__init__(refinement)
        self.counts = counts

    @property
    def settings(self) -> tuple[Any, ...]:
        return self.counts

    def evaluations(self, rows: int) -> int:
        return rows * (self._even_nodes + sum(self.counts) + _PEAKS * _ZOOMS * 2 * len(_ZOOM))

    @property
    def _even_nodes(self) -> int:
        return (_EVEN_NODES - 1) * 4**self.refinement + 1

    def outputs(self, *arguments: Any) -> Sequence[Any]:
        shape, (f, low, high, breaks) = along_one_axis(*arguments)
        low, high = np.minimum(low, high), np.maximum(low, high)
        best = np.empty(len(low))
        for is_finite in (True, False):
            elements = np.flatnonzero(np.isfinite(high - low) == is_finite)
            for block in (
                elements[some] for some in slices(len(elements), _BLOCK_VALUES // self.evaluations(1))
            ):
                cuts = break_values(breaks.take(block), self.counts, len(block))
                nodes = self._scan(low[block], high[block], cuts, is_finite)
                best[block] = _highest(f.take(block), nodes)
        anchor = np.where(np.isfinite(low), low, np.where(np.isfinite(high), high, 0))
        is_endless = np.isinf(high - low) & (np.abs(best - anchor) > _DISTANCES[-2].item())
        return [np.where(is_endless, np.nan, best).reshape(shape)]

    def _scan(self, low: FloatArray, high: FloatArray, cuts: FloatArray, is_finite: bool) -> FloatArray:
        single = np.repeat(np.equal(self.counts, 1), self.counts)
        anchors = np.vstack([low, high, cuts[single]])
        offsets = _SHARES * (high - low) if is_finite else _DISTANCES
        nodes = [cuts, anchors, *(anchors + offsets), *(anchors - offsets)]
        if is_finite:
            nodes.append(np.linspace(low, high, self._even_nodes))
        fallback = np.clip(0, low, high)
        stacked = np.vstack(nodes)
        return np.sort(np.clip(np.where(np.isfinite(stacked), stacked, fallback), low, high), axis=0)

    def slopes(self, node: Node, leaves: Sequence[Node], slope_of: SlopeOf) -> Sequence[Sequence[Node]]:
        """A smooth peak stays where the slope is zero. One at a limit or a corner moves with that."""
        f, low, high, breaks = node.arguments
        slopes = root_slopes(slope_by(f.arguments[0], f.label[0]), node, leaves)
        index = {breaks.label[0]: ZERO}
        for corner in (*(substitute(each, index) for each in breaks.arguments), low, high):
            motion = derivatives(corner, leaves)
            is_there = expand("abs(at - corner) <= 1e-12 * abs(at)", at=output(node), corner=corner)
            slopes = [
                call("where", is_there, motion.get(leaf, ZERO), slope)
                for leaf, slope in zip(leaves, slopes, strict=True)
            ]
        return [[slope] for slope in slopes]


def argmax(refinement: int, f: Node, variable: Node, low: Node, high: Node) -> Node:
    breaks = breaks_of(variable, f)
    return output(
        call(Argmax(refinement, breaks.counts), inner_formula([variable], f), low, high, breaks.formula)
    )


def max_over(refinement: int, f: Node, variable: Node, low: Node, high: Node) -> Node:
    return substitute(f, {variable: argmax(refinement, f, variable, low, high)})


def _heights(f: Closure, nodes: FloatArray) -> FloatArray:
    return np.fmax(f.stacked(nodes)[0], -np.inf)


def _highest(f: Closure, nodes: FloatArray) -> FloatArray:
    heights = _heights(f, nodes)
    is_peak = np.ones(heights.shape, dtype=bool)
    is_peak[1:] &= heights[1:] > heights[:-1]
    is_peak[:-1] &= heights[:-1] >= heights[1:]
    peaks = np.argsort(np.where(is_peak, -heights, np.inf), axis=0, kind="stable")[:_PEAKS]
    centre, height = (np.take_along_axis(each, peaks, 0) for each in (nodes, heights))
    # The nearest nodes that differ by more than rounding.
    margin = 1e-13 * np.abs(centre)
    left = np.where(nodes[:, None] < centre - margin, nodes[:, None], nodes[0]).max(axis=0)
    right = np.where(nodes[:, None] > centre + margin, nodes[:, None], nodes[-1]).min(axis=0)
    for _ in range(_ZOOMS):
        nodes = np.concatenate(
            [centre + (left - centre) * _ZOOM[::-1], [centre], centre + (right - centre) * _ZOOM]
        )
        heights = _heights(f, nodes)
        # The centre wins a tie, so that a peak at a limit or a corner stays exactly there.
        best = np.where(heights.max(axis=0) > heights[len(_ZOOM)], heights.argmax(axis=0), len(_ZOOM))
        around = np.clip(best + np.arange(-1, 2)[:, None, None], 0, len(nodes) - 1)
        left, centre, right = np.take_along_axis(nodes, around, 0)
        height = heights.max(axis=0)
    winner = np.take_along_axis(centre, height.argmax(axis=0)[None], 0)[0]
    return np.where(height.max(axis=0) > -np.inf, winner, np.nan)
