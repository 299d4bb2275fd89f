"""Names the operator or table that leaves a formula with no value, whatever the parameters."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.config.settings import Entry
from mcfit.errors import InputError
from mcfit.formula.operator import Operator
from mcfit.formula.tree import Node, output, walk
from mcfit.model.frame import Frame
from mcfit.model.model import Model
from mcfit.model.priors.draws import PriorDraws

_DRAWS = (4, 64, 4096)  # from the priors; only a row that has failed them all so far is tried with more
_ROWS = 256  # spread over the table, with its first and last


def check_defined(model: Model) -> None:
    samples = cache(lambda count: PriorDraws(model).samples(count))
    for dataset in model.datasets:
        entry = dataset.settings.model or dataset.settings.log_likelihood
        if entry and _may_fail(dataset.formula):
            _check(model, dataset.formula, entry, dataset.frame, samples, dataset.has_data)
    for quantity in model.derived:
        if _may_fail(quantity.tree):
            entry = model.symbols.names.derived[quantity.name].formula
            _check(model, quantity.tree, entry, quantity.frame(), samples, names_row=False)


def _may_fail(tree: Node) -> list[Node]:
    """List the calls that can say why they have no value, the innermost first."""
    calls = [node for node in walk(tree) if node.function.failure and not node.variables]
    return [] if tree.couples_rows else calls


def _check(
    model: Model,
    tree: Node,
    entry: Entry,
    frame: Frame,
    samples: Callable[[int], FloatArray],
    names_row: bool,
) -> None:
    # A table that no parameter reaches is cheap to try at every row.
    rows = np.linspace(0, frame.rows - 1, min(frame.rows, _ROWS), dtype=np.intp)
    for node in _may_fail(tree):
        if not node.by_point:
            rows = np.sort(np.append(rows, np.flatnonzero(np.isnan(frame.constant(_value(node))))))
    for count in _DRAWS:
        points, frame = samples(count), frame.take(rows)
        rows = np.flatnonzero(_never_defined(frame, tree, points))[:1]
        if not rows.size:
            return
    for node in _may_fail(tree):
        if _never_defined(frame, _value(node), points[:64]).all():
            name = node.function.name
            where = f" at {frame.table.place(0)}" if names_row and node.by_row else ""
            whatever = ", for any parameters that were tried" if node.by_point else ""
            raise InputError(
                f"{_place(name, [entry, *model.config.define.values()])}: {name}(...) has no value{where}"
                f"{whatever}: {node.function.failure}"
            )


def _value(node: Node) -> Node:
    return output(node) if isinstance(node.label, Operator) else node


def _never_defined(frame: Frame, tree: Node, points: FloatArray) -> Any:
    return np.isnan(frame.evaluate([tree], points)[0]).all(axis=0) & bool(len(points))


def _place(name: str, entries: list[Entry]) -> str:
    calling: Iterable[Entry] = (entry for entry in entries if f"{name}(" in entry.text.replace(" ", ""))
    return next(iter(calling), entries[0]).place
