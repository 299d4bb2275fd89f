"""The columns of a table that was read from a file."""

import csv
from collections.abc import Collection

from mcfit.config.settings import DataSource
from mcfit.errors import InputError, listing, suggestion
from mcfit.tables.layout.dialect import split_rows
from mcfit.tables.table import folded, repeated_header


class NotHereError(InputError):
    """What was asked for is not in this text, though it may be on another sheet."""


def split_cells(lines: list[str], delimiter: str, width: int) -> list[str]:
    """Return the cells, row after row."""
    cells, padding = [], [""] * width
    for row in split_rows(lines, delimiter):
        cells += row if len(row) == width else (row + padding)[:width]
    if len(cells) != len(lines) * width:
        raise csv.Error("a quote is not closed")
    return cells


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
    for spelling in (str, folded):
        found = [position for position, name in enumerate(names) if spelling(name) == spelling(column)]
        if len(found) > 1:
            raise InputError(f"{start}: {repeated_header(column, found)}")
        if found:
            return found[0]
    advice = suggestion(column, names) or f" Its columns are {listing(names)}."
    raise NotHereError(f'{start} has no column "{column}".{advice}')
