"""The rows that a tree is evaluated on: it gives each leaf its numbers or its place in a point."""

from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter, methodcaller
from typing import Any

import numpy as np

from mcfit.arrays import BoolArray, FloatArray, IntArray
from mcfit.errors import InputError, listing
from mcfit.formula.program import Program
from mcfit.formula.tree import ONES, HasLabel, Node, parameters_in, walk
from mcfit.formula.tree import Family as Family
from mcfit.tables.table import ArrayTable, Table


def columns_of(*trees: Node) -> tuple[set[str], set[str]]:
    """Return the columns that bound trees read as numbers, and as labels."""
    leaves = [node.label for node in walk(*trees) if node.kind in ("column", "grouped")]
    labels = {leaf.column for leaf in leaves if isinstance(leaf, HasLabel | Family)}
    return {leaf for leaf in leaves if isinstance(leaf, str)}, labels


def present_values(table: Table, trees: Sequence[Node]) -> dict[str, BoolArray]:
    """Mark, for each column that the trees need, the rows that have a value."""
    present = {name: ~np.isnan(table.numbers(name)) for name in sorted(columns_of(*trees)[0])}
    # An empty cell that is only compared with a text is not missing: it just differs.
    return present | {name: table.labels(name) != "" for name in columns_of(*parameters_in(*trees))[1]}


def indices_of(*leaves: Node) -> IntArray:
    """Return the positions in a point of these parameters, with every member of a family."""
    each = (leaf.label.indices if leaf.kind == "grouped" else [leaf.label] for leaf in leaves)
    return np.array([index for indices in each for index in indices], dtype=np.intp)


def distinct(labels: np.ndarray) -> tuple[list[str], IntArray, IntArray]:
    """Return the labels in order of first appearance, each one's first row, and each row's member."""
    values, first_rows, inverse = np.unique(labels, return_index=True, return_inverse=True)
    order = np.argsort(first_rows)
    return values[order].tolist(), first_rows[order], np.argsort(order)[inverse]


class Frame:
    def __init__(self, table: Table, extra: dict[Node, FloatArray] | None = None) -> None:
        """`extra` holds columns that the model itself works out."""
        self.table = table
        self.rows = len(table)
        self.extra = extra or {}
        self._positions: dict[Node, IntArray] = {}

    def column(self, leaf: Node) -> FloatArray:
        if leaf is ONES:
            return np.ones(self.rows)
        if leaf in self.extra:
            return self.extra[leaf]
        if isinstance(leaf.label, HasLabel):
            return (self.table.labels(leaf.label.column) == leaf.label.text).astype(np.float64)
        return np.ascontiguousarray(self.table.numbers(leaf.label))

    def position(self, leaf: Node) -> int | IntArray:
        if leaf.kind == "parameter":
            return int(leaf.label)
        if leaf not in self._positions:
            self._positions[leaf] = self._members(leaf.label)
        return self._positions[leaf]

    def _members(self, family: Family) -> IntArray:
        labels, _, members = distinct(self.table.labels(family.column))
        known = dict(zip(family.labels, family.indices, strict=True))
        if unknown := [f'"{label}"' for label in labels if label not in known]:
            raise InputError(
                f'{self.table.source}: column "{family.column}" holds {listing(unknown)}, for which there is '
                f"no {family.name}. The fitted groups are {listing(family.labels)}."
            )
        return np.array([known[label] for label in labels], dtype=np.intp)[members]

    def take(self, rows: IntArray) -> "Frame":
        return Frame(self.table.take(rows), {leaf: column[rows] for leaf, column in self.extra.items()})

    def _reader(self, leaf: Node) -> Callable[[FloatArray], Any]:
        position = self.position(leaf)
        if isinstance(position, int):
            return itemgetter((slice(None), position, None))
        return methodcaller("take", position, axis=1)

    def compile(self, trees: Sequence[Node], exact: int | None = None) -> Program:
        return Program(trees, self.column, self._reader, exact)

    def evaluate(self, trees: Sequence[Node], points: FloatArray) -> list[FloatArray]:
        """Return each tree's (point, row) values. For one use: repeated work should `compile`."""
        with np.errstate(all="ignore"):
            values = self.compile(trees)(points)
        return [np.broadcast_to(value, (len(points), self.rows)) for value in values]

    def constant(self, tree: Node) -> FloatArray:
        """Return the (row,) values of a tree with no parameters."""
        return self.evaluate([tree], np.empty((1, 0)))[0][0]

    def lines_of(self, rows: np.ndarray) -> str:
        """Name the places of the masked rows, to begin an error message."""
        lines = self.table.lines[rows]
        return f"{self.table.source}, line{'s' * (len(lines) > 1)} {listing(lines.tolist())}"


def single_row() -> Frame:
    """Return the frame for formulas that use no column."""
    return Frame(ArrayTable("the config", {"row": [0.0]}))


def frame_of(
    source: str,
    numbers: Mapping[str, FloatArray],
    labels: Mapping[str, np.ndarray],
    extra: dict[Node, FloatArray],
) -> Frame:
    return Frame(ArrayTable(source, numbers, labels), extra)
