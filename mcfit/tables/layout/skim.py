"""Pass over a long table without examining each line, which costs many times as much as parsing it.

NumPy parses the text in pieces. A piece in which every line is a row goes on the page as its first row
alone. The lines around anything else are all there, so long files and short ones meet the same rules.
"""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.tables.cells import MISSING_WORDS
from mcfit.tables.layout.delimiters import SPACES, split, split_lines
from mcfit.tables.layout.page import EMPTY, NUMBER, Page, Search, Stretch, patterns_of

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
    dtype: np.dtype[np.void]
    ends_empty: bool  # whether rows end with a number and a separator
    gaps: dict[str, str]  # missing values met so far, with their separators, and the same spelled "nan"

    def parse(self, text: str) -> FloatArray | None:
        """Return the numbers, if every line has one and nothing else but missing values and labels."""
        if self.decimal == ",":  # among decimal commas, a point must not pass for one
            text = text.replace(".", "_").replace(",", ".")
        if 0 not in self.columns and re.search(r'\n[ "]*[#%!/;]', "\n" + text):
            return None  # a comment would pass for a label
        for gap, nan in self.gaps.items():  # twice, since neighbours share a separator
            text = f"\n{text}\n".replace(gap, nan).replace(gap, nan)[1:-1]
        try:
            values = self._load(text)
        except ValueError:
            self._note_gaps(text)
            return None
        is_empty_row = np.isnan(values[np.isnan(values[:, self.columns[0]])][:, self.columns]).all(axis=1)
        has_slipped = self.ends_empty and values[:, -1].any()
        return None if has_slipped or is_empty_row.any() or np.isinf(values).any() else values

    def _load(self, text: str) -> FloatArray:
        width, delimiter = self.dtype.itemsize // 8, None if self.delimiter == SPACES else self.delimiter
        if not text or text.isspace() or text.count('"', text.rfind("\n") + 1) % 2:
            raise ValueError("NumPy would warn, or close the quote")
        if delimiter and len(self.columns) == width:  # plain numbers parse faster as one long line
            separators = text.encode().translate(None, b"0123456789.+-eEna ") + b"\n"
            if separators == f"{delimiter * (width - 1)}\n".encode() * (len(separators) // width):
                return self._load_line(text.replace("\n", ",").replace(delimiter, ",")).reshape(-1, width)
        lines = text.split("\n")
        rows = np.loadtxt(lines, self.dtype, None, delimiter, ndmin=1, quotechar='"')
        return rows.view(np.float64).reshape(len(lines), width)  # which fails if NumPy passed over a line

    def _load_line(self, line: str) -> FloatArray:
        if len(line) > _LARGEST_PIECE:  # orjson is a third faster, but takes no +1.5 or .5
            import orjson

            with suppress(ValueError):
                numbers = orjson.loads(f"[{line.replace('nan', 'null') if self.gaps else line}]")
                return np.fromiter(numbers, float, len(numbers))
        return np.loadtxt([line], float, None, ",", ndmin=1)

    def _note_gaps(self, text: str) -> None:
        """Learn how missing values are spelled, since NumPy reads only "nan"."""
        marks = " \t\n" if self.delimiter == SPACES else f"{re.escape(self.delimiter)}\n"
        wordy = rf'([{marks}])(?!"?[-+.]?\d)([^{marks}]*)(?=([{marks}]))'
        for before, cell, after in dict.fromkeys(re.findall(wordy, f"\n{text}\n")):
            is_filler = not cell and (self.delimiter == SPACES or (after == "\n" and self.ends_empty))
            if cell.strip(' "').lower() in MISSING_WORDS and not is_filler and len(self.gaps) < _MOST_GAPS:
                self.gaps[before + cell + after] = f"{before}nan{after}"


def row_parser(sample: list[str], delimiter: str, decimal: str) -> RowParser | None:
    """Return a parser for the commonest kind of line in a sample, if NumPy can read that."""
    patterns = patterns_of(sample, delimiter)
    pattern = max(Counter(patterns).items(), key=lambda item: item[1] * item[0].count(NUMBER))[0]
    cells = split(sample[patterns.index(pattern)], delimiter)
    plain = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
    columns = {at for at, cell in enumerate(cells) if re.fullmatch(plain, cell.replace(decimal, "."))}
    if not columns or len(delimiter) > 1 or delimiter == decimal:
        return None
    # Two characters of a label take the room of a number, so that all of a row can be viewed as numbers.
    dtype = np.dtype([(str(at), "f8" if at in columns else "U2") for at in range(len(cells))])
    return RowParser(delimiter, decimal, sorted(columns), dtype, pattern.endswith(NUMBER + EMPTY), {})


def skim(text: str, delimiter: str, search: Search, parser: RowParser | None, above: dict[int, str]) -> Page:
    """`above` are some earlier lines, by number."""
    texts, numbers = list(above.values()), list(above)
    stretches: dict[int, Stretch] = {}
    start, first = 0, search.start
    for stretch in [*(_stretches(text, parser) if parser else ()), None]:
        # The lines up to a stretch are all there, and end with its first row.
        stop = text.index("\n", stretch.span.start) if stretch else len(text)
        lines, line_numbers = split_lines(text[start:stop], first)
        texts += lines
        numbers += line_numbers
        if stretch:
            stretches[len(texts) - 1] = stretch
            first, start = numbers[-1] + len(stretch.values), stretch.span.stop + 1
    return Page(texts, numbers, patterns_of(texts, delimiter), delimiter, search, stretches)


def line_start(text: str, lines: int, start: int = 0) -> int:
    """Return the position after that many line ends."""
    for _ in range(lines):
        start = text.find("\n", start) + 1
        if not start:
            return len(text)
    return start


def _stretches(text: str, parser: RowParser) -> Iterator[Stretch]:
    """Each piece is parsed with the margin after it, and the first after an odd line is a margin itself."""
    start, size = 0, _MARGIN
    while start < len(text):
        end = line_start(text, 1, start + size) - 1
        ahead = line_start(text, 1, end + _MARGIN) - 1
        values = parser.parse(text[start:ahead]) if ahead < len(text) - 1 else None
        if values is None:
            start, size = line_start(text, 1, start + _MARGIN), _MARGIN
            continue
        if size > _MARGIN:
            yield Stretch(text, slice(start, end), values[: len(values) - text.count("\n", end, ahead)])
        start, size = end + 1, min(4 * size, _LARGEST_PIECE)
