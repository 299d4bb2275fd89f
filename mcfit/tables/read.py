"""Read tables and matrices from files."""

import csv
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from mcfit.config.settings import DataSource
from mcfit.errors import InputError
from mcfit.files.reading import decode, display_name, read_bytes, unpack
from mcfit.tables.layout.blocks import folded
from mcfit.tables.layout.choose import Request
from mcfit.tables.table import Table
from mcfit.tables.text import read_text
from mcfit.tables.text_table import NotHereError

__all__ = ["read_bytes", "read_matrix", "read_table"]

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # zip (.xlsx, .ods) and OLE (.xls)


def read_table(source: DataSource, needed: Collection[str] = (), content: bytes | None = None) -> Table:
    """Find the table in a file. `needed` are names it probably has, and helps to choose among several."""
    name = display_name(source.file)
    content = unpack(read_bytes(source.file, source.place) if content is None else content, name)
    headers = [column for column in source.columns.values() if isinstance(column, str)]
    positions = [column for column in source.columns.values() if isinstance(column, int)]
    wanted = frozenset(map(folded, [*headers, *(each for each in needed if each not in source.columns)]))
    request = Request(name, "line", wanted - {"row"}, max(positions, default=0), source.delimiter)
    with _quotes_checked(name):
        if content.startswith(_WORKBOOK_SIGNATURES):
            return _read_workbook(content, source, needed, request)
        if source.sheet is not None:
            raise InputError(f'{name} is not a workbook, so it has no sheets. Remove "sheet".')
        text = decode(content, name, source.encoding)
        del content
        return read_text(text, source, needed, request)


def read_matrix(file: str, place: str, content: bytes | None = None) -> NDArray[np.float64]:
    """Read a square matrix, written as it stands or as N and then N² values."""
    from mcfit.tables.matrix import parse_matrix

    name = display_name(file)
    content = unpack(read_bytes(file, place) if content is None else content, name)
    with _quotes_checked(name):
        if content.startswith(_WORKBOOK_SIGNATURES):
            from mcfit.tables.workbook import read_sheets

            return parse_matrix(next((text for _, text in read_sheets(content, name, None)), ""), name)
        return parse_matrix(decode(content, name), name)


@contextmanager
def _quotes_checked(name: str) -> Iterator[None]:
    try:
        yield
    except csv.Error as error:
        raise InputError(
            f"{name} cannot be split into cells: {error}. Check its quotes and delimiter."
        ) from None


def _read_workbook(content: bytes, source: DataSource, needed: Collection[str], request: Request) -> Table:
    """Return the table of the first sheet that has the most of the names needed."""
    from mcfit.tables.workbook import read_sheets

    tables, errors = [], []
    for title, text in read_sheets(content, request.name, source.sheet):
        sheet = request._replace(name=f'{request.name}, sheet "{title}"', unit="row", delimiter="\t")
        try:
            tables.append((read_text(text, source, needed, sheet), title))
        except NotHereError as error:
            errors.append(error)
    if not tables:
        raise (
            errors[0]
            if errors
            else InputError(f'{request.name} has no visible sheet. Name one with "sheet".')
        )
    table, title = max(
        tables, key=lambda pair: len(set(map(folded, needed)) & set(map(folded, pair[0].names)))
    )
    others = f" of {len(tables)} with tables" if len(tables) > 1 else ""
    table.reading = f'sheet "{title}"{others}, {table.reading}'
    return table
