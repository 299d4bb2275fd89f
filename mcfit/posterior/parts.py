"""The blocks of rows over which a likelihood is summed.

Responses on one table that have work in common, such as the solution of an ODE, are summed in one tree on
one frame. Equal subtrees are one object, so that work is done once.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from mcfit.formula.tree import ZERO, Node, add_all, call, walk
from mcfit.model.dataset import Dataset
from mcfit.model.frame import Frame, present_values

# Rows per part, so that its temporaries stay in the processor's cache.
BLOCK_ROWS = 8192


class Part(NamedTuple):
    datasets: Sequence[Dataset]
    frame: Frame
    stands_for: int = 0  # how many rows these were condensed from, if they were

    def only_for(self, dataset: Dataset, tree: Node, otherwise: Node = ZERO) -> Node:
        """Confine a tree to the rows that have this dataset's response."""
        mask = _mask(dataset)
        return call("where", mask, tree, otherwise) if mask in self.frame.extra else tree

    @property
    def log_density(self) -> Node:
        return add_all(self.only_for(each, each.likelihood.log_density) for each in self.datasets)

    @property
    def information(self) -> list[tuple[Node, Node]]:
        return [
            (self.only_for(dataset, tree), self.only_for(dataset, weight))
            for dataset in self.datasets
            for tree, weight in dataset.likelihood.information
        ]

    @property
    def observations(self) -> int:
        masks = (self.frame.extra.get(_mask(dataset)) for dataset in self.datasets if dataset.has_data)
        return self.stands_for or sum(self.frame.rows if mask is None else int(mask.sum()) for mask in masks)


def _mask(dataset: Dataset) -> Node:
    return Node("column", ("has a response", dataset.name))


def parts_of(datasets: Sequence[Dataset]) -> list[Part]:
    wholes: list[Part] = []
    for _, group in groupby(datasets, lambda dataset: dataset.settings.table_name):
        responses = list(group)
        joined = _joined(responses) if len(responses) > 1 and _share_work(responses) else None
        wholes += [joined] if joined else [Part([dataset], dataset.frame) for dataset in responses]
    return [
        Part(whole.datasets, block)
        for whole in wholes
        for _, block in whole.frame.blocks([whole.log_density], BLOCK_ROWS)
    ]


def subsample_of(datasets: Sequence[Dataset], rng: np.random.Generator, rows: int) -> list[Part]:
    """Choose about this many rows at random, because a stride would alias a periodic signal."""
    total, parts = sum(dataset.frame.rows for dataset in datasets if dataset.has_data), []
    for dataset in datasets:
        count = min(dataset.frame.rows, max(rows // 8, rows * dataset.frame.rows // total))
        chosen = np.sort(rng.choice(dataset.frame.rows, count, replace=False))
        parts.append(Part([dataset], dataset.frame.take(chosen)))
    return parts


def _share_work(datasets: Sequence[Dataset]) -> bool:
    calls = [node for each in datasets for node in walk(each.formula) if node.arguments and node.by_point]
    # Different states of one system are different nodes, until they are compiled into one solve.
    return len(set(calls)) < len(calls) or sum(node.function.call_cost > 0 for node in calls) > 1


def _joined(datasets: Sequence[Dataset]) -> Part | None:
    """Put the responses on one frame, if every model can be evaluated on all its rows."""
    whole = datasets[0].data.whole
    own_rows = [dataset.data.rows for dataset in datasets if dataset.data.rows is not None]
    if whole is None:
        return None
    union = np.unique(np.concatenate(own_rows))
    table, masks = whole.take(union), {}
    for dataset, rows in zip(datasets, own_rows, strict=True):
        if dataset.frame.rows == len(union):
            continue
        grouped = [node for node in walk(*dataset.trees) if node.kind == "grouped"]
        needed = present_values(table, [dataset.formula, *grouped]).values()
        if dataset.couples_rows or not all(present.all() for present in needed):
            return None
        masks[_mask(dataset)] = np.isin(union, rows).astype(np.float64)
    return Part(datasets, Frame(table, masks))
