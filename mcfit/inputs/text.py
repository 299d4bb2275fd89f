"""From a file's text to its table."""

import re
from collections.abc import Collection, Iterator
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from mcfit.inputs.blocks import is_total
from mcfit.inputs.cells import EMPTY
from mcfit.inputs.columns import Column, Conventions, evident_decimal
from mcfit.inputs.dialect import SPACES, WIDE_SPACES, Lines, split, split_lines
from mcfit.inputs.layout import (
    Layout,
    Request,
    breaks_after,
    check_rows,
    column_headers,
    delimiter_name,
    describe,
    find_layout,
)
from mcfit.inputs.settings import DataSource
from mcfit.inputs.text_table import Cells, NotHereError, TextTable, name_columns

# Enough for a short preamble and the rows that show the layout.
_HEAD_LINES = 24
# Lines are handed to NumPy in pieces of this size, which stay in the processor's cache.
_PIECE_CHARACTERS = 1 << 16


def read_text(text: str, source: DataSource, needed: Collection[str], request: Request) -> TextTable:
    text, first, request = _from_start(text, source, request)
    table = None if source.transpose else _read_clean(text, first, source, needed, request)
    if table is not None:
        return table
    lines, how = split_lines(text, first), ""
    if source.transpose:
        from mcfit.inputs.transpose import transpose

        lines, how = transpose(lines, request)
        request = request._replace(unit="column", delimiter="\t", breaks=frozenset())
    layout = find_layout(lines, request)
    if layout is None:
        raise NotHereError(_no_table(text, source, request))
    check_rows(layout, lines, request)
    body = "\n".join([lines.texts[index] for index in layout.rows])
    cells = Cells(body, layout.page.delimiter, layout.width, _conventions(layout, source))
    if '"' in body:
        cells.split()  # a fault in the quotes shows now, not when a column is first used
    numbers = np.asarray(lines.numbers, dtype=np.int64)[layout.rows]
    table = TextTable(request.name, request.unit, cells, _positions(layout, source, needed, request), numbers)
    table.reading = _reading(layout, lines, request, cells.conventions, how)
    return table


def _from_start(text: str, source: DataSource, request: Request) -> tuple[str, int, Request]:
    """Apply `skip` and `after`: return the text that is left and the number of its first line."""
    start = _line_start(text, source.skip or 0)
    if source.after is not None:
        words = r"[^\S\n]+".join(map(re.escape, source.after.split()))
        found = re.compile(words).search(text, start) or re.compile(words, re.IGNORECASE).search(text, start)
        if found is None:
            raise NotHereError(
                f'{request.name} has no {request.unit} containing "{source.after}". Correct "after".'
            )
        start = _line_start(text, 1, found.end())
        request = request._replace(
            breaks=breaks_after(text[text.rfind("\n", 0, found.start()) + 1 : found.end()])
        )
    return text[start:], text.count("\n", 0, start) + 1, request


def _line_start(text: str, lines: int, start: int = 0) -> int:
    for _ in range(lines):
        start = text.find("\n", start) + 1
        if not start:
            return len(text)
    return start


def _no_table(text: str, source: DataSource, request: Request) -> str:
    where = ' after the lines that "skip" or "after" leave out' if source.skip or source.after else ""
    if not text.strip():
        return f"{request.name} is empty{where}."
    return (
        f"{request.name} has no rows of numbers{where}. It begins "
        f'"{text.strip()[:60].splitlines()[0]}". If it does hold a table, set "delimiter" under "data".'
    )


def _conventions(layout: Layout, source: DataSource) -> Conventions:
    sample = layout.rows[:: len(layout.rows) // 200 + 1]
    cells = [cell for index in sample for cell in layout.page.cells(index)[:100]]
    has_commas = any("," in cell for cell in cells)
    return Conventions(source.decimal, source.dates, evident_decimal(cells) if has_commas else None)


def _positions(
    layout: Layout, source: DataSource, needed: Collection[str], request: Request
) -> dict[str, list[int]]:
    patterns = {layout.page.patterns[index] for index in layout.rows}
    filled = max(len(pattern.rstrip(EMPTY)) for pattern in patterns)
    headers = column_headers(layout, max(filled, request.least_columns))
    return name_columns(headers, source, needed, request.name)


def _reading(layout: Layout, lines: Lines, request: Request, conventions: Conventions, how: str = "") -> str:
    header, left_out = describe(layout, lines, request.unit)
    if request.unit == "line":
        how = delimiter_name(layout.page.delimiter) if layout.width > 1 else "one column"
    commas = "decimal commas" if (conventions.decimal or conventions.usual_decimal) == "," else ""
    return ", ".join(filter(None, [how, commas, header])) + (
        f"; left out: {', '.join(left_out)}" if left_out else ""
    )


def _read_clean(
    text: str, first: int, source: DataSource, needed: Collection[str], request: Request
) -> TextTable | None:
    """Read a file in which every line below the first few is a row like them, or return None.

    Examining each line costs several times as much as parsing it, and most large files need none.
    """
    head_end = _line_start(text, _HEAD_LINES)
    head = split_lines(text[: head_end - 1], first)
    layout = find_layout(head, request) if head_end < len(text) else None
    if layout is None or len(layout.rows) < 4 or layout.rows != list(range(layout.rows[0], len(head.texts))):
        return None
    check_rows(layout, head, request)
    line = head.numbers[layout.rows[0]]
    start, stop = (
        _line_start(text, line - first),
        len(text) - (len(text[-1000:]) - len(text[-1000:].rstrip("\n"))),
    )
    conventions = _conventions(layout, source)
    parsed = _parse_rows(text, start, stop, layout, conventions)
    if parsed is None:
        return None
    cells = Cells(text, layout.page.delimiter, layout.width, conventions, slice(start, stop))
    cells.converted = {
        column: Column(values) for column, values in parsed.items() if not np.isinf(values).any()
    }
    numbers = np.arange(line, line + len(next(iter(parsed.values()))), dtype=np.int64)
    table = TextTable(request.name, request.unit, cells, _positions(layout, source, needed, request), numbers)
    table.reading = _reading(layout, head, request, conventions)
    return table


def _parse_rows(
    text: str, start: int, stop: int, layout: Layout, conventions: Conventions
) -> dict[int, NDArray[np.float64]] | None:
    """Return the columns of plain numbers, if each line is one row with a number in all of them."""
    delimiter = layout.page.delimiter
    has_commas = (conventions.decimal or conventions.usual_decimal) == ","
    if delimiter == WIDE_SPACES or (has_commas and (delimiter == "," or text.find(".", start) >= 0)):
        return None
    is_plain = [
        _is_float(cell.replace(",", ".") if has_commas else cell)
        for cell in layout.page.cells(layout.rows[0])
    ]
    if (
        not any(is_plain)
        or len(is_plain) != layout.width
        or not _hides_nothing(text, start, is_plain, delimiter)
    ):
        return None
    counts: list[int] = []
    try:
        rows = np.loadtxt(
            chain.from_iterable(_pieces(text, start, stop, has_commas, counts)),
            dtype=[("", np.float64 if plain else "U1") for plain in is_plain],
            delimiter=None if delimiter == SPACES else delimiter,
            comments=None,
            quotechar='"',
            ndmin=1,
        )
    except ValueError:
        return None
    if len(rows) != sum(counts):  # blank lines, or a quoted line end
        return None
    return {
        column: np.ascontiguousarray(rows[f"f{column}"]) for column, plain in enumerate(is_plain) if plain
    }


def _is_float(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _hides_nothing(text: str, start: int, is_plain: list[bool], delimiter: str) -> bool:
    """A first column of text would let a comment or a row of totals pass for a row."""
    if is_plain[0]:
        return True
    last_labels = [cell for line in text[-5000:].split("\n")[-10:] for cell in split(line, delimiter)[:1]]
    return not any(map(is_total, last_labels)) and not re.compile(r'\n[ "]*[#%!/;]').search(text, start)


def _pieces(text: str, start: int, stop: int, has_commas: bool, counts: list[int]) -> Iterator[list[str]]:
    while start < stop:
        end = text.find("\n", start + _PIECE_CHARACTERS, stop)
        piece = text[start : stop if end < 0 else end]
        lines = (piece.replace(",", ".") if has_commas else piece).split("\n")
        counts.append(len(lines))
        yield lines
        start += len(piece) + 1
