"""A table read from a file, whose columns are converted once, when first used."""

import csv
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from mcfit.config.settings import DataSource
from mcfit.errors import InputError, listing, suggestion
from mcfit.tables.columns import Column, Conventions, convert
from mcfit.tables.layout.blocks import folded
from mcfit.tables.layout.dialect import split_rows
from mcfit.tables.table import Table


class NotHereError(InputError):
    """What was asked for is not in this text, though it may be on another sheet."""


class Cells:
    """The rows of a table, shared by all the tables that are taken from it."""

    def __init__(
        self,
        text: str,
        delimiter: str,
        width: int,
        conventions: Conventions,
        selection: tuple[int, NDArray[np.int64]] | None = None,
    ) -> None:
        """`selection` numbers the text's first line and its rows, which saves copying a long text."""
        self._selection = selection
        self._text, self._delimiter, self._width, self.conventions = text, delimiter, width, conventions
        self._cells: list[str] = []  # row after row
        self._labels: dict[int, NDArray[np.str_]] = {}
        self.converted: dict[int, Column] = {}

    def texts(self, column: int) -> list[str]:
        return self.split()[column :: self._width]

    def split(self) -> list[str]:
        if self._text:
            lines, cells = self._text.split("\n"), []
            if self._selection:
                first, numbers = self._selection
                lines = [lines[index] for index in (numbers - first).tolist()]
            padding = [""] * self._width
            for row in split_rows(lines, self._delimiter):
                cells += row if len(row) == self._width else (row + padding)[: self._width]
            if len(cells) != len(lines) * self._width:
                raise csv.Error("a quote is not closed")
            self._text, self._cells = "", cells
        return self._cells

    def text(self, row: int, column: int) -> str:
        return self.split()[row * self._width + column].strip()

    def numbers(self, column: int) -> Column:
        if column not in self.converted:
            self.converted[column] = convert(self.texts(column), self.conventions)
        return self.converted[column]

    def labels(self, column: int) -> NDArray[np.str_]:
        if column not in self._labels:
            # A no-break space would make a second group that looks the same as the first.
            texts = [text.strip().replace("\xa0", " ") for text in self.texts(column)]
            self._labels[column] = np.array(texts, dtype=np.str_)
        return self._labels[column]

    def only(self, rows: NDArray[np.intp]) -> "Cells":
        """Return a copy of these rows. It is converted here, where whole columns show their conventions."""
        part, cells, width = (
            Cells("", self._delimiter, self._width, self.conventions),
            self.split(),
            self._width,
        )
        part._cells = [cell for row in rows.tolist() for cell in cells[row * width : (row + 1) * width]]
        part.converted = {column: self.numbers(column).take(rows) for column in range(width)}
        return part


class TextTable(Table):
    def __init__(
        self,
        source: str,
        unit: str,
        cells: Cells,
        positions: Mapping[str, list[int]],
        lines: NDArray[np.int64],
    ) -> None:
        self.source, self.lines, self.reading = source, lines, ""
        self.names = tuple(dict.fromkeys([*positions, "row"]))
        self._unit, self._cells, self._positions = unit, cells, positions
        self._rows: NDArray[np.intp] | None = None  # within `_cells`; None is all of them

    @cached_property
    def _row_numbers(self) -> NDArray[np.intp]:
        return np.arange(len(self.lines))

    def numbers(self, name: str) -> NDArray[np.float64]:
        if name == "row" and name not in self._positions:
            return self._row_numbers.astype(np.float64)
        position = self._position(name)
        column = self._cells.numbers(position)
        column = column if self._rows is None else column.take(self._rows)
        if fault := column.first_fault():
            row, problem = fault
            text = self._cells.text(row if self._rows is None else int(self._rows[row]), position)
            raise InputError(
                f'{self.source}, {self._unit} {self.lines[row]}: "{text[:80]}" in column "{name}" {problem}'
            )
        return column.values

    def labels(self, name: str) -> NDArray[np.str_]:
        if name == "row" and name not in self._positions:
            return self._row_numbers.astype(np.str_)
        labels = self._cells.labels(self._position(name))
        return labels if self._rows is None else labels[self._rows]

    def take(self, rows: NDArray[np.intp]) -> "TextTable":
        table = object.__new__(TextTable)  # `copy` would go through __getstate__
        table.__dict__.update(self.__dict__)
        table.lines, table._row_numbers = self.lines[rows], self._row_numbers[rows]
        table._rows = np.asarray(rows) if self._rows is None else self._rows[rows]
        if table._rows.dtype == np.bool_:
            table._rows = np.flatnonzero(table._rows)
        return table

    def __getstate__(self) -> dict[str, Any]:
        """A group that goes to another process leaves the rest of the file behind."""
        if self._rows is None:
            return self.__dict__
        return self.__dict__ | {"_cells": self._cells.only(self._rows), "_rows": None}

    def _position(self, name: str) -> int:
        positions = self._positions[name]
        if len(positions) > 1:
            raise InputError(f"{self.source}: {_repeated(name, positions)}")
        return positions[0]


def _repeated(name: str, positions: list[int]) -> str:
    return (
        f'columns {listing(position + 1 for position in positions)} are all called "{name}". '
        f'Under "data", pick one by its position, as in "columns: {{y: {positions[0] + 1}}}".'
    )


def name_columns(
    headers: list[str], source: DataSource, needed: Collection[str], file: str
) -> dict[str, list[int]]:
    """Return the position of each name; several if the header repeats it."""
    given = {name: _find(column, headers, source, file) for name, column in source.columns.items()}
    positions: dict[str, list[int]] = {}
    for position, header in enumerate(headers):
        numbered = f"column{position + 1}"
        is_unnamed = not header or header in given or (numbered in needed and numbered not in headers)
        own = [numbered] if is_unnamed else [header]
        names = [name for name, found in given.items() if found == position]
        for name in names or [name for name in own if name not in given]:
            positions.setdefault(name, []).append(position)
    return positions


def _find(column: str | int, headers: list[str], source: DataSource, file: str) -> int:
    start = f"{source.place}: {file}" if source.place else file
    if isinstance(column, int):
        if column > len(headers):
            advice = f' For the column headed {column}, write "{column}" in quotes.' * (
                str(column) in headers
            )
            raise NotHereError(f"{start} has {len(headers)} columns, so there is no column {column}.{advice}")
        return column - 1
    names = [header or f"column{position + 1}" for position, header in enumerate(headers)]
    for spelling in (str, lambda text: folded(normalize("NFKC", text))):
        found = [position for position, name in enumerate(names) if spelling(name) == spelling(column)]
        if len(found) > 1:
            raise InputError(f"{start}: {_repeated(column, found)}")
        if found:
            return found[0]
    advice = suggestion(column, names) or f" Its columns are {listing(names)}."
    raise NotHereError(f'{start} has no column "{column}".{advice}')
