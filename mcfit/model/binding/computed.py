"""Columns that formulas compute from several rows, such as mean(od, by=time) and cumsum(dose).

Each joins its table under its own text, and is then a column like any other: it is cut, stored and
predicted from with its rows.
"""

import re
from collections.abc import Mapping
from functools import partial

import numpy as np

from mcfit.arrays import FloatArray, IntArray
from mcfit.config.settings import entries_in
from mcfit.errors import InputError
from mcfit.formula.parser import parse_equation, written
from mcfit.formula.tree import Node, walk
from mcfit.model.binding.names import Names
from mcfit.model.binding.scope import Scope, Symbols, is_computed
from mcfit.model.frame import Frame
from mcfit.tables.cells import Numbers
from mcfit.tables.reductions import RUNNING, reduced
from mcfit.tables.table import Cells, Table

_CLUE = re.compile(r"(?i)\b(?:(?:by|where)\s*=|(?:cumsum|previous)\s*\()")


def computed_calls(names: Names) -> dict[Node, str]:
    """Return the parsed calls in all of a config's formulas, each with its place."""
    entries = (entry for entry in entries_in(names.config) if _CLUE.search(entry.text))
    return {
        node: entry.place
        for entry in entries
        for node in walk(*filter(None, parse_equation(*entry)))
        if is_computed(node, names)
    }


def computed_names(names: Names) -> set[str]:
    return set(map(written, computed_calls(names)))


def has_own_rows(call: Node) -> bool:
    return any(part.kind == "keyword" and part.label == "where" for part in call.arguments)


def with_computed(
    names: Names, table: Table, *, only_own_rows: bool = False, cut_from: tuple[Table, IntArray] | None = None
) -> Table:
    """Add the columns that the table lacks and has the means for. Each is worked out when first used.

    Before any rows are left out, add those that have a `where` of their own, which may need such rows.
    Afterwards, `cut_from` is the table as it was, and the rows that were kept.
    """
    calls = {
        call: place
        for call, place in computed_calls(names).items()
        if written(call) not in table.names
        and all(map(table.find, names.uses(call).columns))
        and names.of("parameter").keys().isdisjoint(names.uses(call).declared)
    }
    if not calls:
        return table
    computer = _Computer(names, table, calls, cut_from)
    kept = [written(call) for call in calls if has_own_rows(call) or not only_own_rows]
    return table.with_cells([*table.columns, *((name, computer.table.cells(name)) for name in kept)])


class _Computer:
    """Holds the table with all the new columns, as one may be computed from another."""

    def __init__(
        self, names: Names, table: Table, calls: Mapping[Node, str], cut_from: tuple[Table, IntArray] | None
    ) -> None:
        new = [
            (written(call), Cells(partial(self._numbers, call, place), None, lambda: table.origin))
            for call, place in calls.items()
        ]
        self.table = table.with_cells([*table.columns, *new])
        self._symbols, self._open = Symbols(names), set[Node]()
        self._cut_from = cut_from if cut_from and len(cut_from[0]) > len(table) else None

    def _numbers(self, call: Node, place: str) -> Numbers:
        if call in self._open:
            raise InputError(f"{place}: {written(call)} is defined by itself. Give it a column.")
        self._open.add(call)
        try:
            column, by, condition = Scope(self._symbols, [self.table]).reduction_arguments(call, place)
            rows = np.arange(len(self.table))
            if condition:
                rows = np.flatnonzero(np.nan_to_num(Frame(self.table).constant(condition)))
            if not rows.size:
                raise InputError(
                    f"{place}: no row of {self.table.source} meets the where of {written(call)}."
                )
            # Cells in other rows need not even be numbers.
            values, is_seen = np.full(len(self.table), np.nan), np.zeros(len(self.table), dtype=bool)
            values[rows], is_seen[rows] = Frame(self.table.take(rows)).constant(column), True
        finally:
            self._open.remove(call)
        results = reduced(call.label.lower(), values, [self.table.labels(name) for name in by], is_seen)
        if call.label.lower() in RUNNING and not condition:
            self._check_left_out(call, place, results)
        return Numbers(results)

    def _check_left_out(self, call: Node, place: str, results: FloatArray) -> None:
        """A row that is not fitted may have a dose that still counts, or may be of another series."""
        if not self._cut_from:
            return
        whole, rows = self._cut_from
        over_all = with_computed(self._symbols.names, whole).numbers(written(call))[rows]
        if (differs := ~np.isclose(results, over_all, 1e-12, 0, equal_nan=True)).any():
            raise InputError(
                f'{place}: {written(call)} depends on rows that the data\'s "where" leaves out, first at '
                f'{self.table.place(int(differs.argmax()))}. Say which rows it counts: add "where=row >= 0" '
                "within its brackets for all, or the data's condition for those that are kept."
            )
