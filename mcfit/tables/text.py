"""From a file's text to its table."""

import re
from collections.abc import Collection

import numpy as np

from mcfit.config.settings import DataSource
from mcfit.tables.cells import EMPTY
from mcfit.tables.columns import Conventions
from mcfit.tables.layout.choose import (
    Layout,
    Request,
    breaks_after,
    check_rows,
    column_headers,
    delimiter_name,
    describe,
    find_layout,
    usual_decimal,
)
from mcfit.tables.layout.dialect import Lines, line_start, split_lines
from mcfit.tables.layout.skim import skim
from mcfit.tables.text_table import Cells, NotHereError, TextTable, name_columns


def read_text(text: str, source: DataSource, needed: Collection[str], request: Request) -> TextTable:
    text, first, request = _from_start(text, source, request)
    skimmed = None if source.transpose else skim(text, first, request, source.decimal)
    lines, how = skimmed.outline if skimmed else split_lines(text, first), ""
    if source.transpose:
        from mcfit.tables.transpose import transpose

        lines, how = transpose(lines, request)
        request = request._replace(unit="column", delimiter="\t", breaks=frozenset())
    layout = skimmed.layout if skimmed else find_layout(lines, request)
    if layout is None:
        raise NotHereError(_no_table(text, source, request))
    check_rows(layout, lines, request)
    conventions = Conventions(source.decimal, source.dates, usual_decimal(layout))
    if skimmed:
        numbers = skimmed.lines
        cells = Cells(text, layout.page.delimiter, layout.width, conventions, (first, numbers))
        cells.converted = skimmed.columns
    else:
        numbers = np.asarray(lines.numbers, dtype=np.int64)[layout.rows]
        cells = _cells(layout, conventions)
    table = TextTable(request.name, request.unit, cells, _positions(layout, source, needed, request), numbers)
    table.reading = _reading(layout, lines, request, conventions, how)
    return table


def _cells(layout: Layout, conventions: Conventions) -> Cells:
    body = "\n".join([layout.page.texts[index] for index in layout.rows])
    cells = Cells(body, layout.page.delimiter, layout.width, conventions)
    if '"' in body:
        cells.split()  # a fault in the quotes shows now, not when a column is first used
    return cells


def _from_start(text: str, source: DataSource, request: Request) -> tuple[str, int, Request]:
    """Apply `skip` and `after`: return the text that is left and the number of its first line."""
    start = line_start(text, source.skip or 0)
    if source.after is not None:
        words = r"[^\S\n]+".join(map(re.escape, source.after.split()))
        found = re.compile(words).search(text, start) or re.compile(words, re.IGNORECASE).search(text, start)
        if found is None:
            raise NotHereError(
                f'{request.name} has no {request.unit} containing "{source.after}". Correct "after".'
            )
        start = line_start(text, 1, found.end())
        request = request._replace(
            breaks=breaks_after(text[text.rfind("\n", 0, found.start()) + 1 : found.end()])
        )
    return text[start:], text.count("\n", 0, start) + 1, request


def _no_table(text: str, source: DataSource, request: Request) -> str:
    where = ' after the lines that "skip" or "after" leave out' if source.skip or source.after else ""
    if not text.strip():
        return f"{request.name} is empty{where}."
    return (
        f"{request.name} has no rows of numbers{where}. It begins "
        f'"{text.strip()[:60].splitlines()[0]}". If it does hold a table, set "delimiter" under "data".'
    )


def _positions(
    layout: Layout, source: DataSource, needed: Collection[str], request: Request
) -> dict[str, list[int]]:
    patterns = {layout.page.patterns[index] for index in layout.rows}
    filled = max(len(pattern.rstrip(EMPTY)) for pattern in patterns)
    headers = column_headers(layout, max(filled, request.least_columns))
    return name_columns(headers, source, needed, request.name)


def _reading(layout: Layout, lines: Lines, request: Request, conventions: Conventions, how: str) -> str:
    header, left_out = describe(layout, lines, request.unit)
    if request.unit == "line":
        how = delimiter_name(layout.page.delimiter) if layout.width > 1 else "one column"
    commas = "decimal commas" if (conventions.decimal or conventions.usual_decimal) == "," else ""
    return ", ".join(filter(None, [how, commas, header])) + (
        f"; left out: {', '.join(left_out)}" if left_out else ""
    )
