"""One table in any of five formats: rounded for people, and with every digit for programs."""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, BinaryIO, NamedTuple, TextIO

import numpy as np

from mcfit.errors import InputError, listing
from mcfit.output.text.escaping import (
    csv_text,
    display_width,
    markdown_text,
    styled,
    visible,
    wants_colour,
)
from mcfit.records import plain
from mcfit.rounding import rounded

FORMATS = ("table", "json", "csv", "markdown", "latex")

Row = Mapping[str, Any]

# Streamed rows cannot wait to be measured, so their columns start wide enough for most values.
_STREAMED_WIDTH = 10
_GAP = "  "
# Whole columns are turned into text in blocks of about this many values, or rows, to stay in cache.
_BLOCK_VALUES, _BLOCK_ROWS = 200_000, 5000


class Column(NamedTuple):
    """JSON and CSV give `row[key]` under `key`; the other formats give `show(row)` under `title`."""

    key: str
    title: str
    show: Callable[[Row], str]
    is_text: bool = False
    width: int = 0  # The least width on a terminal, for streamed rows.
    latex: Callable[[Row], str] | None = None  # A cell in LaTeX, if that is more than `show` escaped.


def text_column(key: str, title: str | None = None, width: int = 0) -> Column:
    def show(row: Row) -> str:
        return "" if row.get(key) is None else str(row[key])

    return Column(key, key if title is None else title, show, True, width)


def number_column(key: str, title: str | None = None, *, within: str | None = None, spec: str = "") -> Column:
    """Round to the uncertainty in the row's field `within`, or by a format `spec`, or to 6 digits."""

    def show(row: Row) -> str:
        value = plain(row.get(key))
        if spec and value is not None:
            return format(value, spec)
        return rounded(value, row.get(within) if within else None)

    return Column(key, key if title is None else title, show)


def json_text(value: Any) -> str:
    """Write a document with every digit, and null for NaN and infinity."""
    return json.dumps(plain(value), indent=2) + "\n"


def render_table(columns: Sequence[Column], rows: Iterable[Row], format: str, colour: bool = False) -> str:
    return "".join(_pieces(columns, list(rows), format, colour))


def write_table(columns: Sequence[Column], rows: Iterable[Row], format: str, stream: TextIO) -> None:
    """Write a table. Rows from an iterator go out one by one as they come, and none is kept."""
    is_streamed = not isinstance(rows, Sequence)
    for piece in _pieces(columns, rows, format, wants_colour(stream)):
        stream.write(piece)
        if is_streamed:
            stream.flush()


def _pieces(columns: Sequence[Column], rows: Iterable[Row], format: str, colour: bool) -> Iterator[str]:
    if format == "json":
        return _json(columns, rows)
    if format == "table":
        lines = _aligned(columns, rows, colour)
    elif format in FORMATS:
        lines = {"csv": _csv, "markdown": _markdown, "latex": _latex}[format](columns, rows)
    else:
        raise InputError(f'There is no format "{format}". The formats are {listing(FORMATS)}.')
    return (line + "\n" for line in lines)


def _json(columns: Sequence[Column], rows: Iterable[Row]) -> Iterator[str]:
    yield "["
    for index, row in enumerate(rows):
        record = {column.key: plain(row.get(column.key)) for column in columns}
        yield f"{',' if index else ''}\n  {json.dumps(record)}"
    yield "\n]\n"


def _csv(columns: Sequence[Column], rows: Iterable[Row]) -> Iterator[str]:
    yield ",".join(csv_text(column.key) for column in columns)
    for row in rows:
        yield ",".join(_csv_field(row.get(column.key)) for column in columns)


def _csv_field(value: Any) -> str:
    if isinstance(value, str):
        return csv_text(value)
    # NaN is the one value that differs from itself.
    return "" if value is None or value != value else str(value)


def write_columns(columns: Mapping[str, np.ndarray], handle: BinaryIO) -> None:
    """Write whole columns of numbers or text as CSV. NaN is an empty cell."""
    handle.write(f"{','.join(map(csv_text, columns))}\n".encode())
    handle.writelines(row_blocks(list(columns.values()), ","))


def row_blocks(columns: Sequence[np.ndarray], separator: str) -> Iterator[bytes]:
    """Turn columns into lines of text with every digit, a block of rows at a time."""
    step = min(max(1, _BLOCK_VALUES // len(columns)), _BLOCK_ROWS)
    for first in range(0, len(columns[0]), step):
        block = (_whole_as_integers(column[first : first + step]) for column in columns)
        pieces = (_csv_pieces(list(alike), separator) for _, alike in itertools.groupby(block, _piece_kind))
        yield b"\n".join([*map(separator.encode().join, zip(*pieces, strict=True)), b""])


def _whole_as_integers(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "U":
        return values
    is_whole = (np.abs(values) < 1e15).all() and (values == np.rint(values)).all()
    return values.astype(np.int64 if is_whole else np.float64, copy=False)


def _piece_kind(values: np.ndarray) -> str:
    """Return the type of a column's numbers, or nothing if it has text or infinities, which JSON lacks."""
    return "" if values.dtype.kind == "U" or np.isinf(values).any() else values.dtype.name


def _csv_pieces(columns: Sequence[np.ndarray], separator: str) -> list[bytes]:
    """Return each row's text for neighbouring columns of one kind."""
    import orjson  # It writes numbers ten times as fast as Python does.

    if not all(map(_piece_kind, columns)):
        field = cache(_csv_field)
        rows = zip(*(map(field, column.tolist()) for column in columns), strict=True)
        return [separator.join(row).encode() for row in rows]
    text = orjson.dumps(np.ascontiguousarray(np.transpose(columns)), option=orjson.OPT_SERIALIZE_NUMPY)
    return text[2:-2].replace(b"null", b"").replace(b",", separator.encode()).split(f"]{separator}[".encode())


def _markdown(columns: Sequence[Column], rows: Iterable[Row]) -> Iterator[str]:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(map(markdown_text, cells))} |"

    yield line(column.title for column in columns)
    yield line(":---" if column.is_text else "---:" for column in columns)
    for row in rows:
        yield line(column.show(row) for column in columns)


def _latex(columns: Sequence[Column], rows: Iterable[Row]) -> Iterator[str]:
    from mcfit.output.text.latex import latex_numbers, latex_text

    def cell(column: Column, row: Row) -> str:
        if column.latex:
            return column.latex(row)
        return (latex_text if column.is_text else latex_numbers)(column.show(row))

    yield r"\begin{tabular}{" + "".join("l" if column.is_text else "r" for column in columns) + "}"
    yield r"\hline"
    yield " & ".join(latex_text(column.title) for column in columns) + r" \\"
    yield r"\hline"
    for row in rows:
        yield " & ".join(cell(column, row) for column in columns) + r" \\"
    yield r"\hline"
    yield r"\end{tabular}"


def _aligned(columns: Sequence[Column], rows: Iterable[Row], colour: bool) -> Iterator[str]:
    def line(cells: list[str]) -> str:
        padded = []
        for column, cell, width in zip(columns, cells, widths, strict=True):
            space = " " * (width - display_width(cell))
            padded.append(cell + space if column.is_text else space + cell)
        return _GAP.join(padded).rstrip()

    titles = [visible(column.title) for column in columns]
    body = ([visible(column.show(row)) for column in columns] for row in rows)
    is_streamed = not isinstance(rows, Sequence)
    measured = list(itertools.islice(body, 1 if is_streamed else None))
    widths = [
        max(column.width, _STREAMED_WIDTH * is_streamed, *map(display_width, cells))
        for column, *cells in zip(columns, titles, *measured, strict=True)
    ]
    yield styled(line(titles), "bold", colour)
    yield from map(line, itertools.chain(measured, body))
