"""Read a long table without examining each line, which costs many times as much as parsing it.

The first lines show what a row is like, and NumPy parses the file in pieces. A run of pieces in which
every line is such a row is cut down to its two ends. The usual rules then judge the outline that is
left, so long files and short ones are held to the same.
"""

import math
import re
from collections.abc import Iterator
from itertools import groupby, islice, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcfit.tables.cells import MISSING_WORDS, Numbers
from mcfit.tables.layout.blocks import DATA
from mcfit.tables.layout.choose import Layout, Request, find_layout, usual_decimal
from mcfit.tables.layout.dialect import BLANK, SPACES, WIDE_SPACES, Lines, line_start, split_lines

# Most preambles are short, and the second look is for those that are not.
_HEAD_LINES = (24, 2000)
# Small enough to stay in the processor's cache, and to examine in full if a line is odd.
_PIECE_CHARACTERS = 1 << 16
# More rows than the rules look at on either side of an odd line.
_EDGE_LINES = 12

_Columns = dict[int, NDArray[np.float64]]


class Skimmed(NamedTuple):
    outline: Lines
    layout: Layout  # of the outline
    lines: NDArray[np.int64]  # of all the rows
    columns: dict[int, Numbers]  # those that hold only plain numbers and missing values


class _Piece(NamedTuple):
    span: slice  # of the text
    lines: range
    is_certain: bool  # every line is a row


class _Parser(NamedTuple):
    delimiter: str
    has_commas: bool
    plain: list[int]  # the columns of plain numbers
    dtype: np.dtype[Any]

    def with_points(self, text: str) -> str:
        # Among decimal commas, a point must not pass for one.
        return text.replace(".", "_").replace(",", ".") if self.has_commas else text

    def lines(self, text: str) -> list[str]:
        return self.with_points(text).split("\n")

    def parse(self, lines: list[str], is_lenient: bool = False) -> NDArray[Any] | None:
        """Return a row for each line. If lenient, what is no number is NaN or infinite, as in `_number`."""
        if not any(map(str.strip, lines)):  # NumPy would warn
            return None
        try:
            rows = np.loadtxt(
                lines,
                dtype=self.dtype,
                delimiter=None if self.delimiter == SPACES else self.delimiter,
                converters=dict.fromkeys(self.plain, _number) if is_lenient else None,
                comments=None,
                quotechar='"',
                ndmin=1,
            )
        except ValueError:
            return None
        return rows if len(rows) == len(lines) else None

    def parse_flat(self, text: str) -> NDArray[Any] | None:
        """Return rows of nothing but numbers. As one long line they parse a tenth faster than as many."""
        width = len(self.dtype.names or ())
        if len(self.plain) < width or self.delimiter not in (",", ";", "\t"):
            return None
        codes = np.frombuffer(f"{text}\n".encode(), np.uint8)
        separators = np.compress((codes == ord(self.delimiter)) | (codes == ord("\n")), codes).tobytes()
        row = f"{self.delimiter * (width - 1)}\n".encode()
        if not text.strip() or separators != row * (len(separators) // width):
            return None
        line = self.with_points(text).replace("\n", self.delimiter)
        try:
            return np.loadtxt([line], delimiter=self.delimiter, comments=None, ndmin=1).view(self.dtype)
        except ValueError:
            return None

    def certain_rows(self, text: str) -> NDArray[Any] | None:
        """Return the rows, if every line has a number and nothing else but missing values and labels."""
        if (rows := self.parse_flat(text)) is not None:
            return rows
        lines = self.lines(text)
        if 0 not in self.plain and re.search(r'\n[ "]*[#%!/;]', "\n" + text):
            return None  # a comment would pass for a label
        if lines[-1].count('"') % 2:
            return None  # NumPy would close the quote
        if (rows := self.parse(lines)) is not None:
            return rows
        if (rows := self.parse(lines, is_lenient=True)) is None:
            return None
        values = np.array([rows[f"f{column}"] for column in self.plain])
        return None if np.isinf(values).any() or np.isnan(values).all(axis=0).any() else rows


def _number(cell: str) -> float:
    """Return NaN for a missing value, and infinity for a cell that needs a closer look."""
    try:
        return float(cell) if cell.isascii() and "_" not in cell else math.inf
    except ValueError:
        return math.nan if cell.strip().lower() in MISSING_WORDS else math.inf


def skim(text: str, first: int, request: Request, decimal: str | None) -> Skimmed | None:
    """Return the table, or None if every line must be examined. `first` numbers the first line."""
    for count in _HEAD_LINES:
        end = line_start(text, count)
        if end == len(text):
            break
        head = split_lines(text[: end - 1], first)
        layout = find_layout(head, request)
        if layout and len(layout.rows) >= 4 and layout.rows[-1] >= len(head.texts) - 3:
            return _skim_rows(text, head, layout, request, decimal)
    return None


def _skim_rows(
    text: str, head: Lines, layout: Layout, request: Request, decimal: str | None
) -> Skimmed | None:
    parser = _parser(layout, decimal)
    if parser is None:
        return None
    line = head.numbers[layout.rows[0]]
    pieces, columns = _parse_pieces(text, line_start(text, line - head.numbers[0]), line, parser)
    lines = np.arange(line, pieces[-1].lines.stop, dtype=np.int64)
    is_certain = [piece.is_certain for piece in pieces]
    if all(is_certain) and len(parser.plain) == layout.width:  # no labels, so no row of totals
        return Skimmed(head, layout, lines, _finite(columns))
    outline = _outline(text, head.part(0, layout.rows[0]), pieces) if any(is_certain) else None
    whole = find_layout(outline, request) if outline else None
    if outline is None or whole is None or _form(whole, decimal) != _form(layout, decimal):
        return None
    left_out = _left_out(text, outline, whole)
    if left_out is None or not _fill_in(columns, text, pieces, left_out, parser):
        return None
    if gone := [number - line for number in left_out]:
        lines = np.delete(lines, gone)
        for column in columns:
            columns[column] = np.delete(columns[column], gone)
    return Skimmed(outline, whole, lines, _finite(columns))


def _left_out(text: str, outline: Lines, layout: Layout) -> set[int] | None:
    """Return the lines below the first row that are no rows, or None if the outline cannot tell."""
    numbers = outline.numbers[layout.rows[0] :]
    left_out = set(numbers) - {outline.numbers[index] for index in layout.rows}
    # Lines that were not examined are rows only if those on both sides of them are.
    cuts = {number for pair in pairwise(numbers) if pair[1] > pair[0] + 1 for number in pair}
    return None if cuts & left_out or _may_be_a_label(text, layout) else left_out


def _may_be_a_label(text: str, layout: Layout) -> bool:
    """A closing "Mean" is a label like any other if a row above has it, perhaps one not examined."""
    page, seed = layout.page, layout.block.seed
    below = (index for index in range(layout.rows[-1] + 1, len(page.texts)) if page.patterns[index] != BLANK)
    return any(
        page.role(index, seed) == DATA and text.count(page.label(index)) > 1 for index in islice(below, 1)
    )


def _has_commas(layout: Layout, decimal: str | None) -> bool:
    return (decimal or usual_decimal(layout)) == ","


def _form(layout: Layout, decimal: str | None) -> tuple[object, ...]:
    return layout.page.delimiter, layout.header, layout.rows[0], layout.width, _has_commas(layout, decimal)


def _parser(layout: Layout, decimal: str | None) -> _Parser | None:
    delimiter, has_commas = layout.page.delimiter, _has_commas(layout, decimal)
    rows = [layout.page.cells(index) for index in layout.rows[:4]]
    plain = [
        column
        for column, cells in enumerate(zip(*rows, strict=False))
        if any(math.isfinite(_number(cell.replace(",", ".") if has_commas else cell)) for cell in cells)
    ]
    if not plain or delimiter == WIDE_SPACES or (has_commas and delimiter == ","):
        return None
    dtype = np.dtype([("", np.float64 if column in plain else "U1") for column in range(layout.width)])
    return _Parser(delimiter, has_commas, plain, dtype)


def _spans(text: str, start: int) -> Iterator[slice]:
    stop = len(text) - (len(text[-1000:]) - len(text[-1000:].rstrip("\n")))
    while start < stop:
        end = text.find("\n", start + _PIECE_CHARACTERS, stop)
        span = slice(start, stop if end < 0 else end)
        yield span
        start = span.stop + 1


def _parse_pieces(text: str, start: int, line: int, parser: _Parser) -> tuple[list[_Piece], _Columns]:
    """Return the pieces, and columns with a value for each line: zero where the piece is not certain."""
    pieces = []
    buffers = {column: bytearray() for column in parser.plain}  # joining arrays would double the memory
    for span in _spans(text, start):
        rows = parser.certain_rows(text[span])
        count = text[span].count("\n") + 1 if rows is None else len(rows)
        pieces.append(_Piece(span, range(line, line + count), rows is not None))
        for column, buffer in buffers.items():
            buffer += (np.zeros(count) if rows is None else rows[f"f{column}"]).copy().data
        line += count
    return pieces, {column: np.frombuffer(buffer) for column, buffer in buffers.items()}


def _outline(text: str, above: Lines, pieces: list[_Piece]) -> Lines | None:
    """Return the lines that need examining, or None if a quote is left open in one."""
    texts: list[str] = []
    numbers: list[int] = []
    for is_certain, group in groupby(pieces, key=lambda piece: piece.is_certain):
        run = list(group)
        edges = _edges(range(run[0].lines.start, run[-1].lines.stop))
        for piece in run:
            if kept := [number for number in edges if number in piece.lines] if is_certain else piece.lines:
                lines = text[piece.span].split("\n")
                texts += [lines[number - piece.lines.start] for number in kept]
                numbers += kept
    if any(line.count('"') % 2 for line in texts):
        return None
    return Lines(above.texts + texts, [*above.numbers, *numbers])


def _fill_in(columns: _Columns, text: str, pieces: list[_Piece], left_out: set[int], parser: _Parser) -> bool:
    """Parse the rows of the uncertain pieces, and say whether each had the right number of cells."""
    for piece in (piece for piece in pieces if not piece.is_certain):
        lines = zip(piece.lines, parser.lines(text[piece.span]), strict=True)
        kept = {number - pieces[0].lines.start: line for number, line in lines if number not in left_out}
        if not kept:
            continue
        if (rows := parser.parse(list(kept.values()), is_lenient=True)) is None:
            return False
        for column, values in columns.items():
            values[list(kept)] = rows[f"f{column}"]
    return True


def _finite(columns: _Columns) -> dict[int, Numbers]:
    """The others are converted cell by cell if they are used, which finds what is wrong."""
    return {column: Numbers(values) for column, values in columns.items() if not np.isinf(values).any()}


def _edges(lines: range) -> list[int]:
    return sorted({*lines[:_EDGE_LINES], *lines[-_EDGE_LINES:]})
