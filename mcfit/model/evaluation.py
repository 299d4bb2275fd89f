"""Evaluating trees at many draws, a block of rows at a time, so that memory stays bounded."""

from collections.abc import Sequence

import numpy as np

from mcfit.arrays import FloatArray, IntArray
from mcfit.formula.tree import Node
from mcfit.model.frame import Frame
from mcfit.model.python_model import python_calls_in

# Draws times rows in a block. A formula's block stays in the cache; a Python function is called less often.
_BLOCK_VALUES = 200_000
_PYTHON_BLOCK_VALUES = 2_000_000


def couples_rows(trees: Sequence[Node]) -> bool:
    """Whether the trees call a Python function that can be evaluated only at all the data's rows."""
    return any(call.couples_rows for call in python_calls_in(trees))


def row_blocks(trees: Sequence[Node], rows: int, points: int) -> list[IntArray]:
    if couples_rows(trees):
        return [np.arange(rows)]
    size = max(1, (_PYTHON_BLOCK_VALUES if python_calls_in(trees) else _BLOCK_VALUES) // points)
    return [np.arange(first, min(first + size, rows)) for first in range(0, rows, size)]


def evaluate_rows(
    frame: Frame, rows: IntArray, trees: Sequence[Node], points: FloatArray
) -> list[FloatArray]:
    """Return each tree's values at a block of rows, in any shape that broadcasts to (point, row)."""
    block = frame if len(rows) == frame.rows else frame.take(rows)
    with np.errstate(all="ignore"):
        return block.compile(trees)(points)
