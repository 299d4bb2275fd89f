"""The rows that a tree is evaluated on: a table's, or one for each group.

A frame gives each leaf of a tree its numbers, or its place in a point.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from operator import itemgetter, methodcaller
from typing import Any, NamedTuple

import numpy as np

from mcfit.arrays import BoolArray, FloatArray, IntArray
from mcfit.errors import InputError, listing, suggestion
from mcfit.formula.program import Program
from mcfit.formula.tree import ONES, Family, HasLabel, Node, number, parameters_in, substitute, walk
from mcfit.tables.table import ArrayTable, Table

# Points times rows in a block. A formula's block stays in the cache; a Python function is called less often.
_BLOCK_VALUES, _PYTHON_BLOCK_VALUES = 200_000, 2_000_000


class Lookup(NamedTuple):
    """The label of a `column` leaf whose value goes by a row's labels and numbers in some columns."""

    labels: tuple[str, ...]
    numbers: tuple[str, ...]
    entries: tuple[tuple[tuple[str | float, ...], int], ...]
    what: str  # for the message about a row that has no entry

    def values(self, table: Table) -> FloatArray:
        columns = [*map(table.labels, self.labels), *map(table.numbers, self.numbers)]
        entries, values = dict(self.entries), np.full(len(table), np.nan)
        for row, key in enumerate(zip(*(column.tolist() for column in columns), strict=True)):
            if key in entries:
                values[row] = entries[key]
            elif all(part == part and part != "" for part in key):  # an incomplete row is skipped elsewhere
                named = listing(
                    f"{name} = {part}" for name, part in zip(self.labels + self.numbers, key, strict=True)
                )
                raise InputError(
                    f"{table.source}: the fitted data list no {self.what} for {named}. Use values that they "
                    "have, or give rows for them too."
                )
        return values


def block_rows(trees: Sequence[Node], points: int) -> int:
    runs_code = any(node.function.runs_code for node in walk(*trees))
    return max(1, (_PYTHON_BLOCK_VALUES if runs_code else _BLOCK_VALUES) // max(points, 1))


def couples_rows(trees: Sequence[Node]) -> bool:
    return any(tree.couples_rows for tree in trees)


def columns_of(*trees: Node) -> tuple[set[str], set[str]]:
    """Return the columns that bound trees read as numbers, and as labels."""
    leaves = [node.label for node in walk(*trees) if node.kind in ("column", "grouped")]
    labels = {leaf.column for leaf in leaves if isinstance(leaf, HasLabel | Family)}
    numbers = {leaf for leaf in leaves if isinstance(leaf, str)}
    for lookup in (leaf for leaf in leaves if isinstance(leaf, Lookup)):
        numbers, labels = numbers.union(lookup.numbers), labels.union(lookup.labels)
    return numbers, labels


def present_values(table: Table, trees: Sequence[Node]) -> dict[str, BoolArray]:
    """Mark, for each column that the trees need, the rows that have a value."""
    present = {name: ~np.isnan(table.numbers(name)) for name in sorted(columns_of(*trees)[0])}
    # An empty cell that is only compared with a text is not missing: it just differs.
    return present | {name: table.labels(name) != "" for name in columns_of(*parameters_in(*trees))[1]}


def x_and_y(table: Table, place: str, remedy: str) -> tuple[str, str]:
    """Return the columns x and y of a table, or else its only two."""
    columns = [name for name in table.names if name not in ("row", "file")]
    x, y = table.find("x"), table.find("y")
    if x and y:
        return x, y
    if len(columns) != 2:
        raise InputError(f"{place}: {table.source} has the columns {listing(columns)}, so {remedy}")
    first, second = columns
    return (second, first) if x == second or y == first else (first, second)


def indices_of(*leaves: Node) -> IntArray:
    """Return the positions in a point of these parameters, with every member of a family."""
    each = (leaf.label.indices if leaf.kind == "grouped" else [leaf.label] for leaf in leaves)
    return np.array([index for indices in each for index in indices], dtype=np.intp)


def distinct(labels: np.ndarray) -> tuple[list[str], IntArray, IntArray]:
    """Return the labels in order of first appearance, each one's first row, and each row's group."""
    values, first_rows, inverse = np.unique(labels, return_index=True, return_inverse=True)
    order = np.argsort(first_rows)
    return values[order].tolist(), first_rows[order], np.argsort(order)[inverse]


class Frame:
    def __init__(self, table: Table, extra: Mapping[Node, FloatArray] = {}, *, is_part: bool = False) -> None:
        """`extra` holds columns that the model itself works out."""
        self.table, self.rows, self.extra = table, len(table), extra
        self._is_part = is_part
        self._positions: dict[Node, IntArray] = {}

    def with_extra(self, columns: Mapping[Node, FloatArray]) -> "Frame":
        return Frame(self.table, {**self.extra, **columns}, is_part=self._is_part)

    def can_evaluate(self, tree: Node) -> bool:
        return set.union(*columns_of(tree)) <= set(self.table.names)

    def column(self, leaf: Node) -> FloatArray:
        if leaf is ONES:
            return np.ones(self.rows)
        if leaf in self.extra:
            return self.extra[leaf]
        if isinstance(leaf.label, Lookup):
            return leaf.label.values(self.table)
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
        """Return some of the rows. A tree that couples rows cannot be evaluated on them."""
        extra = {leaf: column[rows] for leaf, column in self.extra.items()}
        return Frame(self.table.take(rows), extra, is_part=True)

    def blocks(self, trees: Sequence[Node], most_rows: int) -> Iterator[tuple[IntArray, "Frame"]]:
        """Cut the rows into blocks, unless the trees couple them. Yield each one's rows and its frame."""
        if self.rows <= most_rows or couples_rows(trees):
            yield np.arange(self.rows), self
            return
        for rows in np.array_split(np.arange(self.rows), -(-self.rows // most_rows)):
            yield rows, self.take(rows)

    def _reader(self, leaf: Node) -> Callable[[FloatArray], Any]:
        position = self.position(leaf)
        if isinstance(position, int):
            return itemgetter((slice(None), position, None))
        return methodcaller("take", position, axis=1)

    def compile(self, trees: Sequence[Node], exact: int | None = None) -> Program:
        assert not (self._is_part and couples_rows(trees))
        return Program(trees, self.column, self._reader, exact)

    def evaluate(self, trees: Sequence[Node], points: FloatArray) -> list[FloatArray]:
        """Return each tree's (point, row) values. For one use: repeated work should `compile`."""
        if all(tree.kind == "number" for tree in trees):  # as most priors' arguments are
            values = [np.float64(tree.label) for tree in trees]
        else:
            with np.errstate(all="ignore"):
                values = self.compile(trees)(points)
        return [np.broadcast_to(value, (len(points), self.rows)) for value in values]

    def in_blocks(
        self, trees: Sequence[Node], points: FloatArray
    ) -> Iterator[tuple[IntArray, list[FloatArray]]]:
        """Evaluate at many points in bounded memory. Yield each block's rows, and the trees' values there.

        The first tree's values are (point, row). The others only broadcast to that.
        """
        for rows, block in self.blocks(trees, block_rows(trees, len(points))):
            with np.errstate(all="ignore"):
                first, *others = block.compile(trees)(points)
            yield rows, [np.broadcast_to(first, (len(points), len(rows))), *others]

    def constant(self, tree: Node) -> FloatArray:
        """Return the (row,) values of a tree with no parameters."""
        if tree.kind == "number":
            return np.full(self.rows, tree.label)
        return self.evaluate([tree], np.empty((1, 0)))[0][0]


class RowGroups(NamedTuple):
    columns: list[str]
    labels: list[str]
    first_rows: IntArray
    of_row: IntArray

    def rows(self) -> list[IntArray]:
        order = np.argsort(self.of_row, kind="stable")
        return np.split(order, np.bincount(self.of_row).cumsum()[:-1])

    def is_constant(self, values: np.ndarray) -> bool:
        return bool((values == values[self.first_rows][self.of_row]).all())


def groups_by(frame: Frame, columns: Sequence[str]) -> RowGroups:
    """Group the rows by their labels in all these columns. With none, there is one group."""
    if not columns:
        return RowGroups([], [""], np.zeros(1, np.intp), np.zeros(frame.rows, np.intp))
    labels = [frame.table.labels(column) for column in columns]
    _, first_rows, of_row = distinct(labels[0])
    leading = [0]
    for index, more in enumerate(labels[1:], 1):
        if not (more == more[first_rows][of_row]).all():
            leading.append(index)
            _, first_rows, of_row = distinct(of_row * frame.rows + distinct(more)[2])
    names = [", ".join(str(labels[index][row]) for index in leading) for row in first_rows]
    return RowGroups([columns[index] for index in leading], names, first_rows, of_row)


@cache
def single_row() -> Frame:
    """Return the frame for formulas that use no column."""
    return Frame(ArrayTable("the config", {"row": [0.0]}))


# Frames with one row for each group, for grouped priors, derived values and constraints


def group_labels(tables: Sequence[Table], column: str) -> tuple[str, ...]:
    labels = np.concatenate([table.labels(column) for table in tables if column in table.names])
    return tuple(distinct(labels[labels != ""])[0])


def finest_column(tree: Node) -> str | None:
    """Return the column with the most groups among those of a tree's grouped parameters."""
    families = [leaf.label for leaf in parameters_in(tree) if leaf.kind == "grouped"]
    return max(families, key=lambda family: len(family.labels)).column if families else None


def in_group(tree: Node, tables: Sequence[Table], group: str, label: str, place: str) -> Node:
    """Return a tree as it is within one group, where it no longer depends on the row."""
    labels = group_labels(tables, group)
    if label not in labels:
        hint = suggestion(label, labels) or f" Its groups are {listing(labels)}."
        raise InputError(f'{place}: column "{group}" has no group "{label}".{hint}')
    frame, row = frame_for(tables, group, [tree], place), labels.index(label)
    leaves = {
        leaf: Node("parameter", int(np.take(frame.position(leaf), row)))
        if leaf.by_point
        else number(frame.column(leaf)[row])
        for leaf in walk(tree)
        if leaf.kind in ("column", "grouped")
    }
    return substitute(tree, leaves)


def _per_group(tables: Sequence[Table], group: str, column: str, numeric: bool, place: str) -> np.ndarray:
    """Return the one value that a column has in each group."""
    sharing = [table for table in tables if {group, column} <= set(table.names)]
    if not sharing:
        raise InputError(f'{place}: no table has both "{group}" and "{column}".')
    values = np.concatenate([table.numbers(column) if numeric else table.labels(column) for table in sharing])
    owners = np.concatenate([table.labels(group) for table in sharing])
    present = (~np.isnan(values) if numeric else values != "") & (owners != "")
    values = values[present]
    labels, first_rows, groups = distinct(owners[present])
    if (differing := values != values[first_rows][groups]).any():
        raise InputError(
            f'{place}: column "{column}" is not constant within {group} "{labels[groups[differing][0]]}". '
            "A formula with one value per group can use only columns, and groups, that are."
        )
    found = dict(zip(labels, values[first_rows], strict=True))
    for label in (wanted := group_labels(tables, group)):
        if label not in found:
            raise InputError(f'{place}: column "{column}" has no value for {group} "{label}". Fill one in.')
    return np.array([found[label] for label in wanted])


def frame_for(tables: Sequence[Table], group: str | None, trees: Sequence[Node], place: str) -> Frame:
    """Return a frame with one row per label of the column `group`, or a single row without it."""
    numeric, labelled = columns_of(*trees)
    if couples_rows(trees):
        raise InputError(f"{place}: a function that couples rows has a value only at a dataset's own rows.")
    if group is None:
        if used := sorted(numeric | labelled):
            remedy = (
                f"min({used[0]}), max({used[0]}) or mean({used[0]})" if numeric else 'one group, as in A["x"]'
            )
            raise InputError(
                f'{place}: this needs a single value, but it changes with column "{used[0]}". '
                f"Use {remedy}, or give one value per group by writing the key as name[column]."
            )
        return single_row()
    numbers = {column: _per_group(tables, group, column, True, place) for column in numeric}
    labels = {column: _per_group(tables, group, column, False, place) for column in labelled | {group}}
    return Frame(ArrayTable(place, numbers, labels))


def frames_covering(tables: Sequence[Table], tree: Node, place: str) -> list[Frame]:
    """Return frames that hold every combination of the tree's columns that the data have."""
    numeric, labelled = columns_of(tree)
    if not numeric | labelled:
        return [single_row()]
    frames = []
    for table in tables:
        if numeric | labelled <= set(table.names):
            present = [np.ones(len(table), dtype=bool), *present_values(table, [tree]).values()]
            table = table.take(np.flatnonzero(np.all(present, axis=0)))
            keys = [*map(table.numbers, numeric), *(distinct(table.labels(name))[2] for name in labelled)]
            rows = np.unique(np.column_stack(keys), axis=0, return_index=True)[1]
            frames.append(Frame(table if tree.couples_rows else table.take(np.sort(rows))))
    if not frames:
        raise InputError(f"{place}: no one dataset has all the columns that this uses.")
    return frames
