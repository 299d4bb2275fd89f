"""A table with some columns added or replaced."""

from collections.abc import Mapping

import numpy as np

from mcfit.arrays import FloatArray, IntArray
from mcfit.tables.table import ArrayTable, Table


class ExtendedTable(Table):
    def __init__(self, table: Table, columns: Mapping[str, np.ndarray]) -> None:
        self.source, self.lines, self.reading = table.source, table.lines, table.reading
        self.names = tuple(dict.fromkeys([*table.names, *columns]))
        self._table, self._columns = table, columns
        self._added = ArrayTable(table.source, columns, lines=table.lines)

    def _holder(self, name: str) -> Table:
        return self._added if name in self._columns else self._table

    def numbers(self, name: str) -> FloatArray:
        return self._holder(name).numbers(name)

    def labels(self, name: str) -> np.ndarray:
        return self._holder(name).labels(name)

    def take(self, rows: IntArray) -> "ExtendedTable":
        columns = {name: column[rows] for name, column in self._columns.items()}
        return ExtendedTable(self._table.take(rows), columns)
