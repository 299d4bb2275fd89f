"""Frames with one row per group, for grouped priors, derived values and constraints."""

from collections.abc import Sequence

import numpy as np

from mcfit.errors import InputError, listing, suggestion
from mcfit.formula.tree import Node, number, substitute, walk
from mcfit.model.frame import Family, Frame, columns_of, distinct, present_values, single_row
from mcfit.tables.table import ArrayTable, Table


def group_labels(tables: Sequence[Table], column: str) -> tuple[str, ...]:
    labels = np.concatenate([table.labels(column) for table in tables if column in table.names])
    return tuple(distinct(labels[labels != ""])[0])


def families_in(tree: Node) -> list[Family]:
    return [node.label for node in walk(tree) if isinstance(node.label, Family)]


def finest_column(tree: Node) -> str | None:
    """Return the column with the most groups among those of a tree's grouped parameters."""
    families = families_in(tree)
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
        if leaf.kind == "column" or isinstance(leaf.label, Family)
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
    labels, first_rows, members = distinct(owners[present])
    if (differing := values != values[first_rows][members]).any():
        raise InputError(
            f'{place}: column "{column}" is not constant within {group} "{labels[members[differing][0]]}". '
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
            complete = np.all(
                [np.ones(len(table), dtype=bool), *present_values(table, [tree]).values()], axis=0
            )
            table = table.take(np.flatnonzero(complete))
            keys = [table.numbers(name) for name in numeric] + [
                distinct(table.labels(name))[2] for name in labelled
            ]
            rows = np.unique(np.column_stack(keys), axis=0, return_index=True)[1]
            frames.append(Frame(table.take(np.sort(rows))))
    if not frames:
        raise InputError(f"{place}: no one dataset has all the columns that this uses.")
    return frames
