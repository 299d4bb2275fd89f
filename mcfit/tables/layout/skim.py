"""Pass over a long table without examining each line, which costs many times as much as parsing it.

NumPy parses the text in pieces. A piece in which every line is a row goes on the page as its first row
alone. The lines around anything else are all there, so long files and short ones meet the same rules.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.tables.cells import MISSING_WORDS
from mcfit.tables.layout.page import (
    EMPTY,
    NUMBER,
    SPACES,
    Page,
    Search,
    Stretch,
    patterns_of,
    split,
    split_lines,
)

# Characters that are examined on either side of an odd line.
_MARGIN = 1 << 9
# Pieces grow to this, which stays in the processor's cache.
_LARGEST_PIECE = 1 << 17
# Each spelling of a missing value costs a pass over the text.
_MOST_GAPS = 8


class RowParser(NamedTuple):
    delimiter: str
    decimal: str
    columns: list[int]  # those of plain numbers
    pattern: str
    gaps: dict[str, str]  # missing values met so far, with their separators, and the same spelled "nan"

    def parse(self, text: str) -> FloatArray | None:
        """Return the numbers, if every line has one and nothing else but missing values and labels."""
        if self.decimal == ",":  # among decimal commas, a point must not pass for one
            text = text.replace(".", "_").replace(",", ".")
        if 0 not in self.columns and re.search(r'\n[ "]*[#%!/;]', "\n" + text):
            return None  # a comment would pass for a label
        for gap, nan in self.gaps.items():
            text = f"\n{text}\n".replace(gap, nan)[1:-1]
        values = self._load_flat(text)
        if values is None and (values := self._load_lines(text)) is None:
            return None
        if np.isfinite(values).all():
            return values
        is_empty_row = np.isnan(values[np.isnan(values[:, 0])]).all(axis=1)
        return None if np.isinf(values).any() or is_empty_row.any() else values

    def _load_flat(self, text: str) -> FloatArray | None:
        """Rows of nothing but numbers parse faster as one long line."""
        width = len(self.pattern)
        if len(self.columns) < width or self.delimiter == SPACES or not text:
            return None
        row = f"{self.delimiter * (width - 1)}\n".encode()
        separators = text.encode().translate(None, b"0123456789.+-eEna ") + b"\n"
        if separators != row * (len(separators) // width):
            return None
        try:
            line = text.replace("\n", self.delimiter)
            return np.loadtxt([line], delimiter=self.delimiter, comments=None).reshape(-1, width)
        except ValueError:
            return None

    def _load_lines(self, text: str) -> FloatArray | None:
        lines = text.split("\n")
        if not text.strip() or lines[-1].count('"') % 2:  # NumPy would warn, or close the quote
            return None
        if (values := self._load(lines, None)) is not None:
            return values
        if (values := self._load(lines, dict.fromkeys(self.columns, _number))) is not None:
            self._note_gaps(lines[row] for row in np.flatnonzero(np.isnan(values).any(axis=1))[:20])
        return values

    def _note_gaps(self, lines: Iterable[str]) -> None:
        """NumPy reads "nan" by itself, four times as fast as it calls `_number` for every cell."""
        for line in lines:
            parts = re.split(f"([{re.escape(self.delimiter)}\n])", f"\n{line}\n")
            for before, cell, after in zip(parts[1::2], parts[2::2], parts[3::2], strict=False):
                is_gap = math.isnan(_number(cell)) and (cell or self.delimiter != SPACES)
                if (
                    is_gap
                    and not (after == "\n" and self.pattern.endswith(EMPTY))
                    and len(self.gaps) < _MOST_GAPS
                ):
                    self.gaps[before + cell + after] = f"{before}nan{after}"

    def _load(self, lines: list[str], converters: Any) -> FloatArray | None:
        numeric = set(self.columns)
        dtype = [(str(at), "f8" if at in numeric else "U1") for at in range(len(self.pattern))]
        delimiter = None if self.delimiter == SPACES else self.delimiter
        try:
            rows = np.loadtxt(lines, dtype, None, delimiter, converters, ndmin=1, quotechar='"')
        except ValueError:
            return None
        is_pushed_along = self.pattern.endswith(NUMBER + EMPTY) and (rows[dtype[-1][0]] != "").any()
        is_whole = len(rows) == len(lines) and not is_pushed_along
        return np.stack([rows[str(at)] for at in self.columns], axis=1) if is_whole else None


def _number(cell: str) -> float:
    """Return NaN for a missing value, and infinity for a cell that needs a closer look."""
    try:
        return float(cell) if cell.isascii() and "_" not in cell else math.inf
    except ValueError:
        return math.nan if cell.strip().lower() in MISSING_WORDS else math.inf


def row_parser(sample: list[str], delimiter: str, decimal: str) -> RowParser | None:
    """Return a parser for the commonest kind of line in a sample, if NumPy can read that."""
    patterns = patterns_of(sample, delimiter)
    pattern = max(Counter(patterns).items(), key=lambda item: item[1] * item[0].count(NUMBER))[0]
    cells = split(sample[patterns.index(pattern)], delimiter)
    columns = [at for at, cell in enumerate(cells) if math.isfinite(_number(cell.replace(decimal, ".")))]
    is_readable = len(delimiter) == 1 and delimiter != decimal and len(cells) == len(pattern)
    return RowParser(delimiter, decimal, columns, pattern, {}) if columns and is_readable else None


def skim(text: str, delimiter: str, search: Search, parser: RowParser | None, above: dict[int, str]) -> Page:
    """`above` are some earlier lines, by number."""
    texts, numbers = list(above.values()), list(above)
    stretches: dict[int, Stretch] = {}
    start, first = 0, search.start
    for stretch in [*(_stretches(text, parser) if parser else ()), None]:
        stop = stretch.span.start - 1 if stretch else len(text)
        if start <= stop:
            lines, line_numbers = split_lines(text[start:stop], first)
            texts += lines
            numbers += line_numbers
            first += text.count("\n", start, stop) + 1
        if stretch:
            stretches[len(texts)] = stretch
            texts.append(text[stretch.span.start : _line_end(text, stretch.span.start)])
            numbers.append(first)
            first, start = first + len(stretch.values), stretch.span.stop + 1
    return Page(texts, numbers, patterns_of(texts, delimiter), delimiter, search, stretches)


def _line_end(text: str, position: int) -> int:
    end = text.find("\n", position)
    return len(text) if end < 0 else end


def _stretches(text: str, parser: RowParser) -> Iterator[Stretch]:
    """Each piece is parsed with the margin after it, and the first after an odd line is a margin itself."""
    start, size = 0, _MARGIN
    while start < len(text):
        end = _line_end(text, start + size)
        ahead = _line_end(text, end + _MARGIN)
        values = parser.parse(text[start:ahead]) if ahead < len(text) else None
        if values is None:
            start, size = _line_end(text, start + _MARGIN) + 1, _MARGIN
            continue
        if size > _MARGIN:
            yield Stretch(text, slice(start, end), values[: len(values) - text.count("\n", end, ahead)])
        start, size = end + 1, min(4 * size, _LARGEST_PIECE)
