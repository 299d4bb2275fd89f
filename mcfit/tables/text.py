"""From a file's text to its table."""

import re
from collections.abc import Collection
from functools import cache

import numpy as np

from mcfit.config.settings import DataSource
from mcfit.tables.cells import Conventions, as_labels, text_numbers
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
from mcfit.tables.layout.kinds import EMPTY
from mcfit.tables.layout.skim import skim
from mcfit.tables.table import Cells, Origin, Source, Table
from mcfit.tables.text_table import NotHereError, name_columns, split_cells


def read_text(text: str, source: DataSource, needed: Collection[str], request: Request) -> Table:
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
    numbers = skimmed.lines if skimmed else np.asarray(lines.numbers, dtype=np.int64)[layout.rows]
    origin = Origin((Source(request.name, request.unit),), numbers)

    @cache
    def split() -> list[str]:
        texts, rows = (
            (text.split("\n"), (numbers - first).tolist()) if skimmed else (lines.texts, layout.rows)
        )
        return split_cells([texts[row] for row in rows], layout.page.delimiter, layout.width)

    def cells(column: int) -> Cells:
        known = skimmed.columns.get(column) if skimmed else None
        return Cells(
            lambda: known or text_numbers(split()[column :: layout.width], conventions),
            lambda: as_labels(split()[column :: layout.width]),
            lambda: origin,
        )

    if not skimmed and '"' in text:
        split()  # a fault in the quotes shows now, not when a column is first used
    positions = _positions(layout, source, needed, request)
    named = sorted(((name, at) for name in positions for at in positions[name]), key=lambda pair: pair[1])
    reading = _reading(layout, lines, request, conventions, how)
    return Table(request.name, [(name, cells(at)) for name, at in named], origin, reading)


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
